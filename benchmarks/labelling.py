"""The labelling loop on fixed features: suggestions, self-training, the audit and calibration."""

import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from barlow.classify import auditing
from barlow.classify.classifier import Classifier
from barlow.classify.fitting import Fitter
from barlow.classify.space import Space, sample_rows, unit
from barlow.classify.suggesting import doubt_of, suggest
from barlow.config import SvmSettings
from barlow.core.errors import BarlowError
from barlow.evaluate.confidence import calibration_error
from barlow.features import Features
from barlow.images.imageset import UNLABELLED
from benchmarks.bench import Bench, memory_growth
from benchmarks.commands import timed
from benchmarks.own_images import RealSet

SEEDS = range(5)
_WRONG = 0.05
_PEER_POOL = 10_000  # TypiClust on more images would take most of the benchmark's time


def cifar(bench: Bench) -> None:
    everything(bench, "CIFAR-10 (JPEG copy)", *bench.features(bench.encoder))
    scaling(bench)


def eurosat(bench: Bench) -> None:
    """On the features of `barlow train` with no options."""
    images = RealSet(bench, "EuroSAT-5k")
    if not (folder := images.project / "data/04_feature" / images.recipe).exists():
        images.run("", f"{images.name}, for labelling")
    train, test = (Features.load(folder / f"{side}.safetensors") for side in ("train", "test"))
    everything(bench, images.name, train, test)


def rounds(bench: Bench) -> None:
    """Two rounds by the commands, on EuroSAT's 5,000 training images without their folders.

    One epoch of pretraining will do, as its length does not change a round's work.
    """
    images = RealSet(bench, "EuroSAT-5k")
    with tempfile.TemporaryDirectory() as project:
        (pool := Path(project, "pool")).mkdir()
        classes = {}
        for number, row in enumerate(np.flatnonzero(~images.tested)):
            shutil.copy(images.folder / images.files[row], pool / f"{number}.jpg")
            classes[f"{number}.jpg"] = images.classes[row]
        run = partial(timed, bench, project, table="Rounds of labelling")
        run("pretraining", "barlow train pool --epochs 1")
        for number in (1, 2):
            table = Path(project, f"{number}.csv")
            run(f"suggest {number}", f"barlow suggest data/06_models/pool pool -o {table}")
            asked = [line.split(",")[0] for line in table.read_text("utf-8-sig").splitlines()[1:]]
            answers = [f"{file},{classes[file]}" for file in asked]
            table.write_text("\n".join(["file,label", *answers]), "utf-8")
            run(f"refit {number}", f"barlow train pool --labels {table}")


def everything(bench: Bench, name: str, train: Features, test: Features) -> None:
    if not (find_spec("skactiveml") and find_spec("cleanlab")):
        raise BarlowError("The peers are missing. Run `pip install -e '.[benchmark]'`.")
    for part in (few_labels, choice, audit, all_labels):
        part(bench, name, train, test)


def few_labels(bench: Bench, name: str, train: Features, test: Features) -> None:
    """Random and suggested labels, with the plain SVM and with the unlabelled images."""
    rows = _Means()
    for seed in SEEDS:
        shuffled = np.random.default_rng(seed).permutation(len(train.labels))
        draws = {f"{count} random": shuffled[:count] for count in (50, 200, 500, 1000)}
        by_class = [shuffled[train.labels[shuffled] == each][:10] for each in set(train.labels)]
        for title, chosen in (draws | {"10 a class": np.concatenate(by_class)}).items():
            plain, helped = _fit(train, chosen, seed)
            rows.add(f"{title}, plain", **_scored(plain, test))
            rows.add(f"{title}, with the unlabelled", **_scored(helped, test))
        first = _suggest(train, 50, seed)
        _, fitted = _fit(train, first, seed)
        rows.add("50 suggested", **_scored(fitted, test))
        both = np.concatenate([first, _suggest(train, 50, seed, first, fitted)])
        rows.add("50 and 50 suggested", **_scored(_fit(train, both, seed)[1], test))
    rows.record(bench, f"Few labels: {name}")


def choice(bench: Bench, name: str, train: Features, test: Features) -> None:
    """Each choice of 50 is fitted alike. TypiClust gets unit-length features, as in its paper."""
    from skactiveml.pool import TypiClust

    def typiclust(values: np.ndarray, seed: int) -> np.ndarray:
        peer = TypiClust(random_state=seed, cluster_algo_dict={"random_state": seed})
        return peer.query(values, np.full(len(values), np.nan), batch_size=50)

    rows, pool = _Means(), _take(train, sample_rows(len(train.labels), _PEER_POOL, 0))
    choosers = {
        "barlow": lambda seed: _suggest(pool, 50, seed),
        "TypiClust": lambda seed: typiclust(unit(pool.values - pool.values.mean(0)), seed),
    }
    for seed in SEEDS:
        for chooser, choose in choosers.items():
            chosen, seconds = _timed(choose, seed)
            plain, auto = (_scored(each, test) for each in _fit(pool, chosen, seed))
            rows.add(chooser, plain=plain["accuracy"], self_trained=auto["accuracy"], cpu_s=seconds)
    rows.record(bench, f"Choice of 50 labels: {name}")


