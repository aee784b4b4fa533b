"""The whole trainer, in this process."""

import os
import signal
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import barlow
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware
from barlow.encoder.embedding import Embedder
from barlow.images.imageset import Images
from barlow.pretrain import batches
from barlow.pretrain import job as jobs
from barlow.pretrain.batches import Batches
from barlow.pretrain.checkpoints import Checkpoints
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.pretrain import pretrain, run_of
from barlow.pretrain.step import Learner
from tests.support import image_set, job_with, same_weights

CPU = torch.device("cpu")


class Steps:
    """Counts training steps, and runs `before(number, learner, batch)` ahead of each."""

    def __init__(self, monkeypatch):
        self.count, self.before = 0, lambda *_: None
        real = Learner.step

        def step(learner, batch, rate):
            self.count += 1
            return real(learner, self.before(self.count, learner, batch) or batch, rate)

        monkeypatch.setattr(Learner, "step", step)

    def stop_at(self, number):
        self.before = lambda count, *_: (
            os.kill(os.getpid(), signal.SIGTERM) if count == number else None
        )


@pytest.fixture
def steps(monkeypatch):
    return Steps(monkeypatch)


def weights_after(job, folder):
    return pretrain(job, folder)[0].weights


def infinite(batch):
    return replace(batch, draws=batch.draws * torch.nan)


@pytest.mark.parametrize(
    ("recipe", "rate"), [("base", 0.05), ("lightning", 0.003), ("dlib", 0.003)]
)
def test_the_loss_falls(tmp_path, recipe, rate):
    job = job_with(
        "pretrain={epochs: 12, batch_size: 16, warmup_epochs: 1, redundancy_weight: 0.02}",
        f"pretrain.learning_rate={rate}",
        recipe=recipe,
        count=48,
    )
    losses = [row["loss"] for row in pretrain(job, tmp_path)[1].rows]
    assert np.mean(losses[-4:]) < 0.85 * np.mean(losses[:2])


@pytest.mark.parametrize(
    ("recipe", "precision"),
    [
        ("base", "float32"),
        ("base", "bfloat16"),
        ("base", "float16"),
        ("lightning", "float32"),
        ("dlib", "float32"),
    ],
)
def test_stopping_mid_epoch_changes_nothing(tmp_path, steps, recipe, precision):
    job = job_with(f"pretrain.precision={precision}", recipe=recipe)
    steps.stop_at(3)
    with pytest.raises(BarlowError, match="Stopped at step 3 of 8"):
        pretrain(job, tmp_path / "stopped")
    resumed, resumed_history = pretrain(job, tmp_path / "stopped")
    assert steps.count == 8
    straight, history = pretrain(job, tmp_path / "straight")
    assert same_weights(resumed.weights, straight.weights)
    for row in (*history.rows, *resumed_history.rows):
        del row["images_per_second"]
    assert (resumed_history.rows, resumed_history.validation) == (history.rows, history.validation)


def test_a_checkpoint_belongs_to_its_settings_data_and_version(
    tmp_path, steps, monkeypatch, caplog
):
    caplog.set_level("INFO")
    first = weights_after(job_with(), tmp_path)
    other_images = Images(image_set(32, seed=5), image_set(9, seed=1), {})
    for job in (
        job_with("seed=1"),
        job_with("pretrain.learning_rate=0.01"),
        job_with(images=other_images),
    ):
        steps.count = 0
        changed = weights_after(job, tmp_path)
        assert steps.count == 8
        assert not same_weights(changed, first)
    assert "in seed, pretrain.learning_rate" in caplog.text
    assert same_weights(changed, weights_after(job, tmp_path / "clean"))

    steps.count = 0
    watched_otherwise = job_with("readout.mirror=false", "pretrain.monitor.probe=third_view")
    assert same_weights(weights_after(watched_otherwise, tmp_path), first)
    assert steps.count == 0
    monkeypatch.setattr(jobs, "TRAINING_VERSION", 99)
    pretrain(job_with(), tmp_path)
    assert steps.count == 8


