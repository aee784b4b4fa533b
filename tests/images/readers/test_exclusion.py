import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlow.images.readers.exclusion import Exclusion, excluding
from tests.images.sources import labels, read, write, write_lines

FILES = ["old/1.png", "cat/old/1.png", "cat/1_small.png", "older/1.png"]


@pytest.mark.parametrize(
    ("glob", "expected"),
    [
        ("old", [0, 1]),
        ("old/", [0, 1]),
        ("old/*", [0]),
        ("./old", [0]),
        ("**/old/**", [0, 1]),
        ("cat\\old", [1]),
        ("*_small.*", [2]),
        ("cat/*.png", [1, 2]),
    ],
)
def test_globs(glob, expected):
    assert [at for at, file in enumerate(FILES) if Exclusion([glob]).matching(file)] == expected


@given(st.text("ab []*?'!é", min_size=1))
def test_the_option_in_a_message_leaves_out_that_folder_alone(folder):
    exclusion = Exclusion([shlex.split(excluding(folder, ending="/*"))[1]])
    assert exclusion.matching(f"{folder}/1.png")
    assert not exclusion.matching(f"c/{folder}/1.png")


def test_rows_about_excluded_images_are_no_fault_and_an_idle_glob_is_named(tmp_path):
    folder = write(tmp_path / "set", "#.png", count=3)
    write_lines(folder / "pets.csv", "file,label", "0.png,cat", "1.png,dog", "2.png,fox")
    source = read(folder, "--exclude 2.png --exclude typo")
    assert labels(source) == {"0.png": "cat", "1.png": "dog"}
    assert source.skipped == {"2.png": "excluded by '2.png'"}
    assert "'typo' (data.exclude) matches nothing" in source.warnings[0]