def audit(bench: Bench, name: str, train: Features, _: Features) -> None:
    """cleanlab ranks by out-of-fold logistic regression, on 256 of our principal components."""
    from cleanlab.rank import get_label_quality_scores
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict

    def ours(labels: np.ndarray, seed: int) -> np.ndarray:
        findings = _audit(replace(train, labels=labels), seed)
        return np.array([finding.image for finding in findings])

    def cleanlab(labels: np.ndarray, seed: int) -> np.ndarray:
        points = Space.fit(train.values, seed, 256)(train.values)
        model = LogisticRegression(alpha=1 / 3, max_iter=300)
        chances = cross_val_predict(model, points, labels, cv=5, method="predict_proba")
        return np.argsort(get_label_quality_scores(labels, chances))

    rows, classes = _Means(), len(train.classes)
    for seed in SEEDS:
        random, labels = np.random.default_rng(100 + seed), train.labels.copy()
        wrong = random.permutation(len(labels))[: round(_WRONG * len(labels))]
        labels[wrong] = (labels[wrong] + random.integers(1, classes, len(wrong))) % classes
        for auditor, rank in {"barlow": ours, "cleanlab": cleanlab}.items():
            ranked, seconds = _timed(rank, labels, seed)
            rows.add(auditor, found=np.isin(wrong, ranked[: len(wrong)]).mean(), cpu_s=seconds)
    rows.record(bench, f"Wrong labels: {name}")


def all_labels(bench: Bench, name: str, train: Features, test: Features) -> None:
    """C is searched for once. Each seed has its own folds, and so its own temperature."""
    rows, settings = _Means(), SvmSettings()
    for seed in SEEDS:
        classifier, search = Fitter(train, settings, seed, "auto").fit()
        settings = settings.changed(c_range=(search.c, search.c))
        marked = classifier.confidence()[1].is_unfamiliar(test.values).mean()
        rows.add("all labels", **_scored(classifier, test), unfamiliar=marked)
    rows.record(bench, f"All labels: {name}")


def scaling(bench: Bench, counts: tuple[int, ...] = (75_000, 150_000, 300_000, 600_000)) -> None:
    """On ten overlapping Gaussian classes of 256 features."""
    for count in counts:
        random, groups = np.random.default_rng(0), np.arange(count)
        values, labels = random.standard_normal((count, 256), np.float32), groups % 10
        values += 0.2 * random.standard_normal((10, 256), np.float32)[labels]
        pool, row = Features(values, labels, groups, [], list("0123456789"), ""), {}
        for title, action, arguments in (("suggest", _suggest, (100, 0)), ("audit", _audit, (0,))):
            with memory_growth() as peak:
                row[f"{title}_cpu_s"] = round(_timed(action, pool, *arguments)[1], 2)
            row[f"{title}_mb"] = peak[0] // 10**6
        bench.record("Scaling of suggest and audit", f"{count:,} images", row)


def _audit(train: Features, seed: int) -> list[auditing.Finding]:
    """Every kind of finding, in the command's order. No two images are the same."""
    values, groups = train.values, train.groups
    return auditing.worst_first(
        auditing.wrong_labels(values, train.labels, groups, train.classes, seed)
        + auditing.duplicates(values, groups, np.arange(len(groups)))
        + auditing.outliers(values, groups, seed)
    )


def _suggest(
    train: Features,
    count: int,
    seed: int,
    earlier: np.ndarray | None = None,
    classifier: Classifier | None = None,
) -> np.ndarray:
    known = np.isin(np.arange(len(train.labels)), [] if earlier is None else earlier)
    doubt = doubt_of(classifier, train.values) if classifier else None
    return suggest(train.values, count, seed, ~known, known, train.groups, doubt)


def _fit(train: Features, rows: np.ndarray, seed: int) -> list[Classifier]:
    """The plain SVM and the default one, from these rows' labels, which may miss a class."""
    present, numbers = np.unique(train.labels[rows], return_inverse=True)
    labels = np.full(len(train.labels), UNLABELLED)
    labels[rows] = numbers
    known = replace(train, labels=labels, classes=[train.classes[each] for each in present])
    fitter = Fitter(known, SvmSettings(), seed, "auto")
    normaliser, plain = fitter.normaliser(), fitter.search_c()
    return [
        fitter.classifier(normaliser, each) for each in (plain, fitter.with_self_training(plain))
    ]


def _scored(classifier: Classifier, test: Features) -> dict[str, float]:
    chances = classifier.probabilities(test.values)
    right = np.array(classifier.classes)[chances.argmax(1)] == np.array(test.classes)[test.labels]
    return {
        "accuracy": right.mean(),
        "calibration_error": calibration_error(chances.max(1), right),
        "self_trained": bool(classifier.fit["self_trained_images"]),
    }


def _take(features: Features, rows: np.ndarray) -> Features:
    by_row = {name: getattr(features, name)[rows] for name in ("values", "labels", "groups")}
    return replace(features, **by_row, ids=[features.ids[row] for row in rows])


def _timed[T](action: Callable[..., T], *arguments: object) -> tuple[T, float]:
    start = time.process_time()
    return action(*arguments), time.process_time() - start


class _Means:
    """Rows of figures, averaged over the seeds."""

    def __init__(self) -> None:
        self.rows: dict[str, list[dict[str, float]]] = defaultdict(list)

    def add(self, name: str, **figures: float) -> None:
        self.rows[name].append(figures)

    def record(self, bench: Bench, table: str) -> None:
        for name, each in self.rows.items():
            means = {key: round(float(np.mean([row[key] for row in each])), 4) for key in each[0]}
            bench.record(table, name, means)
