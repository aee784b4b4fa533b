import shutil

import numpy as np
import pytest
from PIL import Image

from tests.images.sources import labels, photo, read, remedy, save_resized, write


@pytest.fixture
def pets(tmp_path):
    def smooth(name):
        return np.asarray(Image.fromarray(photo(name)[:8, :8]).resize((64, 64)))

    return write(tmp_path / "set", "cat/c#.png", "dog/d#.png", count=8, draw=smooth)


def test_a_picture_under_two_classes_stays_but_loses_its_labels(pets):
    expected = labels(read(pets))
    shutil.copy(pets / "cat/c0.png", pets / "dog/again.png")
    shutil.copy(pets / "cat/c1.png", pets / "cat/again.png")
    source = read(pets)
    del expected["cat/c0.png"]
    assert labels(source) == expected | {"cat/again.png": "cat"}
    assert (len(source.files), list(source.contradictions)) == (18, ["cat/c0.png", "dog/again.png"])
    assert "dog/again.png" in source.warnings[0]


@pytest.mark.parametrize("side", [64, 48])
def test_a_folder_of_other_classes_pictures_is_refused(pets, side):
    expected = labels(read(pets))
    for path in list(pets.glob("*/*")):
        save_resized(path, pets / "all" / path.name, side)
    assert labels(remedy(pets, "16 of the 16 images in 'all'", "--exclude")) == expected


def test_a_folder_of_all_the_other_classes_file_names_is_refused(pets):
    write(pets, "small/c#.png", "small/d#.png", count=8)
    assert remedy(pets, "'small'", "--exclude").images.classes == ["cat", "dog"]
