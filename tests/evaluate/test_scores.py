import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import balanced_accuracy_score
from sklearn.neighbors import KNeighborsClassifier

from barlow.evaluate.baselines import accuracy_by_label_share
from barlow.evaluate.neighbours import knn_predict
from barlow.evaluate.scores import Answers, wilson_interval
from tests.support import features_of, fitter_for


def answers_with(right, labels=None, groups=None):
    """Of two classes, right where the list has a 1."""
    rows = np.arange(len(right))
    labels = rows % 2 if labels is None else np.array(labels)
    scores = np.eye(2)[np.where(right, labels, 1 - labels)]
    return Answers(scores, labels, rows if groups is None else groups, rows)


@given(st.integers(1, 5000), st.floats(0, 1))
def test_the_interval_is_wilsons(total, share):
    right = round(total * share)
    expected = binomtest(right, total).proportion_ci(method="wilson")
    assert wilson_interval(right, total) == pytest.approx(expected, abs=1e-6)


def test_a_class_absent_from_the_test_images_keeps_its_row():
    classifier = fitter_for(features_of(90, 3)).fit()[0]
    predictions = Answers.on(classifier, features_of(20, 2))
    assert predictions.confusion.sum(1).tolist() == [10, 10, 0]


def test_label_shares_too_small_for_the_folds_are_left_out():
    fitter = fitter_for(features_of(300, 3), "svm.label_fraction=0.5")
    assert np.bincount(fitter.train.labels[fitter.rows]).tolist() == [50, 50, 50]
    results = accuracy_by_label_share(
        fitter, answers_with([1, 0, 0, 0]), features_of(60, 3, seed=1)
    )
    assert [(each["share"], each["images"]) for each in results.values()] == [
        (0.1, 30),
        (0.5, 150),
        (1, 300),
    ]
    assert results["percent_50"]["accuracy"] == 0.25
    assert results["percent_100"]["accuracy"] > 0.8


def test_knn_matches_scikit_learn():
    train, test = features_of(2000, 4), features_of(100, 4, seed=1)
    reference = KNeighborsClassifier(200, metric="cosine", weights=lambda d: np.exp((1 - d) / 0.1))
    np.testing.assert_array_equal(
        knn_predict(test.values, train.values, train.labels, torch.device("cpu")),
        reference.fit(train.values, train.labels).predict(test.values),
    )


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 1)), min_size=1, max_size=60))
@pytest.mark.filterwarnings("ignore:.*(y_pred contains|single label)")
def test_balanced_accuracy_is_scikit_learns_and_the_plain_interval_wilsons(pairs):
    answers = answers_with(*zip(*pairs, strict=True))
    tally = answers.tally()
    assert tally["balanced_accuracy"] == pytest.approx(
        balanced_accuracy_score(answers.labels, answers.predicted)
    )
    expected = wilson_interval(tally["right"], len(pairs))
    assert (tally["accuracy_low"], tally["accuracy_high"]) == pytest.approx(expected)


def test_copies_do_not_narrow_the_interval():
    right = np.arange(50) % 5 > 0
    once = answers_with(right).tally()
    copied = answers_with(right.repeat(6), groups=np.arange(50).repeat(6)).tally()
    assert copied["accuracy_low"] == pytest.approx(once["accuracy_low"])


@given(st.integers(0, 40), st.integers(0, 40))
def test_the_comparison_is_mcnemars(better, worse):
    ours, theirs = [1] * better + [0] * worse + [1, 0], [0] * better + [1] * worse + [1, 0]
    expected = binomtest(better, better + worse).pvalue if better + worse else 1
    compared = answers_with(ours).compared_with(answers_with(theirs))
    assert compared == {"better": better, "worse": worse, "p_value": pytest.approx(expected)}


def test_a_class_that_is_hardly_ever_found_is_named():
    answers = answers_with([1] * 50 + [0] * 4 + [1], [0] * 50 + [1] * 5)
    assert answers.rarely_found() == {1: (1, 5)}
    assert answers.chance() == {"accuracy": 50 / 55, "balanced_accuracy": 0.5}
