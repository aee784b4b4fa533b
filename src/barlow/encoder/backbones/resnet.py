"""ResNet-18 and ResNet-50 with torchvision's parameter names.

They are defined here because dlib's variant differs inside its blocks, and because importing
torchvision would add seconds to every prediction.
"""

from torch import Tensor, nn

from barlow.encoder.backbones.protocol import Backbone

LARGEST_IMAGE_FOR_SMALL_STEM = 64


def _conv(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


class Block(nn.Module):
    """A basic or bottleneck residual block."""

    def __init__(
        self, inputs: int, width: int, stride: int, *, bottleneck: bool, final_relu: bool
    ) -> None:
        super().__init__()
        self.outputs = 4 * width if bottleneck else width
        self.bottleneck, self.final_relu = bottleneck, final_relu
        self.conv1 = _conv(inputs, width, 1) if bottleneck else _conv(inputs, width, 3, stride)
        self.bn1 = nn.BatchNorm2d(width)
        self.conv2 = _conv(width, width, 3, stride if bottleneck else 1)
        self.bn2 = nn.BatchNorm2d(width)
        if bottleneck:
            self.conv3 = _conv(width, self.outputs, 1)
            self.bn3 = nn.BatchNorm2d(self.outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride != 1 or inputs != self.outputs:
            self.downsample = nn.Sequential(
                _conv(inputs, self.outputs, 1, stride), nn.BatchNorm2d(self.outputs)
            )

    def forward(self, inputs: Tensor) -> Tensor:
        maps: Tensor = self.bn2(self.conv2(self.bn1(self.conv1(inputs)).relu_()))
        if self.bottleneck:
            maps = self.bn3(self.conv3(maps.relu_()))
        maps += self.downsample(inputs)
        return maps.relu_() if self.final_relu else maps


class ResNet(Backbone):
    stage_names = ("layer1", "layer2", "layer3", "layer4")

    def __init__(self, name: str, width: int, image_size: int) -> None:
        super().__init__()
        small = image_size <= LARGEST_IMAGE_FOR_SMALL_STEM
        self.conv1 = _conv(3, width, 3) if small else _conv(3, width, 7, 2)
        self.bn1 = nn.BatchNorm2d(width)
        self.maxpool = nn.Identity() if small else nn.MaxPool2d(3, 2, 1)
        bottleneck = name != "resnet18"
        self.channels = width
        for stage, depth in enumerate((3, 4, 6, 3) if bottleneck else (2, 2, 2, 2)):
            blocks = nn.Sequential()
            for place in range(depth):
                block = Block(
                    self.channels,
                    width * 2**stage,
                    stride=2 if stage and not place else 1,
                    bottleneck=bottleneck,
                    final_relu=place > 0 or name != "resnet50_dlib",
                )
                blocks.append(block)
                self.channels = block.outputs
            self.add_module(f"layer{stage + 1}", blocks)

    def forward(self, images: Tensor) -> list[Tensor]:
        """(N, 3, H, W) -> the four stages' feature maps."""
        maps = [self.maxpool(self.bn1(self.conv1(images)).relu_())]
        for name in self.stage_names:
            maps.append(getattr(self, name)(maps[-1]))
        return maps[1:]
