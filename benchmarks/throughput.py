"""Images a second in training and extraction, and what monitoring costs."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from itertools import count
from pathlib import Path

import torch
import torchvision
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from barlow.core.hardware import Hardware
from barlow.encoder.embedding import Embedder
from barlow.encoder.network import to_unit_range
from barlow.pretrain.batches import Batches
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.flops import flops_per_step
from barlow.pretrain.loop import training_backends
from barlow.pretrain.monitoring.dashboard import Dashboard
from barlow.pretrain.monitoring.monitor import Monitor
from barlow.pretrain.step import Learner
from benchmarks import RESNET18
from benchmarks.accuracy import POOLED
from benchmarks.bench import Bench
from benchmarks.peers import Lightly, Setting

_SECONDS = 10


def _steady_seconds(bench: Bench, action: Callable[[], object]) -> tuple[float, float]:
    """The first call's time, which includes any compiling, and the mean of later ones."""
    first, second = bench.seconds(action), bench.seconds(action)
    repeats = int(_SECONDS / second)
    return first, bench.seconds(action, repeats) if repeats > 1 else second


def _flops(model: Callable[[torch.Tensor], object], images: torch.Tensor) -> float:
    """For one image's two views, forwards and backwards."""
    with FlopCounterMode(display=False) as counter:
        model(images)
    return 6 * counter.get_total_flops() / len(images)


def training(bench: Bench) -> None:
    hardware = bench.hardware
    side = 2048 if hardware.device.type == "cpu" else 8192
    matrix = torch.randn(side, side, dtype=hardware.dtype, device=hardware.device)
    peak = 2 * side**3 / _steady_seconds(bench, lambda: matrix @ matrix)[1]
    bench.record(
        "Machine", str(hardware), {"threads": torch.get_num_threads(), "matrix GFLOP/s": peak / 1e9}
    )

    def record(name: str, step: Callable[[], object], batch: int, flops: float) -> None:
        first, steady = _steady_seconds(bench, step)
        rate = batch / steady
        row = {
            "images/s": rate,
            "% of matrix rate": 100 * rate * flops / peak,
            "start-up and compile s": max(0, first - steady),
        }
        bench.record("Training", name, row)

    def record_ours(name: str, recipe: str, *assignments: str) -> None:
        job, steps = bench.job(recipe, *assignments), count()
        chosen = Hardware.choose(precision=job.settings.precision)
        learner, batches = Learner(job, chosen, Team()), Batches(job, hardware.device)
        flops = flops_per_step(job) / job.batch
        record(name, lambda: learner.step(batches.at(next(steps)), 1e-3), job.batch, flops)

    smaller = ["pretrain.batch_size=256"] if hardware.device.type == "cpu" else []
    with (
        training_backends(),
        torch.compiler.config.patch(force_disable_caches=True),  # as in a first one
    ):
        for mode, suffix in (("off", ""), ("on", ", compiled")):
            compiling = f"pretrain.compile={mode}"
            record_ours(f"barlow, default network{suffix}", "base", compiling)
            record_ours(f"barlow, ResNet-18{suffix}", RESNET18, compiling, *smaller)
        record_ours("barlow, default network, float32", "base", "pretrain.precision=float32")
    peer = Lightly(
        Setting(), bench.images.train.pixels, hardware, bench.job(RESNET18, *smaller).batch
    )
    flops = _flops(peer.project, torch.rand(2, 3, 32, 32, device=hardware.device))
    record("lightly, ResNet-18", peer.step, peer.batch, flops)


def torchvision_resnet18() -> nn.Module:
    """With the stem for small images, and no classifier."""
    resnet = torchvision.models.resnet18()
    resnet.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    resnet.maxpool = resnet.fc = nn.Identity()
    return resnet


def extraction(bench: Bench) -> None:
    device = bench.hardware.device
    pixels = bench.images.train.pixels[: 512 if device.type == "cpu" else None]
    encoder = bench.job("lightning").untrained_encoder().with_readout(POOLED)
    embed, eager = Embedder(encoder), torchvision_resnet18().eval().to(device)

    @torch.inference_mode()
    def embed_eagerly() -> None:
        for batch in torch.tensor(pixels).split(256):
            eager(to_unit_range(batch.to(device))).cpu()

    for name, action in (
        ("barlow", lambda: embed(pixels)),
        ("torchvision, eager float32", embed_eagerly),
    ):
        bench.record(
            "Extraction, ResNet-18",
            name,
            {"images/s": len(pixels) / _steady_seconds(bench, action)[1]},
        )


def monitoring(bench: Bench) -> None:
    job = bench.job()
    learner, batches = Learner(job, bench.hardware, Team()), Batches(job, bench.hardware.device)
    monitor, steps = Monitor(job, learner), job.settings.monitor.picture_steps
    outcome = learner.step(batches.at(0), 1e-3)
    _, step_seconds = _steady_seconds(bench, lambda: learner.step(batches.at(0), 1e-3))
    numbers, batch = count(2), batches.at(0)
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Dashboard(Path(folder), 0, steps, progress=False)) as monitor.dashboard,
    ):
        seconds = bench.seconds(
            lambda: monitor.record(next(numbers), batch, outcome, 1e-3, last=False), 3 * steps
        )
    bench.record(
        "Monitoring", "the recipe's own settings", {"% of a step": 100 * seconds / step_seconds}
    )
