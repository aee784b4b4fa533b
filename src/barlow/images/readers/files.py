"""Lists the visible files of a folder or an archive. Archives are never unpacked to disk."""

import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from barlow.core.errors import BarlowError
from barlow.core.spreadsheets import printable

MAX_ARCHIVE_BYTES = 200 * 10**9
MAX_MEMBER_BYTES = 10**9
MAX_FILES = 5_000_000
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.xz", ".tar.bz2")
TABLE_SUFFIXES = (".csv", ".tsv", ".xlsx", ".jsonl", ".ndjson")
_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_UTF8_FLAG = 0x800
_WESTERN = re.compile(rb"[\x00-\xa5\xe1]*")  # ASCII, and the accented letters of code page 437


@dataclass(frozen=True)
class File:
    name: str  # relative to the source, with forward slashes
    size: int
    # A path or the bytes; None for a link in an archive. Call it before taking the next file.
    content: Callable[[], str | bytes | None]

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    def read(self) -> bytes:
        content = self.content()
        return Path(content).read_bytes() if isinstance(content, str) else content or b""


def is_archive(name: str) -> bool:
    return name.lower().endswith(ARCHIVE_SUFFIXES)


def is_hidden(name: str) -> bool:
    return any(
        (part.startswith((".", "~$")) and part not in (".", "..")) or part.lower() in _LITTER
        for part in name.split("/")
    )


def list_files(source: Path) -> Iterator[File]:
    if source.is_dir():
        files = _walk(str(source.absolute()), "", frozenset())
    elif is_archive(source.name):
        files = _archive(source)
    else:
        files = iter([_on_disk(source.name, str(source.absolute()))])
    for count, file in enumerate(files):
        if count == MAX_FILES:
            raise BarlowError(f"{source} holds over {MAX_FILES:,} files. Use a part of it.")
        if not is_hidden(file.name):
            yield file


def _on_disk(name: str, path: str) -> File:
    return File(name, os.path.getsize(path) if os.path.exists(path) else 0, lambda: path)


def _walk(folder: str, prefix: str, above: frozenset[str]) -> Iterator[File]:
    real = os.path.realpath(folder)
    if real in above:
        return  # a link back to a parent
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not entry.is_dir():
            yield _on_disk(prefix + entry.name, entry.path)
        elif not is_hidden(entry.name):
            yield from _walk(entry.path, f"{prefix}{entry.name}/", above | {real})


def _archive(source: Path) -> Iterator[File]:
    def guarded(action: Callable[[], object]) -> object:
        try:
            return action()
        except _ARCHIVE_ERRORS as error:
            raise BarlowError(
                f"Cannot read the archive {source} ({error}). Download it again, or unpack it."
            ) from error

    members = _zip_members(source) if source.suffix.lower() == ".zip" else _tar_members(source)
    while isinstance(file := guarded(partial(next, members, None)), File):
        name = "/".join(part for part in file.name.replace("\\", "/").split("/") if part.strip("."))
        yield File(name, file.size, partial(guarded, file.content))  # type: ignore[arg-type]


_ARCHIVE_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    OSError,
    RuntimeError,  # an encrypted zip
)


def _zip_members(source: Path) -> Iterator[File]:
    with zipfile.ZipFile(source) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        sizes = [member.file_size for member in members]
        _check_limits(source, max(sizes, default=0), sum(sizes))
        for member in members:
            yield File(_zip_name(member), member.file_size, partial(archive.read, member))


def _zip_name(member: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so. Bytes of an unknown code page stay undecoded."""
    if member.flag_bits & _UTF8_FLAG or member.filename != member.orig_filename:
        return member.filename
    stored = member.filename.encode("cp437")
    name = stored.decode(errors="surrogateescape")
    return member.filename if printable(name) != name and _WESTERN.fullmatch(stored) else name


def _tar_members(source: Path) -> Iterator[File]:
    def read(member: tarfile.TarInfo) -> bytes | None:
        file = archive.extractfile(member) if member.isfile() else None
        return file.read() if file else None

    _check_limits(source, 0, source.stat().st_size)
    total = 0
    with tarfile.open(source) as archive:
        for member in archive:
            total += member.size
            _check_limits(source, member.size, total)
            if not member.isdir():
                yield File(member.name, member.size, partial(read, member))
        # tarfile ends quietly at a cut or damaged header, where a whole archive has zeros.
        assert archive.fileobj is not None
        if archive.fileobj.tell() - archive.offset < tarfile.BLOCKSIZE:
            raise EOFError("it is cut short")
        while rest := archive.fileobj.read(2**20):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("a header is damaged")


def _check_limits(source: Path, largest: int, total: int) -> None:
    if largest > MAX_MEMBER_BYTES or total > MAX_ARCHIVE_BYTES:
        raise BarlowError(
            f"{source} is over the limits for archives: {MAX_MEMBER_BYTES // 10**9} GB a file and "
            f"{MAX_ARCHIVE_BYTES // 10**9} GB in all, unpacked. Unpack it and use the folder."
        )
