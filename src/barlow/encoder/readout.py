"""How a network's feature maps become one vector for each image.

Extraction gives named parts, with no labels. A readout assembles features from some of them, so
choosing another readout computes nothing again.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from barlow.config import Readout

ADAPTED, START, SHARED, COLOUR = "adapted", "start", "shared", "colour"
MIRRORED = "_mirrored"  # ends the name of a part of the mirrored image


def open_choices(readout: Readout, *, has_start: bool) -> dict[str, tuple[Any, ...]]:
    """The values that each choice may take. The first is the one to use without evidence."""
    options: dict[str, tuple[Any, ...]] = {
        "encoders": ("both", ADAPTED, START),
        "mirror": (True, False),
        "colour": (False, True),
    }
    chosen = {name: getattr(readout, name) for name in options}
    choices = {name: options[name] if at == "auto" else (at,) for name, at in chosen.items()}
    return choices if has_start else choices | {"encoders": (ADAPTED,)}


def settled(readout: Readout, *, has_start: bool) -> Readout:
    choices = open_choices(readout, has_start=has_start)
    return readout.changed(**{name: values[0] for name, values in choices.items()})


def encoders_of(readout: Readout) -> list[str]:
    return [name for name in (ADAPTED, START) if readout.encoders in (name, "both")]


def assemble[Array: (np.ndarray, Tensor)](parts: Mapping[str, Array], readout: Readout) -> Array:
    """Features (N, F), for a settled readout."""
    blocks: list[Any] = [
        (parts[name] + parts[name + MIRRORED]) / 2 if readout.mirror else parts[name]
        for name in (SHARED, *encoders_of(readout))
        if name in parts
    ]
    blocks += [parts[COLOUR]] if readout.colour else []
    join: Any = torch.hstack if isinstance(blocks[0], Tensor) else np.hstack
    return blocks[0] if len(blocks) == 1 else join(blocks)  # type: ignore[no-any-return]
