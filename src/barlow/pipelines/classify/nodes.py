from __future__ import annotations

from typing import TYPE_CHECKING

from barlow.core.absent import Absent
from barlow.features import Features

if TYPE_CHECKING:
    from barlow.classify.classifier import Classifier
    from barlow.classify.fitting import SearchResult
    from barlow.config import Readout, RuntimeSettings, SvmSettings
    from barlow.encoder.embedding import Embeddings
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Labels
    from barlow.model import Model
    from barlow.project.workspace import Workspace
    from barlow.svm.normaliser import Normaliser


def choose_readout(
    encoder: Encoder,
    train: Embeddings,
    test: Embeddings,
    labels: Labels,
    readout: Readout,
    settings: SvmSettings,
    seed: int,
    workspace: Workspace,
) -> tuple[Features, Features]:
    """The features of the readout that cross-validation on the training labels prefers."""
    from barlow.classify import choosing

    workspace.check_keeps_classifier(labels.train.classes)
    encoder = choosing.choose_readout(encoder, readout, train, labels.train, settings, seed)
    return Features.of(encoder, train, labels.train), Features.of(encoder, test, labels.test)


def fit_normaliser(
    train: Features, settings: SvmSettings, seed: int, device: str
) -> Normaliser | Absent:
    """Each feature's mean and deviation, for the final fit."""
    from barlow.classify.fitting import Fitter

    return Fitter(train, settings, seed, device).normaliser() if train.classes else Absent()


def search_c(
    train: Features, settings: SvmSettings, seed: int, device: str, runtime: RuntimeSettings
) -> SearchResult | Absent:
    """Cross-validate values of C, with a normaliser fitted inside each fold, then self-training."""
    from barlow.classify.fitting import Fitter

    if not train.classes:
        return Absent()
    return Fitter(train, settings, seed, device).search(progress=runtime.progress)


def fit_svm(
    normaliser: Normaliser,
    search: SearchResult,
    train: Features,
    settings: SvmSettings,
    seed: int,
    device: str,
) -> Classifier | Absent:
    """The multiclass linear SVM at the best C."""
    from barlow.classify.fitting import Fitter

    if not train.classes:
        return Absent()
    return Fitter(train, settings, seed, device).classifier(normaliser, search)


def publish_model(
    encoder: Encoder,
    classifier: Classifier | Absent,
    labels: Labels,
    readout: Readout,
    workspace: Workspace,
) -> Model:
    """The encoder and its own classifier, which replace the earlier model together."""
    from barlow.classify.seen import Seen
    from barlow.model import Model

    fitted = None if isinstance(classifier, Absent) else classifier
    workspace.check_keeps_classifier(fitted.classes if fitted else [])
    return Model(encoder.with_readout(readout), fitted, seen=Seen.of(labels.train, labels.test))
