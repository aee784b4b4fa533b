"""Random views of a batch, as a pure function of its pixels and a table of uniform draws."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor
from torch.nn import functional

from barlow.encoder.network import to_unit_range
from barlow.pretrain import transforms
from barlow.pretrain.transforms import per_image

if TYPE_CHECKING:
    from barlow.config import AugmentSettings

CROP_TRIES = 10
# How many draws each step takes: crop, mirror, colour, grey, blur, solarise.
_DRAW_COUNTS = (2 * CROP_TRIES + 2, 1, 9, 1, 2, 1)
DRAWS_PER_VIEW = sum(_DRAW_COUNTS)


def _between(draws: Tensor, low: float, high: float) -> Tensor:
    return low + (high - low) * draws


def area_crop_sides(draws: Tensor, side: int, area: tuple[float, float]) -> Tensor:
    """Heights and widths (N, 2) of SimCLR's crop: the first try that fits, else the image."""
    pixels = side * side * _between(draws[:, :CROP_TRIES], *area)
    aspect = _between(draws[:, CROP_TRIES:], math.log(3 / 4), math.log(4 / 3)).exp()
    tries = torch.stack([pixels / aspect, pixels * aspect], dim=2).sqrt().round().clamp(min=1)
    fits = (tries <= side).all(dim=2, keepdim=True)
    first = fits & (fits.cumsum(1) == 1)
    return torch.where(fits.any(dim=1), (tries * first).sum(1), side)


class Augmenter:
    """Makes the views. The `simclr` and `dlib` styles differ in crop, colour and blur."""

    def __init__(self, settings: AugmentSettings, view_size: int) -> None:
        self.settings = settings
        self.view_size = view_size
        self.dlib = settings.style == "dlib"

    def __call__(self, pixels: Tensor, draws: Tensor) -> Tensor:
        """uint8 (N, H, W, 3), draws (N, V, DRAWS_PER_VIEW) -> (V * N, 3, h, w), view by view."""
        settings, view_count = self.settings, draws.shape[1]
        # All views form one batch, so the number of kernels does not depend on view_count.
        images = to_unit_range(pixels).repeat(view_count, 1, 1, 1)
        view_draws = draws.transpose(0, 1).flatten(0, 1)
        crop, mirror, colour, grey, blur, solarise = view_draws.split(_DRAW_COUNTS, dim=1)
        # `blur` and `solarise` are pairs of probabilities, for the even and the odd views.
        is_even = torch.arange(len(images), device=images.device) // len(pixels) % 2 == 0
        if self.dlib:
            images = self._blur(images, blur, is_even)
        images = self._crop(images, crop, mirror[:, 0] < settings.mirror)
        images = self._colour(images, colour)
        greyed = images.mean(1, keepdim=True) if self.dlib else transforms.luma(images)
        images = torch.where(per_image(grey[:, 0] < settings.grey), greyed, images)
        if not self.dlib:
            images = self._blur(images, blur, is_even)
        if any(settings.solarise):
            chosen = per_image(solarise[:, 0] < torch.where(is_even, *settings.solarise))
            images = torch.where(chosen, transforms.solarise(images), images)
        return images

    def _crop(self, images: Tensor, draws: Tensor, mirrored: Tensor) -> Tensor:
        side = images.shape[-1]
        if self.dlib:
            square = side * _between(draws[:, :1], *self.settings.crop)
            sides = square.floor().clamp(min=1).expand(-1, 2)
        else:
            sides = area_crop_sides(draws[:, :-2], side, self.settings.crop)
        starts = (draws[:, -2:] * (side - sides + 1)).floor().minimum(side - sides)
        rows, columns = (
            transforms.resize_matrix(
                starts[:, axis], sides[:, axis], side, self.view_size, align_corners=self.dlib
            )
            for axis in range(2)
        )
        columns = torch.where(mirrored[:, None, None], columns.flip(1), columns)
        return transforms.apply_separable(images, rows, columns)

    def _colour(self, images: Tensor, draws: Tensor) -> Tensor:
        strength = self.settings.strength
        active = draws[:, 0] < self.settings.colour
        if self.dlib:
            gains = 1 - strength * draws[:, 1:4] * active[:, None]
            gamma = 1 + strength * (draws[:, 4] - 0.5) * active
            return transforms.disturb_colour(images, gains, gamma)
        offsets = strength * _between(draws[:, 1:5], -1, 1) * active[:, None]
        return transforms.jitter_colour(
            images, 1 + 0.8 * offsets[:, :3], 0.2 * offsets[:, 3], draws[:, 5:]
        )

    def _blur(self, images: Tensor, draws: Tensor, is_even: Tensor) -> Tensor:
        if not any(self.settings.blur):
            return images
        side, probability = images.shape[-1], torch.where(is_even, *self.settings.blur)
        sigma = _between(draws[:, 1], 0.1, 1.1 if self.dlib else 2.0)
        if self.dlib:
            radius = (sigma * math.sqrt(2 * math.log(50))).floor()
        else:
            radius = torch.full_like(sigma, side // 10 // 2)
        matrix = transforms.blur_matrix(sigma, radius * (draws[:, 0] < probability), side)
        return transforms.apply_separable(images, matrix, matrix)


def shifted_view(pixels: Tensor, draws: Tensor, margin: int = 4) -> Tensor:
    """The probe's view: reflect-pad, crop to size, mirror half. Draws (N, 3) -> (N, 3, H, W)."""
    side = pixels.shape[1]
    padded = functional.pad(to_unit_range(pixels), [margin] * 4, mode="reflect")
    starts = (draws[:, :2] * (2 * margin + 1)).floor().clamp(max=2 * margin)
    rows, columns = (
        transforms.resize_matrix(start, torch.full_like(start, side), side + 2 * margin, side)
        for start in starts.unbind(1)
    )
    columns = torch.where(draws[:, 2, None, None] < 0.5, columns.flip(1), columns)
    return transforms.apply_separable(padded, rows, columns)
