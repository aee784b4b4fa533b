"""The step asks little of the host, and computes what the plain algorithms do."""

from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits

from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware
from barlow.images.imageset import Images
from barlow.pretrain.batches import Batches
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.loss_scale import LossScale
from barlow.pretrain.monitoring.monitor import Monitor
from barlow.pretrain.muon import Muon
from barlow.pretrain.pretrain import pretrain
from barlow.pretrain.step import Learner
from benchmarks import RESNET18
from tests.pretend_cuda import CAPABILITIES, pretend_cuda
from tests.support import image_set, job_with, same_weights, timm_start

CPU = torch.device("cpu")


def plain_muon(weight, gradients, rate, rescale):
    """In float64, by the singular values."""
    velocity = np.zeros_like(weight)
    for gradient in gradients:
        velocity = 0.8 * velocity + 0.2 * gradient
        direction = (0.2 * gradient + 0.8 * velocity).reshape(len(weight), -1)
        left, values, right = np.linalg.svd(direction / np.linalg.norm(direction), False)
        for _ in range(5):
            values = 3.4445 * values - 4.7750 * values**3 + 2.0315 * values**5
        update = (left * values @ right).reshape(weight.shape)
        factor = len(values) ** 0.5 / np.linalg.norm(weight)
        weight = weight * factor - rate * update if rescale else weight - rate * update / factor
    return weight


@pytest.mark.parametrize("pad", [False, True])
@pytest.mark.parametrize("rescale", [False, True])
def test_batched_muon_moves_each_weight_as_it_would_alone(pad, rescale):
    random = np.random.default_rng(0)
    shapes = [(8, 4, 3, 3), (8, 4, 3, 3), (40, 3, 3, 3), (6, 6), (20, 5), (5, 20), (4, 2, 5)]
    series = {str(n): random.normal(size=(3, *shape)) for n, shape in enumerate(shapes)}
    weights = {name: torch.tensor(values[0]).float() for name, values in series.items()}
    weights["0"] = weights["0"].contiguous(memory_format=torch.channels_last)
    muon = Muon(weights, torch.float32, rescale=rescale, pad=pad)
    for step in (1, 2):
        for name, weight in weights.items():
            weight.grad = torch.tensor(series[name][step]).float()
        muon.step(torch.tensor(0.1))
    for name, (first, *gradients) in series.items():
        expected = plain_muon(first, gradients, 0.1, rescale)
        np.testing.assert_allclose(weights[name], expected, atol=1e-4)


@pytest.mark.parametrize("size", [1e-7, 1e7])
def test_muon_in_float16_takes_a_gradient_of_any_size(size):
    first, gradient = np.random.default_rng(0).normal(size=(2, 48, 600))
    weight = torch.tensor(first).float()
    weight.grad = torch.tensor(size * gradient).float()
    Muon({"only": weight}, torch.float16, rescale=False, pad=True).step(torch.tensor(1.0))
    expected = plain_muon(first, [gradient], 1, rescale=False) - first
    assert np.linalg.norm(weight.numpy() - first - expected) < 0.02 * np.linalg.norm(expected)


def test_a_pretrained_start_moves_as_under_pytorchs_adam_with_its_two_rates():
    rates = "optimiser: adam, learning_rate: 0.001, projector_learning_rate: 0.01"
    changes = f"pretrain={{{rates}, weight_decay: 0.1, start_from: x, train_stages: 2}}"
    job = job_with(changes, start=timm_start("test_resnet"))
    learner, batches = Learner(job, Hardware(CPU, torch.float32), Team()), Batches(job, CPU)
    ours = dict(learner.network.named_parameters())
    theirs = deepcopy(ours)
    reference = torch.optim.Adam(
        {
            "params": at,
            "lr": 0.01 if "projector" in name else 0.001,
            "weight_decay": 0.1 * (at.ndim > 1),
        }
        for name, at in theirs.items()
    )
    for step in range(3):
        learner.step(batches.at(step), 0.001)
        for name, parameter in theirs.items():
            parameter.grad = ours[name].grad
        reference.step()
    assert 0 < sum(at.grad is None for at in ours.values()) < len(ours)
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize(
    ("recipe", "precision"),
    [
        ("base", "float16"),
        ("gpu", "bfloat16"),
        (RESNET18, "bfloat16"),
        ("lightning", "float16"),
        ("dlib", "bfloat16"),
    ],
)
def test_a_watched_step_never_waits(recipe, precision):
    job = job_with(recipe=recipe)
    with pretend_cuda(precision) as device:
        hardware = Hardware.choose()
        learner, batches = Learner(job, hardware, Team()), Batches(job, hardware.device)
        monitor = Monitor(job, learner)
        batches.at(0)  # an epoch's order is sent once
        device.reset()
        monitor.record(2, batch := batches.at(1), learner.step(batch, 0.01), 0.01, last=False)
    assert device.launches["convolution_backward"] >= 4
    assert not device.waits


