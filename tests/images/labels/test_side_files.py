import json

import pytest

from tests.images.sources import PETS, labels, read, remedy, write, write_lines

NAMES = [f"p{number}.png" for number in range(6)]
UNREAD = [
    {"coco.json": json.dumps({"images": [{"file_name": name} for name in NAMES]})},
    {"cvat.xml": "".join(f'<image name="{name}"><tag label="cat"/></image>' for name in NAMES)},
    {f"labels/p{number}.txt": "0 0.5 0.5 0.1 0.1" for number in range(6)},
    {"cats.txt": "\n".join(NAMES[:3]), "dogs.txt": "\n".join(NAMES[3:])},
    {"list.txt": "\n".join(f"{name} {at % 3} 1" for at, name in enumerate(NAMES))},
]


def with_files(folder, files):
    for name, text in files.items():
        write_lines(folder / name, text)
    return folder


@pytest.fixture
def flat(tmp_path):
    return write(tmp_path / "set", "p#.png", count=6)


@pytest.mark.parametrize("files", UNREAD)
def test_a_file_that_names_unlabelled_images_is_not_passed_over(flat, tmp_path, files):
    with_files(flat, files)
    assert labels(remedy(flat, min(files), "--exclude")) == {}
    write_lines(tmp_path / "mine.csv", "file,label", *(f"{name},cat" for name in NAMES))
    assert labels(read(flat, "--labels mine.csv")) == dict.fromkeys(NAMES, "cat")


@pytest.mark.parametrize("files", UNREAD[:3])
def test_beside_class_folders_it_is_a_warning(tmp_path, files):
    folder = write(tmp_path / "set", *(f"{PETS[at % 3]}/{name}" for at, name in enumerate(NAMES)))
    source = read(with_files(folder, files))
    assert source.images.classes == list(PETS)
    assert min(files) in source.warnings[0]


@pytest.mark.parametrize(
    "files",
    [
        {"README.txt": "\n".join(f"{name} by Ann" for name in NAMES), "LICENSE.txt": "MIT"},
        {"notes.txt": "Taken in May.\np1.png is blurry, but keep it.\nAsk Ann."},
        {"todo.txt": "p1.png blurry\np2.png blurry"},
        {"sums.txt": "\n".join(f"{at:032x}f  {name}" for at, name in enumerate(NAMES))},
        {"info.json": '{"name": "pets", "count": 6}', "data.yaml": "path: ."},
    ],
)
def test_ordinary_files_give_no_labels_and_no_refusal(flat, files):
    source = read(with_files(flat, files))
    assert (labels(source), source.skipped.keys()) == ({}, files.keys())


def test_a_list_of_class_numbers_does_not_label_numbered_images(tmp_path):
    files = {"names.json": '{"0": "cat", "1": "dog"}', "names.txt": "0 cat\n1 dog"}
    assert labels(read(with_files(write(tmp_path / "set", "#.png"), files))) == {}


@pytest.mark.parametrize(
    "files",
    [
        {f"p{at}.cls": at % 3 for at in range(6)},
        {"truth.json": json.dumps({name: at % 3 for at, name in enumerate(NAMES)})},
        {"truth.txt": "\n".join(f"{name} {at % 3}" for at, name in enumerate(NAMES))},
    ],
)
def test_plain_forms_are_read(flat, files):
    source = read(with_files(flat, files))
    assert (list(labels(source).values()), source.skipped) == (list("012012"), {})


def test_a_list_in_utf_16_is_not_passed_over(tmp_path):
    photos = write(tmp_path / "set", "img#.png")
    rows = "".join(f"img{number}.png\t{PETS[number % 2]}\n" for number in range(4))
    (photos / "list.txt").write_text(rows, encoding="utf-16")
    assert labels(remedy(photos, "UTF-8", "--exclude")) == {}


def test_a_column_of_patients_beside_class_folders_is_offered_as_the_groups(tmp_path):
    photos = write(tmp_path / "set", "cat/c#.png", "dog/d#.png")
    rows = (f"{kind}{number}.png,{kind}-{number // 2}" for kind in "cd" for number in range(4))
    write_lines(photos / "patients.csv", "file,patient", *rows)
    assert len(set(remedy(photos, "folder says", "--group-column").images.groups)) == 4
