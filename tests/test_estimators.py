import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from omegaconf import OmegaConf
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import barlow
from barlow import BarlowClassifier, BarlowError, BarlowTwins
from barlow.config import merged
from tests.pictures import TINY, save_image, stripes

SETTINGS = OmegaConf.to_container(OmegaConf.from_dotlist(list(TINY)))
LABELS = np.arange(36) % 3
PIXELS = np.stack([stripes(label, row) for row, label in enumerate(LABELS)])


def tiny(kind, changes=None, **options):
    return kind("scratch", settings=merged(SETTINGS, changes or {}), **options)


def test_every_form_and_order_of_the_images_gives_one_encoder_and_no_file(tmp_path, monkeypatch):
    paths = [save_image(tmp_path / f"{row}.png", image) for row, image in enumerate(PIXELS)]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "absent"))
    expected = tiny(BarlowTwins).fit_transform(PIXELS)
    tensor = torch.tensor(PIXELS)
    pictures = [Image.fromarray(image) for image in PIXELS]
    for form in (paths, np.array([*map(str, paths)]), pictures, tensor, tensor.permute(0, 3, 1, 2)):
        np.testing.assert_array_equal(tiny(BarlowTwins).fit_transform(form), expected)
    np.testing.assert_array_equal(tiny(BarlowTwins).fit(paths[::-1]).transform(paths), expected)
    assert set(tmp_path.iterdir()) == set(paths)


def test_they_work_in_scikit_learns_tools():
    pipeline = make_pipeline(tiny(BarlowTwins), StandardScaler(), LogisticRegression())
    assert cross_val_score(pipeline, PIXELS, LABELS, cv=2, error_score="raise").min() > 0.9
    classifier = clone(tiny(BarlowClassifier, random_state=3))
    assert classifier.get_params()["random_state"] == 3
    scores = cross_val_score(classifier, list(PIXELS), LABELS, cv=2, scoring="f1_macro")
    assert scores.min() > 0.9


def test_labels_keep_their_type_and_none_is_no_label(tmp_path):
    labels = [None if row % 4 == 3 else (10, 2, 7)[label] for row, label in enumerate(LABELS)]
    classifier = tiny(BarlowClassifier).fit(PIXELS, labels, groups=np.arange(36) // 2)
    assert classifier.classes_.tolist() == [2, 7, 10]
    assert classifier.model_.classifier.fit["labelled_images"] == 27
    new = [stripes(label, 99) for label in range(3)]
    assert classifier.predict(new).tolist() == [10, 2, 7]
    assert classifier.classes_[classifier.predict_proba(new).argmax(1)].tolist() == [10, 2, 7]
    assert classifier.score(new, [10, None, 2]) == 0.5
    assert pickle.loads(pickle.dumps(classifier)).predict(new).tolist() == [10, 2, 7]
    classifier.save(tmp_path / "model")
    assert barlow.load(tmp_path / "model").predict(new) == ["10", "2", "7"]

    again = BarlowTwins(tmp_path / "model", epochs=0).fit(PIXELS)
    np.testing.assert_array_equal(again.transform(new), classifier.transform(new))


@pytest.mark.parametrize(
    ("images", "labels", "changes", "message"),
    [
        (PIXELS, LABELS[:5], {}, "36 images and 5 labels"),
        (PIXELS, np.eye(3)[LABELS], {}, "one-hot"),
        (PIXELS.reshape(36, -1), LABELS, {}, "flattened"),
        (PIXELS, [None] * 36, {}, "No image has a label"),
        (PIXELS, [1] * 36, {}, "only one class"),
        (np.zeros((36, 9, 9, 7), np.uint8), LABELS, {}, "image 35"),
        (["absent.png", "gone.png"], [0, 1], {}, "gone.png"),
        (PIXELS, LABELS, {"svm.fold": 2}, "Did you mean folds"),
    ],
)
def test_bad_input_is_refused_before_training(images, labels, changes, message, monkeypatch):
    monkeypatch.setattr("barlow.estimators.pretrain", None)
    with pytest.raises(BarlowError, match=message):
        tiny(BarlowClassifier, changes).fit(images, labels)


def test_they_import_no_kedro():
    check = "import sys, barlow; barlow.BarlowClassifier(); sys.exit('kedro' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0


def test_pretraining_far_outdoes_the_same_run_that_learns_nothing():
    """With one label for each digit. With all labels, even random weights classify them well."""
    values, labels = (part[:900] for part in load_digits(return_X_y=True))
    pixels = (values.reshape(-1, 8, 8) * 255 / 16).astype(np.uint8)
    draws = np.stack([np.flatnonzero(labels == digit)[:20] for digit in range(10)], axis=1)
    changes = {
        "pretrain": {"epochs": 6, "batch_size": 64, "augment": {"mirror": 0, "crop": [0.5, 1]}},
        "pretrain.network": {"projector_hidden": 64, "projector_dims": 32},
        "readout": {"grids": [1], "scale": 0.5, "mirror": False},
    }

    def accuracy(rate):
        twins = tiny(BarlowTwins, merged(changes, {"pretrain.learning_rate": rate}))
        features = StandardScaler().fit_transform(twins.fit_transform(pixels))
        fits = (RidgeClassifier().fit(features[rows], labels[rows]) for rows in draws)
        return np.mean([fit.score(features, labels) for fit in fits])

    assert accuracy(0.05) > accuracy(1e-9) + 0.15
