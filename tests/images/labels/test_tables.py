import csv
import json

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlow.core.errors import BarlowError
from barlow.core.spreadsheets import as_text
from tests.images.sources import (
    PETS,
    held_out,
    labels,
    read,
    remedy,
    write,
    write_lines,
)
from tests.pictures import read_source, save_image, stripes, write_classes

EXPECTED = {f"{number:03}.png": "café" if number % 2 else "dog" for number in range(1, 9)}


def rows(line):
    return "".join(
        line.format(file=file, stem=file[:3], number=int(file[:3]), row=row, label=label)
        for row, (file, label) in enumerate(EXPECTED.items())
    )


@pytest.fixture
def labels_from(tmp_path):
    for number, name in enumerate(EXPECTED):
        save_image(tmp_path / "photos/images" / name, stripes(0, number))

    def read(text, *assignments, encoding="utf-8"):
        (tmp_path / "photos/labels.csv").write_bytes(text.encode(encoding))
        images = read_source(tmp_path / "photos", *assignments)
        return {
            name: split.classes[label]
            for split in (images.train, images.test)
            for name, label in zip(split.ids, split.labels, strict=True)
            if label >= 0
        }

    return read


@pytest.mark.parametrize(
    "text",
    [
        "file,label\n" + rows("{file},{label}\n"),
        rows("{file},{label}\n"),
        "id,breed\n" + rows("{stem},{label}\n"),
        "id,label\n" + rows("{number}.0,{label}\n"),
        "\ufeffLabel;File\r\n" + rows("{label};{file}\r\n") + ";\r\n",
        "sep=;\nMy photos;\n\nfile;label\n" + rows(' "{file}" ; {label} \n'),
        "file\tnote\tclass\n" + rows("C:\\photos\\images\\{file}\tfine, really\t{label}\n"),
        ",id,label\n" + rows("{row},{stem},{label}\n"),
        "id,image,label\n" + rows("{row},{file},{label}\n"),
        "# name and class\n" + rows("images/{file}   {label}\n"),
        "file,café,dog\n"
        + rows("{file},{label}\n").replace(",dog", ",0,1").replace(",café", ",1.0,0"),
        "id,image,label\n" + rows("{number},/upload/3/0a1b2c3d-{file},{label}\n"),
        "url,label\n" + rows("https://example.org/my%20set/{file}?v=2,{label}\n"),
        "file,label,dataset\n" + rows("{file},{label},clinic\n") + "Checked in May\n",
        "file,label,,\r" + rows("{file},{label},,\r"),
    ],
)
def test_tables_as_people_save_them(labels_from, text):
    assert labels_from(text) == EXPECTED


def test_an_empty_label_leaves_the_image_unlabelled(labels_from):
    text = "file,label\n" + rows("{file},{label}\n").replace("008.png,dog", "008.png,")
    assert EXPECTED.keys() - labels_from(text).keys() == {"008.png"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "file,kind,size\n" + rows("{file},{label},big\n"),
            r"data.label_column\) to one of: kind, size",
        ),
        ("file,label\n" + rows("{file},{label}\n") + "099.png,dog\n", "line 10: names '099.png'"),
        ("file,label\n" + rows("{file},{label}\n") + "001.png,dog\n", "both 'café' and 'dog'"),
        ("file,label\n" + rows("{file},{label}\n").replace("dog", "Dog", 1), "'Dog' and 'dog'"),
        ("file,label,size\n" + rows("{file},,big\n"), "labels none of the images"),
        ("file,label\n" + rows("{file},1,000\n"), "line 2 has more cells"),
        ("file,label\n" + rows("{file},{label}\n").replace(",dog", ',"dog', 1), "never closed"),
        ("099.png,dog\n" + rows("{file},{label}\n"), "line 1: names '099.png'"),
        ("file,a,b\n" + rows("{file},1,1\n"), "both 'a' and 'b'"),
        ("id,image,label\n" + rows("{number},x{file},{label}\n"), "line 2 has 'x001.png'"),
        ("id,label\n1,cat\n2,dog\n3,fox\n", "by accident"),
        ("epoch,label\n" + rows("{number},{label}\n"), "by accident"),
        ("file,label\nother.png,dog\n", "labels none of the images"),
    ],
)
def test_an_ambiguous_table_names_the_cause(labels_from, text, message):
    with pytest.raises(BarlowError, match=message):
        labels_from(text)


