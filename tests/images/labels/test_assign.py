"""How folders, tables among the images and named files combine."""

import shutil

import numpy as np
import pytest

from barlow.core.errors import BarlowError
from tests.images.sources import labels, read, remedy, write, write_lines


@pytest.fixture
def pets(tmp_path):
    return write(tmp_path / "set", "cat/#.png", "dog/#.png", "unlabelled/#.png")


def test_named_files_add_and_override_and_a_blank_says_nothing(pets, tmp_path):
    before = read(pets)
    rows = ["cat/0.png,lynx", "unlabelled/0.png,cat", "unlabelled/1.png,cat"]
    write_lines(tmp_path / "one.csv", "file,label", *rows)
    rows = ["unlabelled/0.png,dog", "unlabelled/1.png,", "dog/0.png,", "gone.png,"]
    write_lines(tmp_path / "two.csv", "file,label", *rows)
    after = read(pets, "--labels one.csv --labels two.csv")
    changes = {"cat/0.png": "lynx", "unlabelled/0.png": "dog", "unlabelled/1.png": "cat"}
    assert labels(after) == labels(before) | changes
    np.testing.assert_array_equal(after.images.pixels, before.images.pixels)


def test_a_named_file_needs_no_column_that_is_meant_for_another(tmp_path):
    folder = write(tmp_path / "set", "#.png")
    write_lines(folder / "cases.csv", "file,dx,sex", "0.png,mel,f", "1.png,nv,m")
    write_lines(tmp_path / "next.csv", "file,label", "2.png,nv")
    found = labels(read(folder, "--label-column dx --labels next.csv"))
    assert found == {"0.png": "mel", "1.png": "nv", "2.png": "nv"}


def test_a_table_that_agrees_leaves_the_other_folders_their_labels(pets):
    expected = labels(read(write(pets, "fox/#.png")))
    write_lines(pets / "checked.csv", "file,label", "cat/0.png,cat", "dog/1.png,dog")
    assert labels(read(pets)) == expected


def test_folders_that_the_labels_cut_across_are_not_classes(tmp_path):
    folder = write(tmp_path / "set", "may/#.png", "june/#.png", count=6)
    expected = {"may/0.png": "cat", "june/0.png": "cat", "june/1.png": "dog"}
    write_lines(folder / "pets.csv", "file,pet", *map(",".join, expected.items()))
    assert labels(remedy(folder, "its folder says 'may'", "--label-column")) == expected
    assert labels(read(folder, "--labels pets.csv")) == expected
    assert remedy(folder, "its folder", "--exclude").images.classes == ["june", "may"]


def test_a_folder_that_is_mostly_relabelled_is_not_a_class(pets, tmp_path):
    write(pets, "new/#.png")
    write_lines(tmp_path / "new.csv", "file,label", *(f"new/{at}.png,cat" for at in range(3)))
    source = read(pets, "--labels new.csv")
    assert (source.images.classes, labels(source).get("new/3.png")) == (["cat", "dog"], None)


@pytest.mark.parametrize(
    ("headings", "cells"),
    [
        ("file,class", "{},cat"),
        ("file,class,confidence,unfamiliar", "{},cat,0.9,false"),
        ('\ufeff"file";"class";"confidence"', "{};cat;0,9"),
        ("file,split,class,group,reason", "{},test,cat,1,"),
        ("file,problem,label,suggested", "{},label,cat,dog"),
        ("image,true,predicted", "{},cat,cat"),
        ("file,label", "{},"),
    ],
)
def test_our_own_output_is_never_taken_for_labels(pets, headings, cells):
    expected = labels(read(pets))
    write_lines(pets / "out.csv", headings, *(cells.format(f"unlabelled/{n}.png") for n in "012"))
    write_lines(pets / "next.html", *(f'<img alt="unlabelled/{n}.png">' for n in "012"))
    source = read(pets)
    assert (labels(source), set(source.declared)) == (expected, {"train"})
    assert {"out.csv", "next.html"} <= source.skipped.keys()


@pytest.mark.parametrize("archive", [None, "zip"])
def test_a_table_headed_like_predictions_is_used_when_named(tmp_path, archive):
    source = write(tmp_path / "set", "#.png")
    write_lines(source / "my labels.csv", "file,class", "0.png,cat", "1.png,dog")
    source = shutil.make_archive(str(source), archive, source) if archive else source
    assert labels(remedy(source, "barlow predict", "--labels")) == {"0.png": "cat", "1.png": "dog"}


def test_two_tables_that_disagree_are_settled_by_naming_one(tmp_path):
    folder = write(tmp_path / "set", "#.png", count=2)
    write_lines(folder / "new.csv", "file,label", "0.png,cat", "1.png,dog")
    write_lines(folder / "old.csv", "file,label", "0.png,dog", "1.png,dog")
    expected = {"0.png": "cat", "1.png": "dog"}
    assert labels(remedy(folder, "both 'cat', in new.csv", "--exclude")) == expected
    assert labels(read(folder, "--labels new.csv")) == expected


def test_a_named_file_that_is_missing_or_about_other_images_is_an_error(pets, tmp_path):
    with pytest.raises(BarlowError, match=r"'next\.csv', which is no file"):
        read(pets, "--labels next.csv")
    write_lines(tmp_path / "next.csv", "file,label", "other.png,cat")
    with pytest.raises(BarlowError, match=r"names none of the images.*other\.png"):
        read(pets, "--labels next.csv")
