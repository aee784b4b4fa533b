"""Computes the parts from which a readout assembles features."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from barlow.config import Readout
from barlow.encoder.backbones.protocol import Stage
from barlow.encoder.network import Network, to_unit_range
from barlow.encoder.readout import ADAPTED, COLOUR, MIRRORED, SHARED, START, assemble

_COLOUR_LEVELS, _COLOUR_SIDE = 4, 32


class Extractor(nn.Module):
    """uint8 (N, H, W, 3) -> float32 features or parts (N, width). Takes over the networks.

    The first `shared` stages are the same in the adapted network and its start, so they are a
    part of their own.
    """

    thumbnail: Tensor

    def __init__(self, networks: Mapping[str, Network], readout: Readout, shared: int = 0) -> None:
        super().__init__()
        self.networks: Any = nn.ModuleDict(networks)
        self.readout, self.shared = readout, shared
        self.eval().requires_grad_(False)
        for network in networks.values():
            backbone, side = network.backbone, network.architecture.image_size
            self.sides = sorted({backbone.side_for(side * scale) for scale in readout.scales})
            backbone.prepare_to_read(self.sides[0])
        for read_side in self.sides:
            self.register_buffer(f"resize_{read_side}", _resize_matrix(side, read_side))
        self.register_buffer("thumbnail", _resize_matrix(side, _COLOUR_SIDE))
        from_last = zip(
            reversed(range(len(backbone.stage_names))), readout.grids[::-1], strict=False
        )
        self.grids = {stage: grid for stage, grid in sorted(from_last) if grid}
        self.detailed = list(self.grids)[::-1][: readout.statistics]

    def forward(self, pixels: Tensor) -> Tensor:
        return assemble(self.parts(pixels), self.readout)

    def parts(self, pixels: Tensor) -> dict[str, Tensor]:
        whole, grids = to_unit_range(pixels), dict(self.grids)
        parts: dict[str, Tensor] = {}
        for side in self.sides:
            images = _resized(whole, self.get_buffer(f"resize_{side}"))
            found = self._read(images, grids)
            if self.readout.mirror:
                mirrored = self._read(images.flip(3), grids)
                found |= {name + MIRRORED: part for name, part in mirrored.items()}
            for name, part in found.items():
                parts[name] = parts.get(name, 0) + part / len(self.sides)
        if self.readout.colour:
            with torch.autocast(whole.device.type, enabled=False):
                parts[COLOUR] = _colours(_resized(whole, self.thumbnail))
        return parts

    def skip_repeated_stages(self) -> None:
        """The start takes the shared stages' outputs from the adapted network. Not traceable."""
        if len(self.networks) > 1:
            adapted, start = (self.networks[name].backbone for name in (ADAPTED, START))
            for name in adapted.stage_names[: self.shared]:
                start.set_submodule(name, _Replay(adapted.get_submodule(name)))

    def _read(self, images: Tensor, grids: dict[int, int]) -> dict[str, Tensor]:
        """Lowers each grid to its map's side, so that a larger reading has the same width."""
        parts: dict[str, list[Tensor]] = {}
        wanted = list(self.grids)
        for name, network in self.networks.items():
            stages = network.backbone.read(network.normalise(images), wanted) if wanted else []
            for number, stage in zip(wanted, stages, strict=True):
                owner = SHARED if number < self.shared else name
                grids[number] = min(grids[number], int(stage.cells.shape[-1]))
                parts.setdefault(owner, []).extend(self._summaries(number, stage, grids[number]))
            wanted = [number for number in wanted if number >= self.shared]
        return {name: torch.cat(blocks, dim=1) for name, blocks in parts.items()}

    def _summaries(self, number: int, stage: Stage, grid: int) -> list[Tensor]:
        cells = stage.cells.float()
        found = [_pool(cells, grid)]
        if number in self.detailed:
            flat = cells.flatten(2)
            variance = (flat - flat.mean(2, keepdim=True)).square().mean(2)
            found += [flat.amax(2), (variance + 1e-12).sqrt()]
            found += [] if stage.token is None else [stage.token.float()]
        return found


class _Replay(nn.Module):
    """Gives what another module gave last."""

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        self.output: Any = None
        original.register_forward_hook(lambda _, __, output: setattr(self, "output", output))

    def forward(self, *_: Any, **__: Any) -> Any:
        return self.output


def _resize_matrix(source: int, target: int) -> Tensor:
    """As a matrix, the resize is the same on every device and in ONNX."""
    identity, mode = torch.eye(source)[None, None], "bicubic" if target > source else "bilinear"
    return functional.interpolate(identity, (target, source), mode=mode, antialias=True)[0, 0]


def _resized(images: Tensor, matrix: Tensor) -> Tensor:
    with torch.autocast(images.device.type, enabled=False):
        return images if matrix.shape[0] == matrix.shape[1] else matrix @ images @ matrix.T


def _pool(maps: Tensor, grid: int) -> Tensor:
    side = int(maps.shape[-1])
    stride = side // grid
    return functional.avg_pool2d(maps, side - (grid - 1) * stride, stride).flatten(1)


def _colours(images: Tensor) -> Tensor:
    """The square roots of a soft colour histogram: what training teaches a network to ignore."""
    levels = torch.arange(_COLOUR_LEVELS, device=images.device)[:, None]
    nearness = 1 - (images.flatten(2)[:, :, None] * (_COLOUR_LEVELS - 1) - levels).abs()
    red, green, blue = nearness.clamp(min=0).unbind(1)
    counts = (red[:, :, None] * green[:, None]).flatten(1, 2) @ blue.transpose(1, 2)
    return (counts.flatten(1) / _COLOUR_SIDE**2 + 1e-4).sqrt()
