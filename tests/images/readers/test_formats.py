"""One coloured, asymmetric data set, written in every format."""

import io
import json
import os
import pickle
import shutil
import tarfile
import unicodedata
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from barlow.core.errors import BarlowError
from barlow.images.readers import files
from tests.images.sources import (
    read,
)
from tests.pictures import read_source, save_image, write_classes

CLASSES = ["ant", "bee", "cow"]
PIXELS = np.random.default_rng(0).integers(0, 256, (9, 32, 32, 3), np.uint8)
LABELS = [0, 0, 1, 1, 2, 2, 0, 1, 2]
SPLITS = {"train": slice(0, 6), "test": slice(6, 9)}
PLANES = np.hstack([PIXELS[..., channel].reshape(9, -1) for channel in range(3)])


def tree(folder):
    for split, rows in SPLITS.items():
        for row in range(9)[rows]:
            save_image(folder / split / CLASSES[LABELS[row]] / f"{row}.png", PIXELS[row])


def python_batches(
    folder, names=("data_batch_1", "test_batch", "batches.meta"), prefix=b"", protocol=2
):
    for name, rows in zip(names, SPLITS.values(), strict=False):
        batch = {b"data": PLANES[rows], prefix + b"labels": LABELS[rows]}
        (folder / name).write_bytes(pickle.dumps(batch, protocol))
    (folder / names[2]).write_bytes(
        pickle.dumps({prefix + b"label_names": [name.encode() for name in CLASSES]})
    )


def python_100(folder):
    python_batches(folder, ("train", "test", "meta"), b"fine_", protocol=5)


def binary_batches(
    folder, names=("data_batch_1.bin", "test_batch.bin", "batches.meta.txt"), coarse=()
):
    for name, rows in zip(names, SPLITS.values(), strict=False):
        records = (bytes([*coarse, LABELS[row]]) + PLANES[row].tobytes() for row in range(9)[rows])
        (folder / name).write_bytes(b"".join(records))
    (folder / names[2]).write_text("\n".join(CLASSES) + "\n\n")


def binary_100(folder):
    binary_batches(folder, ("train.bin", "test.bin", "fine_label_names.txt"), coarse=[19])


def parquet(folder, labels=LABELS):
    described = json.dumps(
        {"info": {"features": {"label": {"names": CLASSES, "_type": "ClassLabel"}}}}
    )
    for split, rows in SPLITS.items():
        images = []
        for pixels in PIXELS[rows]:
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            images.append({"bytes": png.getvalue(), "path": None})
        table = pa.table(
            {"img": images, "label": labels[rows]}, metadata={"huggingface": described}
        )
        pq.write_table(table, folder / f"{split}-00000-of-00001.parquet")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def by_name(images):
    return images.take(np.argsort(images.ids))


def packed(folder, kind):
    return shutil.make_archive(str(folder), kind, folder.parent, folder.name) if kind else folder


@pytest.mark.parametrize("archive", [None, "gztar", "xztar", "zip"])
@pytest.mark.parametrize(
    "write", [tree, python_batches, python_100, binary_batches, binary_100, parquet]
)
def test_every_format_gives_the_same_images(folder, write, archive):
    write(folder)
    images = read_source(packed(folder, archive))
    train, test = by_name(images.train), by_name(images.test)
    np.testing.assert_array_equal(np.concatenate([train.pixels, test.pixels]), PIXELS)
    assert [*train.labels, *test.labels] == LABELS
    assert (images.train.classes, len(images.test), images.skipped) == (CLASSES, 3, {})


def test_a_pickle_cannot_run_code(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(folder / "ran"),)

    python_batches(folder)
    (folder / "data_batch_1").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(BarlowError, match="data_batch_1 is not a valid CIFAR file"):
        read_source(folder)
    assert not (folder / "ran").exists()


