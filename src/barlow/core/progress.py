"""Progress bars that stay short in a log."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(title: str, *, shown: bool, **options: Any) -> "tqdm[Any]":
    seconds = 0.5 if sys.stderr.isatty() else 10
    return tqdm(
        desc=title, disable=not shown, mininterval=seconds, maxinterval=30, delay=1, **options
    )
