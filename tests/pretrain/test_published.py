"""The `lightning` and `dlib` recipes, against the libraries that their originals use."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import torchvision
from torch import nn
from torchvision.transforms.functional import normalize

from barlow.core.hardware import Hardware
from barlow.pretrain import loss
from barlow.pretrain.batches import Batches
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.schedule import Schedule
from barlow.pretrain.step import Learner
from tests.support import job_with

CPU = Hardware(torch.device("cpu"), torch.float32)


def published_job(recipe, *assignments):
    """At the recipe's own width."""
    network = "pretrain.network={width: 64, projector_hidden: 512, projector_dims: 128}"
    return job_with(network, *assignments, recipe=recipe, count=8)


def torchvision_copy(network):
    resnet = torchvision.models.resnet18()
    resnet.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    resnet.maxpool = resnet.fc = nn.Identity()
    head = nn.Sequential(
        nn.Linear(512, 512), nn.BatchNorm1d(512), nn.ReLU(), nn.Linear(512, 128, bias=False)
    )
    resnet.load_state_dict(network.backbone.state_dict())
    head.load_state_dict(network.projector.state_dict())
    return nn.Sequential(resnet, head).to(memory_format=torch.channels_last)


def plain_loss(model, views):
    mean, std = np.array([[125.3, 123.0, 113.9], [63.0, 62.1, 66.7]]) / 255
    first, second = (
        nn.functional.batch_norm(model(normalize(view, mean, std)), None, None, training=True)
        for view in views
    )
    squares = (first.T @ second / len(first) - torch.eye(128)).square()
    return squares.trace() + 0.005 * (squares.sum() - squares.trace())


def flat(model):
    return torch.cat([each.detach().flatten() for each in model.parameters()])


def test_lightnings_first_20_steps_are_those_of_torchvision_and_adam():
    job = published_job("lightning", "pretrain={epochs: 200, augment: {scale: 0.25}}")  # for speed
    learner, batches = Learner(job, CPU, Team()), Batches(job, CPU.device)
    schedule = Schedule(job.settings, 200 * 1562, 1562)  # CIFAR-10's
    model = torchvision_copy(learner.network)
    start, adam = flat(model), torch.optim.Adam(model.parameters(), 1e-4, fused=True)
    warm_up = torch.optim.lr_scheduler.LambdaLR(adam, lambda step: min(1, (step + 1) / 15620))
    for step in range(20):
        outcome = learner.step(batches.at(step), schedule.rate(step))
        adam.zero_grad()
        (expected := plain_loss(model, outcome.views)).backward()
        adam.step()
        warm_up.step()
        ours = outcome.terms[0] + job.redundancy_weight * outcome.terms[1]
        assert ours.item() == pytest.approx(expected.item(), rel=1e-3)
    # Adam magnifies the rounding of the smallest gradients.
    assert (flat(learner.network) - flat(model)).norm() < 0.1 * (flat(model) - start).norm()
    statistics = learner.network.backbone.layer4[1].bn2, model[0].layer4[1].bn2
    torch.testing.assert_close(*(each.running_var for each in statistics), rtol=1e-3, atol=0)


@pytest.fixture
def dlib_loss(tmp_path):
    if not (shutil.which("g++") and Path("/usr/include/dlib").is_dir()):
        pytest.skip("needs g++ and libdlib-dev")
    source, program = Path(__file__).with_name("dlib_loss.cpp"), tmp_path / "dlib_loss"
    subprocess.run(["g++", source, "-o", program, "-ldlib"], check=True)

    def run(views, weight):
        text = " ".join(map(str, [*views.shape[1:], weight, *views.flatten().tolist()]))
        value, *gradient = map(float, subprocess.check_output(program, input=text.encode()).split())
        return value, torch.tensor(gradient).view_as(views)

    return run


def test_dlibs_loss_and_gradient_are_those_of_its_loss_layer(dlib_loss, monkeypatch):
    monkeypatch.setattr(loss, "EPSILON", 1e-4)  # dlib's
    weight, rows = published_job("dlib").redundancy_weight, 64
    shared, *own = torch.randn(3, rows, 128, generator=torch.Generator().manual_seed(0))
    views = (shared + torch.stack(own)).requires_grad_()
    ours = loss.loss_terms(*views) @ torch.tensor([1, weight])
    ours.backward()
    # Only dlib's second gradient is right (see docs/method.md), so each view takes that place.
    for order in ([0, 1], [1, 0]):
        value, gradient = dlib_loss(views.detach()[order], 1 / 128)
        assert ours.item() == pytest.approx(value, rel=1e-4)
        torch.testing.assert_close(views.grad[order[1]], gradient[1] / rows, rtol=1e-3, atol=1e-5)