def test_the_label_column_can_be_named(labels_from):
    assert (
        labels_from("file,kind,size\n" + rows("{file},{label},big\n"), "data.label_column=Kind")
        == EXPECTED
    )


def test_another_encoding_asks_for_utf8(labels_from):
    with pytest.raises(BarlowError, match="CSV UTF-8"):
        labels_from(rows("{file},{label}\n"), encoding="cp1252")


def test_kaggles_layout_keeps_its_unlabelled_test_images_out(tmp_path):
    for number in range(1, 11):
        save_image(tmp_path / f"set/train/{number}.png", stripes(0, number))
        save_image(tmp_path / f"set/test/{number}.png", stripes(1, number))
    table = "id,label\n" + "".join(f"{number},{number % 2}\n" for number in range(1, 11))
    (tmp_path / "set/trainLabels.csv").write_text(table)
    (tmp_path / "set/sampleSubmission.csv").write_text(table.replace(",1", ",0"))
    images = read_source(tmp_path / "set")
    assert (len(images.train), len(images.test), len(images.skipped)) == (8, 2, 11)
    for name, label in zip(images.train.ids, images.train.labels, strict=True):
        assert label == int(name.removeprefix("train/").removesuffix(".png")) % 2


@pytest.mark.parametrize(
    ("tables", "sizes"),
    [
        ({"all.csv": "file,label,split 0,a,train 1,b,train 2,a,train 3,b,test"}, (3, ["3.png"])),
        ({"train.csv": "file,label 0,a 1,b 2,a", "test.csv": "file,label 3,b"}, (3, ["3.png"])),
        ({"train.csv": "file,age,target 0,1,a 1,2,a", "test.csv": "file,age 2,3 3,4"}, None),
    ],
)
def test_a_split_that_tables_give_is_kept(tmp_path, tables, sizes):
    for number in range(4):
        save_image(tmp_path / f"set/{number}.png", stripes(0, number))
    save_image(tmp_path / "set/unlabelled.png", stripes(0, 9))
    for name, text in tables.items():
        (tmp_path / "set" / name).write_text(text.replace(" ", "\n"))
    images = read_source(tmp_path / "set")
    if sizes:
        assert (len(images.train) - 1, images.test.ids) == sizes
    else:
        assert (images.train.classes, list(images.skipped)) == (["a"], ["2.png", "3.png"])


def test_a_table_replaces_class_folders_only_when_asked(tmp_path):
    files = sorted(write_classes(tmp_path / "set").glob("*/*"))
    lines = (f"{path.parent.name}/{path.name},camera {int(path.stem) % 2}\n" for path in files)
    (tmp_path / "set/credits.csv").write_text("file,camera\n" + "".join(lines))
    with pytest.raises(BarlowError, match="its folder says 'bird'"):
        read_source(tmp_path / "set")
    assert read_source(tmp_path / "set", "data.label_column=camera").train.classes == [
        "camera 0",
        "camera 1",
    ]


def test_the_file_column_can_be_named(labels_from):
    text = "sample,label\n" + rows("{number},{label}\n")
    with pytest.raises(BarlowError, match="--file-column"):
        labels_from(text)
    assert labels_from(text, "data.file_column=sample") == EXPECTED


@pytest.mark.parametrize("key", ["file_column", "label_column", "group_column"])
def test_a_column_that_no_table_has_is_an_error(labels_from, key):
    with pytest.raises(BarlowError, match=rf"{key}.*'lable'.*labels.csv has file, label"):
        labels_from("file,label\n" + rows("{file},{label}\n"), f"data.{key}=lable")


