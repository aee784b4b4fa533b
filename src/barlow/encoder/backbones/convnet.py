"""`convnet` and `residual_convnet`: a few wide layers behind a fixed whitening stem."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from barlow.encoder.backbones.protocol import Backbone
from barlow.encoder.backbones.winograd import FastConv2d

_STEM_COMPONENTS = 12
_VARIANCE_FLOOR = 5e-3
_LARGEST_MAP = 64  # the stem strides to bring larger images down to this side


def _layer(inputs: int, outputs: int, kernel: int = 3, *, pool: bool = False) -> nn.Sequential:
    conv = FastConv2d(inputs, outputs, kernel)
    nn.init.dirac_(conv.weight.data[:inputs])  # the first outputs start as copies of the inputs
    return nn.Sequential(
        conv,
        # Pooling first leaves a quarter of the work to the other two.
        *([nn.MaxPool2d(2, ceil_mode=True)] if pool else []),
        nn.BatchNorm2d(outputs),
        nn.SiLU(),
    )


class ResidualPair(nn.Sequential):
    """Adds the output of two 3×3 layers to their input."""

    def __init__(self, channels: int) -> None:
        super().__init__(_layer(channels, channels), _layer(channels, channels))

    def forward(self, maps: Tensor) -> Tensor:
        residual: Tensor = super().forward(maps)
        return maps + residual


class ConvNet(Backbone):
    whitening: Tensor
    stage_names = tuple(f"stages.{stage}" for stage in range(4))

    def __init__(self, width: int, image_size: int, *, residual: bool = False) -> None:
        """With `residual`, each 3×3 stage ends with a `ResidualPair`."""
        super().__init__()
        self.stride = math.ceil(image_size / _LARGEST_MAP)
        side = 2 * self.stride
        self.register_buffer("whitening", torch.zeros(2 * _STEM_COMPONENTS, 3, side, side))
        self.channels = 8 * width
        stages = [
            _layer(2 * _STEM_COMPONENTS, width, pool=True),
            _layer(width, 2 * width, pool=True),
            _layer(2 * width, 4 * width),
        ]
        if residual:
            for index, stage in enumerate(stages):
                stage.append(ResidualPair(width * 2**index))
        self.stages = nn.ModuleList([*stages, _layer(4 * width, self.channels, kernel=1)])

    def fit_stem(self, images: Tensor) -> None:
        """Set the stem to the patches' leading principal components, whitened, in both signs."""
        side = self.whitening.shape[-1]
        patches = functional.unfold(images, side, stride=side).mT.flatten(0, 1).double()
        variances, directions = torch.linalg.eigh(patches.T @ patches / len(patches))
        filters = (directions / (variances + _VARIANCE_FLOOR).sqrt()).T[-_STEM_COMPONENTS:]
        self.whitening.copy_(torch.cat([filters, -filters]).reshape(self.whitening.shape))

    def forward(self, images: Tensor) -> list[Tensor]:
        """(N, 3, H, W) -> the four stages' feature maps."""
        maps = [functional.silu(functional.conv2d(images, self.whitening, stride=self.stride))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]
