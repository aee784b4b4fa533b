from dataclasses import replace

import numpy as np
import pytest
import torch

from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware
from barlow.images.decoding import Decoding
from barlow.images.imageset import Pixels
from barlow.pretrain.batches import Batches
from barlow.pretrain.compiling import should_compile
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.step import Learner
from benchmarks import RESNET18
from tests.pictures import settings_with
from tests.support import job_with

HARDWARE = Hardware(torch.device("cpu"), torch.float32)


def test_a_step_traces_to_four_whole_graphs_once_and_equals_eager(monkeypatch):
    graphs, real = [], torch.compile

    def counting(graph, inputs):
        graphs.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    monkeypatch.setattr(
        torch,
        "compile",
        lambda part, **options: real(part, backend=counting, fullgraph=True, **options),
    )
    compiled, eager = (
        Learner(
            job_with(f"pretrain.compile={mode}", "pretrain.network.width=16", recipe=RESNET18),
            HARDWARE,
            Team(),
        )
        for mode in ("on", "off")
    )
    graphs.clear()
    batches = Batches(job_with(recipe=RESNET18), HARDWARE.device)
    torch.testing.assert_close(
        *(each.step(batches.at(0), 0.01).terms for each in (compiled, eager)), rtol=1e-4, atol=0
    )
    found, expected = (
        torch.cat([weight.grad.flatten() for weight in each.network.parameters()])
        for each in (compiled, eager)
    )
    assert (found - expected).norm() < 1e-3 * expected.norm()
    name = "network.backbone.layer2.0.conv1.weight"
    found, expected = (each.state().arrays[name] for each in (compiled, eager))
    assert np.linalg.norm(found - expected) < 1e-3 * np.linalg.norm(expected)  # a tenth of the step
    for step in (1, 2, 5):
        compiled.step(batches.at(step), 0.01 / step)
    assert len(graphs) == 4
    assert compiled.state().arrays.keys() >= eager.state().arrays.keys()


def test_without_a_compiler_auto_falls_back_and_on_fails_early(monkeypatch, caplog):
    def fails_on_first_use(*_):
        raise RuntimeError("No working C++ compiler found")

    monkeypatch.setattr(torch, "compile", lambda _: fails_on_first_use)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: None)
    assert not should_compile(job_with("pretrain.epochs=9999"), torch.device("cuda"))
    assert caplog.text.count("without torch.compile") == 1
    with pytest.raises(BarlowError, match=r"Install a C\+\+ compiler"):
        should_compile(job_with("pretrain.compile=on"), torch.device("cpu"))


@pytest.mark.parametrize(
    ("recipe", "count", "side", "expected"),
    [
        ("demo", 1437, 32, False),
        ("base", 50_000, 32, False),
        ("gpu", 50_000, 32, True),
        (RESNET18, 50_000, 32, True),
        (RESNET18, 2_000, 32, False),
        (RESNET18, 2_000, 224, True),
    ],
)
def test_auto_compiles_only_long_runs_on_a_gpu(monkeypatch, recipe, count, side, expected):
    monkeypatch.setattr(torch, "compile", lambda _: lambda _: None)
    monkeypatch.setattr(torch, "ones", lambda *_, **__: None)
    settings = settings_with(recipe=recipe, tiny=False).pretrain
    job = replace(
        job_with(), settings=settings, pixels=Pixels(None, np.zeros(count), Decoding(side))
    )
    assert should_compile(job, torch.device("cuda")) == expected
    assert not should_compile(job, torch.device("cpu"))
