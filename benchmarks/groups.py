"""How many images are grouped as near copies, how fast, and what that does to an accuracy."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from barlow.images.decoding import Decoding, decode
from barlow.images.folds import stratified_share
from barlow.images.groups import find_groups
from barlow.images.imageset import short_hash
from benchmarks import real_sets
from benchmarks.bench import Bench, Row, memory_growth

_SPLITS = 100


def _hashes(pixels: np.ndarray) -> np.ndarray:
    return np.array([short_hash(image.tobytes()) for image in pixels])


def _decoded(paths: Iterable[Path], size: int) -> np.ndarray:
    return np.stack([decode(path, Decoding(size)) for path in paths])


def _measured(bench: Bench, pixels: np.ndarray) -> tuple[np.ndarray, Row]:
    hashes, found = _hashes(pixels), []
    with memory_growth() as peak:
        seconds = bench.seconds(lambda: found.append(find_groups(pixels, hashes)))
    sizes = np.unique(found[0], return_counts=True)[1]
    return found[0], {
        "images": len(pixels),
        "grouped %": float(100 * sizes[sizes > 1].sum() / len(pixels)),
        "largest group": int(sizes.max()),
        "s": seconds,
        "MB": peak[0] / 1e6,
    }


def scaling(bench: Bench) -> None:
    """On the source, and on ten times as many images: each also turned, mirrored or inverted."""
    pixels = np.concatenate([bench.images.train.pixels, bench.images.test.pixels])
    bench.record("Near copies", "the source", _measured(bench, pixels)[1])
    turned = [np.rot90(each, k, (1, 2)) for each in (pixels, pixels[:, ::-1]) for k in range(4)]
    with tempfile.TemporaryFile(dir=bench.work) as file:
        many = np.memmap(file, np.uint8, "w+", shape=(10, *pixels.shape))
        many[:8], many[8], many[9] = turned, ~turned[0], ~turned[1]
        row = _measured(bench, many.reshape(-1, *pixels.shape[1:]))[1]
    bench.record("Near copies", "ten times the source", row)


def real(bench: Bench) -> None:
    """On every image of each real set."""
    for name, (repository, inside, read) in real_sets.SETS.items():
        paths = [path for path, _, _ in read(bench.repositories / repository / inside)]
        row = _measured(bench, _decoded(paths, 32))[1]
        bench.record("Near copies", name.removesuffix("-5k"), row)


def tiles(bench: Bench) -> None:
    """The mean accuracy of frozen features and a ridge classifier, by how the split is grouped."""
    repository, inside, read = real_sets.SETS["Magnetic tiles"]
    paths, *columns = zip(*read(bench.repositories / repository / inside), strict=True)
    labels, truth = (np.unique(column, return_inverse=True)[1] for column in columns)
    for size in (32, 112, 224):
        pixels = _decoded(paths, size)
        found, features = _measured(bench, pixels)[0], _frozen_features(pixels)
        together = (truth[:, None] == truth) & np.tri(len(truth), k=-1, dtype=bool)
        row = {
            "pairs of one tile joined %": float(100 * (found[:, None] == found)[together].mean())
        }
        for name, groups in (("no", np.arange(len(truth))), ("found", found), ("true", truth)):
            row[f"{name} groups %"] = _mean_accuracy(features, labels, groups)
        bench.record("Magnetic tiles, by split", f"{size} pixels", row)


def _frozen_features(pixels: np.ndarray) -> np.ndarray:
    import timm
    import torch

    network = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, deviation = (torch.tensor(network.pretrained_cfg[key]) for key in ("mean", "std"))
    with torch.inference_mode():
        batches = ((batch / 255 - mean) / deviation for batch in torch.from_numpy(pixels).split(32))
        return torch.cat([network(batch.permute(0, 3, 1, 2)) for batch in batches]).numpy()


def _mean_accuracy(features: np.ndarray, labels: np.ndarray, groups: np.ndarray) -> float:
    classifier, scores = make_pipeline(StandardScaler(), RidgeClassifier(100)), []
    for seed in range(_SPLITS):
        test = stratified_share(labels, groups, 0.2, seed)
        classifier.fit(features[~test], labels[~test])
        scores.append(classifier.score(features[test], labels[test]))
    return float(100 * np.mean(scores))
