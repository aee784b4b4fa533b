"""The search for C, beside liblinear on every core: the same 13 values and the same 3 folds."""

import multiprocessing
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from sklearn.cluster import KMeans
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from barlow.encoder.network import to_unit_range
from barlow.features import Features
from barlow.images.folds import stratified_folds
from barlow.pretrain.pretrain import pretrain
from barlow.svm import MulticlassSVM, MulticlassSVMCV
from benchmarks.bench import Bench, memory_growth

VALUES = np.logspace(-3, 3, 13)
_folds: list[tuple[np.ndarray, ...]] = []  # inherited by the peer's forked processes


def liblinear(c: float, count: int) -> LinearSVC:
    return LinearSVC(C=c / count, multi_class="crammer_singer", tol=0.1, random_state=0)


def _peer_fit(c: float, fold: int) -> int:
    features, labels, held_features, held_labels = _folds[fold]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        fitted = liblinear(c, len(labels)).fit(features, labels)
        return int((fitted.predict(held_features) == held_labels).sum())


def _peer_search(
    features: np.ndarray, labels: np.ndarray, limit: float
) -> tuple[float, dict[float, float]]:
    """Its time, and the accuracy of each value that it finished within the limit."""
    start, accuracies = time.perf_counter(), {}
    fold_of_row = stratified_folds(labels, np.arange(len(labels)), 3, 0)
    _folds.clear()
    for held in fold_of_row == np.arange(3)[:, None]:
        scaled = StandardScaler().fit(features[~held]).transform(features).astype(np.float64)
        _folds.append((scaled[~held], labels[~held], scaled[held], labels[held]))
    with multiprocessing.get_context("fork").Pool() as pool, suppress(multiprocessing.TimeoutError):
        fits = {c: [pool.apply_async(_peer_fit, (c, fold)) for fold in range(3)] for c in VALUES}
        for c, folds in fits.items():
            right = [fit.get(max(0, start + limit - time.perf_counter())) for fit in folds]
            accuracies[c] = sum(right) / len(labels)
    return time.perf_counter() - start, accuracies


def _train_features(bench: Bench) -> Features:
    """The default recipe's last stage, on a GPU too, so that the cases keep their shapes."""
    encoder = pretrain(bench.job("base"), bench.checkpoints)[0]
    path = bench.work / f"features-{encoder.fingerprint}.safetensors"
    if not path.exists():
        bench.features(encoder)[0].save(path)
    features = Features.load(path)
    return replace(features, values=features.values[:, -2048:].copy())


def _pooled(features: np.ndarray) -> np.ndarray:
    """The mean of each channel's 2 × 2 cells."""
    return features.reshape(len(features), -1, 4).mean(2)


def _imagenet_features(pixels: np.ndarray) -> np.ndarray:
    resnet = torchvision.models.resnet18().eval()
    resnet.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    resnet.fc = torch.nn.Identity()
    with torch.inference_mode():
        batches = torch.tensor(pixels).split(500)
        return torch.cat(
            [resnet((to_unit_range(batch) - 0.45) / 0.225) for batch in batches]
        ).numpy()


def _widened(features: np.ndarray, width: int) -> np.ndarray:
    """The features, then random rectified mixtures of them, up to that width."""
    count = features.shape[1]
    mixtures = np.random.default_rng(0).standard_normal((count, max(0, width - count)), np.float32)
    added = StandardScaler().fit_transform(features) @ mixtures / count**0.5
    return np.hstack([features[:, :width], added.clip(min=0)])


def _clusters(count: int, classes: int) -> tuple[np.ndarray, np.ndarray]:
    """Overlapping Gaussian classes in 512 features."""
    random, labels = np.random.default_rng(0), np.arange(count) % classes
    centres = random.standard_normal((classes, 512), np.float32)
    return centres[labels] + 3 * random.standard_normal((count, 512), np.float32), labels


