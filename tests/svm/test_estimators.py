from io import StringIO

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, ShuffleSplit, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils.estimator_checks import parametrize_with_checks

from barlow.core import progress
from barlow.svm import MulticlassSVM, MulticlassSVMCV, problems

pytestmark = pytest.mark.filterwarnings("error:.*duality gap")


def blobs(count=300, width=10, classes=3, noise=1.5, seed=0):
    random = np.random.default_rng(seed)
    labels = np.arange(count) % classes
    return random.normal(size=(classes, width))[labels] + random.normal(
        0, noise, (count, width)
    ), labels


def objective(model, features, labels, c, factors=None):
    weights, intercepts = model.coef_, model.intercept_
    if len(weights) == 1:  # liblinear keeps only the difference of two classes' rows
        weights, intercepts = (
            np.vstack([-weights, weights]) / 2,
            np.hstack([-intercepts, intercepts]) / 2,
        )
    scores = features @ weights.T + intercepts
    rows = np.arange(len(labels))
    hinge = (scores + (labels[:, None] != np.arange(len(weights)))).max(1) - scores[rows, labels]
    hinge = hinge if factors is None else hinge * factors[labels]
    return (np.square(weights).sum() + np.square(intercepts).sum()) / 2 + c * hinge.mean()


def assert_optimal(features, labels, c, class_weight=None):
    ours = MulticlassSVM(c, class_weight=class_weight).fit(features, labels)
    factors = (
        None if class_weight is None else len(labels) / np.bincount(labels) / (labels.max() + 1)
    )
    peer = LinearSVC(C=c / len(labels), multi_class="crammer_singer", tol=1e-6, random_state=0)
    peer.fit(features, labels, sample_weight=None if factors is None else factors[labels])
    found, best = (objective(each, features, labels, c, factors) for each in (ours, peer))
    assert found <= best * 1.001
    assert ours.objective_ == pytest.approx(found, rel=3e-4)
    assert found * (1 - ours.duality_gap_) <= best * (1 + 3e-4)  # the bound is a true one
    assert ours.converged_


