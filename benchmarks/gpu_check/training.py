"""The tasks that train for a fixed time and measure an accuracy."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from barlow.classify.fitting import Fitter
from barlow.encoder.encoder import ENCODER_FILE, Encoder
from barlow.evaluate.scores import Answers
from barlow.images.folds import stratified_share
from barlow.svm import MulticlassSVM
from benchmarks.gpu_check.candidates import CANDIDATES
from benchmarks.gpu_check.check import Check
from benchmarks.gpu_check.timed_trainer import TimedTrainer

_HELD_OUT_FRACTION = 0.2
_TUNING_C, _TUNING_TOLERANCE = 10.0, 0.01  # one fit, as a search would take most of the budget
# The part of a task's budget that is reserved for scoring one encoder.
_TUNING_SCORE_SECONDS, _TEST_SCORE_SECONDS = 7, 35
_SHORT_RUN_FRACTION = 1 / 5  # one minute beside five


def _create_trainer(check: Check, recipe: str, *overrides: str) -> TimedTrainer:
    compile_mode = "on" if check.on_cuda else "off"
    defaults = f"pretrain.compile={compile_mode}", "runtime.cuda_graph=true"
    return TimedTrainer(check.job(recipe, *defaults, *overrides))


def _get_training_seconds(check: Check, budget_seconds: float, reserved_seconds: float) -> float:
    return min(check.training_seconds, max(budget_seconds - reserved_seconds, budget_seconds / 2))


def tune_candidate(check: Check, name: str) -> None:
    """The held-out training images take the test images' place, in monitoring too."""
    train = check.images.train
    is_held_out = stratified_share(train.labels, train.groups, _HELD_OUT_FRACTION, seed=0)
    fitted, held_out = (train.take(np.flatnonzero(mask)) for mask in (~is_held_out, is_held_out))
    check.images = replace(check.images, train=fitted, test=held_out)
    trainer = _create_trainer(check, CANDIDATES[name].recipe, *CANDIDATES[name].overrides)
    seconds = _get_training_seconds(check, check.wait_for_turn(), _TUNING_SCORE_SECONDS)
    encoder, measurements = trainer.train_for(seconds)
    check.save_result(**measurements)
    start_time = time.perf_counter()
    fitted_features, held_out_features = check.features(encoder)
    svm = MulticlassSVM(_TUNING_C, normalise=True, tol=_TUNING_TOLERANCE)
    svm.fit(fitted_features.values, fitted_features.labels)
    check.save_result(
        held_out_accuracy=svm.score(held_out_features.values, held_out_features.labels),
        scoring_seconds=time.perf_counter() - start_time,
    )


def train_candidate(check: Check, name: str) -> None:
    """Two separate runs, each with a complete schedule. The longer one's encoder is saved."""
    (encoder_path := check.work / ENCODER_FILE).unlink(missing_ok=True)
    overrides, recipe = CANDIDATES[name]
    trainers = [_create_trainer(check, recipe, *overrides) for _ in range(2)]
    budget_seconds = (check.wait_for_turn() - 2 * _TEST_SCORE_SECONDS) / (1 + _SHORT_RUN_FRACTION)
    seconds = _get_training_seconds(check, budget_seconds, 0)
    for key, fraction, trainer in zip(
        ("short_run", "long_run"), (_SHORT_RUN_FRACTION, 1), trainers, strict=True
    ):
        encoder, measurements = trainer.train_for(fraction * seconds)
        check.save_result(**{key: measurements})
        check.save_result(**{key: measurements | _score_on_test_images(check, encoder, recipe)})
    encoder.save(encoder_path)


def train_published_recipe(check: Check, recipe: str) -> None:
    """In the device's native precision, and uncompiled: compiling would take half the budget."""
    trainer = _create_trainer(
        check,
        recipe,
        "pretrain={precision: auto, compile: 'off', devices: 1}",
        "pretrain.monitor={probe: 'off', validate_epochs: false, log_steps: 200}",
    )
    seconds = _get_training_seconds(check, check.wait_for_turn(), _TEST_SCORE_SECONDS)
    encoder, measurements = trainer.train_for(seconds)
    check.save_result(**measurements)
    check.save_result(**_score_on_test_images(check, encoder, recipe))


def score_saved_encoder(check: Check) -> None:
    """The encoder that `train` saved, or else an untrained one."""
    job, path = check.job(), check.work / ENCODER_FILE
    if path.exists():
        encoder = Encoder.load(path)
    else:
        encoder = job.untrained_encoder().with_readout(job.readout)
    check.save_result(encoder="trained" if path.exists() else "untrained")
    check.save_result(**_score_on_test_images(check, encoder, "gpu"))


def _score_on_test_images(check: Check, encoder: Encoder, recipe: str) -> dict[str, Any]:
    times = [time.perf_counter()]
    train, test = check.features(encoder)
    times.append(time.perf_counter())
    fitter = Fitter(train, check.settings(recipe).svm, 0, "auto")
    search = fitter.search()
    times.append(time.perf_counter())
    classifier = fitter.classifier(fitter.normaliser(), search)
    times.append(time.perf_counter())
    names = ("extraction_seconds", "search_seconds", "fit_seconds")
    return dict(zip(names, np.diff(times).tolist(), strict=True)) | {
        "feature_count": train.values.shape[1],
        "c": search.c,
        "test_accuracy": float(Answers.held_out(classifier, search, train, test).right.mean()),
    }
