from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from barlow.core.absent import Absent
from barlow.features import Features

if TYPE_CHECKING:
    from barlow.classify.fitting import SearchResult
    from barlow.config import RuntimeSettings, SvmSettings
    from barlow.encoder.embedding import Embeddings
    from barlow.encoder.encoder import Encoder
    from barlow.evaluate.scores import Answers
    from barlow.images.imageset import Labels, Pixels
    from barlow.model import Model
    from barlow.pretrain.monitoring.history import History
    from barlow.project.workspace import Workspace


def extract_untrained_features(
    model: Model,
    untrained: Encoder | Absent,
    train: Pixels,
    test: Pixels,
    labels: Labels,
    settings: SvmSettings,
    seed: int,
    device: str,
    runtime: RuntimeSettings,
    workspace: Workspace,
) -> list[Embeddings] | list[Absent]:
    """With the model's readout. The baseline waits for the model, so it never delays it."""
    from barlow.evaluate.sampling import BaselineSample
    from barlow.pipelines.extract.nodes import extract_features

    if isinstance(untrained, Absent) or not model.has_classifier:
        return [Absent(), Absent()]
    readout = model.encoder.readout
    train = BaselineSample.select(labels.train, settings, seed).select_pixels(train)
    return extract_features(
        untrained, train, test, readout, device, runtime, workspace, "untrained_"
    )


def score_untrained(
    model: Model,
    untrained: Encoder,
    train: Embeddings | Absent,
    test: Embeddings,
    labels: Labels,
    settings: SvmSettings,
    seed: int,
    device: str,
    runtime: RuntimeSettings,
) -> Answers | Absent:
    """The same normaliser, search and SVM on the untrained encoder's features of the sample."""
    from barlow.evaluate.sampling import BaselineSample

    if isinstance(train, Absent):
        return Absent()
    encoder = untrained.with_readout(model.encoder.readout)
    sample = BaselineSample.select(labels.train, settings, seed)
    labels = replace(labels, train=sample.select_listing(labels.train))
    return _answers(encoder, train, test, labels, sample.settings, seed, device, runtime)


def score_start(model: Model, *others: Any) -> Answers | Absent:
    """The same for the encoder that training began from, unless the model uses just that."""
    encoder = model.encoder
    if not (model.has_classifier and encoder.start) or encoder.readout.encoders == "start":
        return Absent()
    return _answers(encoder.with_readout(encoder.readout.changed(encoders="start")), *others)


def _answers(
    encoder: Encoder,
    train: Embeddings,
    test: Embeddings,
    labels: Labels,
    settings: SvmSettings,
    seed: int,
    device: str,
    runtime: RuntimeSettings,
) -> Answers:
    from barlow.classify.fitting import Fitter
    from barlow.evaluate.baselines import fit_and_answer

    fitter = Fitter(Features.of(encoder, train, labels.train), settings, seed, device)
    return fit_and_answer(
        fitter, Features.of(encoder, test, labels.test), progress=runtime.progress
    )


def evaluate(
    model: Model,
    history: History,
    search: SearchResult,
    untrained: Answers | Absent,
    start: Answers | Absent,
    train: Features,
    test: Features,
    settings: SvmSettings,
    seed: int,
    device: str,
) -> tuple[dict[str, Any], Answers | Absent]:
    """Accuracy on held-out images, beside chance, other encoders, kNN and fewer labels."""
    from barlow.classify.fitting import Fitter
    from barlow.evaluate.baselines import compare_baseline, compare_on_sample
    from barlow.evaluate.metrics import classifier_metrics, feature_metrics
    from barlow.evaluate.scores import Answers

    described = feature_metrics(train, seed) | {
        "pretrain": {
            "steps": history.steps,
            "flops": history.flops,
            "from_scratch": model.encoder.start is None,
        },
        "model": model.fingerprint,
    }
    if not model.has_classifier:
        return described, Absent()
    answers = Answers.held_out(model.classifier, search, train, test)
    fitter = Fitter(train, settings, seed, device)
    metrics = classifier_metrics(fitter, model.classifier, search, test, answers)
    if not len(answers):
        return metrics | described, Absent()
    if isinstance(untrained, Answers) and len(untrained):
        metrics["untrained"] = compare_on_sample(untrained, answers, fitter, test)
    if model.encoder.start is not None:
        # With no separate answers, the model itself uses only the starting encoder.
        metrics["start"] = compare_baseline(
            start if isinstance(start, Answers) else answers, answers
        )
        metrics.setdefault("untrained", metrics["start"])
    elif "untrained" in metrics:
        metrics["start"] = metrics["untrained"]
    return metrics | described, answers