def test_thousands_are_not_decimals(labels_from):
    cells = ["1", "1.0", '"1,000"', "１", "1", "#REF!"]
    text = "file,label\n" + "\n".join(map(",".join, zip(EXPECTED, cells, strict=False)))
    assert sorted(labels_from(text).values()) == ["1", "1", "1", "1", "1,000"]


@pytest.fixture
def flat(tmp_path):
    return write(tmp_path / "set", "#.png", count=6)


FLAT = {f"{number}.png": PETS[number % 3] for number in range(6)}


@pytest.mark.parametrize(
    ("heading", "values"),
    [("text", "a b c d e f"), ("width", "2 2 2 4 4 4"), ("iso", "100 100 100 400 400 400")],
)
def test_a_column_unlike_classes_is_used_only_by_name(flat, heading, values):
    cells = dict(zip(FLAT, values.split(), strict=True))
    write_lines(flat / "about.csv", f"file,{heading}", *map(",".join, cells.items()))
    assert labels(remedy(flat, f"looks like classes.*{heading}: '", "--exclude")) == {}
    assert labels(read(flat, f"--label-column {heading}")) == cells


def test_metadata_jsonl_is_about_the_images_beside_it(tmp_path):
    write(tmp_path / "set", "train/#.png", "test/#.png", count=2)
    for split, names in (("train", ["cat", "dog"]), ("test", ["dog", None])):
        items = [{"file_name": f"{at}.png", "label": name} for at, name in enumerate(names)]
        write_lines(tmp_path / "set" / split / "metadata.jsonl", *map(json.dumps, items))
    expected = {"train/0.png": "cat", "train/1.png": "dog", "test/0.png": "dog"}
    assert labels(read(tmp_path / "set")) == expected


def test_a_workbook_gives_labels_and_its_sheets_the_split(flat):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the survey"])
    train, test = book.create_sheet("Train"), book.create_sheet("Test")
    for row in (["Pets"], ["Photo", "Breed"], [0, "cat"], [1, None], [2, "dog"], [3, "dog"]):
        train.append(row)
    train.merge_cells("B3:B4")
    for row in (["Photo", "Breed"], ["4.png", "cat"], ["5.png", "dog"]):
        test.append(row)
    book.save(flat / "pets.xlsx")
    source = read(flat)
    assert list(labels(source).values()) == ["cat", "cat", "dog", "dog", "cat", "dog"]
    assert held_out(source) == {"4.png": "test", "5.png": "test"}


@pytest.mark.parametrize("line", ["{pet}/{at}", "./{pet}/{at}.png {number}"])
def test_lists_give_the_split_and_folders_keep_their_names(tmp_path, line):
    folder = write(tmp_path / "set", *(f"images/{pet}/#.png" for pet in PETS))
    for name, numbers in (("train", (0, 1, 2)), ("test", (3,))):
        lines = (line.format(pet=p, at=at, number=n) for n, p in enumerate(PETS) for at in numbers)
        write_lines(folder / f"meta/{name}.txt", *lines)
    source = read(folder)
    assert held_out(source) == {f"images/{pet}/3.png": "test" for pet in PETS}
    assert (source.images.classes, source.skipped) == (list(PETS), {})


def test_lists_that_disagree_are_settled_by_naming_them(flat):
    for name, files in {"train1": "01", "test1": "2", "train2": "12", "test2": "0"}.items():
        write_lines(flat / f"{name}.txt", *(f"{file}.png" for file in files))
    with pytest.raises(BarlowError, match=r"0.png is a training image in train1.txt.*--labels"):
        read(flat)
    assert held_out(read(flat, "--labels train1.txt --labels test1.txt")) == {"2.png": "test"}


