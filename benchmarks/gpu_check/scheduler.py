"""Runs tasks in processes of their own: they prepare concurrently, and are timed one at a time.

A task writes its results to a JSON file as it goes. Once it has compiled, it writes `ready` and
blocks on standard input, which then gives it its time budget in seconds.
"""

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from itertools import batched
from pathlib import Path
from typing import Any

import psutil

ROOT = Path(__file__).parents[2]
Result = dict[str, Any]
_LOG_LINE_COUNT = 15
_POLL_SECONDS = 0.05
# Tasks that are still preparing after this fraction of the remaining time are killed, so that one
# that hangs cannot take the others' time.
_PREPARATION_FRACTION = 0.45
# Otherwise each task would start a compiler for every core, and its idle threads would spin.
_SHARED_CORE_ENVIRONMENT = {"TORCHINDUCTOR_COMPILE_THREADS": "4", "OMP_WAIT_POLICY": "PASSIVE"}


def read_json(path: Path) -> Result:
    return json.loads(path.read_bytes()) if path.exists() else {}


def get_result_path(work_directory: Path, task: str) -> Path:
    return work_directory / f"part-{task.replace('/', '-')}.json"


class TaskProcess:
    def __init__(self, name: str, command: list[str], work_directory: Path) -> None:
        self.name, self._start_time = name, time.monotonic()
        self._result_path = get_result_path(work_directory, name)
        self._log_path = self._result_path.with_suffix(".log")
        self._result_path.unlink(missing_ok=True)
        environment = _SHARED_CORE_ENVIRONMENT | dict(os.environ)
        with self._log_path.open("wb") as log:
            self._process = psutil.Popen(
                command, cwd=ROOT, env=environment, stdin=subprocess.PIPE, stdout=log, stderr=log
            )

    @property
    def part(self) -> str:
        return self.name.partition("/")[0]

    def has_exited(self) -> bool:
        return self._process.poll() is not None

    def is_ready(self) -> bool:
        return "ready" in read_json(self._result_path)

    def run_timed_section(self, budget_seconds: float, deadline: float) -> None:
        """Returns when the task has written `complete`: Python takes seconds more to exit."""
        with suppress(BrokenPipeError):
            os.write(self._process.stdin.fileno(), f"{budget_seconds}\n".encode())
        while time.monotonic() < deadline and not (self.has_exited() or self._is_complete()):
            time.sleep(_POLL_SECONDS)

    def collect_result(self) -> Result:
        """Kills the process, with the compilers and loaders that would otherwise keep the GPU."""
        status = "failed" if self.has_exited() else "timed out"
        with suppress(psutil.NoSuchProcess):
            for process in [*self._process.children(recursive=True), self._process]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        self._process.wait()
        self._process.stdin.close()
        result = read_json(self._result_path)
        result.pop("ready", None)
        if result.pop("complete", False):
            status = "skipped" if "skipped" in result else "done"
        else:
            lines = self._log_path.read_text(encoding="utf-8", errors="replace").splitlines()
            result["log"] = lines[-_LOG_LINE_COUNT:]
        return {"status": status, "seconds": round(time.monotonic() - self._start_time, 1)} | result

    def _is_complete(self) -> bool:
        return "complete" in read_json(self._result_path)


class Scheduler:
    def __init__(
        self,
        build_command: Callable[[str], list[str]],
        work_directory: Path,
        timeout_seconds: float,
        on_result: Callable[[str, Result], None],
    ) -> None:
        self._build_command, self._work_directory = build_command, work_directory
        self._deadline, self._on_result = time.monotonic() + timeout_seconds, on_result
        self._pending_counts: Counter[str] = Counter()  # of tasks, by part
        self._budgets: dict[str, float] = {}  # seconds, by part

    def run_tasks(self, names: list[str], process_count: int) -> None:
        """In order, with at most `process_count` processes at a time."""
        self._pending_counts = Counter(name.partition("/")[0] for name in names)
        for batch in batched(names, process_count):
            if self._get_remaining_seconds() <= 0:
                for name in batch:
                    self._on_result(name, {"status": "not started"})
                continue
            running = [
                TaskProcess(name, self._build_command(name), self._work_directory) for name in batch
            ]
            try:
                self._wait_until_ready(running)
                for task in list(running):
                    task.run_timed_section(self._get_budget(task.part), self._deadline)
                    self._finish_task(task, running)
            finally:
                for task in running:  # after Ctrl-C
                    task.collect_result()

    def _wait_until_ready(self, running: list[TaskProcess]) -> None:
        """Finishes the tasks that have no timed section, and those that time out."""
        fraction = _PREPARATION_FRACTION if len(running) > 1 else 1
        deadline = time.monotonic() + fraction * self._get_remaining_seconds()
        preparing = list(running)
        while preparing := [task for task in preparing if task in running and not task.is_ready()]:
            is_overdue = time.monotonic() > deadline and len(preparing) < len(running)
            for task in preparing:
                if task.has_exited() or is_overdue or self._get_remaining_seconds() <= 0:
                    self._finish_task(task, running)
            time.sleep(_POLL_SECONDS)

    def _get_budget(self, part: str) -> float:
        """Equal for the tasks of one part, so that their results are comparable."""
        seconds = self._get_remaining_seconds() / self._pending_counts.total()
        return self._budgets.setdefault(part, seconds)

    def _get_remaining_seconds(self) -> float:
        return self._deadline - time.monotonic()

    def _finish_task(self, task: TaskProcess, running: list[TaskProcess]) -> None:
        running.remove(task)
        self._pending_counts[task.part] -= 1
        self._on_result(task.name, task.collect_result())
