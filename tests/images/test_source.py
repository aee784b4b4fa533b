import os
import shutil

import numpy as np
import pytest

from barlow.core.errors import BarlowError
from barlow.images.imageset import Images
from barlow.images.ingest import ingest
from tests.images.sources import (
    photo,
    read,
    write,
)
from tests.pictures import read_source, save_image, settings_with, stripes, write_classes


@pytest.fixture
def photos(tmp_path):
    return tmp_path / "photos"


def counts(split):
    return np.bincount(split.labels[split.labels >= 0]).tolist()


def test_a_missing_split_is_stratified_and_seeded(photos):
    first, again, other = (read_source(write_classes(photos), f"seed={seed}") for seed in (0, 0, 1))
    assert (counts(first.train), counts(first.test)) == ([8, 8, 8], [2, 2, 2])
    assert first.test.ids == again.test.ids != other.test.ids
    assert not set(first.train.ids) & set(first.test.ids)


def test_one_numbering_serves_both_splits_and_survives_saving(photos, tmp_path):
    write_classes(photos / "train", ["2", "10", "dog"])
    write_classes(photos / "test", ["2", "dog"], count=1, first=50)
    images = read_source(photos)
    images.train.pixels_alone().save(tmp_path / "saved/train")
    images.test.pixels_alone().save(tmp_path / "saved/test")
    images.save(tmp_path / "saved/labels.safetensors")
    images = Images.load(tmp_path / "saved")
    assert images.train.classes == ["2", "10", "dog"]
    tested = dict(zip(images.test.ids, images.test.labels, strict=True))
    assert tested == {"test/2/50.png": 0, "test/dog/50.png": 2}
    assert isinstance(images.train.pixels, np.memmap)
    write_classes(photos / "test", ["otter"], first=70)
    with pytest.raises(BarlowError, match="no training images: 'otter'"):
        read_source(photos)


def test_litter_and_link_loops_change_nothing(photos):
    expected = read_source(write_classes(photos)).summary()
    for name in (".ipynb_checkpoints/a.png", "cat/.thumbs/a.png", "__MACOSX/cat/a.png"):
        save_image(photos / name, stripes(0, 99))
    for name in ("cat/._0.png", ".DS_Store", "dog/Thumbs.db"):
        (photos / name).write_bytes(b"litter")
    (photos / "cat/loop").symlink_to(photos)
    assert read_source(photos).summary() == expected
    assert (
        read_source(
            shutil.make_archive(str(photos), "tar", photos), "data.skip_unreadable=true"
        ).train.ids
        == read_source(photos).train.ids
    )


def test_every_file_is_loaded_or_listed(photos):
    write_classes(photos)
    for number, name in enumerate(["A.JPG", "b.jfif", "c.gif", "cut.jpg"]):
        save_image(photos / "cat" / name, stripes(1, 50 + number))
    (photos / "cat/cut.jpg").write_bytes((photos / "cat/cut.jpg").read_bytes()[:-200])
    (photos / "dog/phone.heic").write_bytes(b"\0\0\0\x18ftypheic" + bytes(40))
    (photos / "dog/notes.txt").write_text("notes")
    with pytest.raises(BarlowError, match=r"(?s)cut\.jpg.*phone\.heic: damaged.*skip_unreadable"):
        read_source(photos)
    images = read_source(photos, "data.skip_unreadable=true")
    assert len(images.train) + len(images.test) == 33
    assert list(images.skipped) == ["cat/cut.jpg", "dog/notes.txt", "dog/phone.heic"]


def test_copies_stay_on_one_side_of_a_made_split_and_are_counted_across_a_given_one(photos):
    write_classes(photos / "train")
    for path in list(photos.glob("train/*/*")):
        shutil.copy(path, path.with_name(f"copy of {path.name}"))
    assert read_source(photos).summary()["test_images_also_in_train"] == 0
    write_classes(photos / "test", count=2, first=9)
    assert read_source(photos).summary()["test_images_also_in_train"] == 3


def test_an_empty_or_missing_source_is_named(photos):
    with pytest.raises(BarlowError, match="does not exist"):
        read_source(photos)
    photos.mkdir()
    with pytest.raises(BarlowError, match="Found no images"):
        read_source(photos)


def test_a_source_that_holds_the_project_is_refused(photos):
    settings = settings_with("data.source=..")
    with pytest.raises(BarlowError, match="holds this project"):
        ingest(settings.data, 0, write_classes(photos) / "cat")


def test_deep_images_are_read_at_levels_that_keep_their_contrast(photos):
    write(photos, "a/#.png", "b/#.png", draw=lambda name: photo(name)[..., 0].astype("u2") * 16)
    source = read(photos)
    expected = np.stack([photo(file)[..., 0] for file in source.files])
    assert np.abs(source.images.pixels[..., 0].astype(int) - expected).max() <= 2


def test_keys_follow_the_stored_bytes_and_not_the_name(photos):
    before = read(write(photos, "#.png")).keys
    (photos / "0.png").rename(photos / "9.png")
    assert read(photos).keys.tolist() == [*before[1:], before[0]]
    assert len(set(before)) == 4


def test_a_name_that_is_not_utf8_is_refused_in_printable_words(photos):
    write(photos, "cat/#.png", "dog/#.png")
    try:
        (photos / "cat/0.png").rename(photos / "cat" / os.fsdecode(b"\xb9\xb7.png"))
    except (OSError, UnicodeError):
        pytest.skip("this file system takes only UTF-8")
    with pytest.raises(BarlowError, match=r"udcb9.*not UTF-8.*\n.*--skip-unreadable"):
        read(photos)
    source = read(photos, "--skip-unreadable")
    assert (len(source.files), len("".join(source.skipped).encode())) == (7, 20)