def test_the_column_that_holds_the_folders_classes_labels_the_rest(tmp_path):
    folder = write(tmp_path / "set", "train/cat/#.png", "train/dog/#.png", "val/images/v#.png")
    write_lines(folder / "val/notes.txt", *(f"v{at}.png\t{PETS[at % 2]}\t0\t9" for at in range(4)))
    found = labels(read(folder))
    assert [found[f"val/images/v{at}.png"] for at in range(4)] == ["cat", "dog", "cat", "dog"]


def test_a_row_about_a_missing_file_never_labels_its_namesake(tmp_path):
    folder = write(tmp_path / "set", "a/x.png", "b/y.png")
    write_lines(tmp_path / "new.csv", "file,label", "b/y.png,b", "b/x.png,b")
    with pytest.raises(BarlowError, match=r"names 'b/x\.png'"):
        read(folder, "--labels new.csv")


def test_a_group_column_joins_images_and_is_no_label(flat):
    lines = (f"{file},{pet},{'aabb'[at : at + 1]}" for at, (file, pet) in enumerate(FLAT.items()))
    write_lines(flat / "about.csv", "file,pet,owner", *lines)
    source = read(flat, "--group-column Owner")
    groups = source.images.groups.tolist()
    assert (labels(source), [groups.index(group) for group in groups]) == (FLAT, [0, 0, 2, 2, 4, 5])


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    names = ["-1.png", "a, b.png", "A.png", "a b/a.png", "01.png", "1.png", "é;.png"]
    return write(tmp_path_factory.mktemp("awkward") / "set", *(f"unlabelled/{n}" for n in names))


@given(
    st.lists(
        st.sampled_from(["", "", "cat", "a, b", "+ve", "7", 'big "one"']), min_size=7, max_size=7
    ),
    st.sampled_from(["", "set/", "{}/"]),
    st.sampled_from(",;\t"),
)
def test_a_partly_filled_table_gives_just_what_was_filled(awkward, filled, start, delimiter):
    files = sorted(path.relative_to(awkward).as_posix() for path in awkward.rglob("*.png"))
    with (awkward.parent / "next.csv").open("w", encoding="utf-8", newline="") as file:
        cells = zip((start.format(awkward) + name for name in files), filled, strict=True)
        lines = [("file", "label"), *(map(as_text, row) for row in cells)]
        csv.writer(file, delimiter=delimiter).writerows(lines)
    expected = {name: label for name, label in zip(files, filled, strict=True) if label}
    assert labels(read(awkward, "--labels next.csv")) == expected


@pytest.mark.parametrize(
    ("headings", "row"), [("id,scan,label", "{},{},{}"), ("left,scan,label", "{}.png,{}.png,{}")]
)
def test_two_columns_that_name_different_images_are_settled_by_an_option(flat, headings, row):
    write_lines(
        flat / "t.csv", headings, *(row.format(5 - at, at, PETS[at % 3]) for at in range(6))
    )
    with pytest.raises(BarlowError, match=r"--file-column .* one of: \w+, scan"):
        read(flat)
    assert labels(read(flat, "--file-column scan")) == FLAT


def test_names_in_a_list_may_hold_spaces(tmp_path):
    folder = write(tmp_path / "set", "my pet #.png", count=2)
    write_lines(folder / "labels.txt", "my pet 0.png cat", "my pet 1.png dog")
    assert labels(read(folder)) == {"my pet 0.png": "cat", "my pet 1.png": "dog"}


def test_a_short_list_of_numbers_may_be_a_split(flat):
    write_lines(flat / "train.txt", "0 cat", "1 dog", "2 fox", "3 cat")
    write_lines(flat / "test.txt", "4 dog", "5 fox")
    source = read(flat)
    assert (labels(source), list(held_out(source))) == (FLAT, ["4.png", "5.png"])


def test_several_labels_for_an_image_are_refused(flat):
    write_lines(flat / "metadata.jsonl", '{"file_name": "0.png", "labels": ["cat", "dog"]}')
    with pytest.raises(BarlowError, match="an image has one class"):
        read(flat)
