"""The check keeps its results, and its bundle is complete. Nothing here depends on a speed."""

import io
import json
import sys
import tarfile
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from barlow.core.errors import BarlowError
from barlow.pretrain.pretrain import pretrain
from barlow.project.creation import _template_files, template_folder
from benchmarks.gpu_check import __main__ as driver
from benchmarks.gpu_check import bundle, scheduler, tasks, timed_trainer, training
from benchmarks.gpu_check.candidates import CANDIDATES
from benchmarks.gpu_check.check import Check
from tests.pictures import TINY, settings_with, write_classes
from tests.support import job_with, same_weights

# A task that logs when it is ready and when it runs, with its budget.
FAKE_TASK = """
import json, pathlib, sys, time
name, directory = sys.argv[1], pathlib.Path(sys.argv[2])
def save(**values):
    (path := directory / f"{name.replace('/', '-')}.tmp").write_text(json.dumps(values))
    path.replace(directory / f"part-{name.replace('/', '-')}.json")
def log(event):
    with (directory / "events").open("a") as file:
        print(event, name, file=file)
if name == "failing":
    save(views=7)
    sys.exit("no kernel")
if name == "hanging":
    time.sleep(999)
log("ready")
save(ready=True)
budget = float(input())
log("start")
time.sleep(0.1)
log("end")
save(budget=budget, complete=True)
"""


def run_fake_tasks(directory, names, process_count, timeout_seconds=100):
    results = {}
    scheduler.Scheduler(
        lambda name: [sys.executable, "-c", FAKE_TASK, name, str(directory)],
        directory,
        timeout_seconds,
        results.__setitem__,
    ).run_tasks(names, process_count)
    return results


@pytest.fixture
def run_task(tmp_path, monkeypatch):
    source = write_classes(tmp_path / "photos", count=15)

    def run(name):
        monkeypatch.setattr(sys, "stdin", io.StringIO("100\n"))
        tasks.run_task(name, source, tmp_path, 0, list(TINY))
        return scheduler.read_json(scheduler.get_result_path(tmp_path, name))

    return run


def test_scheduler_times_tasks_one_at_a_time_with_equal_budgets(tmp_path):
    names = ["tune/a", "tune/b", "tune/c"]
    results = run_fake_tasks(tmp_path, names, 3)
    events = (tmp_path / "events").read_text().splitlines()
    assert sorted(events[:3]) == [f"ready {name}" for name in names]
    assert events[3:] == [f"{event} {name}" for name in names for event in ("start", "end")]
    [budget] = {result["budget"] for result in results.values()}
    assert 0 < budget <= 100 / 3


def test_scheduler_keeps_a_failed_tasks_results_and_runs_the_others(tmp_path):
    results = run_fake_tasks(tmp_path, ["failing", "peer", "tune/a"], 2)
    assert [result["status"] for result in results.values()] == ["failed", "done", "done"]
    assert (results["failing"]["views"], results["failing"]["log"]) == (7, ["no kernel"])


def test_scheduler_at_its_timeout_kills_a_task_and_starts_no_more(tmp_path):
    results = run_fake_tasks(tmp_path, ["hanging", "peer"], 1, timeout_seconds=1)
    assert [result["status"] for result in results.values()] == ["timed out", "not started"]


def test_main_trains_the_winner_of_an_earlier_command(tmp_path, monkeypatch):
    accuracies = {"tune/resnet18": 0.8, "tune/rate-0.05": 0.9}

    def run_tasks(self, names, _):
        for name in names:
            result = {"status": "done", "setup": {}, "held_out_accuracy": accuracies.get(name, 0)}
            self._on_result(name, result)

    monkeypatch.setattr(scheduler.Scheduler, "run_tasks", run_tasks)
    for parts in ([], ["train"]):
        run = CliRunner().invoke(driver.main, [str(tmp_path), *parts, "--work", str(tmp_path)])
        assert run.exit_code == 0
    names = list(json.loads((tmp_path / "gpu-check.json").read_text()))
    assert names[:4] == ["images", "tests", "kedro/default", "kedro/gpu"]
    assert names[-1] == "train/rate-0.05"
    assert tasks.FUNCTIONS_BY_PART.keys() == driver.TASKS_BY_PART.keys()


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [(("done", "timed out"), "Raise --limit from 525 s"), (("failed", None), "Error: bad key")],
)
def test_main_without_results_names_the_cause_and_no_winner(
    tmp_path, monkeypatch, statuses, expected
):
    def run_tasks(self, names, _):
        for name in names:
            status = statuses[name != "images"]
            self._on_result(name, {"status": status, "setup": {}, "log": ["Error: bad key"]})

    monkeypatch.setattr(scheduler.Scheduler, "run_tasks", run_tasks)
    run = CliRunner().invoke(driver.main, [str(tmp_path), "tune", "--work", str(tmp_path)])
    assert expected in str(run.exception)
    assert "winner" not in run.output


