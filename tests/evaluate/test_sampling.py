"""The untrained baseline of a large training set is fitted to a sample, and compared fairly."""

from dataclasses import replace

import numpy as np
import pytest

from barlow.core.absent import Absent
from barlow.encoder.embedding import Embeddings
from barlow.evaluate import sampling
from barlow.evaluate.sampling import BaselineSample
from barlow.features import Features
from barlow.images.imageset import UNLABELLED, Images
from barlow.model import Model
from barlow.pipelines.evaluate import nodes
from barlow.pretrain.monitoring.history import History
from tests.pictures import settings_with
from tests.support import features_of, fitter_for, image_set, job_with


def select_sample(train, *overrides):
    return BaselineSample.select(train, settings_with(*overrides).svm, 0)


def test_select_of_10000_images_keeps_all_and_the_settings():
    sample = select_sample(features_of(10_000, 4), "svm.label_fraction=0.1")
    assert (len(sample.indices), sample.settings.label_fraction) == (10_000, 0.1)


def test_select_of_a_large_set_is_stratified_and_keeps_groups_whole():
    labels = np.repeat([0, 1, 2], [16_000, 3_998, 2])
    train = replace(features_of(20_000, 3), labels=labels, groups=np.arange(20_000) // 2)
    indices = select_sample(train).indices
    assert np.bincount(labels[indices]).tolist() == [4_000, 1_000, 2]
    assert set(np.unique(train.groups[indices], return_counts=True)[1]) == {2}


def test_select_with_few_labels_keeps_the_models_labels():
    train = features_of(20_000, 4)
    train.labels[400:] = UNLABELLED
    indices = select_sample(train, "svm.label_fraction=0.5").indices
    expected = fitter_for(train, "svm.label_fraction=0.5").rows
    assert np.array_equal(indices[indices < 400], expected)
    assert (indices >= 400).sum() == 5_000


@pytest.mark.parametrize("test_count", [60, 0])
def test_evaluate_with_identical_encoders_reports_no_gain(monkeypatch, test_count):
    monkeypatch.setattr(sampling, "MAX_UNSAMPLED_COUNT", 50)
    monkeypatch.setattr(sampling, "_SAMPLE_COUNT", 18)
    train, test = image_set(90), image_set(60, seed=1).take(np.arange(test_count))
    noise = np.random.default_rng(0).integers(256, size=train.pixels.shape, dtype=np.uint8)
    train = replace(
        train, pixels=np.where(np.arange(90)[:, None, None, None] % 4, noise, train.pixels)
    )
    images, settings = Images(train, test, {}), settings_with()
    encoder = job_with().untrained_encoder()

    class Workspace:
        def stored(self, _):
            return None

    def extract(pixels):
        return Embeddings.extract(encoder, encoder.readout, pixels.pixels_alone(), "cpu")

    features = [Features.of(encoder, extract(split), split) for split in (train, test)]
    classifier, search = fitter_for(features[0]).fit()
    model, fitting = Model(encoder, classifier), (settings.svm, 0, "cpu")
    options = (images, *fitting, settings.runtime)
    pixels = train.pixels_alone(), test.pixels_alone()
    embeddings = nodes.extract_untrained_features(model, encoder, *pixels, *options, Workspace())
    untrained = nodes.score_untrained(model, encoder, *embeddings, *options)
    metrics, _ = nodes.evaluate(model, History(), search, untrained, Absent(), *features, *fitting)
    start = metrics["start"]
    assert len(embeddings[0].hashes) == 18
    assert start["sample"] == {"images": 18, "trained_accuracy": start["accuracy"]}
    assert (start["paired"]["better"], start["paired"]["worse"]) == (0, 0)
