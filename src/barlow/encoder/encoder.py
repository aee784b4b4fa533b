"""A network's weights together with everything that turns pixels into its features."""

from __future__ import annotations

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch

from barlow.config import Readout
from barlow.core import storage
from barlow.encoder.architecture import Architecture
from barlow.encoder.extractor import Extractor
from barlow.encoder.network import Network
from barlow.encoder.readout import ADAPTED, START, encoders_of, settled
from barlow.images.decoding import Decoding

ENCODER_FILE = "encoder.safetensors"
Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class Encoder:
    architecture: Architecture
    decoding: Decoding
    readout: Readout
    weights: Weights  # the backbone's and the projector's
    # Where training began, if not from scratch: only the backbone's weights that it changed.
    start: Weights | None = None
    run: str | None = None  # the fingerprint of the training that made it

    @cached_property
    def weights_fingerprint(self) -> str:
        return storage.digest(self.weights)[:16]

    @property
    def fingerprint(self) -> str:
        """Of everything that its features depend on."""
        return self.fingerprint_with(self.readout)

    def fingerprint_with(self, readout: Readout) -> str:
        described = self.details() | {"readout": readout.model_dump(mode="json"), "run": None}
        start = storage.digest(self.start or {})
        return storage.digest({}, [self.weights_fingerprint, start, described])[:16]

    def with_readout(self, readout: Readout) -> Encoder:
        """Choices that are still open take their first value."""
        return replace(self, readout=settled(readout, has_start=bool(self.start)))

    def network(self, which: str = ADAPTED, seed: int = 0) -> Network:
        """The seed is for a projector, where the weights come without one."""
        weights = self.weights | (self.start or {}) if which == START else self.weights
        if any(name.startswith("projector.") for name in weights):
            with _WithoutRandomising():
                network = Network.seeded(self.architecture, seed)
            load_weights(network, weights)
        else:
            network = Network.seeded(self.architecture, seed)
            load_weights(network.backbone, storage.section("backbone", weights))
        return network

    def extractor(self, readout: Readout | None = None) -> Extractor:
        readout = readout or self.readout
        networks = {name: self.network(name) for name in encoders_of(readout)}
        stage_of = next(iter(networks.values())).backbone.stage_of_modules()
        changed = storage.section("backbone", self.start or {})
        shared = min((stage_of[name.rpartition(".")[0]] for name in changed), default=0)
        return Extractor(networks, readout, shared)

    def details(self) -> dict[str, Any]:
        return {
            "architecture": self.architecture.model_dump(mode="json"),
            "decoding": asdict(self.decoding),
            "readout": self.readout.model_dump(mode="json"),
            "has_start": self.start is not None,
            "run": self.run,
        }

    def as_arrays(self) -> Weights:
        return self.weights | storage.nest(START, self.start or {})

    @classmethod
    def from_arrays(cls, arrays: storage.Arrays, details: dict[str, Any]) -> Encoder:
        """Format version 1 had an architecture and a readout with fewer choices, and no more."""
        architecture = Architecture(**details["architecture"])
        return cls(
            architecture,
            Decoding(**details.get("decoding", {"size": architecture.image_size, "version": 1})),
            Readout(**{"colour": False, "encoders": ADAPTED} | details["readout"]),
            {name: array for name, array in arrays.items() if not name.startswith(f"{START}.")},
            storage.section(START, arrays) if details.get("has_start") else None,
            details.get("run"),
        )

    def save(self, path: Path) -> None:
        storage.write(path, "encoder", self.as_arrays(), self.details())

    @classmethod
    def load(cls, path: Path) -> Encoder:
        return cls.from_arrays(*storage.read(path, "encoder"))


class _WithoutRandomising(torch.overrides.TorchFunctionMode):
    """Skips the initialisation of weights that are about to be replaced."""

    _SKIPPED = frozenset({"kaiming_uniform_", "uniform_", "normal_", "erfinv_"})

    def __torch_function__(self, action: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        if getattr(action, "__name__", None) in self._SKIPPED:
            tensor = args[0] if args else kwargs["tensor"]
            tensor.data.zero_()  # rejection sampling would never end on stray values
            return tensor
        return action(*args, **kwargs or {})


def weights_of(module: torch.nn.Module) -> Weights:
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: torch.nn.Module, weights: storage.Arrays) -> None:
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()})
