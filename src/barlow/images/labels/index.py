"""Finds the image that a table's cell names."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from pathlib import Path
from urllib.parse import unquote

from barlow.images.labels.columns import whole_number
from barlow.images.readers.records import Record, split_named

_UPLOAD_PREFIX = re.compile(r"(?<=/)[0-9a-f]{8}-(?=[^/]+$)")  # as labelling tools add


class ImageIndex:
    """By path, by file name, or by name without the extension."""

    def __init__(self, records: list[Record], absent: list[Record], source: Path) -> None:
        """The `absent` images are left out of the source, so rows about them are no fault."""
        self.absent = set(absent)
        self._source = source
        self._roots = {_tidy(f"{path.as_posix()}/") for path in (source, source.resolve())}
        self._by_path = {_tidy(record.file): record for record in (*absent, *records)}
        self._by_ending: dict[str, list[Record]] = defaultdict(list)
        self._folders: set[str] = set()
        for path, record in self._by_path.items():
            *folders, base = path.split("/")
            folders = list(map(_key, folders))
            self._folders.update(folders)
            for name in {_key(base), _key(posixpath.splitext(base)[0])}:
                for start in range(len(folders) + 1):
                    self._by_ending["/".join([*folders[start:], name])].append(record)

    def find(self, cell: str, folder: str = "") -> list[Record]:
        """`folder` is where in the source the table lies."""
        path = _tidy(cell)
        inside = (path.removeprefix(root) for root in self._roots if path.startswith(root))
        for exact in (f"{folder}/{path}", *inside, path):
            if record := self._by_path.get(exact):
                return [record]
        found = self._by_end(path)
        if not found and "/" in path:
            address = unquote(re.sub(r"\?[^/]*$", "", path))
            found = self._by_end(address) or self._by_end(_UPLOAD_PREFIX.sub("", address))
        return [record for record in found if record not in self.absent] or found

    def _by_end(self, path: str) -> list[Record]:
        parts = list(map(_key, path.split("/")))
        for start in range(len(parts)):
            if found := self._by_ending.get("/".join(parts[start:])):
                if not start:
                    return found
                return [r for r in found if self._may_be(r, parts[start - 1], len(parts) - start)]
        return []

    def _may_be(self, record: Record, folder: str, matched: int) -> bool:
        """The folders may have moved, but dog/1.jpg is not cat/1.jpg."""
        if record.file.count("/") < matched:
            return folder not in self._folders or folder == _key(self._source.name)
        return folder not in self._folders and split_named(folder) in (None, record.split)


def _tidy(path: str) -> str:
    return unicodedata.normalize("NFC", path).replace("\\", "/").removeprefix("./")


def _key(name: str) -> str:
    """Spreadsheets drop leading zeros, and Windows and macOS ignore case."""
    if name[:1].isdigit() and (number := whole_number(name)).isdigit():
        return number.lstrip("0") or "0"
    return " ".join(name.casefold().split())
