import numpy as np
import pytest
from sklearn.datasets import load_digits

from tests.images.sources import blob, labels, photo, read, write, write_lines


@pytest.mark.parametrize(
    ("photos", "masks"),
    [
        ("{}/{}#.png", "{}/{}#_mask.png"),
        ("{}/{}#.png", "{}/outline_{}#.png"),
        ("{}/Imgs/{}#.bmp", "{}/Imgs/{}#.png"),
        ("{}/images/{}#.png", "{}/outlines/{}#.png"),
        ("{}/{}#.png", "GroundTruth/{}/{}#.png"),
        ("train/{}/{}#.png", "train_masks/{}/m#.png"),
    ],
)
def test_masks_beside_photos_are_left_out_and_listed(tmp_path, photos, masks):
    folder = tmp_path / "set"
    expected = read(write(folder, *(photos.format(pet, pet) for pet in ("cat", "dog"))))
    write(folder, masks.format("cat", "cat"), draw=blob)
    write(folder, masks.format("dog", "dog"), draw=lambda name: blob(name, level=0))
    source = read(folder)
    assert labels(source) == labels(expected)
    np.testing.assert_array_equal(source.images.pixels, expected.images.pixels)
    assert [reason[:6] for reason in source.skipped.values()] == ["a mask"] * 8


def test_a_row_names_the_photo_and_not_its_mask(tmp_path):
    folder = write(write(tmp_path / "set", "images/p#.bmp"), "trimaps/p#.png", draw=blob)
    write_lines(folder / "pets.csv", "image,label", "p0,cat", "p1,dog", "trimaps/p2.png,dog")
    assert labels(read(folder)) == {"images/p0.bmp": "cat", "images/p1.bmp": "dog"}


def digit(name):
    pixels = load_digits().images[int(photo(name)[0, 0, 0])] > 7
    return np.pad(pixels.repeat(3, 0).repeat(3, 1), 4).astype(np.uint8) * 255


@pytest.mark.parametrize(
    "drawn",
    [
        {"mask/#.png": photo, "no_mask/#.png": photo, "bare/#.png": photo},
        {"photo/#.png": photo, "drawing/#.png": blob},
        {"label_1/#.png": blob, "label_8/#.png": digit},
        {"mask/#.png": blob, "eight/#.png": digit},
        {"a/#.png": photo, "a/#_side.png": photo, "b/#.png": digit, "b/#_copy.png": blob},
    ],
)
def test_ordinary_flat_images_and_photos_of_masks_are_kept(tmp_path, drawn):
    for pattern, draw in drawn.items():
        write(tmp_path / "set", pattern, draw=draw)
    source = read(tmp_path / "set")
    assert (len(source.files), source.skipped) == (4 * len(drawn), {})


def test_masks_that_say_so_are_found_beside_flat_drawings(tmp_path):
    folder = write(write(tmp_path / "set", "#.png", draw=digit), "#_mask.jpg", draw=blob)
    assert read(folder).files == ["0.png", "1.png", "2.png", "3.png"]
