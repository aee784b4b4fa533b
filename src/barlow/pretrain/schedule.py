"""The learning rate at each step, and dlib's rules for plateaus and for rising losses."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from barlow.pretrain.trend import falling_probabilities

if TYPE_CHECKING:
    from barlow.config import PretrainSettings

_SHRINK = 0.1
_FIRST_THRESHOLD, _LAST_THRESHOLD = 0.99, 0.99999


@dataclass
class PlateauState:
    shrinks: int = 0
    history_start: int = 0  # earlier losses are discarded
    rise_threshold: float = _FIRST_THRESHOLD


class Schedule:
    def __init__(self, settings: PretrainSettings, steps: int, epoch_steps: int) -> None:
        self.settings, self.steps = settings, steps
        self.warmup_steps = settings.warmup_epochs * epoch_steps
        if settings.warmup_share is not None:
            self.warmup_steps = settings.warmup_share * steps
        self.plateau = PlateauState()
        self.adapts = settings.schedule == "plateau"

    def rate(self, step: int) -> float:
        """For the step with this index, from 0."""
        factor = 1.0
        if step < self.warmup_steps:
            # Counting from 1, so that even a run of one step learns.
            factor = min(1, (step + 1) / self.warmup_steps)
        elif self.settings.schedule == "linear":
            factor = (self.steps - step) / (self.steps - self.warmup_steps)
        return factor * self._peak()

    def finished(self, steps_done: int) -> bool:
        # The tolerance lets a rate that equals the minimum run, despite rounding.
        exhausted = self.adapts and self._peak() < self.settings.min_learning_rate * (1 - 1e-9)
        return exhausted or steps_done >= self.steps

    def plateau_check_due(self, steps_done: int) -> bool:
        window = self.settings.plateau_steps
        full = steps_done - self.plateau.history_start >= window
        return self.adapts and full and steps_done % (window // 200 + 1) == 0

    def shrink_on_plateau(self, losses: np.ndarray) -> None:
        """Takes every step's loss so far."""
        window = self.settings.plateau_steps
        if max(falling_probabilities(losses[-window:])) < 0.51:
            self._shrink(len(losses))

    def is_rising(self, losses: np.ndarray) -> bool:
        """Judge the last two roll-back windows. Each rising verdict makes the next one harder."""
        recent, state = losses[-2 * self.settings.rollback_steps :], self.plateau
        if not self.adapts or len(recent) < 30 or len(losses) <= self.settings.rollback_steps:
            return False
        if 1 - min(falling_probabilities(recent)) <= state.rise_threshold:
            state.rise_threshold = max(state.rise_threshold**10, _FIRST_THRESHOLD)
            return False
        state.rise_threshold = min(0.9 + 0.1 * state.rise_threshold, _LAST_THRESHOLD)
        return True

    def resume_after_rise(self, threshold: float, steps_done: int) -> None:
        """Carry the threshold over a roll-back, and shrink the rate once it is at its cap."""
        self.plateau.rise_threshold = threshold
        if threshold > _LAST_THRESHOLD - 1e-12:
            self._shrink(steps_done)

    def _shrink(self, steps_done: int) -> None:
        window, state = self.settings.plateau_steps, self.plateau
        state.shrinks += 1
        oldest = max(state.history_start, steps_done - window)
        state.history_start = min(oldest + 400 + window // 10, steps_done)

    def _peak(self) -> float:
        return self.settings.learning_rate * _SHRINK**self.plateau.shrinks
