"""Sorts the files that lie among the images, and notices those that name them but go unused."""

import posixpath
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from barlow.images.labels.index import ImageIndex
from barlow.images.labels.table import Table
from barlow.images.readers.files import TABLE_SUFFIXES
from barlow.images.readers.records import Record

_PROSE = re.compile(r"readme|licen[cs]e|copying|copyright|notice|citation|changelog|credits", re.I)
_OWN = re.compile(
    r"file,class,(confidence|unfamiliar)(,.*)?|file,split,class,group,reason|file,(problem|f0)(,.*)?"
    r"|image,true,predicted(,.*)?|file,reason|file,similarity,class"
)
_TOKEN = re.compile(r"""[^\s"'<>,;:=|()\[\]{}]+""")
_QUOTED = re.compile(r"""(?<=[">])[^"<>\n]+(?=["<])""")
_SEARCHED_BYTES = 2**21


@dataclass(frozen=True)
class SideFile:
    name: str
    content: str | bytes  # a path, or the bytes

    @property
    def suffix(self) -> str:
        return posixpath.splitext(self.name)[1].lower()

    @property
    def is_table(self) -> bool:
        """Whether its form is meant for tables. Text and JSON may be anything."""
        return self.suffix in TABLE_SUFFIXES

    @property
    def is_prose(self) -> bool:
        return not self.is_table and bool(_PROSE.search(posixpath.basename(self.name)))

    def read(self, most: int | None = None) -> bytes:
        if isinstance(self.content, bytes):
            return self.content[:most]
        with Path(self.content).open("rb") as file:
            return file.read(most)

    def first_line(self) -> str:
        """With commas, however a spreadsheet saved it again."""
        line = re.split(r"[\r\n]", self.read(200).decode("utf-8-sig", "replace"))[0]
        return re.sub(r"[;\t]", ",", line.replace('"', ""))

    def opening(self) -> str:
        """A sentence for messages."""
        text = self.read(120).decode(errors="replace")
        return "" if self.suffix == ".xlsx" else f" It starts {text!r}."

    def is_own_output(self) -> bool:
        return _OWN.fullmatch(self.first_line()) is not None

    def mentions(self, index: ImageIndex) -> list[Record]:
        """The images that its start names, in any syntax. Bare numbers prove nothing."""
        text = (
            self.read(_SEARCHED_BYTES)
            .replace(b"\0", b"")
            .decode(errors="replace")
            .replace("\\/", "/")
        )
        tokens = dict.fromkeys([*_TOKEN.findall(text), *_QUOTED.findall(text)])
        found = (index.find(token) for token in tokens if re.search(r"[^\d.-]", token))
        return list({each[0]: None for each in found if each and each[0] not in index.absent})


def one_for_each(files: list[SideFile], records: list[Record]) -> dict[str, list[SideFile]]:
    """The files that are named after an image, by their suffix."""
    bases = {posixpath.basename(record.file) for record in records}
    bases |= {posixpath.splitext(base)[0] for base in bases}
    found = defaultdict(list)
    for file in files:
        if not file.is_table and posixpath.splitext(posixpath.basename(file.name))[0] in bases:
            found[file.suffix].append(file)
    return {suffix: each for suffix, each in found.items() if len(each) > 2}


def class_files(files: list[SideFile], index: ImageIndex) -> Table:
    """WebDataset's key.cls beside key.jpg, as one table."""
    rows = [
        (number, [posixpath.splitext(file.name)[0], file.read().decode(errors="replace").strip()])
        for number, file in enumerate(files, 1)
    ]
    return Table("*.cls", "*.cls", None, rows, "file", 0, {"class": 1}, index.find)
