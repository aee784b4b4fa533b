import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlow.core.errors import BarlowError
from barlow.images.labels.tree import label_by_folder
from barlow.images.readers.records import Record
from tests.images.sources import (
    PETS,
    held_out,
    labels,
    read,
    remedy,
    write,
)
from tests.pictures import read_source, save_image, stripes, write_classes


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos"


@pytest.mark.parametrize(
    ("folders", "sizes"),
    [
        (["train", "val", "test"], (45, 18)),
        (["Training", "validation"], (24, 21)),
        (["wrap/seg_train/seg_train", "wrap/seg_test/seg_test"], (24, 21)),
        (["train"], (18, 6)),
    ],
)
def test_split_folders(photos, folders, sizes):
    for place, name in enumerate(folders):
        write_classes(photos / name, count=8 - place, first=10 * place)
    images = read_source(photos)
    assert (len(images.train), len(images.test)) == sizes
    assert images.train.classes == ["bird", "cat", "dog"]


def test_a_class_may_be_called_train(photos):
    assert read_source(write_classes(photos, ["bus", "train"])).train.classes == ["bus", "train"]


def test_a_stray_folder_beside_the_splits_is_named(photos):
    for name in ("train", "test", "extra"):
        write_classes(photos / name, count=2)
    with pytest.raises(BarlowError, match="'extra' lies beside"):
        read_source(photos)


def test_unlabelled_images_all_go_to_training(photos):
    write_classes(photos, ["cat", "dog", "unlabelled"])
    save_image(photos / "loose.png", stripes(0, 99))
    summary = read_source(photos).summary()
    assert [summary[key] for key in ("train_images", "unlabelled_images", "classes")] == [27, 11, 2]
    assert read_source(photos / "cat").summary()["classes"] == 0


@pytest.mark.parametrize(
    ("folders", "classes", "unlabelled"),
    [
        (["unlabelled"], 0, 12),
        (["images", "unlabelled"], 3, 12),
        (["labelled", "unlabelled"], 3, 12),
        (["train/images", "test/images"], 3, 0),
    ],
)
def test_a_folder_around_the_classes_is_not_one(photos, folders, classes, unlabelled):
    for place, name in enumerate(folders):
        write_classes(photos / name, count=4, first=10 * place)
    summary = read_source(photos).summary()
    assert (summary["classes"], summary["unlabelled_images"]) == (classes, unlabelled)


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("cat/train cat/test dog/train dog/test", "cat:train cat:test dog:train dog:test"),
        ("cat cat/test dog dog/test", "cat:train cat:test dog:train dog:test"),
        ("cat_train cat_test dog_train dog_test", "cat:train cat:test dog:train dog:test"),
        ("toy_train steam_train", "toy_train:train steam_train:train"),
        ("blood_test steam_train car", "blood_test:train steam_train:train car:train"),
        ("road/bus road/train air/jet air/kite", "road:train road:train air:train air:train"),
        ("cat dog no_label Unsorted", "cat:train dog:train :train :train"),
        ("train/cat/images train/dog/images test/images", "cat:train dog:train :test"),
        ("train/train test/test", ":train :test"),
        (". all/train/cat all/train/dog all/test/dog", ":train cat:train dog:train dog:test"),
        ("images_1 images_2", ":train :train"),
        ("cat dog dog/puppies dog/old", "cat:train dog:train dog:train dog:train"),
        ("cat dog/2019 dog/2020", "cat:train dog:train dog:train"),
    ],
)
def test_each_folder_gives_its_class_and_split(photos, folders, expected):
    files = [f"{folder}/0.png".removeprefix("./") for folder in folders.split()]
    source = read(write(photos, *files))
    found = (f"{labels(source).get(f, '')}:{held_out(source).get(f, 'train')}" for f in files)
    assert " ".join(found) == expected
    assert source.warnings == []


@pytest.mark.parametrize(
    ("folders", "seen", "classes"),
    [
        ("cat dog again/cat again/dog", "'again' holds 'cat', 'dog'", ["cat", "dog"]),
        ("set/cat set/dog set/set/cat set/set/dog", "'set/set' holds", ["cat", "dog"]),
        ("pets/cat pets/dog docs", "different depths", ["cat", "dog"]),
        ("images/cat images/dog plots/old", "'images' would be a class", ["cat", "dog"]),
        ("cat dog images", "'images' would be a class", ["cat", "dog"]),
        ("train/cat train/dog test/cat new[1]", "lies beside", ["cat", "dog"]),
    ],
)
def test_folders_that_are_not_classes_are_refused_with_a_remedy(photos, folders, seen, classes):
    write(photos, *(f"{folder}/#.png" for folder in folders.split()))
    assert remedy(photos, seen, "--exclude").images.classes == classes


def test_doubtful_folders_can_be_declared_the_classes(photos):
    write(photos, "bird/owl/#.png", "bird/hen/#.png", "cat/#.png")
    assert remedy(photos, "'hen', 'owl'", "--label-column").images.classes == ["bird", "cat"]


def test_the_same_subfolders_in_every_class_are_refused(photos):
    write(photos, *(f"{site}/{pet}/0.png" for site in ("north", "south") for pet in PETS))
    assert remedy(photos, "'cat', 'dog', 'fox'", "--label-column").images.classes == [
        "north",
        "south",
    ]


@given(st.lists(st.sampled_from(["data", "images", "v2", "my photos"]), max_size=3), st.booleans())
def test_wrapping_folders_and_the_order_of_class_and_split_change_nothing(wrappers, class_first):
    expected = [(pet, split) for pet in PETS for split in ("train", "val", "test")]
    records = [
        Record("/".join([*wrappers, *(pair if class_first else pair[::-1]), "1.png"]))
        for pair in expected
    ]
    label_by_folder(records)
    assert [(record.label, record.split) for record in records] == expected
