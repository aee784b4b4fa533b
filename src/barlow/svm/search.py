"""The search for C: a grid on a log scale, extended past a winning edge, then refined."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from barlow.core.progress import progress_bar
from barlow.svm.bounds import Bounds
from barlow.svm.problems import Problems
from barlow.svm.solver import Solution, solve

DEFAULT_RANGE = (1e-3, 1e3)
WIDEST_RANGE = (1e-6, 1e6)
_GRID_DECADES = 0.5
_FINEST_DECADES = 0.13  # accuracy changes by less than its noise over a smaller step
# With few samples a class, a loose fit costs accuracy, so the best trial is taken further.
_FEW_SAMPLES, _POLISHED_SHARE = 500, 0.1
# A trial may be left early only where an iteration takes at least this many multiplications.
_COSTLY = 2**22
# There, the best of this many tight trials wins: on a plateau, loose ones lead only by chance.
_MOST_POLISHED = 2
# Balanced accuracy is so noisy that a C which gives up the commonest class can lead by chance.
_BALANCED_SHARE = 0.8
_LOOK_EVERY = 5  # iterations
_LOOSEST_LEFT_GAP = 0.5  # beyond it, the weights may still be those that the trial started from
# No time left: the number of trials is not known, and one can cost a hundred times another.
_BAR = "{desc}: {n} trials in {elapsed}{postfix}"


@dataclass(frozen=True)
class Trial:
    c: float
    accuracy: float
    balanced_accuracy: float  # the mean of the classes' recalls
    confusion: np.ndarray  # (K, K), summed over the folds; rows are the truth
    gap: float
    iterations: int
    converged: bool  # false only if it ran out of iterations
    least_squares: bool  # in any fold
    left_early: bool  # short of the gap, as it had settled and was no better than the best


def log_grid(low: float, high: float, most: int) -> np.ndarray:
    """Half a decade apart, or as close to that as `most` values allow."""
    count = 1 + math.ceil(math.log10(high / low) / _GRID_DECADES - 1e-9)
    return np.geomspace(low, high, min(count, most))


def warn_if_unconverged(gap: float, tolerance: float, c: float) -> None:
    if gap > tolerance:
        message = f"At C={c:g} the duality gap is still {gap:.2g}. Raise max_iter, or lower C."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)


class Search:
    """Each trial starts from a neighbouring trial's solution."""

    def __init__(
        self,
        folds: Problems,
        held_out: np.ndarray,
        tolerance: float,
        max_iterations: int,
        *,
        balanced: bool = False,
        progress: bool = False,
    ) -> None:
        """`held_out` (P, N) marks the rows that score each fold."""
        self.folds, self.held_out = folds, held_out
        self.tolerance, self.max_iterations = tolerance, max_iterations
        self.truth = np.broadcast_to(folds.labels, held_out.shape)[held_out]
        self._balance = _BALANCED_SHARE * balanced
        by_class = 1 / np.bincount(self.truth)[self.truth]
        # Each held-out row's part in the merit.
        self._shares = self._blended(1 / len(self.truth), by_class / by_class.sum())
        self._bar = progress_bar("Searching for C", shown=progress, bar_format=_BAR, miniters=0)
        self.scores: dict[float, np.ndarray] = {}  # held out (M, K), by C
        self.trials: list[Trial] = []  # in order of C
        self._leader: Solution | None = None  # the most accurate trial's
        self._costly = folds.rows.numel() * folds.classes >= _COSTLY
        self._polished: set[float] = set()

    def _blended(self, plain: float, balanced: Any) -> Any:
        return (1 - self._balance) * plain + self._balance * balanced

    def merit(self, trial: Trial) -> float:
        return float(self._blended(trial.accuracy, trial.balanced_accuracy))

    @property
    def best(self) -> Trial:
        """Of equally accurate trials, the middle one, which is furthest from both failures."""
        trials = self.trials
        if self._costly and len(self._polished) >= _MOST_POLISHED:
            trials = [trial for trial in trials if trial.c in self._polished]
        top = max(map(self.merit, trials))
        tied = [trial for trial in trials if self.merit(trial) == top]
        return tied[(len(tied) - 1) // 2]

    @property
    def at_edge(self) -> bool:
        """Whether an end of the range beats every other value."""
        best = self.best
        alone = sum(self.merit(trial) == self.merit(best) for trial in self.trials) == 1
        return alone and len(self.trials) > 1 and best.c in (self.trials[0].c, self.trials[-1].c)

    def run(self, grid: np.ndarray, max_trials: int, *, extend: bool) -> None:
        with self._bar:
            self._run(grid, max_trials, extend=extend)

    def _run(self, grid: np.ndarray, max_trials: int, *, extend: bool) -> None:
        solution = None
        for c in np.unique(grid):
            solution = self._try(float(c), solution)
            if extend and self._is_past_the_peak():
                break
        few = self.held_out.shape[1] < _FEW_SAMPLES * self.folds.classes
        latest = self._leader
        while True:
            if len(self.trials) < max_trials and (following := self._next(extend=extend)):
                self._try(following, self._leader)
            elif (best := self.best).c not in self._polished and (
                best.left_early or (few and best.converged)
            ):
                starts = filter(None, (latest, self._leader))
                nearest = min(starts, key=lambda each: abs(math.log(each.bounds.c / best.c)))
                latest = self._try(best.c, nearest, _POLISHED_SHARE if few else 1)
                self._polished.add(best.c)
            else:
                return

    def _is_past_the_peak(self) -> bool:
        """Larger values cost the most. Below C = 1 accuracy can dip and rise again; not above."""
        if self.best.least_squares:  # ridge regression's peak says nothing of the SVM's
            return False
        best, last = self.merit(self.best), self.merit(self.trials[-1])
        counts = self.best.confusion.sum(1)
        rows = len(counts) * counts[counts > 0].min()
        return bool(self.best.c >= 1 and best - last > 3 * math.sqrt(best * (1 - best) / rows) > 0)

    def _next(self, *, extend: bool) -> float | None:
        values, best = [trial.c for trial in self.trials], self.best.c
        place = values.index(best)
        if extend and self.at_edge:
            beyond = best * 10 ** (_GRID_DECADES if place else -_GRID_DECADES)
            if WIDEST_RANGE[0] * 0.99 < beyond < WIDEST_RANGE[1] * 1.01:
                return float(beyond)
        neighbour = max(
            values[max(0, place - 1) : place + 2], key=lambda c: abs(math.log(c / best))
        )
        wide = abs(math.log10(neighbour / best)) > _FINEST_DECADES
        return math.sqrt(neighbour * best) if wide else None

    def _referee(self, c: float) -> Callable[[int, Bounds], bool]:
        """Leaves a new trial once more iterations are unlikely to lift it above the best."""
        may_leave = self._costly and bool(self.trials) and c not in self.scores
        # Above a value that has already lost, not even a poor gap is worth closing.
        lost = any(each.left_early and self.best.c < each.c < c for each in self.trials)
        earlier: list[np.ndarray] = []

        def leave(iteration: int, bounds: Bounds) -> bool:
            self._bar.update(0)
            if not may_leave or iteration % _LOOK_EVERY:
                return False
            right = self.folds.scores(bounds.coordinates, self.held_out).argmax(1) == self.truth
            earlier.append(right)
            if len(earlier) < 2 or (bounds.gap > _LOOSEST_LEFT_GAP and not lost):
                return False
            # How far chance moves the merit when this many answers change.
            unsettled = np.linalg.norm(self._shares[right != earlier[-2]])
            return bool(self._shares @ right + 2 * unsettled <= self.merit(self.best) + 1e-9)

        return leave

    def _try(self, c: float, start: Solution | None, share: float = 1) -> Solution:
        """Solves to that share of the tolerance, and replaces any earlier trial of the value."""
        self._bar.set_postfix_str(f"C={c:.4g}", refresh=False)
        leave = self._referee(c)
        solution = solve(self.folds, c, share * self.tolerance, self.max_iterations, start, leave)
        self._bar.update(c not in self.scores)
        self.scores[c] = self.folds.scores(solution.bounds.coordinates, self.held_out)
        classes, gap = self.folds.classes, solution.bounds.gap
        cells = self.truth * classes + self.scores[c].argmax(1)
        confusion = np.bincount(cells, minlength=classes**2).reshape(classes, -1)
        right, counts = confusion.diagonal(), confusion.sum(1)
        left_early = gap > self.tolerance and solution.iterations < self.max_iterations
        if not left_early:
            warn_if_unconverged(gap, self.tolerance, c)
        trial = Trial(
            c,
            float(right.sum() / counts.sum()),
            round(float((right[counts > 0] / counts[counts > 0]).mean()), 12),  # so that ties tie
            confusion,
            gap,
            solution.iterations,
            converged=left_early or gap <= self.tolerance,
            least_squares=bool(solution.bounds.flat.any()),
            left_early=left_early,
        )
        if not self.trials or self.merit(trial) >= self.merit(self.best):
            self._leader = solution
        others = [each for each in self.trials if each.c != c]
        self.trials = sorted([*others, trial], key=lambda each: each.c)
        return solution
