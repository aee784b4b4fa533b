"""Suggestions, self-training and the audit, on clusters whose truth is known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from barlow.classify import auditing, fitting
from barlow.classify.suggesting import suggest
from barlow.evaluate.baselines import accuracy_by_label_share, fit_and_answer
from barlow.evaluate.scores import Answers
from barlow.features import Features
from tests.pictures import settings_with
from tests.support import fitter_for

QUICK = "svm.c_range=[1,1]"


def clusters(sizes, seed=0, apart=0.45, width=100):
    labels = np.random.default_rng(seed).permutation(np.arange(len(sizes)).repeat(sizes))
    centres = apart * np.random.default_rng(99).normal(size=(len(sizes), width))
    values = centres[labels] + np.random.default_rng(seed).normal(size=(len(labels), width))
    groups, names = np.arange(len(labels)) + seed * 10**6, list("abcdefgh"[: len(sizes)])
    return Features(values.astype("f4"), labels, groups, list(map(str, groups)), names, "encoder")


def with_labels(train, count):
    kept = np.concatenate([np.flatnonzero(train.labels == c)[:count] for c in set(train.labels)])
    return replace(train, labels=np.where(np.isin(train.groups, kept), train.labels, -1))


def test_suggestions_cover_every_cluster_and_then_those_with_no_label():
    pool = clusters([220, 180, 140, 110, 90, 60], apart=3)
    nothing = np.zeros(800, bool)
    chosen = pool.labels[suggest(pool.values, 7, 0, ~nothing, nothing, pool.groups)]
    assert set(chosen) == set(range(6))
    known = with_labels(pool, 2).labels
    known = (known >= 0) & (known < 4)
    assert set(pool.labels[suggest(pool.values, 2, 0, ~known, known, pool.groups)]) == {4, 5}


def test_suggestions_go_where_the_doubt_is():
    pool = clusters([200, 200], apart=1.5)
    nothing, doubt = np.zeros(400, bool), pool.labels.astype(float)
    assert pool.labels[suggest(pool.values, 10, 0, ~nothing, nothing, pool.groups, doubt)].all()


@given(st.integers(0, 999), st.integers(1, 60), st.integers(1, 30), st.booleans())
def test_suggestions_are_free_images_of_distinct_groups(seed, size, count, constant):
    random = np.random.default_rng(seed)
    values = random.normal(size=(size, 8)).astype("f4") * (not constant)
    groups, state = random.integers(0, size, size), random.integers(0, 5, size)
    chosen = suggest(values, count, seed, state > 1, state == 0, groups)
    assert (state[chosen] > 1).all()
    assert len(set(groups[chosen])) == len(chosen) == min(count, len(set(groups[state > 1])))


def test_unlabelled_images_help_with_unequal_classes():
    sizes = [700, 200, 100]
    train, test = with_labels(clusters(sizes), 3), clusters(sizes, seed=1)
    fitter = fitter_for(train, QUICK)
    classifier, search = fitter.fit()
    plain = fit_and_answer(fitter_for(train, QUICK, "svm.self_training=off"), test)
    helped = Answers.on(classifier, test)
    assert helped.right.mean() > plain.right.mean() + 0.05
    assert (helped.predicted == 0).mean() > 0.5  # equal classes would give it a third
    assert search.self_trained
    assert classifier.fit["self_trained_images"] > 700
    np.testing.assert_array_equal(fit_and_answer(fitter, test).predicted, helped.predicted)
    shares = accuracy_by_label_share(fitter, None, test)
    assert shares["percent_100"]["accuracy"] == plain.right.mean()


def test_a_held_out_label_never_reaches_its_own_score():
    fitter = fitter_for(with_labels(clusters([150] * 3), 6), QUICK)
    teaching, (known, held) = fitter._self_training, fitter.labelled.splits()[0]
    before, labels = teaching.held_out_scores(known, held), fitter.labelled.labels.copy()
    np.testing.assert_array_equal(fitter.search().scores[held], before)
    labels[held] = (labels[held] + 1) % 3
    teaching.labelled = replace(fitter.labelled, labels=labels)
    np.testing.assert_array_equal(teaching.held_out_scores(known, held), before)


def test_the_plain_svm_stays_where_neighbours_mislead():
    """The class is in one feature, and the clusters are about something else."""
    train = clusters([150] * 4, apart=1, width=400)
    labels = np.random.default_rng(5).integers(0, 2, 600)
    train.values[:, :3] = labels[:, None]
    train = with_labels(replace(train, labels=labels, classes=["a", "b"]), 90)
    classifier, search = fitter_for(train, QUICK).fit()
    assert not search.self_trained
    assert classifier.fit["self_trained_images"] == 0


def test_without_unlabelled_images_or_in_a_published_recipe_nothing_is_tried(monkeypatch):
    monkeypatch.setattr(fitting, "SelfTraining", None)
    assert (
        not fitter_for(clusters([100] * 2), QUICK, "svm.label_fraction=0.1").search().self_trained
    )
    assert {settings_with(recipe=name).svm.self_training for name in ("dlib", "lightning")} == {
        "off"
    }


def test_one_label_a_class_is_enough():
    train, test = with_labels(clusters([100] * 3, apart=1), 1), clusters([100] * 3, 1, apart=1)
    classifier, search = fitter_for(train).fit()
    assert search.accuracy is None
    assert (classifier.probabilities(test.values).argmax(1) == test.labels).mean() > 0.97


def test_the_audit_puts_wrong_labels_first_with_their_true_classes():
    truth = clusters([500, 200, 60], apart=1)
    labels = truth.labels + 1  # the class "unused" has no image, and "alone" has one
    labels[:30], labels[700:], labels[699] = (truth.labels[:30] + 1) % 3 + 1, -1, 4
    classes = ["unused", *truth.classes, "alone"]
    found = auditing.wrong_labels(truth.values, labels, truth.groups, classes, 0)
    assert {each.image for each in found[:30]} == set(range(30))
    assert all(each.likelier == truth.classes[truth.labels[each.image]] for each in found[:30])
    assert len(found) < 35


def test_copies_do_not_vouch_for_each_others_wrong_label():
    truth = clusters([100, 100], apart=0.7)
    truth.values[:20], truth.groups[:20] = truth.values[0], 0
    truth.labels[:20] = 1 - truth.labels[0]
    found = auditing.wrong_labels(truth.values, truth.labels, truth.groups, truth.classes, 0)
    assert {each.image for each in found[:20]} == set(range(20))


@pytest.mark.parametrize("count", [40, 600])
def test_the_audit_finds_copies_and_outliers(count):
    pool = clusters([count // 2] * 2)
    values, groups, hashes = pool.values, pool.groups, np.arange(count)
    values[5], values[9], groups[[5, 9]], hashes[9] = values[2] + 0.3, values[2], 2, 2
    values[7] *= 3
    copies = auditing.duplicates(values, groups, hashes)
    assert [(each.image, each.other, each.score == 1) for each in copies] == [
        (9, 2, True),
        (5, 2, False),
    ]
    assert [each.image for each in auditing.outliers(values, groups, 0)] == [7]
