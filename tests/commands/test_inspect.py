import csv
import shutil
import subprocess
import sys

import pytest
from click.testing import CliRunner

from barlow.commands.inspect import inspect
from tests.images.sources import write, write_lines


@pytest.fixture
def pets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder = write(tmp_path / "set", "train/cat/#.png", "train/dog/#.png", "test/cat/0.png")
    write(folder, "test/dog/0.png", "test/0.png", "train/=1+1.png")
    shutil.copy(folder / "train/cat/0.png", folder / "test/cat/leak.png")
    shutil.copy(folder / "train/cat/3.png", folder / "train/dog/both.png")
    write_lines(folder / "README.md", "Pets")
    return folder


def run(*arguments):
    return CliRunner().invoke(inspect, arguments, catch_exceptions=False).output


def test_the_summary_says_how_the_source_is_read(pets, tmp_path):
    before = set(tmp_path.rglob("*"))
    lines = [" ".join(line.split()) for line in run("set").splitlines()]
    assert lines[:11] == [
        "Read set: 10 training images (3 unlabelled), 3 test images, 2 classes",
        "train test class",
        "3 2 cat",
        "4 1 dog",
        "Labels: folder names (12 images)",
        "Test images: the source's own test split",
        "Groups: 4 related images in 2 groups, the largest of 2; "
        "1 test images are related to a training image",
        "Sizes: 32x32, read at 32x32",
        "Left out 2:",
        "README.md: not named as an image",
        "test/0.png: a test image without a label",
    ]
    assert "train/dog/both.png" in lines[12]
    assert set(tmp_path.rglob("*")) == before


def test_the_table_lists_every_file_and_reads_back_as_labels(pets, tmp_path):
    write_lines(tmp_path / "more.csv", "file,label", "set/train/=1+1.png,@home")
    summary = run("set", "--labels", "more.csv", "-o", "images.csv").splitlines()[:5]
    with open("images.csv", encoding="utf-8") as file:
        headings, *rows = csv.reader(file)
    table = {file: cells for file, *cells in rows}
    assert headings == ["file", "split", "class", "group", "reason"]
    assert table.keys() == {path.relative_to(pets).as_posix() for path in pets.rglob("*.*")}
    assert table["train/=1+1.png"][:2] == ["train", "'@home"]
    assert table["test/cat/leak.png"] == ["test", "cat", table["train/cat/0.png"][2], ""]
    assert table["train/cat/0.png"][2] != table["train/cat/1.png"][2]
    assert table["train/dog/both.png"][:2] == ["train", ""]
    assert "contradictory" in table["train/dog/both.png"][3]
    assert table["README.md"] == ["left_out", "", "", "not named as an image"]
    assert table["test/0.png"][::3] == ["left_out", "a test image without a label"]
    assert run("set", "--labels", "images.csv").splitlines()[:5] == summary


def test_it_runs_inside_the_source_without_torch_or_kedro(pets):
    program = (
        "import sys; from barlow.commands.inspect import inspect;"
        "assert 'numpy' not in sys.modules;"
        "inspect(['.'], standalone_mode=False); assert not {'torch', 'kedro'} & set(sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", program], cwd=pets, text=True)
    assert output.startswith("Read .: 10 training images")
