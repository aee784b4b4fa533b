"""scikit-learn estimators: they validate, then call the solver."""

from collections.abc import Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.model_selection import check_cv
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from barlow.core.errors import BarlowError
from barlow.core.exactness import exact_float32
from barlow.core.hardware import choose_device
from barlow.images.folds import check_classes, stratified_folds
from barlow.svm.normaliser import Normaliser
from barlow.svm.problems import Problems
from barlow.svm.search import DEFAULT_RANGE, Search, warn_if_unconverged
from barlow.svm.solver import solve

ClassWeight = Mapping[Any, float] | str | None
_FLOATS = [np.float64, np.float32]
_DEFAULT_TRIALS = 25


class MulticlassSVM(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Crammer and Singer's linear SVM: ½‖W‖² + ½‖b‖² + C times the **mean** hinge loss.

    Parameters
    ----------
    C : scikit-learn's C times the number of samples.
    class_weight : None, "balanced", or each class's factor on its samples' losses.
    normalise : standardise the features first. `coef_` is for the features as given either way.
    tol : the duality gap to stop at, as a share of the objective. Above 0.05 counts as 0.05.
    max_iter : the most iterations for one value of C.
    device : "auto" (CUDA if there is one), "cpu" or "cuda".

    Attributes
    ----------
    coef_ (K, F) and intercept_ (K,), with a row for each class even when there are two;
    classes_, objective_, duality_gap_, converged_ and n_iter_. least_squares_ is true where no
    weights have an objective clearly below that of zero weights: coef_ is then ridge regression's,
    scaled down to lie within the gap.
    """

    def __init__(
        self,
        C: float = 100.0,
        *,
        class_weight: ClassWeight = None,
        normalise: bool = False,
        tol: float = 9e-4,
        max_iter: int = 5000,
        device: str = "auto",
    ) -> None:
        self.C = C
        self.class_weight = class_weight
        self.normalise = normalise
        self.tol = tol
        self.max_iter = max_iter
        self.device = device

    @exact_float32()
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        _check_positive(C=self.C)
        return self._fit_all(*self._validate(X, y), self.C)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Scores (N, K). For two classes, (N,): positive for the second."""
        scores = self._scores(X)
        return scores[:, 1] - scores[:, 0] if scores.shape[1] == 2 else scores

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self._scores(X).argmax(1)
        return np.asarray(self.classes_[best])

    def _scores(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        features = validate_data(self, X, dtype=_FLOATS, reset=False, ensure_all_finite=False)
        _check_finite(features)
        pieces = np.array_split(features, 1 + features.size // 2**20)  # each is cast to float64
        return np.concatenate([piece @ self.coef_.T + self.intercept_ for piece in pieces])

    def _validate(self, X: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        _check_positive(tol=self.tol, max_iter=self.max_iter)
        features, targets = validate_data(self, X, y, dtype=_FLOATS, ensure_all_finite=False)
        _check_finite(features)
        if targets.dtype == object and None in (given := targets.tolist()):
            raise BarlowError(
                f"Row {given.index(None)} has the label None. Leave out the rows that have no "
                "label: the SVM by itself cannot learn from them."
            )
        check_classification_targets(targets)
        self.classes_, labels = np.unique(targets, return_inverse=True)
        self._check_classes(labels, np.arange(len(labels)), folds=1)
        return features, labels

    def _check_classes(self, labels: np.ndarray, groups: np.ndarray, folds: int) -> None:
        names = [str(name) for name in self.classes_]
        check_classes(labels, groups, names, folds, "Add samples or lower cv.")

    def _problems(self, features: np.ndarray, labels: np.ndarray, training: np.ndarray) -> Problems:
        """One problem for each row of the mask `training` (P, N)."""
        weights, normalisers = np.zeros(training.shape), []
        for problem, rows in enumerate(map(np.flatnonzero, training)):
            factors = compute_class_weight(
                self.class_weight, classes=self.classes_, y=self.classes_[labels[rows]]
            )
            if not (np.isfinite(factors).all() and factors.min() >= 0 and factors.any()):
                raise BarlowError(f"class_weight is {self.class_weight}. Use positive numbers.")
            weights[problem, rows] = factors[labels[rows]] / len(rows)
            normalisers.append(
                Normaliser.fit(features, rows)
                if self.normalise
                else Normaliser.identity(features.shape[1])
            )
        device = choose_device(self.device)
        if device.type == "mps":  # it has neither float64 nor eigendecomposition
            device = torch.device("cpu")
        return Problems(features, labels, weights, normalisers, device)

    def _fit_all(self, features: np.ndarray, labels: np.ndarray, c: float) -> Self:
        problem = self._problems(features, labels, np.ones((1, len(labels)), bool))
        solution = solve(problem, c, self.tol, self.max_iter)
        bounds = solution.bounds
        [self.coef_], [self.intercept_] = problem.coefficients(bounds.coordinates)
        self.objective_ = c * float(bounds.primal)
        self.duality_gap_, self.n_iter_ = bounds.gap, solution.iterations
        self.converged_, self.least_squares_ = bounds.gap <= self.tol, bool(bounds.flat)
        warn_if_unconverged(bounds.gap, self.tol, c)
        return self


class MulticlassSVMCV(MulticlassSVM):
    """`MulticlassSVM` with C chosen by cross-validation.

    Parameters
    ----------
    Cs : the values to try, or how many to spread from 1e-3 to 1000. The range of a list is kept;
        the default range grows while its edge is best.
    cv : a number of stratified, shuffled folds, or a scikit-learn splitter.
    max_trials : the budget, with what the grid leaves spent on refining around the best value.
        None means 25, or for a list just its values.
    class_weight : with "balanced", best_score_ is a balanced accuracy, and C is chosen by four
        parts of that to one of plain accuracy.
    normalise : standardise the features, inside each fold.
    cv_tol : the duality gap at which a trial stops. With fewer than 500 samples a class, the best
        trial goes on to a tenth of it. On large data, a trial that has settled no higher than the
        best is left earlier. `tol` is the final fit's.
    refit : fit on all the samples with the best C.
    random_state : the folds' seed.
    progress : show a bar on stderr.

    Attributes
    ----------
    C_, best_score_, at_edge_ and trials_ (each with c, accuracy, balanced_accuracy, confusion,
    gap, iterations, converged, least_squares and left_early), beside those of `MulticlassSVM`.
    held_out_rows_ (M,) are the samples that the folds held out, and held_out_scores_ (M, K) their
    scores at C_.
    """

    def __init__(
        self,
        Cs: ArrayLike = 13,
        cv: Any = 3,
        *,
        max_trials: int | None = None,
        class_weight: ClassWeight = None,
        normalise: bool = True,
        cv_tol: float = 1e-2,
        tol: float = 9e-4,
        max_iter: int = 5000,
        refit: bool = True,
        random_state: int = 0,
        progress: bool = False,
        device: str = "auto",
    ) -> None:
        self.Cs = Cs
        self.cv = cv
        self.max_trials = max_trials
        self.class_weight = class_weight
        self.normalise = normalise
        self.cv_tol = cv_tol
        self.tol = tol
        self.max_iter = max_iter
        self.refit = refit
        self.random_state = random_state
        self.progress = progress
        self.device = device

    @exact_float32()
    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Samples with the same `groups` value, such as copies of one image, share a fold."""
        _check_positive(cv_tol=self.cv_tol)
        grid, budget = self._plan()
        features, labels = self._validate(X, y)
        training, held_out = self._folds(features, labels, groups)
        problems, balanced = (
            self._problems(features, labels, training),
            self.class_weight == "balanced",
        )
        search = Search(
            problems,
            held_out,
            self.cv_tol,
            self.max_iter,
            balanced=balanced,
            progress=self.progress,
        )
        search.run(grid, budget, extend=isinstance(self.Cs, Integral))
        self.trials_, self.at_edge_ = search.trials, search.at_edge
        self.C_ = search.best.c
        self.best_score_ = search.best.balanced_accuracy if balanced else search.best.accuracy
        self.held_out_rows_, self.held_out_scores_ = held_out.nonzero()[1], search.scores[self.C_]
        del search, problems  # frees their copy of the features
        return self._fit_all(features, labels, self.C_) if self.refit else self

    def _plan(self) -> tuple[np.ndarray, int]:
        if isinstance(self.Cs, Integral):
            _check_positive(Cs=self.Cs)
            budget = self.max_trials or max(_DEFAULT_TRIALS, int(self.Cs))
            return np.geomspace(*DEFAULT_RANGE, min(int(self.Cs), budget)), budget
        grid = np.unique(np.asarray(self.Cs, float))
        if not (len(grid) and np.isfinite(grid).all() and grid[0] > 0):
            raise BarlowError(f"Cs is {self.Cs!r}. Give a count, or a list of positive numbers.")
        if len(grid) > (budget := self.max_trials or len(grid)):
            raise BarlowError(f"Cs has {len(grid)} values, but max_trials is {budget}. Raise it.")
        return grid, budget

    def _folds(
        self, features: np.ndarray, labels: np.ndarray, groups: ArrayLike | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Masks (folds, N) of the training rows and the held-out rows."""
        if isinstance(self.cv, Integral):
            if (count := int(self.cv)) < 2:
                raise BarlowError(f"cv is {count}. Use at least 2 folds.")
            groups = np.arange(len(labels)) if groups is None else np.asarray(groups)
            if groups.shape != labels.shape:
                raise BarlowError(f"groups has shape {groups.shape}. Give one for each sample.")
            self._check_classes(labels, groups, count)
            folds = stratified_folds(labels, groups, count, self.random_state)
            held_out = folds == np.arange(count)[:, None]
            return ~held_out, held_out
        splits = list(check_cv(self.cv).split(features, labels, groups))
        masks = np.zeros((2, len(splits), len(labels)), bool)
        for fold, (training, testing) in enumerate(splits):
            masks[0, fold, training] = masks[1, fold, testing] = True
            if absent := set(labels) - set(labels[training]):
                name = self.classes_[min(absent)]
                raise BarlowError(f"Fold {fold} trains on no '{name}'. Use stratified folds.")
        return masks[0], masks[1]


def _check_finite(features: np.ndarray) -> None:
    # By each row's extremes, which need no copy of the features.
    finite = np.isfinite(features.min(1)) & np.isfinite(features.max(1))
    if len(rows := np.flatnonzero(~finite)):
        raise BarlowError(
            f"The features have NaN or infinity in {len(rows):,} row(s), first in row {rows[0]}. "
            "Fill those values in, or leave the rows out."
        )


def _check_positive(**values: object) -> None:
    for name, value in values.items():
        if not (isinstance(value, Real) and 0 < float(value) < np.inf):
            raise BarlowError(f"{name} is {value!r}. Use a positive number.")