@parametrize_with_checks([MulticlassSVM(), MulticlassSVMCV(Cs=[1, 30], cv=2)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def hard_case(name):
    features, labels = blobs()
    match name:
        case "two classes":
            return blobs(classes=2)
        case "fewer samples than features":
            return blobs(count=30, width=200)
        case "duplicate rows":
            return np.tile(features[:60], (4, 1)), np.tile(labels[:60], 4)
        case "constant columns":
            return np.hstack([features, np.full((300, 1), 3.0), 1e-9 * features[:, :1]]), labels
        case "separable":
            return blobs(noise=0.05)
        case "overlapping classes":
            return blobs(count=600, width=3, classes=10, noise=3)
        case "many classes":
            return blobs(count=240, width=20, classes=40)
    return features + 5, labels


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("c", [1e-3, 1, 1000])
@pytest.mark.parametrize(
    "name",
    [
        "off centre",
        "two classes",
        "fewer samples than features",
        "duplicate rows",
        "constant columns",
        "separable",
        "many classes",
        "overlapping classes",
    ],
)
def test_the_objective_is_within_a_thousandth_of_liblinears(name, c, dtype):
    features, labels = hard_case(name)
    assert_optimal(features.astype(dtype), labels, c)


@given(
    st.integers(20, 80), st.integers(1, 30), st.integers(2, 6), st.floats(-2, 2), st.integers(0, 99)
)
def test_random_problems_reach_the_optimum(count, width, classes, log_c, seed):
    assert_optimal(*blobs(count, width, classes, seed=seed), 10**log_c)


def test_balanced_weights_reach_the_weighted_optimum_and_find_the_rare_class():
    features, labels = blobs(count=900, width=4)
    kept = (labels != 0) | (np.arange(900) < 45)
    assert_optimal(features[kept], labels[kept], 10, "balanced")
    plain, balanced = (
        MulticlassSVM(10, class_weight=weight).fit(features[kept], labels[kept])
        for weight in (None, "balanced")
    )
    rare = features[labels == 0]
    assert (balanced.predict(rare) == 0).mean() > (plain.predict(rare) == 0).mean() + 0.2


@pytest.mark.parametrize("c", [0.01, 1, 1000])
@pytest.mark.parametrize(("count", "width"), [(150, 200), (200, 80)])
def test_a_sketched_spectrum_reaches_the_weighted_optimum(count, width, c, monkeypatch):
    monkeypatch.setattr(problems, "_EXACT_WIDTH", 0)
    features, labels = blobs(count, width, classes=4, noise=4)
    assert_optimal(features.astype("f4") + 1, labels.clip(max=2), c, "balanced")


def test_a_chance_lead_in_balanced_accuracy_does_not_cost_the_commonest_class():
    """The rare classes differ from the common one faintly, beside loud noise that all share."""
    random, labels = np.random.default_rng(0), np.repeat(range(4), [500, 30, 30, 30])
    features = random.normal(size=(590, 4)) @ random.normal(size=(4, 200))
    features += random.normal(size=(590, 200)) + 0.1 * random.normal(size=(4, 200))[labels]
    search = MulticlassSVMCV(class_weight="balanced", refit=False).fit(features, labels)
    [chosen] = (trial for trial in search.trials_ if trial.c == search.C_)
    leader = max(search.trials_, key=lambda trial: trial.balanced_accuracy)
    assert chosen.accuracy > leader.accuracy + 0.2
    assert leader.balanced_accuracy - 0.05 < chosen.balanced_accuracy == search.best_score_


def test_a_thousand_classes_with_string_labels():
    features, labels = blobs(count=2000, width=16, classes=1000, noise=0.1)
    names = np.char.add("class ", labels.astype(str))
    svm = MulticlassSVM(300).fit(features.astype("f4"), names)
    assert svm.converged_
    assert svm.score(features, names) > 0.99


def test_a_column_in_large_units_does_not_hide_the_others():
    features, labels = blobs(width=2, noise=0.1)
    nuisance = np.random.default_rng(1).normal(5e6, 1e6, (300, 2))
    mixed = np.hstack([nuisance, features])
    assert MulticlassSVMCV().fit(mixed[::2], labels[::2]).score(mixed[1::2], labels[1::2]) > 0.9


def test_a_tiny_c_still_classifies():
    features, labels = blobs(noise=0.5)
    search = MulticlassSVMCV([1e-6, 1e-5]).fit(features.astype("f4"), labels)
    assert min(trial.accuracy for trial in search.trials_) > 0.9


def with_wrong_labels(share, seed=0):
    """Training features and labels, of which that share is random, then clean test ones."""
    random, (features, labels) = np.random.default_rng(seed), blobs(4000, 8, 10, 1, seed)
    noisy = np.where(random.random(3000) < share, random.integers(0, 10, 3000), labels[:3000])
    return features[:3000].astype("f4"), noisy, features[3000:].astype("f4"), labels[3000:]


@pytest.mark.parametrize("share", [0.3, 0.45, 0.6, 0.8])
def test_wrong_labels_cost_little_more_than_they_cost_a_ridge_classifier(share):
    features, labels, test, truth = with_wrong_labels(share)
    search, peer = MulticlassSVMCV().fit(features, labels), RidgeClassifier()
    assert search.score(test, truth) > peer.fit(features, labels).score(test, truth) - 0.02
    assert search.score(features, labels) == pytest.approx(search.best_score_, abs=0.02)


@pytest.mark.parametrize("seed", range(4))
def test_overlapping_classes_are_told_apart_beside_an_easy_one(seed):
    features, labels = blobs(8000, 10, 10, 3.5, seed)
    features[labels == 0] += 10
    train, test = (features[:4000], labels[:4000]), (features[4000:], labels[4000:])
    least = RidgeClassifier().fit(*train).score(*test) - 0.04
    assert MulticlassSVM(normalise=True).fit(*train).score(*test) > least
    assert MulticlassSVMCV().fit(*train).score(*test) > least


@pytest.mark.parametrize("class_weight", [None, {0: 1.3}])
def test_a_flat_objective_gives_the_direction_of_ridge_regression(class_weight):
    features, labels, _, _ = with_wrong_labels(0.8)
    svm = MulticlassSVM(0.1, class_weight=class_weight).fit(features, labels)
    factors = np.where(labels == 0, 1.3 if class_weight else 1, 1)
    rows, targets = np.hstack([features, np.ones((3000, 1))]), np.eye(10)[labels] - 0.1
    expected = Ridge(0.1 * 3000, fit_intercept=False).fit(rows, targets, factors).coef_
    found = np.hstack([svm.coef_, svm.intercept_[:, None]])
    assert svm.least_squares_
    assert found / np.abs(found).max() == pytest.approx(expected / np.abs(expected).max(), abs=1e-3)
    assert not MulticlassSVM(0.1).fit(*blobs()).least_squares_


@given(st.floats(0, 0.8), st.floats(-4, 3), st.sampled_from([9e-4, 0.1, 1]), st.integers(0, 99))
def test_no_fit_answers_one_class_for_everything(share, log_c, tol, seed):
    features, labels, test, truth = with_wrong_labels(share, seed)
    assert MulticlassSVM(10**log_c, tol=tol).fit(features, labels).score(test, truth) > 0.2


def test_each_trial_equals_a_pipeline_normalised_inside_the_fold():
    features, labels = blobs(count=240)
    features[:80] += 3  # so that a normaliser fitted on all the rows would differ
    folds, values = StratifiedKFold(3), [0.1, 3, 100]
    search = MulticlassSVMCV(values, cv=folds, cv_tol=1e-5).fit(features, labels)
    for trial in search.trials_:
        svm = LinearSVC(C=trial.c / 160, multi_class="crammer_singer", tol=1e-6, random_state=0)
        expected = cross_val_score(make_pipeline(StandardScaler(), svm), features, labels, cv=folds)
        assert trial.accuracy == pytest.approx(expected.mean(), abs=0.01)
        assert trial.confusion.trace() / trial.confusion.sum() == pytest.approx(trial.accuracy)
        assert trial.converged
    assert [trial.c for trial in search.trials_] == values


@pytest.mark.parametrize(
    "folds", [StratifiedKFold(3), ShuffleSplit(2, train_size=0.3, test_size=0.3, random_state=0)]
)
def test_rows_in_many_pieces_give_liblinears_accuracy(folds, monkeypatch):
    monkeypatch.setitem(problems._PIECE_VALUES, "cpu", 1)
    features, labels = blobs(count=1501, noise=3)  # the last piece is odd
    found = MulticlassSVMCV([10.0], folds, cv_tol=1e-5, refit=False).fit(features, labels)
    right = []
    for train, held in folds.split(features, labels):
        peer = LinearSVC(C=10 / len(train), multi_class="crammer_singer", tol=1e-6, random_state=0)
        fitted = make_pipeline(StandardScaler(), peer).fit(features[train], labels[train])
        right.extend(fitted.predict(features[held]) == labels[held])
    assert found.best_score_ == pytest.approx(np.mean(right), abs=0.002)


def test_with_few_samples_the_best_trial_is_solved_more_tightly():
    found = MulticlassSVMCV(np.logspace(-2, 2, 5), refit=False).fit(*blobs(noise=3))
    gaps = {trial.c: trial.gap for trial in found.trials_}
    assert len(found.trials_) == 5
    assert gaps[found.C_] <= 1e-3 < max(gaps.values()) <= 1e-2


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_leaving_trials_early_keeps_the_best_accuracy_and_its_gap(class_weight, monkeypatch):
    features, labels = blobs(count=600, width=60, classes=5, noise=4)
    search = MulticlassSVMCV(np.logspace(-1, 3, 5), class_weight=class_weight, refit=False)
    full = search.fit(features, labels).trials_
    assert not any(trial.left_early for trial in full)
    monkeypatch.setattr("barlow.svm.search._COSTLY", 0)
    trials = {trial.c: trial for trial in search.fit(features, labels).trials_}
    assert sum(trial.iterations for trial in trials.values()) < sum(t.iterations for t in full)
    assert all(trial.left_early == (trial.gap > 1e-2) for trial in trials.values())
    assert trials[search.C_].gap <= 1e-3
    assert search.best_score_ == pytest.approx(max(trial.accuracy for trial in full), abs=0.005)
    right = search.held_out_scores_.argmax(1) == labels[search.held_out_rows_]
    assert right.mean() == pytest.approx(search.best_score_)


@pytest.mark.parametrize("shown", [False, True])
def test_progress_counts_the_trials_when_asked(shown, monkeypatch):
    log, bar = StringIO(), progress.tqdm
    at_once = {"delay": 0, "file": log}
    monkeypatch.setattr(progress, "tqdm", lambda **options: bar(**options | at_once))
    MulticlassSVMCV([1, 10], progress=shown, refit=False).fit(*blobs())
    assert ("Searching for C: 2 trials in" in log.getvalue()) if shown else not log.getvalue()


def test_it_works_in_a_pipeline_and_a_grid_search():
    digits, labels = load_digits(return_X_y=True)
    grid = GridSearchCV(
        make_pipeline(StandardScaler(), MulticlassSVM()), {"multiclasssvm__C": [0.01, 30]}, cv=2
    )
    assert grid.fit(digits, labels).best_params_ == {"multiclasssvm__C": 30}
    assert (
        make_pipeline(MulticlassSVMCV())
        .fit(digits[::2], labels[::2])
        .score(digits[1::2], labels[1::2])
        > 0.93
    )


def test_only_the_default_range_grows_past_its_edge():
    # A large nuisance hides the classes. Only a large C can afford the weights that cancel it.
    random, labels = np.random.default_rng(0), np.arange(3000) % 2
    nuisance = random.normal(size=3000)
    features = 0.3 * np.stack([nuisance + 0.1 * labels, nuisance + random.normal(0, 0.02, 3000)], 1)
    grown = MulticlassSVMCV(normalise=False).fit(features, labels)
    kept = MulticlassSVMCV([10, 100, 1000], max_trials=5, normalise=False).fit(features, labels)
    assert grown.C_ > 1000
    assert (kept.C_, kept.at_edge_, len(kept.trials_)) == (1000, True, 5)
    assert grown.best_score_ > kept.best_score_


def test_the_search_refines_around_the_best_within_its_budget():
    features, labels = blobs(count=400, width=60, classes=5, noise=4)
    search = MulticlassSVMCV(max_trials=50).fit(features, labels)
    decades = np.sort(np.abs(np.log10([trial.c / search.C_ for trial in search.trials_])))
    assert 13 < len(search.trials_) <= 50
    assert decades[1] < 0.13
    assert len(MulticlassSVMCV(max_trials=14).fit(features, labels).trials_) == 14


def test_copies_share_a_fold_so_random_labels_score_near_chance():
    random = np.random.default_rng(0)
    groups = np.repeat(np.arange(90), 4)
    features, labels = random.normal(size=(90, 200))[groups], (np.arange(90) % 3)[groups]
    assert MulticlassSVMCV([100]).fit(features, labels).best_score_ > 0.9
    assert MulticlassSVMCV([100]).fit(features, labels, groups).best_score_ < 0.5


def test_scores_do_not_depend_on_the_number_of_threads():
    results = []
    for threads in (2, 1):
        torch.set_num_threads(threads)
        results.append(
            [trial.accuracy for trial in MulticlassSVMCV([1, 10]).fit(*blobs(2000)).trials_]
        )
    assert results[0] == results[1]


def test_stopping_early_warns_and_is_recorded():
    with pytest.warns(ConvergenceWarning, match="duality gap"):
        search = MulticlassSVMCV([1000], max_iter=2).fit(*blobs())
    assert not search.converged_
    assert not search.trials_[0].converged


@pytest.mark.parametrize(
    ("estimator", "value", "labels", "message"),
    [
        (MulticlassSVM(), np.nan, [0, 1] * 5, "NaN or infinity in 10 row"),
        (MulticlassSVMCV(), np.diag([0] * 9 + [np.inf]), [0, 1] * 5, "first in row 9"),
        (MulticlassSVM(), 0, ["cat", "dog", None] * 3 + ["cat"], "Row 2 has the label None"),
        (MulticlassSVM(), 0, ["cat"] * 10, "only one class, 'cat'"),
        (MulticlassSVM(C=0), 0, [0, 1] * 5, "C is 0"),
        (MulticlassSVMCV(), 0, ["cat"] * 9 + ["otter"], "'otter' has 1 .* too few for 3 folds"),
        (MulticlassSVMCV(Cs=[-1]), 0, [0, 1] * 5, "positive numbers"),
    ],
)
def test_bad_input_is_named(estimator, value, labels, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(np.eye(10) + value, labels)


@pytest.mark.cuda
def test_cuda_agrees_with_the_cpu():
    features, labels = blobs(count=3000, width=50, classes=10)
    on_cpu, on_gpu = (
        MulticlassSVMCV([10], device=name).fit(features.astype("f4"), labels)
        for name in ("cpu", "cuda")
    )
    assert on_gpu.objective_ == pytest.approx(on_cpu.objective_, rel=1e-3)
