"""Test accuracy against pretraining time. Every run can be stopped and continued."""

import time

import numpy as np

from barlow.classify.fitting import Fitter
from barlow.config import Readout
from barlow.encoder.encoder import Encoder
from barlow.evaluate.baselines import fit_and_answer
from barlow.pretrain.pretrain import pretrain
from benchmarks.bench import Bench

TABLE = "Accuracy against time"
POOLED = Readout(scale=1, grids=(1,), mirror=False)


def score(bench: Bench, name: str, series: str, seconds: float, encoder: Encoder) -> None:
    row = {"series": series, "pretraining s": seconds}
    for column, readout in (("pooled features %", POOLED), ("our readout %", encoder.readout)):
        start = time.perf_counter()
        train, test = bench.features(encoder.with_readout(readout))
        answers = fit_and_answer(Fitter(train, bench.settings().svm, 0, "auto"), test)
        row[column] = 100 * float(answers.right.mean())
    bench.record(TABLE, name, row | {"extraction and SVM s": time.perf_counter() - start})


def our_run(bench: Bench, seed: int, length: float = 1) -> float:
    """Scores a run of that share of the recipe's epochs, and returns its pretraining seconds."""
    job = bench.job(None, f"seed={seed}")
    epochs, series = max(1, round(length * job.steps / job.epoch_steps)), f"barlow, seed {seed}"
    if epochs * job.epoch_steps != job.steps:
        job = bench.job(None, f"seed={seed}", f"pretrain.epochs={epochs}")
    if (name := f"{series}, epochs={epochs}") not in bench.results().get(TABLE, {}):
        encoder, history = pretrain(job, bench.checkpoints)
        steps = np.diff([0, *(row["step"] for row in history.rows)])
        seconds = sum(job.batch * steps / [row["images_per_second"] for row in history.rows])
        score(bench, name, series, float(seconds), encoder)
    return bench.results()[TABLE][name]["pretraining s"]


def ours(bench: Bench) -> None:
    for seed, length in ((0, 1), (1, 1), (0, 1 / 12), (0, 1 / 4), (0, 2)):
        our_run(bench, seed, length)
