"""As on Windows: file names may hold any letter, but text defaults to a narrow encoding."""

import csv
import sys

from tests.pictures import write_classes
from tests.support import Project

BARLOW = [
    sys.executable,
    "-c",
    "import locale, barlow.commands as c; locale.setlocale(locale.LC_CTYPE, 'C'); c.main()",
]
NARROW = {"LC_ALL": "C.UTF-8", "PYTHONUTF8": "0", "PYTHONIOENCODING": "cp1252"}
CLASSES = ("кошка", "собака")


def test_accents_and_cyrillic_reach_every_output_as_utf8(tmp_path):
    project = Project(tmp_path / "project", "pretrain.epochs=1")
    write_classes(project.root / "café", CLASSES)
    train = ["train", "café", "--name", "pets", "--start-from", "scratch"]
    project.run([*BARLOW, *train], env=NARROW, encoding="utf-8")
    assert "café" in (project.root / "conf/pets/parameters.yml").read_text(encoding="utf-8")
    table = (project.root / "data/08_reporting/pets/predictions.csv").read_text(encoding="utf-8")
    assert all(name in table for name in CLASSES)

    predict = ["predict", "data/06_models/pets", "café/кошка/0.png", "--device", "cpu"]
    printed = project.run([*BARLOW, *predict], env=NARROW, encoding="utf-8")
    [row] = csv.DictReader(printed.splitlines())
    assert (row["file"], row["class"] in CLASSES) == ("café/кошка/0.png", True)
