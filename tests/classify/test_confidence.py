from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.decomposition import PCA

from barlow.classify.calibration import fit_temperature, probabilities
from barlow.classify.classifier import Classifier
from barlow.classify.familiar import Familiar
from barlow.core.errors import BarlowError
from barlow.evaluate.confidence import answered_curve, calibration_error, confidence_metrics
from barlow.evaluate.scores import Answers
from tests.support import features_of, fitter_for


@pytest.mark.parametrize(("classes", "temperature"), [(2, 1e-4), (5, 0.3), (30, 40)])
def test_the_temperature_that_made_the_labels_is_found(classes, temperature):
    random = np.random.default_rng(0)
    logits = 3 * random.normal(size=(6000, classes))
    labels = (logits + random.gumbel(size=logits.shape)).argmax(1)
    assert fit_temperature(logits * temperature, labels) == pytest.approx(temperature, rel=0.1)


def test_a_few_right_answers_do_not_claim_certainty():
    scores, labels = np.eye(2)[[0, 1] * 4], np.array([0, 1] * 4)
    confidence = probabilities(scores, fit_temperature(scores, labels)).max(1)
    np.testing.assert_allclose(confidence, 9 / 10, atol=0.01)  # Laplace's rule of succession


@given(st.integers(0, 99), st.floats(1e-3, 1e3))
def test_probabilities_are_the_softmax_and_agree_with_the_scores(seed, temperature):
    scores = np.random.default_rng(seed).normal(size=(20, 4))
    found = probabilities(scores, temperature)
    np.testing.assert_allclose(found, softmax(scores / temperature, 1), atol=1e-12)
    np.testing.assert_array_equal(found.argmax(1), scores.argmax(1))


def test_a_saved_classifier_is_calibrated_on_new_images(tmp_path):
    train, test = features_of(1500, 10), features_of(5000, 10, seed=1)
    fitter_for(train).fit()[0].save(tmp_path / "file")
    classifier = Classifier.load(tmp_path / "file")
    chances, right = classifier.probabilities(test.values), Answers.on(classifier, test).right
    raw = softmax(classifier.scores(test.values), 1)
    assert calibration_error(chances.max(1), right) < 0.03 < calibration_error(raw.max(1), right)
    assert 0.002 < classifier.familiar.is_unfamiliar(test.values).mean() < 0.03
    with pytest.raises(BarlowError, match="Run its recipe again"):
        replace(classifier, temperature=None, familiar=None).probabilities(test.values)


def test_the_error_and_the_share_answered_are_as_worked_by_hand():
    confidence, labels = np.array([0.96, 0.92, 0.65, 0.61]), np.array([0, 0, 1, 0])
    scores, rows = np.log(np.stack([confidence, 1 - confidence], 1)), np.arange(4)
    answers = Answers(scores, labels, rows, rows)
    metrics = confidence_metrics(answers, 1)
    assert metrics["calibration_error"] == pytest.approx((0.06 + 0.13) / 2)
    assert {"least": 0.9, "share": 0.5, "accuracy": 1} in metrics["answered"]
    np.testing.assert_allclose(answered_curve(answers, 1)[1], [1, 1, 2 / 3, 3 / 4])


def test_unfamiliar_is_the_distance_from_the_principal_axes():
    random = np.random.default_rng(0)
    usual = random.normal(size=(1400, 10)) @ random.normal(size=(10, 40))
    usual = (usual + 0.3 * random.normal(size=usual.shape) + 50).astype("f4")
    train, new = usual[:1000], usual[1000:]
    familiar = Familiar.fit(train, np.arange(1000), 0)
    scaled = (usual - train.mean(0)) / train.std(0, ddof=1)
    pca = PCA(10).fit(scaled[:1000])
    expected = np.square(scaled - pca.inverse_transform(pca.transform(scaled))).sum(1)
    np.testing.assert_allclose(familiar.distances(usual), expected, rtol=0.02)
    assert familiar.is_unfamiliar(new).mean() < 0.03
    # Every feature has its usual values, but not together.
    assert familiar.is_unfamiliar(random.permuted(new, axis=0)).all()