def test_an_unfinished_run_outlasts_an_upgrade_new_classes_and_other_monitoring(
    tmp_path, steps, monkeypatch
):
    expected, job = weights_after(job_with(), None), job_with()
    steps.count = 0
    steps.stop_at(3)
    with pytest.raises(BarlowError, match="Stopped at step 3"):
        pretrain(job, tmp_path)
    halfway = barlow.load(run_of(job, tmp_path).folder)
    assert halfway.embed(job.pixels.values).shape == (32, 960)
    assert not same_weights(halfway.encoder.weights, expected)

    monkeypatch.setattr(jobs, "TRAINING_VERSION", 99)
    train = replace(image_set(32), labels=np.arange(32) % 5, classes=list("abcde"))
    later = job_with("pretrain.monitor.log_steps=3", images=Images(train, image_set(3), {}))
    for _ in range(2):
        assert same_weights(weights_after(later, tmp_path), expected)
        assert steps.count == 8


def test_a_stored_encoder_spares_training_where_there_are_no_checkpoints(tmp_path, steps):
    earlier = pretrain(job_with(), None)
    kept, _ = pretrain(job_with("readout.scale=1"), tmp_path, earlier)
    assert (steps.count, kept.readout.scale) == (8, 1)
    assert same_weights(kept.weights, earlier[0].weights)
    pretrain(job_with("seed=1"), tmp_path, earlier)
    assert steps.count == 16


def test_more_than_two_views_learn(tmp_path):
    job = job_with("pretrain={epochs: 8, passes: separate}", "pretrain.augment.views=3")
    rows = pretrain(job, None)[1].rows
    assert rows[-1]["invariance"] < 0.7 * rows[0]["invariance"]


def test_labels_test_images_and_monitoring_never_reach_the_weights(tmp_path):
    watched = job_with(recipe="lightning")
    train = replace(image_set(32), labels=image_set(32).labels[::-1].copy())
    unwatched = job_with(
        "pretrain.monitor={probe: 'off', validate_epochs: false, log_steps: 99}",
        recipe="lightning",
        images=Images(train, image_set(4, seed=7), {}),
    )
    relabelled = replace(watched, watched=unwatched.watched)
    expected = weights_after(watched, tmp_path)
    assert same_weights(weights_after(unwatched, None), expected)
    assert same_weights(weights_after(relabelled, None), expected)


def test_tensorboard_has_every_measure_and_picture(tmp_path):
    job = job_with(recipe="lightning")
    _, history = pretrain(job, tmp_path)
    events = EventAccumulator(str(run_of(job, tmp_path).folder / "tensorboard")).Reload()
    for name in (
        "invariance",
        "redundancy",
        "learning_rate",
        "images_per_second",
        "probe_accuracy",
        "feature_rank",
    ):
        logged = [event.value for event in events.Scalars(f"train/{name}")]
        assert logged == pytest.approx([row[name] for row in history.rows])
    assert [event.step for event in events.Scalars("validation/loss")] == [4, 8]
    assert set(events.Tags()["images"]) == {"correlation", "views"}
    # Nine test images, in batches of eight: a share with another divisor would have dropped one.
    assert 9 * history.validation[-1]["probe_accuracy"] % 1 == pytest.approx(0, abs=1e-6)


def test_a_small_data_set_gets_a_smaller_batch_and_a_notice(tmp_path, caplog):
    caplog.set_level("INFO")
    job = job_with("pretrain.batch_size=256", "pretrain.epochs=1", count=20)
    encoder, history = pretrain(job, tmp_path)
    assert "batches of 20 images, not 256" in caplog.text
    assert history.rows[-1]["step"] == 1
    name = "backbone.stages.0.0.weight"
    assert not np.array_equal(encoder.weights[name], job.untrained_network().state_dict()[name])
    assert job_with("pretrain.epochs=auto", "pretrain.batch_size=128", count=300).steps == 400


