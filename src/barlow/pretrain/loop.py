"""The training loop: restore, then repeat "train, record, save"."""

import logging
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, replace
from threading import Event

import numpy as np
import torch

from barlow.core.errors import BarlowError, is_out_of_memory
from barlow.core.exactness import exact_float32
from barlow.core.hardware import Hardware
from barlow.encoder.encoder import ENCODER_FILE, weights_of
from barlow.pretrain.batches import Batches
from barlow.pretrain.checkpoints import Checkpoints, MemoryCheckpoints, State
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.job import Job
from barlow.pretrain.monitoring.dashboard import Dashboard
from barlow.pretrain.monitoring.monitor import Monitor
from barlow.pretrain.schedule import PlateauState, Schedule
from barlow.pretrain.signals import stop_requests
from barlow.pretrain.step import Learner

logger = logging.getLogger(__name__)

_MOST_FAILURES = 3  # in a row, within one roll-back window


@contextmanager
def training_backends() -> Iterator[None]:
    """cuDNN times its algorithms, as every step has the same shapes."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with exact_float32():
            yield
    finally:
        torch.backends.cudnn.benchmark = before


def train(job: Job, checkpoints: Checkpoints | MemoryCheckpoints, team: Team) -> None:
    """Train until the newest checkpoint is a finished one."""
    hardware = team.agree_on(Hardware.choose(job.device, job.settings.precision))
    logger.info(
        "Pretraining on %s: up to %d steps of %d images%s",
        hardware,
        job.steps,
        job.batch,
        f", in {team.size} processes" * (team.size > 1),
    )
    try:
        with training_backends():
            Trainer(job, checkpoints, hardware, team).run()
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error):
            raise
        raise BarlowError(
            f"The device ran out of memory with pretrain.batch_size {job.settings.batch_size}. "
            "Lower it, or lower data.image_size."
        ) from error
    except OSError as error:
        raise BarlowError(
            f"Could not write to {checkpoints.folder}: {error}. Free some disk space, then run the "
            "same command to continue."
        ) from error


class Trainer:
    def __init__(
        self, job: Job, checkpoints: Checkpoints | MemoryCheckpoints, hardware: Hardware, team: Team
    ) -> None:
        self.job, self.checkpoints, self.team = job, checkpoints, team
        self.folder = checkpoints.folder
        self.batches = Batches(job, hardware.device, team.rank)
        self.learner = Learner(job, hardware, team)
        self.monitor = Monitor(job, self.learner)
        self.schedule = Schedule(job.settings, job.steps, job.epoch_steps)
        self.losses = torch.zeros(job.steps, device=hardware.device)
        self.step = self.attempt = self.failures = 0
        self.saved_at = time.monotonic()

    @property
    def finished(self) -> bool:
        return self.schedule.finished(self.step)

    def run(self) -> None:
        job = self.job
        self._restore()
        if self.team.leads:
            self.monitor.dashboard = Dashboard(
                self.folder and self.folder / "tensorboard",
                self.step,
                job.steps,
                progress=job.runtime.progress,
            )
        dashboard = self.monitor.dashboard
        # With nowhere to save, Ctrl-C interrupts as it does any Python code.
        requests = stop_requests() if self.folder else nullcontext(Event())
        with requests as stop, closing(dashboard) if dashboard else nullcontext():
            while not self.finished:
                self._train_step()
                self._judge()
                stopping = self.team.any(stop.is_set()) and not self.finished
                overdue = time.monotonic() - self.saved_at > job.runtime.checkpoint_seconds
                at_anchor = self.finished or self.step % job.settings.rollback_steps == 0
                if (stopping or overdue) and not at_anchor and self._is_finite():
                    self._save()
                if stopping:
                    self.team.any(True)  # the others must outlast the leader's save
                    raise BarlowError(
                        f"Stopped at step {self.step} of {job.steps}. Run the same command to "
                        "continue."
                    )

    def _train_step(self) -> None:
        batch, rate = self.batches.at(self.step, self.attempt), self.schedule.rate(self.step)
        outcome = self.learner.step(batch, rate)
        self.losses[self.step] = outcome.terms[0] + self.job.redundancy_weight * outcome.terms[1]
        self.step += 1
        if self.schedule.plateau_check_due(self.step) and self._losses_are_finite():
            self.schedule.shrink_on_plateau(self._losses())
        self.monitor.record(self.step, batch, outcome, rate, last=self.finished)

    def _judge(self) -> None:
        """Roll back if training has gone wrong; otherwise keep what is due to be kept."""
        settings = self.job.settings
        window_ended = self.step % settings.rollback_steps == 0
        keeping = (
            settings.keep_epochs and self.step % (settings.keep_epochs * self.job.epoch_steps) == 0
        )
        if not (
            window_ended or keeping or self.finished or self.step % settings.monitor.log_steps == 0
        ):
            return  # looking would make the host wait for the device
        if self.team.any(not self._is_finite()):
            self._recover_from_non_finite()
        elif window_ended and self.schedule.is_rising(self._losses()):
            threshold = self.schedule.plateau.rise_threshold
            self._roll_back(f"The loss was rising at step {self.step}")
            self.schedule.resume_after_rise(threshold, self.step)
            self._save(anchor=True)
        else:
            if keeping and self.team.leads and self.folder:
                kept = self.folder / f"epoch-{self.step // self.job.epoch_steps:04}" / ENCODER_FILE
                replace(self.job.encoder(weights_of(self.learner.network)), run=None).save(kept)
            if window_ended or self.finished:
                self.failures = 0
                self._save(anchor=True)

    def _recover_from_non_finite(self) -> None:
        bad_steps = np.flatnonzero(~np.isfinite(self._losses()))
        problem = f"Values were not finite at step {min([*(bad_steps + 1), self.step])}"
        failures = self.failures + 1
        if failures >= _MOST_FAILURES:
            raise BarlowError(
                f"{problem}, and training has diverged {failures} times in a row. Lower "
                "pretrain.learning_rate, or set pretrain.precision to float32."
            )
        self._roll_back(problem)
        self.failures = failures
        self._save(anchor=True)

    def _roll_back(self, reason: str) -> None:
        attempt = self.attempt + 1
        anchor = self.team.from_leader(lambda: self.checkpoints.newest(anchors_only=True))
        if anchor is None:
            raise BarlowError(f"{reason}, and {self.folder} has lost the checkpoint to return to.")
        self._load(anchor)
        self.attempt = attempt
        logger.warning("%s. Going back to step %d, with other views.", reason, self.step)

    def _losses(self) -> np.ndarray:
        return self.losses[: self.step].cpu().numpy()

    def _losses_are_finite(self) -> bool:
        return bool(self.losses[: self.step].isfinite().all())

    def _is_finite(self) -> bool:
        return self._losses_are_finite() and self.learner.is_finite()

    def _restore(self) -> None:
        if (state := self.team.from_leader(self.checkpoints.newest)) is None:
            self._save(anchor=True)
            return
        self._load(state)
        if self.step:
            logger.info("Continuing from step %d", self.step)

    def _save(self, *, anchor: bool = False) -> None:
        if self.team.leads:
            details = {
                "step": self.step,
                "attempt": self.attempt,
                "failures": self.failures,
                "finished": self.finished,
                "plateau": asdict(self.schedule.plateau),
            }
            own = State({"losses": self._losses()}, details)
            self.checkpoints.save(own | self.learner.state() | self.monitor.state(), anchor=anchor)
        self.saved_at = time.monotonic()

    def _load(self, state: State) -> None:
        details = state.details
        self.step, self.attempt, self.failures = (
            details["step"],
            details["attempt"],
            details["failures"],
        )
        self.schedule.plateau = PlateauState(**details["plateau"])
        self.losses[: self.step] = torch.tensor(state.arrays["losses"])
        self.learner.load(state)
        self.monitor.load(state)