def _cases(bench: Bench) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    train, pixels = _train_features(bench), bench.images.train.pixels
    wide, narrow, labels = train.values, _pooled(train.values), train.labels
    shuffled = np.random.default_rng(0).permutation(len(labels))
    yield "512 features", narrow, labels
    yield "few samples, 512 features", narrow[shuffled[:500]], labels[shuffled[:500]]
    yield "few samples, 2,048 features", wide[shuffled[:500]], labels[shuffled[:500]]
    for count, width in ((1_200, 3_072), (5_000, 2_048), (5_000, 4_608)):
        rows = shuffled[:count]
        yield f"{count:,} samples, {width:,} features", _widened(wide[rows], width), labels[rows]
    rows = shuffled[:5_000]
    fine = 10 * labels[rows]  # each class is split in ten by clustering its features
    for label in np.unique(labels):
        members = labels[rows] == label
        fine[members] += KMeans(10, random_state=0).fit_predict(wide[rows[members]])
    yield "100 classes", narrow[rows], fine
    yield "2,048 features", wide, labels
    yield "1,000 classes", *_clusters(5_000, 1_000)
    rows = shuffled[:10_000]
    yield "ImageNet ResNet-18's features", _imagenet_features(pixels[rows]), labels[rows]


def search(bench: Bench) -> None:
    for name, features, labels in _cases(bench):
        if name in bench.results().get("Search for C", {}):
            continue
        ours = MulticlassSVMCV(VALUES, refit=False)
        with memory_growth() as growth:
            seconds = bench.seconds(partial(ours.fit, features, labels))
        patience = 25 if len(labels) >= 50_000 else 4  # enough to show the speed-up aimed at
        peer_seconds, accuracies = _peer_search(features, labels, max(300, patience * seconds))
        row = {
            "shape": "{:,} × {:,}".format(*features.shape),
            "barlow s": seconds,
            "liblinear s": peer_seconds,
            "values it finished": len(accuracies),
            "speed-up": peer_seconds / seconds,
            "barlow %": 100 * ours.best_score_,
            "liblinear %": 100 * max(accuracies.values(), default=0),
            "best C": ours.C_,
            "extra MB": growth[0] / 1e6,
        }
        bench.record("Search for C", name, row)


def _fit_cases(bench: Bench) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    train = _train_features(bench)
    shuffled = np.random.default_rng(0).permutation(len(train.labels))
    yield _pooled(train.values), train.labels
    for count, width in ((500, 10_000), (5_000, 4_608), (9_000, 8_192)):
        yield _widened(train.values[shuffled[:count]], width), train.labels[shuffled[:count]]
    for classes in (100, 1_000):
        yield _clusters(5_000, classes)


def final_fit(bench: Bench) -> None:
    """One fit's time and objective, beside liblinear's."""
    c = 100
    for raw, labels in _fit_cases(bench):
        features, row = StandardScaler().fit_transform(raw), {}
        for name, svm in {"barlow": MulticlassSVM(c), "liblinear": liblinear(c, len(raw))}.items():
            row[f"{name} s"] = bench.seconds(partial(svm.fit, features, labels))
            scores = svm.decision_function(features) - np.eye(labels.max() + 1)[labels]
            hinge = scores.max(1) - scores[np.arange(len(labels)), labels]
            norm = np.square(svm.coef_).sum() + np.square(svm.intercept_).sum()
            row[f"{name} objective"] = float(norm / 2 + c * hinge.mean())
        shape = "{:,} × {:,}, {:,} classes".format(*features.shape, labels.max() + 1)
        bench.record("One fit", shape, row)


def scaling(bench: Bench) -> None:
    """Real rows, repeated with noise to reach ten times their number."""
    train, random = _train_features(bench), np.random.default_rng(0)
    narrow = _pooled(train.values)
    for times in (1, 10):
        features, labels = np.tile(narrow, (times, 1)), np.tile(train.labels, times)
        features += 0.1 * narrow.std(0) * random.standard_normal(features.shape, np.float32)
        with memory_growth() as growth:
            seconds = bench.seconds(
                partial(MulticlassSVMCV(VALUES, refit=False).fit, features, labels)
            )
        row = {"s": seconds, "features MB": features.nbytes / 1e6, "extra MB": growth[0] / 1e6}
        bench.record("Scaling of the search", f"{len(labels):,} × 512", row)
