"""The standard streams of barlow's commands."""

import io
import sys


def write_utf8() -> None:
    """Redirected on Windows, they would take a code page that lacks most alphabets."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