def test_one_image_beyond_a_batch_still_gets_its_features(tmp_path):
    job = job_with(count=9)
    assert len(Embedder(pretrain(job, tmp_path)[0], "cpu")(job.pixels.values)) == 9


def test_a_batch_of_one_for_each_process_is_refused(tmp_path):
    with pytest.raises(BarlowError, match="3 images over 2 processes"):
        pretrain(job_with("pretrain.devices=2", count=3), tmp_path)


def test_processes_and_epochs_differ_yet_cover_the_images_once(monkeypatch):
    job = job_with("pretrain.devices=2")
    ranks = [Batches(job, CPU, rank) for rank in range(2)]
    first, second = (
        torch.cat([each.at(step).rows for step in steps for each in ranks])
        for steps in (range(4), range(4, 8))
    )
    assert sorted(first.tolist()) == sorted(second.tolist()) == list(range(32))
    assert not torch.equal(first, second)
    assert not torch.equal(ranks[0].at(0).draws, ranks[1].at(0).draws)
    monkeypatch.setattr(batches, "_RESIDENT_BYTES", 0)
    mapped = Batches(job, CPU, 1)
    assert mapped.resident is None
    assert torch.equal(mapped.at(5).pixels, ranks[1].at(5).pixels)


def test_channels_last_gives_the_ordinary_layouts_gradients():
    job, gradients = job_with(recipe="lightning"), []
    for layout in (torch.channels_last, torch.contiguous_format):
        learner = Learner(job, Hardware(CPU, torch.float32), Team())
        learner.network.place(CPU, layout)
        learner.take(Batches(job, CPU).at(0))
        learner.backward()
        gradients.append(torch.cat([p.grad.flatten() for p in learner.network.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-2 * gradients[1].norm()


@pytest.mark.parametrize("precision", ["float32", "float16"])
def test_one_infinite_batch_is_rolled_back(tmp_path, steps, caplog, precision):
    job = job_with(
        "pretrain.rollback_steps=4",
        "runtime.checkpoint_seconds=1e-9",
        f"pretrain.precision={precision}",
    )

    def inject(count, _, batch):
        for path in Checkpoints(run_of(job, tmp_path).folder).paths():
            assert all(
                np.isfinite(array).all() for array in storage.read(path, "checkpoint")[0].values()
            )
        return infinite(batch) if count == 5 else None

    steps.before = inject
    encoder, history = pretrain(job, tmp_path)
    assert "not finite at step 5. Going back to step 4" in caplog.text
    assert all(np.isfinite(array).all() for array in encoder.weights.values())
    assert [row["step"] for row in history.rows] == [1, 2, 4, 6, 8]


def test_lasting_divergence_names_the_step_and_a_remedy(tmp_path, steps):
    steps.before = lambda count, _, batch: infinite(batch) if count > 4 else None
    with pytest.raises(BarlowError, match=r"step 5, .* Lower pretrain\.learning_rate"):
        pretrain(job_with("pretrain.rollback_steps=4"), tmp_path)


def test_a_rising_loss_is_rolled_back_under_the_plateau_rule(tmp_path, steps, caplog):
    def inflate(count, learner, _):
        learner._loss_terms = lambda *views: (
            sum(views).sum() * 0 + torch.tensor([count if count <= 32 else -count, 0.0])
        )

    steps.before = inflate
    pretrain(
        job_with("pretrain.schedule=plateau", "pretrain.rollback_steps=16", "pretrain.epochs=8"),
        tmp_path,
    )
    assert "rising at step 32. Going back to step 16" in caplog.text
    assert steps.count == 48


def test_the_plateau_rule_ends_a_run_before_its_cap(tmp_path, steps):
    def flatten(_, learner, __):
        learner._loss_terms = lambda *views: sum(views).sum() * 0 + torch.ones(2)

    steps.before = flatten
    job = job_with(
        "pretrain={schedule: plateau, plateau_steps: 10, epochs: 99}",
        "pretrain={min_learning_rate: 0.005, learning_rate: 0.05}",
    )
    assert pretrain(job, tmp_path)[1].rows[-1]["step"] == 20


def test_a_damaged_checkpoint_is_named_and_the_one_before_it_used(tmp_path, steps, caplog):
    job = job_with("pretrain.rollback_steps=3")
    expected = weights_after(job, tmp_path)
    checkpoints = Checkpoints(run_of(job, tmp_path).folder)
    newest = checkpoints.paths()[-1]
    newest.write_bytes(newest.read_bytes()[:-100] + bytes(range(100)))
    steps.count = 0
    assert same_weights(weights_after(job, tmp_path), expected)
    assert f"{newest} is damaged" in caplog.text
    assert steps.count == 2

    for path in checkpoints.paths():
        path.write_bytes(b"")
    with pytest.raises(BarlowError, match="barlow runs --delete"):
        pretrain(job, tmp_path)


def test_few_checkpoints_are_kept_beside_the_periodic_encoders(tmp_path, steps):
    job = job_with(
        "pretrain={epochs: 6, keep_epochs: 3, rollback_steps: 5}", "runtime.checkpoint_seconds=1e-9"
    )
    folder, counts = run_of(job, tmp_path).folder, []
    steps.before = lambda *_: counts.append(len(list(folder.glob("*.safetensors"))))
    final = weights_after(job, tmp_path)
    assert 3 <= max(counts) <= 4
    assert sorted(path.name for path in folder.glob("epoch-*")) == ["epoch-0003", "epoch-0006"]
    assert same_weights(barlow.load(folder / "epoch-0006").encoder.weights, final)


def test_an_existing_encoder_is_continued_or_only_evaluated(tmp_path, steps):
    start, _ = pretrain(job_with(recipe="lightning"), tmp_path)
    evaluated = weights_after(
        job_with("pretrain={epochs: 0, start_from: x}", start=start), tmp_path
    )
    assert same_weights(evaluated, start.weights)
    assert steps.count == 8
    continued = weights_after(
        job_with("pretrain={optimiser: adam, learning_rate: 1e-6}", start=start), tmp_path
    )
    moved = np.abs(
        continued["backbone.conv1.weight"] - start.weights["backbone.conv1.weight"]
    ).max()
    assert 0 < moved < 1e-4


def test_running_out_of_memory_names_the_batch_size(tmp_path, steps):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory")

    steps.before = exhaust
    with pytest.raises(BarlowError, match=r"pretrain\.batch_size 8"):
        pretrain(job_with(), tmp_path)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["auto", "float16"])
def test_the_gpu_recipe_learns_and_its_checkpoint_opens_on_the_cpu(tmp_path, precision):
    job = job_with(
        "device=cuda", f"pretrain.precision={precision}", "pretrain.epochs=15", recipe="gpu"
    )
    encoder, history = pretrain(job, tmp_path)
    assert history.rows[-1]["loss"] < history.rows[0]["loss"]
    assert same_weights(weights_after(replace(job, device="cpu"), tmp_path), encoder.weights)


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_a_step_never_waits_for_the_gpu(precision):
    job, hardware = job_with("device=cuda", recipe="gpu"), Hardware.choose("cuda", precision)
    learner, source = Learner(job, hardware, Team()), Batches(job, hardware.device)
    before = learner.step(source.at(0), 0.01).terms
    torch.cuda.set_sync_debug_mode("error")
    try:
        after = learner.step(source.at(1), 0.01).terms
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert not torch.equal(before, after)


def test_training_needs_no_loader_workers_or_shared_memory(tmp_path, steps):
    children, seen = psutil.Process().children, []
    before = set(children())
    steps.before = lambda _, __, batch: seen.append(
        (set(children()) - before, batch.pixels.is_shared())
    )
    pretrain(job_with(), tmp_path)
    assert seen == [(set(), False)] * 8
