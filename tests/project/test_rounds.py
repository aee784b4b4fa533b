import openpyxl
import pytest

from barlow.core.errors import BarlowError
from barlow.project.rounds import keep_round, note_suggestion
from barlow.project.workspace import Workspace


@pytest.fixture
def keep(tmp_path):
    workspace, table = Workspace(tmp_path, "photos"), tmp_path / "next.csv"
    for asked in ("a.png,\n'=b.png,\n", "c.png,\nd.png,\n"):
        table.write_text(f"file,label\n{asked}", encoding="utf-8")
        note_suggestion(workspace, table)

    def keep(text):
        table.write_bytes(text.encode())
        copy = keep_round(workspace, table)
        assert table.read_bytes() == text.encode()
        assert copy is None or copy.read_bytes() == text.encode()
        return copy and copy.name

    return keep


def test_rounds_and_their_parts_add_up_and_a_correction_replaces(keep):
    assert keep("file,label\na.png,cat\n'=b.png,dog\n") == "round-001.csv"
    assert keep('\ufeff"label";"file"\r\ncat;c.png\r\n;d.png\r\n') == "round-002.csv"
    assert keep("file,label\nc.png,\nd.png,dog\n") == "round-003.csv"
    assert keep("file,label\na.png,\n=b.png,cat\n") == "round-001.csv"


def test_a_workbook_is_a_round_too(keep, tmp_path):
    book = openpyxl.Workbook()
    for row in (("file", "label"), ("c.png", 1), ("d.png", None)):
        book.active.append(row)
    book.save(tmp_path / "next.xlsx")
    assert keep_round(Workspace(tmp_path, "other"), tmp_path / "next.xlsx").name == "round-001.xlsx"


def test_a_users_own_table_is_not_copied_and_a_blank_round_is_refused(keep):
    assert keep("file,label\na.png,cat\nz.png,dog\n") is None
    assert keep("image,kind\na.png,cat\n") is None
    with pytest.raises(BarlowError, match="has no labels yet"):
        keep("file,label\nc.png,\nd.png,\n")
