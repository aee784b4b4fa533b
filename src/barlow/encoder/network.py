"""A backbone with its pixel normalisation and its projector."""

import torch
from torch import Tensor, nn

from barlow.encoder.architecture import Architecture
from barlow.encoder.backbones.convnet import ConvNet
from barlow.encoder.backbones.protocol import Backbone
from barlow.encoder.backbones.resnet import ResNet


def build_backbone(spec: Architecture) -> Backbone:
    if spec.timm_name:
        from barlow.encoder.backbones.timm import TimmBackbone  # timm takes seconds to import

        return TimmBackbone(spec.timm_name)
    if spec.backbone in ("convnet", "residual_convnet"):
        return ConvNet(spec.width, spec.image_size, residual=spec.backbone == "residual_convnet")
    return ResNet(spec.backbone, spec.width, spec.image_size)


def to_unit_range(pixels: Tensor) -> Tensor:
    """uint8 (N, H, W, 3) -> float32 (N, 3, H, W) in [0, 1]."""
    return pixels.permute(0, 3, 1, 2).contiguous().float() / 255


class Network(nn.Module):
    mean: Tensor
    std: Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = spec = architecture
        self.memory_format = torch.contiguous_format
        for name, levels in (("mean", spec.pixel_mean), ("std", spec.pixel_std)):
            self.register_buffer(name, torch.tensor(levels)[:, None, None] / 255)
        self.backbone = build_backbone(spec)
        hidden, bias = spec.projector_hidden, spec.projector_bias
        # Pretrained features may differ a hundredfold in scale.
        scaling = [nn.BatchNorm1d(self.backbone.channels, affine=False)] if spec.timm_name else []
        self.projector = nn.Sequential(
            *scaling,
            nn.Linear(self.backbone.channels, hidden, bias=bias == "hidden"),
            nn.BatchNorm1d(hidden),
            nn.ReLU(inplace=True),
            nn.Linear(hidden, spec.projector_dims, bias=bias == "output"),
        )

    @classmethod
    def seeded(cls, architecture: Architecture, seed: int) -> "Network":
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            return cls(architecture)

    def place(self, device: torch.device, memory_format: torch.memory_format) -> None:
        self.memory_format = memory_format
        self.to(device, memory_format=memory_format)  # type: ignore[call-overload]

    def normalise(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=self.memory_format)

    def feature_maps(self, images: Tensor) -> list[Tensor]:
        """(N, 3, H, W) in [0, 1] -> each stage's output."""
        maps: list[Tensor] = self.backbone(self.normalise(images))
        return maps

    def pooled(self, images: Tensor) -> Tensor:
        return self.backbone.pooled(self.normalise(images))

    def forward(self, views: Tensor, passes: int = 1) -> tuple[Tensor, Tensor]:
        """Pooled features (N, F) and projections (N, D). Each pass has its own BN statistics."""
        features = [self.pooled(part) for part in views.chunk(passes)]
        return torch.cat(features), torch.cat([self.projector(part) for part in features])
