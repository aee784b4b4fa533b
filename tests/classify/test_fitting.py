from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

from barlow.classify.classifier import Classifier
from barlow.classify.labelled import NEVER
from barlow.core.errors import BarlowError
from barlow.evaluate.scores import Answers
from barlow.features import Features
from barlow.svm import MulticlassSVM
from barlow.svm.normaliser import Normaliser
from tests.support import features_of, fitter_for


@given(st.integers(0, 99), st.floats(-1000, 1000))
def test_the_normaliser_is_the_standard_one(seed, offset):
    values = np.random.default_rng(seed).normal(offset, [0.1, 1, 5], (40, 3))
    rows = np.arange(0, 40, 2)
    expected = StandardScaler().fit(values[rows]).transform(values) * (19 / 20) ** 0.5
    np.testing.assert_allclose(Normaliser.fit(values, rows)(values), expected, atol=1e-8)


@pytest.mark.parametrize(("enough", "folds"), [(1, 1), (30, 1), (31, 2), (1000, 3)])
def test_a_baseline_is_searched_on_only_as_many_folds_as_hold_out_enough(enough, folds):
    labelled = fitter_for(features_of(90, 3)).labelled
    splits = labelled.holding_out(enough).splits()
    np.testing.assert_equal(splits, labelled.splits()[:folds])


def test_a_nearly_constant_feature_changes_no_prediction():
    train, test = features_of(1000, 3), features_of(300, 3, seed=1)
    rare = np.zeros((1000, 2), "f4")
    rare[0, 0] = 1e-6
    padded = Features(**vars(train) | {"values": np.hstack([train.values, rare])})
    active = np.hstack([test.values, np.full((300, 2), 0.1, "f4")])
    plain_scores = fitter_for(train).fit()[0].scores(test.values)
    padded_scores = fitter_for(padded).fit()[0].scores(active)
    np.testing.assert_array_equal(padded_scores.argmax(1), plain_scores.argmax(1))


@pytest.mark.parametrize("classes", [2, 3, 10])
def test_the_saved_classifier_predicts_as_the_estimator(tmp_path, classes):
    train, test = features_of(200, classes), features_of(200, classes, seed=1)
    fitter = fitter_for(train)
    normaliser = fitter.normaliser()
    fitter.classifier(normaliser, replace(fitter.search(), c=10)).save(tmp_path / "file")
    saved = Classifier.load(tmp_path / "file")
    expected = (
        MulticlassSVM(10, class_weight="balanced")
        .fit(normaliser(train.values), train.labels)
        .predict(normaliser(test.values))
    )
    np.testing.assert_array_equal(saved.scores(test.values).argmax(1), expected)
    result = Answers.on(saved, test).tally()
    assert result["right"] == (expected == test.labels).sum() == 200 - result["wrong"]
    assert ("top5_accuracy" in result) == (classes > 5)


def test_a_set_range_of_c_is_kept_and_its_edge_flagged():
    search = fitter_for(features_of(600, 10), "svm.c_range=[0.001,1]", "svm.max_trials=9").search()
    values = [trial["c"] for trial in search.trials]
    assert (min(values), max(values), len(values)) == (0.001, 1, 9)
    assert search.at_edge == (search.c in (0.001, 1))
    assert search.confusions.sum((1, 2)).tolist() == [600] * 9


def test_a_rare_class_is_found_by_default():
    random = np.random.default_rng(0)

    def skewed():
        labels = (np.arange(1020) < 20).astype(np.int64)
        values = (random.normal(size=(1020, 12)) + 0.6 * labels[:, None]).astype("f4")
        return replace(features_of(1020, 2), values=values, labels=labels)

    train, test = skewed(), skewed()
    found, plain = (
        Answers.on(fitter_for(train, *changes).fit()[0], test).right[:20].mean()
        for changes in ((), ("svm.class_weight=null",))
    )
    assert found >= 0.7 > 0.3 >= plain


def test_out_of_fold_scores_are_those_of_fits_that_never_saw_the_rows():
    train = features_of(240, 4)
    fitter = fitter_for(train, "svm.c_range=[10,10]")
    search, values = fitter.search(), train.values
    for fitted, held in fitter.labelled.splits():
        svm = MulticlassSVM(10, normalise=True).fit(values[fitted], train.labels[fitted])
        np.testing.assert_allclose(
            search.scores[held], svm.decision_function(values[held]), atol=0.25
        )
    assert search.accuracy == Answers.of_folds(search, train).right.mean()


@pytest.mark.parametrize("counts", [(1, 1), (1, 9), (2, 2, 1), (2, 30)])
def test_classes_with_one_or_two_labels_are_fitted(counts):
    train = features_of(90, len(counts))
    kept = np.arange(90) // len(counts) < np.array(counts)[train.labels]
    fitter = fitter_for(replace(train, labels=np.where(kept, train.labels, -1)))
    classifier, search = fitter.fit()
    assert len(search.rows) == sum(count for count in counts if count > 1)
    assert (fitter.labelled.folds == NEVER).sum() == counts.count(1)
    assert Answers.on(classifier, train).tally()["balanced_accuracy"] > 0.7


def test_a_group_of_several_classes_stays_in_one_fold():
    train = replace(features_of(120, 3), groups=np.arange(120) // 4)
    labelled = fitter_for(train).labelled
    assert len(set(zip(labelled.groups, labelled.folds, strict=True))) == 30
    assert all(set(train.labels[fitted]) == {0, 1, 2} for fitted, _ in labelled.splits())


def test_one_class_is_refused():
    with pytest.raises(BarlowError, match="only one class"):
        fitter_for(features_of(9, 1))
