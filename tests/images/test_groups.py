import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from sklearn.datasets import load_digits

from barlow.images.groups import find_groups, joining, neighbours
from barlow.images.imageset import short_hash
from tests.pictures import stripes


def scene(seed, width=128):
    """Detail at every scale, as in a photograph."""
    random = np.random.default_rng(seed)
    layers = [
        Image.fromarray(random.normal(0, 1, (cells, cells * width // 128)).astype("f4"))
        for cells in (4, 8, 16, 32)
    ]
    grey = sum(np.asarray(layer.resize((width, 128))) / (1 + at) for at, layer in enumerate(layers))
    colours = 120 + grey[..., None] * random.uniform(25, 40, 3)
    return Image.fromarray(colours.clip(0, 255).astype(np.uint8))


def saved_again(image):
    file = io.BytesIO()
    image.resize((64, 64)).save(file, "JPEG", quality=40)
    return Image.open(file)


def noisy(image, seed, strength=6):
    values = np.asarray(image) + np.random.default_rng(seed).normal(0, strength, (*image.size, 3))
    return Image.fromarray(values.clip(0, 255).astype(np.uint8))


def video(seed, frames, speed):
    view = scene(seed, 512)
    starts = (speed * np.arange(frames)).astype(int).tolist()
    return [noisy(view.crop((x, 0, x + 128, 128)), [seed, at]) for at, x in enumerate(starts)]


def stacked(images, size=32):
    return np.stack([np.asarray(image.convert("RGB").resize((size, size))) for image in images])


def hashed(pixels):
    return np.array([short_hash(image.tobytes()) for image in pixels], np.int64)


def grouped(pixels, **options):
    return find_groups(pixels, hashed(pixels), **options)


def assert_same_partition(found, truth):
    found, truth = np.asarray(found), np.asarray(truth)
    np.testing.assert_array_equal(found[:, None] == found, truth[:, None] == truth)


def sizes(groups):
    return np.unique(groups, return_counts=True)[1]


SCENES = [scene(seed) for seed in range(30)]
CHANGES = {
    "saved again": saved_again,
    "shifted": lambda image: image.crop((6, 4, 128, 126)),
    "trimmed all round": lambda image: image.crop((11, 11, 117, 117)),
    "trimmed on one side": lambda image: image.crop((0, 0, 108, 128)),
    "darker": lambda image: image.point(lambda level: 0.3 * level),
    "overexposed": lambda image: image.point(lambda level: min(255, 1.6 * level)),
    "another gamma": lambda image: image.point(lambda level: 16 * level**0.5),
    "grey": lambda image: image.convert("L"),
}


@pytest.mark.parametrize("size", [32, 45, 224])
@pytest.mark.parametrize("change", CHANGES)
def test_near_copies_join_their_original_only(change, size):
    pixels = stacked([*SCENES, *map(CHANGES[change], SCENES[:20])], size)
    assert_same_partition(grouped(pixels), np.arange(50) % 30)


@given(st.integers(1, 6), st.integers(1, 4), st.integers(0, 99))
def test_tiny_sets_in_any_order_give_the_lowest_hash(count, copies, seed):
    pixels = stacked(noisy(SCENES[at % count], [seed, at]) for at in range(count * copies))
    order = np.random.default_rng(seed).permutation(len(pixels))
    lowest = np.tile(hashed(pixels).reshape(copies, count).min(0), copies)
    found = grouped(pixels[order])
    assert found.dtype == np.int64
    np.testing.assert_array_equal(found, lowest[order])


def test_no_images():
    assert grouped(np.empty((0, 32, 32, 3), np.uint8), given=[]).shape == (0,)


@pytest.mark.filterwarnings("error")
def test_blank_images_join_only_their_exact_copies():
    levels = [0, 0, 255, 255, 255, *range(1, 60)]
    assert_same_partition(
        grouped(np.stack([np.full((48, 48, 3), v, "u1") for v in levels])), levels
    )


@given(st.lists(st.sampled_from([None, np.nan, "a", "b", 0, 1]), min_size=12, max_size=12))
def test_given_groups_join_with_found_ones(values):
    pixels = stacked([*SCENES[:8], *SCENES[:2], *map(saved_again, SCENES[2:4])])
    links = [(at, at % 8) for at in range(12)]
    links += [(at, values.index(v)) for at, v in enumerate(values) if v in ("a", "b", 0, 1)]
    graph = coo_array((np.ones(len(links)), np.transpose(links)), (12, 12))
    assert_same_partition(grouped(pixels, given=values), connected_components(graph)[1])


@pytest.mark.parametrize("speed", [0, 0.05, 3])
def test_the_frames_of_a_video_stay_together(speed):
    pixels = stacked([*video(100, 100, speed), *video(101, 40, speed), *SCENES])
    assert_same_partition(grouped(pixels), [-1] * 100 + [-2] * 40 + list(range(30)))


def test_a_lone_video_is_cut_into_runs_with_a_warning(caplog):
    groups = grouped(stacked(video(100, 100, 3)))
    assert 10 <= len(sizes(groups)) <= 25
    assert (groups[1:] == groups[:-1]).mean() > 0.7
    assert "100 images are near copies" in caplog.text


def test_labels_keep_each_class_splittable():
    pixels = stacked([*video(100, 40, 0), *video(101, 40, 0), *SCENES])
    groups = grouped(pixels, labels=np.repeat([0, 1], [40, 70]))
    assert len(sizes(groups[:40])) >= 10
    assert len(sizes(groups[40:])) == 31
    assert len(sizes(grouped(pixels[:40], given=["one video"] * 40))) == 1
    assert len(sizes(grouped(pixels[:40], labels=np.full(40, -1)))) == 1


@pytest.mark.parametrize("each", [2, 10, 150])
def test_stripes_are_not_copies(each):
    pixels = np.stack([stripes(label, seed) for label in range(3) for seed in range(each)])
    assert sizes(grouped(pixels)).max() == 1


def test_digits_are_hardly_grouped():
    digits = (load_digits().images[:800] * 15).astype(np.uint8)
    found = sizes(grouped(stacked(map(Image.fromarray, digits))))
    assert len(found) > 770


@pytest.mark.parametrize("each", [5, 60])
def test_shapes_of_one_kind_are_not_chained(each):
    random, images = np.random.default_rng(0), []
    for corners in (3, 4, 5, 6, 8, 50):
        for _ in range(each):
            images.append(image := Image.new("L", (64, 64), 255))
            circle = (*random.uniform(27, 37, 2).tolist(), random.uniform(14, 26))
            ImageDraw.Draw(image).regular_polygon(circle, corners, random.uniform(-9, 9), fill=0)
    for groups in grouped(stacked(images)).reshape(6, each):
        assert len(sizes(groups)) >= 0.8 * each


def test_a_continuum_of_look_alikes_is_not_chained():
    random = np.random.default_rng(0)
    parts = stacked(SCENES[:9]).astype(float) - 120
    weights = random.normal(0, 1, (600, 9))
    pixels = (128 + 0.3 * np.tensordot(weights, parts, 1)).clip(0, 255).astype(np.uint8)
    assert sizes(grouped(pixels)).max() <= 32


def test_a_large_source_on_disk_in_any_order(tmp_path):
    random, count = np.random.default_rng(0), 7000
    pixels = np.memmap(tmp_path / "pixels", np.uint8, "w+", shape=(2 * count, 32, 32, 3))
    pixels[:count] = random.integers(30, 200, (count, 32, 32, 1))
    pixels[count:] = 0.8 * pixels[:count] + random.integers(0, 30, (count, 32, 32, 1))
    groups = grouped(pixels)
    assert (groups[:count] == groups[count:]).mean() > 0.99
    assert sizes(groups).max() == 2
    np.testing.assert_array_equal(grouped(pixels[::-1])[::-1], groups)


def test_a_large_source_joins_loose_relatives_only_where_they_are_common(monkeypatch):
    monkeypatch.setattr(joining, "_LARGE_SOURCE", 50)
    originals = [scene(seed) for seed in range(100)]
    loose = [noisy(image, 1000 + at, 33) for at, image in enumerate(originals)]
    assert len(sizes(grouped(stacked([*originals, *loose[:20]])))) == 100
    rare = grouped(stacked([*originals, *loose[:2], CHANGES["darker"](originals[2])]))
    assert (rare[:3] == rare[100:]).tolist() == [False, False, True]


def test_neighbours_match_a_full_sort():
    vectors = np.random.default_rng(0).normal(0, 1, (200, 6)).astype("f4")
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    families = np.arange(200) // 3
    cosines = np.where(families[:, None] == families, -1, vectors @ vectors.T)
    nearest = [(row, other) for row in range(200) for other in np.argsort(-cosines[row])[:4]]
    pairs, found = neighbours.nearest_pairs(vectors, families, 4, 0.8)
    assert {*map(frozenset, pairs)} == {frozenset(pair) for pair in nearest if cosines[pair] > 0.8}
    np.testing.assert_allclose(found, cosines[*pairs.T], 1e-5)
