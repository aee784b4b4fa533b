"""A search of lightly's optimiser, width, rate and λ, and then its best run for as long as ours."""

import time
from dataclasses import asdict, replace

import numpy as np
import torch

from barlow.classify.fitting import Fitter
from barlow.core.storage import nest, replacing
from barlow.encoder.embedding import Embeddings
from barlow.encoder.encoder import Encoder, weights_of
from barlow.encoder.network import Network
from barlow.features import Features
from benchmarks import accuracy
from benchmarks.bench import Bench
from benchmarks.peers import PIXEL_MEAN, PIXEL_STD, Lightly, Setting

TABLE = "lightly's search"
_TRIALS, _TRIAL_SHARE = 10, 1 / 10  # of our pretraining time
_SCORED_IMAGES = 10_000
_CHECKPOINT_SECONDS = 60
# lightly's own SGD needs many epochs, so a gentler one and AdamW are tried beside it.
_STARTS = (Setting(), Setting(rate=0.015), Setting(rate=1e-3, adam=True))
# Each is searched in turn. A factor is applied for as long as it helps, or else the next is tried.
_FACTORS = {"width": (1 / 2,), "rate": (4, 1 / 4), "redundancy_weight": (4, 1 / 4)}
_LEAST_WIDTH = 16
_NOISE = 0.5  # the standard error of a score, in points


def as_encoder(bench: Bench, backbone: torch.nn.Module, width: int) -> Encoder:
    """With our readout, at the size that the peer was trained on."""
    job = bench.job("lightning")
    spec = job.architecture.changed(
        width=width,
        pixel_mean=tuple(255 * level for level in PIXEL_MEAN),
        pixel_std=tuple(255 * level for level in PIXEL_STD),
    )
    weights = weights_of(Network(spec)) | nest("backbone", weights_of(backbone))
    readout = bench.job().readout.changed(scale=1)
    return Encoder(spec, job.pixels.decoding, readout, weights).with_readout(readout)


def _trained(bench: Bench, setting: Setting, seconds: float) -> Encoder:
    peer, elapsed = Lightly(setting, bench.images.train.pixels, bench.hardware), 0.0
    parts = {"model": peer.model, "optimiser": peer.optimiser}
    if (path := bench.work / f"lightly, {setting}, {seconds:.0f} s.pt").exists():
        saved = torch.load(path)
        for key, part in parts.items():
            part.load_state_dict(saved[key])
        torch.manual_seed(int(elapsed := saved["elapsed"]))
    while elapsed < seconds:
        origin = time.perf_counter() - elapsed
        pause_at = min(elapsed + _CHECKPOINT_SECONDS, seconds)
        while elapsed < pause_at:
            peer.step(elapsed / seconds)
            elapsed = time.perf_counter() - origin
        with replacing(path) as partial:
            states = {key: part.state_dict() for key, part in parts.items()}
            torch.save(states | {"elapsed": elapsed}, partial)
    return as_encoder(bench, peer.backbone, setting.width)


def _trial(bench: Bench, setting: Setting, seconds: float) -> float:
    """Cross-validated accuracy on some of the training images, each read once."""
    if str(setting) not in bench.results().get(TABLE, {}):
        encoder, train, score = _trained(bench, setting, seconds), bench.images.train, 0.0
        if all(np.isfinite(values).all() for values in encoder.weights.values()):
            rows = np.random.default_rng(0).permutation(len(train))[:_SCORED_IMAGES]
            some = train.take(np.sort(rows), bench.work)
            encoder = encoder.with_readout(encoder.readout.changed(mirror=False))
            parts = Embeddings.extract(encoder, encoder.readout, some.pixels_alone(), "auto")
            fitter = Fitter(Features.of(encoder, parts, some), bench.settings().svm, 0, "auto")
            score = 100 * fitter.search_c().accuracy
        bench.record(TABLE, str(setting), {"seconds": seconds, "cross-validated %": score})
    return bench.results()[TABLE][str(setting)]["cross-validated %"]


def search(bench: Bench, seconds: float) -> Setting:
    scores = {start: _trial(bench, start, seconds) for start in _STARTS}
    best = max(scores, key=scores.get)
    for name, factors in _FACTORS.items():
        start = best
        for factor in factors:
            while len(scores) < _TRIALS:
                value = asdict(best)[name]
                tried = replace(best, **{name: type(value)(value * factor)})
                if tried.width < _LEAST_WIDTH:
                    break
                if tried not in scores:
                    scores[tried] = _trial(bench, tried, seconds)
                if scores[tried] <= scores[best] + _NOISE:
                    break
                best = tried
            if best != start:
                break
    return best


def curve(bench: Bench) -> None:
    seconds = accuracy.our_run(bench, 0)
    best = search(bench, _TRIAL_SHARE * seconds)
    # Short trials favour a wide network, whose random features are better already.
    for setting in (best, replace(best, width=_LEAST_WIDTH)):
        if (name := f"lightly, {setting}") not in bench.results()[accuracy.TABLE]:
            accuracy.score(bench, name, name, seconds, _trained(bench, setting, seconds))
