"""Python's cycle collector, set for a command rather than a long-lived program."""

import atexit
import gc
import os
import sys


def collect_less() -> None:
    """Full collections walk the million objects of PyTorch and timm, for seconds in all.

    Young objects are collected as often as before, so a loop's garbage does not pile up.
    """
    young, middle, _ = gc.get_threshold()
    gc.set_threshold(young, middle, 1000)
    atexit.register(_skip_the_last_collection)


def _skip_the_last_collection() -> None:
    gc.freeze()
    # Triton's bindings would then list their objects as leaks, after the command's last word.
    sys.stderr.flush()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
