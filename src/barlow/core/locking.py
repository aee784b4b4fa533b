"""Keeps two processes from writing the same files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from barlow.core.errors import BarlowError


@contextmanager
def exclusive(path: Path, what: str, wait: float = 0) -> Iterator[None]:
    """The system releases the lock however its holder ends."""
    lock = FileLock(path, timeout=wait)
    try:
        lock.acquire()
    except Timeout:
        raise BarlowError(
            f"{what} is in use by another process. Wait for it, or stop it."
        ) from None
    try:
        yield
    finally:
        lock.release()
