"""The entry point of a task's process. A task is named `part` or `part/argument`."""

import logging
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from barlow.core.errors import short_errors
from benchmarks.gpu_check import correctness, step_timing, training
from benchmarks.gpu_check.check import Check


def decode_images(check: Check) -> None:
    check.save_result(train=len(check.images.train), test=len(check.images.test))


FUNCTIONS_BY_PART: dict[str, Callable[..., None]] = {
    "images": decode_images,
    "tests": correctness.run_cuda_tests,
    "kedro": correctness.run_kedro,
    "eager": partial(step_timing.time_step, compiled=False, graph=False),
    "compiled": partial(step_timing.time_step, compiled=True, graph=False),
    "graph": partial(step_timing.time_step, compiled=True, graph=True),
    "peer": step_timing.time_peer,
    "tune": training.tune_candidate,
    "train": training.train_candidate,
    "search": training.score_saved_encoder,
    "published": training.train_published_recipe,
}


def run_task(
    task: str, source: Path, work_directory: Path, training_seconds: float, overrides: list[str]
) -> None:
    part, *arguments = task.split("/")
    check = Check(task, source, work_directory, training_seconds, overrides)
    FUNCTIONS_BY_PART[part](check, *arguments)
    check.save_result(complete=True)


if __name__ == "__main__":
    name, source_path, work_path, seconds, *assignments = sys.argv[1:]
    logging.basicConfig(format="%(message)s")
    logging.getLogger("barlow").setLevel(logging.INFO)
    with short_errors():
        run_task(name, Path(source_path), Path(work_path), float(seconds), assignments)
