"""Errors whose messages are written for users."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager

_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


class BarlowError(ValueError):
    """A fault that the user can put right. The message names the cause and the remedy."""


def listing(reasons: dict[str, str], most: int | None = None) -> str:
    """Indented lines of "name: reason"."""
    lines = [f"  {name}: {reason}" for name, reason in list(reasons.items())[:most]]
    if len(lines) < len(reasons):
        lines.append(f"  and {len(reasons) - len(lines):,} more")
    return "\n".join(lines)


def is_out_of_memory(error: BaseException) -> bool:
    """PyTorch has an exception for it on CUDA alone."""
    said = any(text in str(error) for text in ("out of memory", "can't allocate memory"))
    return isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and said)


@contextmanager
def short_errors() -> Iterator[None]:
    """End the program with the message alone, also when Kedro has wrapped the error."""
    try:
        yield
    except Exception as error:
        cause: BaseException | None = error
        while cause is not None:
            if isinstance(cause, BarlowError):
                raise SystemExit(f"Error: {cause}") from None
            if isinstance(cause, OSError) and cause.errno in _DISK_ERRORS:
                raise SystemExit(
                    f"Error: {cause}. Free some disk space or check the permissions, then run the "
                    "same command again."
                ) from None
            if is_out_of_memory(cause):
                raise SystemExit(
                    "Error: out of memory. Lower data.image_size, data.fraction or readout.grids, "
                    "or set device to cpu if a GPU was in use."
                ) from None
            cause = cause.__cause__
        raise