@pytest.mark.parametrize("recipe", ["gpu", "dlib"])
def test_step_launch_count_is_independent_of_the_view_count(recipe):
    def count_launches(view_count):
        job = job_with(f"pretrain.augment.views={view_count}", recipe=recipe)
        with pretend_cuda() as device:
            hardware = Hardware.choose()
            learner, batch = Learner(job, hardware, Team()), Batches(job, hardware.device).at(0)
            device.reset()
            learner.step(batch, 0.01)
        return device.launches.total()

    assert count_launches(8) == count_launches(2)


@pytest.mark.parametrize("precision", CAPABILITIES)
def test_muon_shares_its_products_on_a_gpu(precision):
    with pretend_cuda(precision) as device:
        learner = Learner(job_with(recipe=RESNET18), Hardware.choose(), Team())
        for parameter in learner.network.parameters():
            parameter.grad = torch.ones_like(parameter)
        device.reset()
        learner.optimisers[0].step(torch.ones((), device="cuda"))
    assert device.launches["bmm"] + device.launches["baddbmm"] == 15  # for 22 weights


@pytest.mark.parametrize("precision", CAPABILITIES)
def test_a_graph_gives_the_same_weights_through_a_roll_back(precision, monkeypatch, caplog):
    """Each step has other images and another rate, and the roll-back restores all the state."""
    real = Batches.at

    def spoilt(batches, step, attempt=0):
        batch = real(batches, step, attempt)
        return replace(batch, draws=batch.draws * torch.nan) if (step, attempt) == (5, 0) else batch

    monkeypatch.setattr(Batches, "at", spoilt)
    changes = "device=cuda", "pretrain={precision: auto, rollback_steps: 4}"
    with pretend_cuda(precision) as device:
        plain, graphed = (
            pretrain(job_with(*changes, f"runtime.cuda_graph={on}"), None)[0]
            for on in (False, True)
        )
    assert caplog.text.count("Going back to step 4") == 2
    assert device.launches["graph"] == 10 - 3
    assert same_weights(graphed.weights, plain.weights)


@pytest.mark.cuda
@pytest.mark.parametrize("compiling", ["off", "on"])
def test_a_real_graph_learns_as_the_plain_step_does(compiling):
    changes = f"pretrain={{precision: auto, epochs: 40, batch_size: 32, compile: {compiling}}}"
    plain, graphed = (
        pretrain(job_with("device=cuda", changes, f"runtime.cuda_graph={on}", count=64), None)[1]
        for on in (False, True)
    )
    losses = [np.mean([row["loss"] for row in each.rows[-10:]]) for each in (plain, graphed)]
    assert losses[1] == pytest.approx(losses[0], rel=0.25)
    assert losses[1] < 0.7 * graphed.rows[0]["loss"]


def test_a_graph_over_several_processes_is_refused(tmp_path):
    with pytest.raises(BarlowError, match="needs a single process"):
        pretrain(job_with("pretrain.devices=2", "runtime.cuda_graph=true"), tmp_path)


def test_an_overflowed_step_changes_no_parameter_or_moment():
    job = job_with()
    with pretend_cuda("float16"):
        hardware = Hardware.choose()
        learner, batches = Learner(job, hardware, Team()), Batches(job, hardware.device)
        learner.step(batches.at(0), 0.05)
        before = deepcopy(learner.state().arrays)
        learner.scale.value.fill_(2.0**24)
        learner.step(batches.at(1), 0.05)
        after = learner.state()
    changed = {name for name in before if not np.array_equal(before[name], after.arrays[name])}
    assert all("running" in name or "tracked" in name for name in changed)
    assert after.details["scaler"]["scale"] < 2**24


def test_the_loss_scale_recovers_at_once_from_a_huge_gradient():
    scale, seen = LossScale(CPU), []
    for size in [1e7] * 3 + [1e-3] * 5:
        gradient = (torch.full((4,), size) * scale.value).half().float()
        skipped = scale.unscale([gradient])
        seen.append(None if skipped else gradient[0].item() / size)
    assert seen[:2] == [None, None]
    assert [seen[2], *seen[5:]] == pytest.approx([1] * 4, rel=1e-3)


def test_float16_learns_from_grey_images_as_float32_does():
    digits = np.kron(load_digits().images[:320] * 15, np.ones((4, 4))).astype(np.uint8)
    train = replace(image_set(320), pixels=digits[..., None].repeat(3, 3))
    grey = Images(train, image_set(3), {})
    changes = "pretrain.batch_size=64", "pretrain.epochs=3", "pretrain.network.projector_dims=32"
    options = {"recipe": "demo", "images": grey}
    expected = pretrain(job_with(*changes, **options), None)[1].rows
    with pretend_cuda("float16"):
        job = job_with(*changes, "device=cuda", "pretrain.precision=auto", **options)
        found = pretrain(job, None)[1].rows
    exact, ours = (np.mean([row["loss"] for row in rows[-3:]]) for rows in (expected, found))
    assert ours < 1.1 * exact < 0.9 * expected[0]["loss"]
