"""barlow's trainer, with a wall time in place of a number of steps."""

import time
from dataclasses import replace
from typing import Any

import torch

from barlow.core.hardware import Hardware
from barlow.encoder.encoder import Encoder, weights_of
from barlow.pretrain.checkpoints import MemoryCheckpoints
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.job import Job
from barlow.pretrain.loop import Trainer, training_backends
from barlow.pretrain.schedule import Schedule

WARM_UP_STEPS = 5  # more than a CUDA graph needs before it is captured
_MAX_STEPS = 2_000_000
_REPLAN_INTERVAL = 32  # steps; each replanning waits for the device
# The plateau rule cuts the rate tenfold at these fractions of the time, if it has not done so.
_PLATEAU_MILESTONES = (0.7, 0.9)


class TimedTrainer(Trainer):
    """Rescales the learning-rate schedule to the measured step time, so that it ends on time."""

    def __init__(self, job: Job) -> None:
        """Compiles the step and captures its graph. That leaves the initial state unchanged."""
        settings = job.settings
        warmup_share = settings.warmup_share
        if warmup_share is None:
            warmup_share = min(0.5, settings.warmup_epochs * job.epoch_steps / job.steps)
        settings = settings.changed(epochs="auto", steps=_MAX_STEPS, warmup_share=warmup_share)
        job = replace(job, settings=settings, runtime=job.runtime.changed(progress=False))
        hardware = Hardware.choose(job.device, settings.precision)
        with training_backends():
            super().__init__(job, MemoryCheckpoints(), hardware, Team())
            initial_state = self.learner.state()
            initial_arrays = {name: array.copy() for name, array in initial_state.arrays.items()}
            for step in range(WARM_UP_STEPS):
                self.learner.step(self.batches.at(step), 0)
            self.learner.load(replace(initial_state, arrays=initial_arrays))
        self._executed_steps = 0  # unlike `step`, a roll-back does not reduce it

    def train_for(self, seconds: float) -> tuple[Encoder, dict[str, Any]]:
        """Returns the encoder, and the run's measurements."""
        self._seconds, self._start_time = seconds, time.perf_counter()
        with training_backends():
            self.run()
        job, elapsed = self.job, self._get_elapsed_seconds()
        last_row = self.monitor.history.rows[-1]
        view_count = self._executed_steps * job.batch * job.settings.augment.views
        return job.encoder(weights_of(self.learner.network)), {
            "training_seconds": elapsed,
            "steps": self.step,
            "epochs": self.step / job.epoch_steps,
            "views_per_second": view_count / elapsed,
            "roll_backs": self.attempt,
            "loss": last_row["loss"],
            "last_learning_rate": last_row["learning_rate"],
        }

    def _train_step(self) -> None:
        executed = self._executed_steps
        if not executed:
            self._first_step_time = time.perf_counter()
        elif executed < _REPLAN_INTERVAL or executed % _REPLAN_INTERVAL == 0:
            self._replan_schedule()
        super()._train_step()
        self._executed_steps += 1

    def _replan_schedule(self) -> None:
        elapsed, plateau = self._get_elapsed_seconds(), self.schedule.plateau
        step_seconds = (time.perf_counter() - self._first_step_time) / self._executed_steps
        remaining_steps = max(1, int((self._seconds - elapsed) / step_seconds))
        step_count = min(self.step + remaining_steps, _MAX_STEPS)
        self.schedule = Schedule(self.job.settings, step_count, self.job.epoch_steps)
        self.schedule.plateau = plateau
        if self.schedule.adapts:
            passed_count = sum(self.step >= part * step_count for part in _PLATEAU_MILESTONES)
            plateau.shrinks = max(plateau.shrinks, passed_count)

    def _get_elapsed_seconds(self) -> float:
        if self.losses.is_cuda:
            torch.cuda.synchronize()
        return time.perf_counter() - self._start_time
