"""Measures training as it goes. Nothing here changes the network."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from barlow.core.spread import feature_spread
from barlow.core.storage import nest, section
from barlow.encoder.network import to_unit_range
from barlow.pretrain.batches import VALIDATION, Batch
from barlow.pretrain.checkpoints import State
from barlow.pretrain.job import Job, Watched
from barlow.pretrain.loss import cross_correlation, loss_terms
from barlow.pretrain.monitoring.dashboard import Dashboard
from barlow.pretrain.monitoring.history import History
from barlow.pretrain.monitoring.probe import Probe
from barlow.pretrain.step import Learner, Outcome
from barlow.pretrain.views import DRAWS_PER_VIEW, shifted_view

_PICTURE_DIMS, _SHOWN_IMAGES, _SPREAD_ROWS = 256, 12, 128


class Monitor:
    def __init__(self, job: Job, learner: Learner) -> None:
        self.job, self.learner, self.settings = job, learner, job.settings.monitor
        self.device = learner.hardware.device
        self.history = History()
        self.dashboard: Dashboard | None = None
        self.probe: Probe | None = None
        if job.watched and job.watched.labels.train.classes and self.settings.probe != "off":
            train, rate = job.watched.labels.train, self.settings.probe_learning_rate
            width = learner.network.backbone.channels
            self.probe = Probe(width, len(train.classes), rate, self.device, learner.team)
            self.labels = torch.tensor(train.labels, device=self.device)
        # Since the last row: the steps, both loss terms and the probe's three scores.
        self.sums = torch.zeros(6, device=self.device)
        self.clock, self.timed_steps = time.perf_counter(), 0

    def record(self, step: int, batch: Batch, outcome: Outcome, rate: float, *, last: bool) -> None:
        """Call after each step, with the number of steps done."""
        self.timed_steps += 1
        self.sums[0] += 1
        self.sums[1:3] += outcome.terms
        if self.probe:
            features = outcome.features
            if self.settings.probe == "third_view":
                with self._evaluating():
                    features = self._features(shifted_view(batch.pixels, batch.draws[:, -1]))
            self.sums[3:] += self.probe.learn(features, self.labels[batch.rows])
        if not self.dashboard:
            return
        self.dashboard.advance(step)
        if step == 1:
            self.history.views = _as_pixels(outcome.views)
            self.dashboard.show_picture(
                "views", step, np.vstack([np.hstack(row) for row in self.history.views])
            )
        if last or step == 1 or step % self.settings.log_steps == 0:
            self.history.rows.append(self._row(step, outcome, rate))
            self.dashboard.show_row("train", self.history.rows[-1])
        if last or step == 1 or step % self.settings.picture_steps == 0:
            correlation = cross_correlation(*outcome.projections[:, :2, :_PICTURE_DIMS].unbind(1))
            picture = (255 * correlation.abs()).round().clamp(max=255).byte().cpu().numpy()
            self.history.add_picture(step, picture)
            self.dashboard.show_picture("correlation", step, picture)
        epoch_ended = last or step % self.job.epoch_steps == 0
        watched = self.job.watched
        if self.settings.validate_epochs and epoch_ended and watched and len(watched.test) > 1:
            self.history.validation.append({"step": step} | self._validate(watched))
            self.dashboard.show_row("validation", self.history.validation[-1])

    def _row(self, step: int, outcome: Outcome, rate: float) -> dict[str, float]:
        row = {"step": step, "epoch": step / self.job.epoch_steps} | self._means(self.sums)
        now = time.perf_counter()
        row["learning_rate"] = rate
        row["images_per_second"] = self.timed_steps * self.job.batch / (now - self.clock)
        self.clock, self.timed_steps = now, 0
        self.sums.zero_()
        with np.errstate(invalid="ignore"):  # the loop deals with non-finite values
            return row | feature_spread(outcome.features[:_SPREAD_ROWS].float().cpu().numpy())

    def _means(self, sums: Tensor) -> dict[str, float]:
        steps, invariance, redundancy, probe_loss, right, labelled = sums.tolist()
        means = {
            "loss": (invariance + self.job.redundancy_weight * redundancy) / steps,
            "invariance": invariance / steps,
            "redundancy": redundancy / steps,
        }
        if labelled:
            means |= {"probe_loss": probe_loss / labelled, "probe_accuracy": right / labelled}
        return means

    def _validate(self, watched: Watched) -> dict[str, float]:
        """The loss on views of every test image, and the probe on the plain images."""
        test, learner = watched.test, self.learner
        generator = torch.Generator(self.device).manual_seed(self.job.seed_for(VALIDATION))
        sums = torch.zeros_like(self.sums)
        # Shuffled, because a correlation over one class is not comparable with training's.
        order = np.random.default_rng(self.job.seed_for(VALIDATION)).permutation(len(test))
        for rows in np.array_split(order, max(1, len(test) // self.job.process_batch)):
            pixels = torch.tensor(test.values[rows], device=self.device)
            draws = torch.rand(
                len(rows), learner.views, DRAWS_PER_VIEW, generator=generator, device=self.device
            )
            with self._evaluating():
                views = learner.augmenter(pixels, draws)
                with learner.hardware.autocast():
                    _, projections = learner.network(views)
                sums[0] += 1
                sums[1:3] += loss_terms(*projections.chunk(learner.views))
                if self.probe:
                    labels = torch.tensor(watched.labels.test.labels[rows], device=self.device)
                    sums[3:] += self.probe.score(self._features(to_unit_range(pixels)), labels)
        return self._means(sums)

    def _features(self, images: Tensor) -> Tensor:
        with self.learner.hardware.autocast():
            return self.learner.network.pooled(images)

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.learner.network.eval()
        try:
            with torch.no_grad():
                yield
        finally:
            self.learner.network.train()

    def state(self) -> State:
        arrays = nest("history", self.history.as_arrays()) | {"sums": self.sums.cpu().numpy()}
        return State(arrays | (self.probe.state() if self.probe else {}), {})

    def load(self, state: State) -> None:
        self.history = history_in(state)
        self.sums.copy_(torch.tensor(state.arrays["sums"]))
        self.clock, self.timed_steps = time.perf_counter(), 0
        if self.probe:
            self.probe.load(state.arrays)


def history_in(state: State) -> History:
    return History.from_arrays(section("history", state.arrays))


def _as_pixels(views: Tensor) -> np.ndarray:
    """(V, N, 3, h, w) -> uint8 (2, n, h, w, 3) for the first few images."""
    shown = views[:2, :_SHOWN_IMAGES].permute(0, 1, 3, 4, 2)
    return np.asarray((255 * shown).round().byte().cpu())
