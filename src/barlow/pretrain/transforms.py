"""Image operations on a batch (N, 3, H, W) in [0, 1], with separate parameters for each image.

All have static shapes and no branch on values, so that they compile to one graph. Resizing and
blurring are linear and separable, so each is a pair of small matrices.
"""

import torch
from torch import Tensor


def per_image(values: Tensor) -> Tensor:
    """(N,) -> (N, 1, 1, 1)."""
    return values[:, None, None, None]


def apply_separable(images: Tensor, rows: Tensor, columns: Tensor) -> Tensor:
    """Images (N, 3, H, W), rows (N, h, H), columns (N, w, W) -> (N, 3, h, w)."""
    count, channels, height, width = images.shape
    narrowed = torch.bmm(images.reshape(count, channels * height, width), columns.mT)
    return rows[:, None] @ narrowed.view(count, channels, height, -1)


def resize_matrix(
    start: Tensor, length: Tensor, source: int, target: int, *, align_corners: bool = False
) -> Tensor:
    """Bilinear weights from pixels [start, start + length) to `target`: (N, target, source).

    The filter widens when it shrinks, as Pillow's does.
    """
    start, length = start[:, None, None], length[:, None, None]
    outputs = torch.arange(target, device=start.device)[:, None]
    inputs = torch.arange(source, device=start.device)
    if align_corners:
        centres = start + outputs * (length - 1) / (target - 1)
    else:
        centres = start + (outputs + 0.5) * length / target - 0.5
    weights = (1 - (inputs - centres).abs() / (length / target).clamp(min=1)).clamp(min=0)
    weights = weights * ((inputs >= start) & (inputs < start + length))
    return weights / weights.sum(2, keepdim=True)


def blur_matrix(sigma: Tensor, radius: Tensor, side: int) -> Tensor:
    """Gaussian weights with reflected borders: (N, side, side). Radius 0 is the identity."""
    sigma, radius = sigma[:, None, None], radius[:, None, None]
    inputs = torch.arange(side, device=sigma.device)

    def taps(positions: Tensor) -> Tensor:
        distance = (positions - inputs[:, None]).abs()
        return torch.exp(-0.5 * (distance / sigma).square()) * (distance <= radius)

    last = side - 1
    weights = (
        taps(inputs) + taps(-inputs) * (inputs > 0) + taps(2 * last - inputs) * (inputs < last)
    )
    return weights / weights.sum(2, keepdim=True)


def luma(images: Tensor) -> Tensor:
    """(N, 3, H, W) -> (N, 1, H, W)."""
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


def shift_hue(images: Tensor, turns: Tensor) -> Tensor:
    """Rotate the HSV hue by turns (N,)."""
    red, green, blue = images.split(1, dim=1)
    high = torch.maximum(torch.maximum(red, green), blue)
    chroma = high - torch.minimum(torch.minimum(red, green), blue)
    sector = torch.where(
        high == red,
        green - blue,
        torch.where(high == green, blue - red + 2 * chroma, red - green + 4 * chroma),
    ) / chroma.clamp(min=1e-8)
    channel_offsets = torch.arange(5, 0, -2, device=images.device)[:, None, None]
    angle = sector + 6 * per_image(turns) + channel_offsets
    angle = angle - 6 * (angle / 6).floor()
    return high - chroma * (2 - (angle - 2).abs()).clamp(0, 1)


def jitter_colour(images: Tensor, factors: Tensor, turns: Tensor, priority: Tensor) -> Tensor:
    """Brightness, contrast and saturation factors (N, 3) and hue turns (N,).

    Each image takes the four steps in the ascending order of its priority (N, 4). The first
    three are all blends, with black, the mean grey and the grey image, so six blends around one
    hue shift cover every order.
    """
    ordered, kinds = priority[:, :3].sort(dim=1)
    factors = factors.gather(1, kinds)
    before_hue = ordered < priority[:, 3:]

    def blend_all(images: Tensor, active: Tensor) -> Tensor:
        for slot in range(3):
            factor = per_image(torch.where(active[:, slot], factors[:, slot], 1.0))
            kind, grey = per_image(kinds[:, slot]), luma(images)
            other = grey * (kind == 2) + grey.mean((2, 3), keepdim=True) * (kind == 1)
            images = torch.addcmul((1 - factor) * other, factor, images).clamp(0, 1)
        return images

    return blend_all(shift_hue(blend_all(images, before_hue), turns), ~before_hue)


def disturb_colour(images: Tensor, gains: Tensor, gamma: Tensor) -> Tensor:
    """dlib's colour disturbance: channel gains (N, 3), relative to their largest, then gamma."""
    gains = gains / gains.amax(1, keepdim=True)
    return (images * gains[:, :, None, None]).pow(per_image(gamma))


def solarise(images: Tensor) -> Tensor:
    """Invert the values whose 8-bit level is above 128."""
    return torch.where(images > 128.5 / 255, 1 - images, images)
