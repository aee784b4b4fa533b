"""The command line: expands parts into tasks, and gathers their results in one JSON file."""

import json
import os
import sys
from pathlib import Path

import click
import psutil

from barlow.core.storage import replacing
from benchmarks.gpu_check.candidates import CANDIDATES
from benchmarks.gpu_check.scheduler import ROOT, Result, Scheduler, read_json

TASKS_BY_PART = {
    "images": ["images"],
    "tests": ["tests"],
    "kedro": ["kedro/default", "kedro/gpu"],
    "eager": ["eager"],
    "compiled": ["compiled"],
    "graph": ["graph"],
    "peer": ["peer"],
    "tune": [f"tune/{name}" for name in CANDIDATES],
    "train": ["train/{winner}"],
    "search": ["search"],
    "published": ["published/dlib", "published/lightning"],
}
DEFAULT_PARTS = ("tests", "kedro", "eager", "compiled", "graph", "peer", "tune")
# These depend on the results of the tasks before them, or need all of the remaining time.
_SEQUENTIAL_PARTS = ("train", "search", "published")
_PROCESS_BYTES = 4 * 10**9  # of the host's memory, and of the GPU's


def rank_candidates(results: Result) -> list[str]:
    """The candidates that have a held-out accuracy, the highest first."""
    accuracies = {
        name: results[f"tune/{name}"]["held_out_accuracy"]
        for name in CANDIDATES
        if "held_out_accuracy" in results.get(f"tune/{name}", {})
    }
    return sorted(accuracies, key=accuracies.__getitem__, reverse=True)


def _get_process_count(setup: Result) -> int:
    memory_bytes = min(psutil.virtual_memory().total, setup.get("gpu_bytes") or sys.maxsize)
    return max(1, min(2 * (os.cpu_count() or 1), memory_bytes // _PROCESS_BYTES))


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.argument("parts", nargs=-1, type=click.Choice(list(TASKS_BY_PART)))
@click.option(
    "--work",
    "work_directory",
    type=click.Path(file_okay=False, path_type=Path, resolve_path=True),
    default=ROOT / "benchmarks/work/gpu-check",
    help="The directory for decoded images, the encoder and the logs.",
)
@click.option(
    "-o",
    "--output",
    "output_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="By default, gpu-check.json in that directory. Other parts' results in it are kept.",
)
@click.option(
    "--seconds",
    "training_seconds",
    type=click.FloatRange(min=0),
    default=300,
    show_default=True,
    help="The longest that any one network trains.",
)
@click.option(
    "--limit",
    "timeout_seconds",
    type=click.FloatRange(min=0),
    default=525,
    show_default=True,
    help="Seconds for the whole command.",
)
@click.option(
    "--candidate",
    type=click.Choice(list(CANDIDATES)),
    help="What `train` trains. By default, the winner of `tune`, or without one `recipe`.",
)
@click.option(
    "--processes",
    "process_count",
    type=click.IntRange(min=1),
    help="How many tasks prepare concurrently. By default, as many as cores and memory allow.",
)
@click.option("--set", "overrides", multiple=True, metavar="KEY=VALUE", help="Change every recipe.")
def main(
    source: Path,
    parts: tuple[str, ...],
    work_directory: Path,
    output_path: Path | None,
    training_seconds: float,
    timeout_seconds: float,
    candidate: str | None,
    process_count: int | None,
    overrides: tuple[str, ...],
) -> None:
    """Test, time and tune barlow on a copy of CIFAR-10.

    By default, every part runs except train, search and published.
    """
    work_directory.mkdir(parents=True, exist_ok=True)
    output_path, unfinished = output_path or work_directory / "gpu-check.json", []
    results = read_json(output_path)

    def build_command(task: str) -> list[str]:
        arguments = map(str, (task, source, work_directory, training_seconds, *overrides))
        return [sys.executable, "-u", "-m", "benchmarks.gpu_check.tasks", *arguments]

    def save_result(task: str, result: Result) -> None:
        results[task] = result
        with replacing(output_path) as temporary_path:
            temporary_path.write_text(json.dumps(results, indent=2), encoding="utf-8")
        summary = {key: value for key, value in result.items() if key not in ("setup", "tests")}
        click.echo(f"{task}: {json.dumps(summary)}")
        if result["status"] not in ("done", "skipped"):
            unfinished.append(task)

    scheduler = Scheduler(build_command, work_directory, timeout_seconds, save_result)
    scheduler.run_tasks(["images"], 1)
    if results["images"]["status"] == "failed":  # the source or a setting is invalid
        raise SystemExit("\n".join(["No part was run.", *results["images"]["log"]]))
    if not unfinished:
        selected = [part for part in TASKS_BY_PART if part in (parts or DEFAULT_PARTS)]
        process_count = process_count or _get_process_count(results["images"]["setup"])
        concurrent = [part for part in selected if part not in ("images", *_SEQUENTIAL_PARTS)]
        for group in [concurrent, *([part] for part in selected if part in _SEQUENTIAL_PARTS)]:
            winner = candidate or next(iter(rank_candidates(results)), "recipe")
            tasks = [task.format(winner=winner) for part in group for task in TASKS_BY_PART[part]]
            scheduler.run_tasks(tasks, process_count)
        if "tune" in selected and (ranking := rank_candidates(results)):
            click.echo(f"The winner of tune: {ranking[0]}, of {len(ranking)} that finished")
    click.echo(f"Wrote {output_path}. The logs are in {work_directory}.")
    if unfinished:
        timed_out = any(results[task]["status"] != "failed" for task in unfinished)
        remedy = f"Raise --limit from {timeout_seconds:g} s." if timed_out else "See their logs."
        raise SystemExit(f"Unfinished: {', '.join(unfinished)}. {remedy}")


if __name__ == "__main__":
    main()
