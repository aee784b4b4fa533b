import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp
from torch.nn import functional
from torchvision.transforms import RandomResizedCrop
from torchvision.transforms.v2 import functional as reference

from barlow.encoder.network import to_unit_range
from barlow.pretrain import transforms
from barlow.pretrain.views import DRAWS_PER_VIEW, Augmenter, area_crop_sides, shifted_view
from benchmarks import RESNET18
from tests.pictures import settings_with

NOTHING = {
    "crop": (1, 1),
    "mirror": 0,
    "colour": 0,
    "grey": 0,
    "blur": (0, 0),
    "solarise": (0, 0),
    "scale": 1,
}
PIXELS = torch.tensor(np.random.default_rng(0).integers(0, 256, (1, 32, 32, 3), np.uint8))
IMAGE = to_unit_range(PIXELS)


def rand(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def views(recipe, count, pixels=PIXELS, only=None):
    """Both views of copies of an image; `only` leaves just these steps on."""
    settings = settings_with(recipe=recipe).pretrain.augment
    if only is not None:
        settings = settings.model_copy(update={k: v for k, v in NOTHING.items() if k not in only})
    copies = pixels.expand(count, -1, -1, -1)
    return Augmenter(settings, 32)(copies, rand(count, 2, DRAWS_PER_VIEW)).chunk(2)


def matches(batch, image):
    return (batch - image).abs().amax((1, 2, 3)) < 1e-4


def close(actual, expected):
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)


@given(
    st.integers(0, 12),
    st.integers(0, 12),
    st.integers(3, 20),
    st.integers(3, 20),
    st.sampled_from([12, 16, 32]),
    st.booleans(),
)
def test_cropping_and_resizing(top, left, height, width, size, corners):
    rows, columns = (
        transforms.resize_matrix(
            torch.tensor([float(start)]),
            torch.tensor([float(length)]),
            32,
            32 if corners else size,
            align_corners=corners,
        )
        for start, length in ((top, height), (left, width))
    )
    if corners:
        crop = reference.crop(IMAGE, top, left, height, width)
        expected = functional.interpolate(crop, 32, mode="bilinear", align_corners=True)
    else:
        expected = reference.resized_crop(
            IMAGE, top, left, height, width, [size, size], antialias=True
        )
    close(transforms.apply_separable(IMAGE, rows, columns), expected)


def test_crop_sides_are_distributed_as_torchvisions():
    torch.manual_seed(0)
    expected = np.array(
        [RandomResizedCrop.get_params(IMAGE, [0.08, 1], [3 / 4, 4 / 3])[2:] for _ in range(3000)]
    )
    sides = area_crop_sides(rand(3000, 20), 32, (0.08, 1)).numpy()
    for measure in (lambda s: s[:, 0] * s[:, 1], lambda s: (s[:, 0] / s[:, 1]).round(3)):
        assert ks_2samp(measure(sides.astype(float)), measure(expected)).pvalue > 0.01


@given(
    st.permutations(range(4)),
    st.lists(st.floats(0.2, 1.8), min_size=3, max_size=3),
    st.floats(-0.2, 0.2),
)
def test_jitter_in_every_order(priority, factors, turns):
    steps = [
        reference.adjust_brightness,
        reference.adjust_contrast,
        reference.adjust_saturation,
        reference.adjust_hue,
    ]
    expected = IMAGE
    for step in np.argsort(priority):
        expected = steps[step](expected, [*factors, turns][step])
    actual = transforms.jitter_colour(
        IMAGE, torch.tensor([factors]), torch.tensor([turns]), torch.tensor([priority])
    )
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=0)


@given(st.floats(0.1, 2), st.integers(0, 3))
def test_blur(sigma, radius):
    matrix = transforms.blur_matrix(torch.tensor([sigma]), torch.tensor([radius]), 32)
    close(
        transforms.apply_separable(IMAGE, matrix, matrix),
        reference.gaussian_blur(IMAGE, [2 * radius + 1] * 2, [sigma] * 2),
    )


def test_colour_disturbance_follows_dlibs_formula():
    gains = np.array([0.5, 0.8, 0.6])
    expected = np.round(255 * (gains / 0.8 * PIXELS.numpy() / 255) ** 1.2)
    actual = transforms.disturb_colour(IMAGE, torch.tensor(gains[None]), torch.tensor([1.2]))
    assert np.abs(255 * actual.permute(0, 2, 3, 1).numpy() - expected).max() <= 0.501


@pytest.mark.parametrize(
    ("recipe", "step", "changed", "rates"),
    [
        ("lightning", "mirror", IMAGE.flip(3), (0.5, 0.5)),
        ("lightning", "grey", reference.rgb_to_grayscale(IMAGE, 3), (0.2, 0.2)),
        ("lightning", "colour", None, (0.8, 0.8)),
        ("dlib", "mirror", IMAGE.flip(3), (0.5, 0.5)),
        ("dlib", "grey", IMAGE.mean(1, keepdim=True), (0.2, 0.2)),
        ("dlib", "colour", None, (0.8, 0.8)),
        ("dlib", "solarise", to_unit_range(reference.solarize(PIXELS, 129)), (0, 0.2)),
        # Below σ = 0.358 the radius is 0.
        (
            "dlib",
            "blur",
            None,
            tuple(p * (1.1 - 1 / math.sqrt(2 * math.log(50))) for p in (1, 0.1)),
        ),
    ],
)
def test_each_step_happens_at_its_rate_in_each_view(recipe, step, changed, rates):
    for view, rate in zip(views(recipe, 600, only=[step]), rates, strict=True):
        untouched = matches(view, IMAGE)
        assert 1 - untouched.float().mean() == pytest.approx(rate, abs=0.06)
        if changed is not None and rate:
            assert (view[~untouched] - changed).abs().max() < 1e-3


def test_dlib_crops_are_squares_of_14_to_27_that_reach_every_edge():
    ramp = np.indices((32, 32, 3))[[0, 1]]
    pixels = torch.tensor(
        np.stack([ramp[0, ..., 0], ramp[1, ..., 0], ramp[0, ..., 0]], -1)[None], dtype=torch.uint8
    )
    view = (255 * views("dlib", 1500, pixels, only=["crop"])[0]).round()
    low, high = view.amin((2, 3)), view.amax((2, 3))
    sides = high - low + 1
    assert torch.equal(sides[:, 0], sides[:, 1])
    assert set(sides[:, 0].tolist()) == set(range(14, 28))
    assert (low.min(), high.max()) == (0, 31)


@pytest.mark.parametrize("recipe", ["base", "lightning", "dlib", RESNET18])
def test_every_image_and_view_has_its_own_draws(recipe):
    first, second = views(recipe, 64)
    assert len(first.flatten(1).unique(dim=0)) >= 60
    assert not matches(first, second).any()
    assert first.min() >= -1e-5
    assert first.max() <= 1 + 1e-5


def test_the_probes_view_is_a_padded_crop():
    padded = reference.pad(IMAGE, [4], padding_mode="reflect")
    actual = shifted_view(
        PIXELS.expand(2, -1, -1, -1), torch.tensor([[0, 0.99, 0.9], [0.3, 0.5, 0.1]])
    )
    close(actual, torch.cat([padded[..., 0:32, 8:40], padded[..., 2:34, 4:36].flip(3)]))