def test_negative_and_null_labels_are_counted_and_never_a_class(folder):
    parquet(folder, [0, -1, 1, None, 2, 2, 0, -1, 2])
    images = read_source(folder)
    assert by_name(images.train).labels.tolist() == [0, -1, 1, -1, 2, 2]
    assert by_name(images.test).labels.tolist() == [0, 2]
    assert (images.summary()["unlabelled_images"], images.summary()["skipped_files"]) == (2, 1)


def test_a_label_beyond_the_classes_is_an_error(folder):
    parquet(folder, [*LABELS[:-1], 3])
    with pytest.raises(BarlowError, match="has label 3"):
        read_source(folder)


def test_mixed_formats_are_refused(folder):
    parquet(folder)
    tree(folder)
    with pytest.raises(BarlowError, match="mixes"):
        read_source(folder)


@pytest.mark.parametrize("kind", ["tar", "gztar", "xztar", "zip"])
def test_a_cut_archive_is_an_error(folder, kind):
    tree(folder)
    path = packed(folder, kind)
    size = os.path.getsize(path) // 2
    if kind == "tar":  # exactly between two files, where tarfile itself sees nothing wrong
        with tarfile.open(path) as archive:
            size = archive.getmembers()[-1].offset
    os.truncate(path, size)
    with pytest.raises(BarlowError, match="Cannot read the archive"):
        read_source(path)


@pytest.mark.parametrize("kind", ["gztar", "zip"])
@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_BYTES", "MAX_MEMBER_BYTES"])
def test_an_archive_past_a_limit_is_refused(folder, monkeypatch, kind, limit):
    tree(folder)
    monkeypatch.setattr(files, limit, 1000)
    with pytest.raises(BarlowError, match="over the limits"):
        read_source(packed(folder, kind))


def test_an_archive_writes_nothing_whatever_its_names(tmp_path):
    (tmp_path / "project").mkdir()
    with zipfile.ZipFile(path := tmp_path / "project/photos.zip", "w") as archive:
        for image in write_classes(tmp_path / "original").glob("*/*"):
            archive.writestr(f"../../{image.parent.name}/{image.name}", image.read_bytes())
    before = set(tmp_path.rglob("*"))
    assert read_source(path).train.classes == ["bird", "cat", "dog"]
    assert set(tmp_path.rglob("*")) - before == {tmp_path / "project/data"}


def zip_with_raw_names(path, names):
    """Without the flag that says how they are encoded."""
    stand_ins = [bytes([65 + place]) * len(name) for place, name in enumerate(names)]
    with zipfile.ZipFile(path, "w") as archive:
        for stand_in, pixels in zip(stand_ins, PIXELS, strict=False):
            Image.fromarray(pixels).save(png := io.BytesIO(), "PNG")
            archive.writestr(f"{stand_in.decode()}/0.png", png.getvalue())
    for stand_in, name in zip(stand_ins, names, strict=True):
        path.write_bytes(path.read_bytes().replace(stand_in + b"/0.png", name + b"/0.png"))
    return path


def test_zip_names_from_macos_and_western_windows_come_out_right(tmp_path):
    names = [unicodedata.normalize("NFD", name).encode() for name in ("crème", "パン")]
    path = zip_with_raw_names(tmp_path / "a.zip", [*names, "Bär".encode("cp437")])
    assert read(path).images.classes == ["Bär", "crème", "パン"]


def test_zip_names_in_an_unknown_code_page_are_refused(tmp_path):
    path = zip_with_raw_names(tmp_path / "a.zip", [b"cat", "狗".encode("gbk")])
    with pytest.raises(BarlowError, match="not UTF-8"):
        read(path)


def test_a_parquet_column_of_captions_is_not_classes_but_can_give_groups(folder):
    parquet(folder)
    table = pq.read_table(path := folder / "train-00000-of-00001.parquet").drop_columns("label")
    table = table.append_column("text", [[f"seen on day {row}" for row in range(6)]])
    pq.write_table(table.append_column("video", [[7, 7, 8, 8, None, None]]), path)
    source = read(path, "--group-column video")
    assert (source.images.classes, len(set(source.images.groups))) == ([], 4)
    assert "'text'" in source.warnings[0]
