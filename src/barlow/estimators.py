"""scikit-learn estimators over images: the pipeline's own steps, with no project and no files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from barlow.classify.choosing import choose_readout
from barlow.classify.fitting import Fitter
from barlow.classify.labelled import Labelled
from barlow.classify.seen import Seen
from barlow.config import Settings, merged, validate
from barlow.core.errors import BarlowError
from barlow.encoder.embedding import Embeddings
from barlow.encoder.encoder import Encoder
from barlow.features import Features
from barlow.images.given import GivenImages, each_image, one_each
from barlow.images.given_set import image_set, survey_of
from barlow.images.imageset import ImageSet
from barlow.images.source import number_classes
from barlow.model import Model
from barlow.pretrain.job import Job
from barlow.pretrain.pretrain import pretrain
from barlow.starts import settings_for_start, start_encoder

Folder = str | os.PathLike[str]


class BarlowTwins(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Learns features from images: paths, PIL images, or uint8 arrays or tensors.

    Parameters
    ----------
    start_from : a model's folder, "timm/NAME" or "scratch". None chooses, as `barlow train` does.
    epochs : 0 keeps the starting encoder as it is. None chooses.
    image_size : 32 to 224. None chooses.
    settings : any other parameter of a recipe, such as `{"pretrain.batch_size": 64}`.
    random_state : the seed.
    device : "auto", "cpu", "cuda" or "mps".
    checkpoints : a folder, in which an interrupted `fit` continues. By default nothing is written.
    progress : show progress bars.

    Attributes
    ----------
    model_ : what `barlow.load` would give; settings_ : every setting that was used.
    """

    def __init__(
        self,
        start_from: Folder | None = None,
        epochs: int | None = None,
        image_size: int | None = None,
        *,
        settings: Mapping[str, Any] | None = None,
        random_state: int = 0,
        device: str = "auto",
        checkpoints: Folder | None = None,
        progress: bool = False,
    ) -> None:
        self.start_from = start_from
        self.epochs = epochs
        self.image_size = image_size
        self.settings = settings
        self.random_state = random_state
        self.device = device
        self.checkpoints = checkpoints
        self.progress = progress

    def fit(self, images: GivenImages, y: object = None) -> Self:
        settings, train = self._read(list(each_image(images)))
        self.model_ = Model(self._pretrain(settings, train), None, settings.device)
        return self

    def transform(self, images: GivenImages) -> np.ndarray:
        """Features, float32 (N, F)."""
        check_is_fitted(self)
        return self.model_.embed(images)

    def save(self, folder: Folder) -> None:
        """For `barlow.load`, the commands and `start_from`."""
        check_is_fitted(self)
        self.model_.save(folder)

    def _read(self, images: list[Any], **described: Any) -> tuple[Settings, ImageSet]:
        given = {
            "pretrain.start_from": self.start_from and os.fspath(self.start_from),
            "pretrain.epochs": self.epochs,
            "data.image_size": self.image_size,
            "seed": self.random_state,
            "device": self.device,
            "runtime.progress": self.progress,
        }
        asked = merged({k: v for k, v in given.items() if v is not None}, self.settings or {})
        if len(images) < (1 if self.epochs == 0 else 2):
            raise BarlowError(f"There are {len(images)} images. Give at least 2.")
        derived = settings_for_start(asked, Path.cwd(), partial(survey_of, images), choose=True)
        settings = validate(derived, asked)
        return settings, image_set(images, settings.data, **described)

    def _pretrain(self, settings: Settings, train: ImageSet) -> Encoder:
        pixels, seed, self.settings_ = train.pixels_alone(), settings.seed, settings
        start = start_encoder(settings.pretrain, pixels.decoding, Path.cwd())
        job = Job(
            pixels,
            settings.pretrain,
            settings.readout,
            seed,
            settings.device,
            settings.runtime,
            start,
        )
        return pretrain(job, Path(self.checkpoints) if self.checkpoints else None)[0]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags


class BarlowClassifier(ClassifierMixin, BarlowTwins):  # type: ignore[misc]
    """`BarlowTwins`, then the readout and the linear SVM that cross-validation chooses.

    It has the same parameters. Its attributes also include classes_, C_, and cv_accuracy_, which is
    None if there are too few labels to hold any out.
    """

    def fit(self, images: GivenImages, y: Any = None, groups: ArrayLike | None = None) -> Self:
        """An image whose label is None or NaN is unlabelled: it is pretrained and self-trained on.

        Images with the same value in `groups` share a fold, as near copies do anyway.
        """
        images = list(each_image(images))
        labels = one_each(y, len(images), "labels")
        names = [None if label is None else str(label) for label in labels]
        classes, numbers = number_classes(names)
        if not classes:
            raise BarlowError("No image has a label. Give some, or use BarlowTwins.")
        given_groups = None if groups is None else one_each(groups, len(images), "groups")
        settings, train = self._read(images, labels=numbers, classes=classes, groups=given_groups)
        svm, seed, device = settings.svm, settings.seed, settings.device
        Labelled.of(train, svm, seed)  # refuses what cannot be fitted, before the long work

        encoder, pixels = self._pretrain(settings, train), train.pixels_alone()
        parts = Embeddings.extract(
            encoder, settings.readout, pixels, device, progress=self.progress
        )
        encoder = choose_readout(encoder, settings.readout, parts, train, svm, seed)
        classifier, search = Fitter(Features.of(encoder, parts, train), svm, seed, device).fit(
            progress=self.progress
        )

        self.model_ = Model(encoder, classifier, device, Seen.of(train))
        self.C_, self.cv_accuracy_ = search.c, search.accuracy
        # scikit-learn's metrics expect its own order of classes, and their own type.
        as_given = dict(zip(names, labels, strict=True))
        self.classes_, self._place = np.unique([as_given[n] for n in classes], return_inverse=True)
        return self

    def predict(self, images: GivenImages) -> np.ndarray:
        check_is_fitted(self)
        places = dict(zip(self.model_.classes, self._place, strict=True))
        return np.asarray(self.classes_[[places[name] for name in self.model_.predict(images)]])

    def predict_proba(self, images: GivenImages) -> np.ndarray:
        """Calibrated probabilities (N, K), in the order of `classes_`."""
        check_is_fitted(self)
        return self.model_.predict_proba(images)[:, np.argsort(self._place)]

    def score(self, images: GivenImages, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The accuracy on the images that have a label."""
        images = list(each_image(images))
        labels = one_each(y, len(images), "labels")
        if not (rows := [row for row, label in enumerate(labels) if label is not None]):
            raise BarlowError("No image has a label, so there is nothing to score.")
        right = self.predict([images[row] for row in rows]) == [labels[row] for row in rows]
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(np.average(right, weights=weights))