def test_candidates_are_valid_and_distinct():
    settings = {
        settings_with(*overrides, recipe=recipe, tiny=False).pretrain
        for overrides, recipe in CANDIDATES.values()
    }
    assert len(settings) == len(CANDIDATES) >= 12


@pytest.fixture
def _one_second_steps(monkeypatch):
    """The clock advances only when a step is taken."""
    clock, steps, train_step = SimpleNamespace(), count(1), timed_trainer.Trainer._train_step
    clock.perf_counter = lambda: 0

    def take_step(trainer):
        train_step(trainer)
        now = next(steps)
        clock.perf_counter = lambda: now

    monkeypatch.setattr(timed_trainer.Trainer, "_train_step", take_step)
    monkeypatch.setattr(timed_trainer, "time", clock)


@pytest.mark.usefixtures("_one_second_steps")
def test_timed_trainer_gives_the_weights_of_a_run_of_as_many_steps():
    job = job_with("pretrain={epochs: auto, steps: 40, warmup_share: 0}")
    encoder, measurements = timed_trainer.TimedTrainer(job).train_for(40)
    assert measurements["steps"] == 40
    assert same_weights(encoder.weights, pretrain(job, None)[0].weights)


@pytest.mark.usefixtures("_one_second_steps")
def test_timed_trainer_ends_a_plateau_schedule_at_its_minimum_rate():
    job = job_with("pretrain={schedule: plateau, learning_rate: 0.001, warmup_epochs: 0}")
    _, measurements = timed_trainer.TimedTrainer(job).train_for(20)
    assert (measurements["steps"], measurements["last_learning_rate"]) == (20, pytest.approx(1e-5))


def test_tune_scores_training_images_that_it_did_not_train_on(run_task, tmp_path, monkeypatch):
    jobs, trainer = [], training.TimedTrainer
    monkeypatch.setattr(training, "TimedTrainer", lambda job: jobs.append(job) or trainer(job))
    assert run_task("tune/recipe")["held_out_accuracy"] > 0.6
    [job], images = jobs, Check("images", tmp_path / "photos", tmp_path, 0, list(TINY)).images
    hashes = np.concatenate([job.pixels.hashes, job.watched.test.hashes])
    assert np.array_equal(np.sort(hashes), images.train.hashes)


def test_train_saves_the_encoder_that_search_scores(run_task):
    trained, scored = run_task("train/recipe")["long_run"], run_task("search")
    assert scored["encoder"] == "trained"
    assert scored["test_accuracy"] == trained["test_accuracy"] > 0.8


def test_eager_counts_both_views_of_each_image(run_task):
    result = run_task("eager")
    assert result["views_per_second"] * result["step_ms"] == pytest.approx(16e3)


def test_kedro_runs_the_gpu_recipe_in_a_new_project(run_task):
    assert run_task("kedro/gpu")["test_accuracy"] > 0.8


def test_the_bundle_holds_what_its_script_runs_and_refuses_to_be_large(tmp_path, monkeypatch):
    (wheels := tmp_path / "wheels").mkdir()
    (source := tmp_path / "images.zip").touch()
    bundle.pack(source, wheels, tmp_path / "bundle.tar.gz")
    with tarfile.open(tmp_path / "bundle.tar.gz") as archive:
        names = {name.removeprefix("gpu-check/") for name in archive.getnames()}
    assert "benchmarks/resnet18/parameters.yml" in names
    assert names >= {"run.sh", "images/images.zip", "conf/gpu/parameters.yml", "tests/conftest.py"}
    assert names >= set(_template_files(template_folder()))
    assert not any("__pycache__" in name for name in names)
    assert [name for name in names if name.startswith("conf/local")] == ["conf/local/.gitignore"]
    monkeypatch.setattr(bundle, "MOST_BYTES", 1000)
    with pytest.raises(BarlowError, match="smaller archive"):
        bundle.pack(source, wheels, tmp_path / "large.tar.gz")
    assert not (tmp_path / "large.tar.gz").exists()
