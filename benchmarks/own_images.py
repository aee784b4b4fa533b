"""`barlow train` with no options, beside frozen networks, on four real sets."""

import csv
import shutil
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.stats import gmean
from sklearn.metrics import balanced_accuracy_score

from barlow.classify.choosing import choose_readout
from barlow.classify.fitting import Fitter
from barlow.features import Features
from barlow.images.imageset import UNLABELLED
from barlow.project.config_loader import RecipeConfigLoader
from benchmarks import frozen, real_sets
from benchmarks.bench import Bench
from benchmarks.commands import timed

ERRORS, TIMES = "Balanced error on own images, %", "Commands on own images"
PEERS = {"ResNet-18": frozen.RESNET, "DINOv2-small": frozen.DINO}
_FEW, _DRAWS = 10, 10
_SMALL = "timm/convnext_atto.d2_in1k"


@dataclass
class RealSet:
    bench: Bench
    name: str

    def __post_init__(self) -> None:
        self.recipe = real_sets.SETS[self.name][0]
        self.folder, self.project = (
            self.bench.work / "sets" / self.recipe,
            self.bench.work / "project",
        )
        described = real_sets.lay_out(self.name, self.bench.repositories, self.folder)
        self.files = sorted(described)
        self.classes, self.groups = map(np.array, zip(*map(described.get, self.files), strict=True))
        self.tested = np.array([file.startswith("test/") for file in self.files])
        self.project.mkdir(exist_ok=True)

    @cached_property
    def command(self) -> str:
        """With the true groups, where a set has any."""
        if len(set(self.groups)) == len(self.groups):
            return f"barlow train {self.folder}"
        with (table := self.folder.with_suffix(".csv")).open(
            "w", encoding="utf-8", newline=""
        ) as file:
            rows = zip(self.files, self.classes, self.groups, strict=True)
            csv.writer(file).writerows([("file", "label", "tile"), *rows])
        return f"barlow train {self.folder} --labels {table} --group-column tile"

    def draws(self) -> dict[str, list[np.ndarray]]:
        """The rows that have labels, for each draw of each budget."""
        train, random = np.flatnonzero(~self.tested), np.random.default_rng(0)
        members = [train[self.classes[train] == name] for name in np.unique(self.classes)]
        few = [
            np.hstack([random.choice(rows, _FEW, False) for rows in members]) for _ in range(_DRAWS)
        ]
        return {f"{_FEW} labels a class": few, "all labels": [train]}

    def error(self, answers: np.ndarray) -> float:
        return 100 * (1 - balanced_accuracy_score(self.classes[self.tested], answers))

    def peer_error(self, network: str, rows: np.ndarray) -> float:
        if not (path := self.bench.work / f"{self.recipe}-{network}.npy").exists():
            paths = [self.folder / file for file in self.files]
            np.save(path, frozen.features(network, paths, self.bench.hardware.dtype))
        values = np.load(path)
        known = values[rows], self.classes[rows], self.groups[rows]
        return self.error(frozen.predict(*known, values[self.tested]))

    def our_errors(
        self, recipe: str, draws: list[np.ndarray], columns: tuple[str, ...]
    ) -> dict[str, float]:
        """The pipeline's own steps after the features, with only these rows labelled."""
        config = RecipeConfigLoader(self.project / "conf", recipe)
        settings, stored = config.settings(), config.workspace.stored
        encoder, labels = stored("encoder"), stored("labels")
        parts = stored("train_embeddings"), stored("test_embeddings")
        place = {file: row for row, file in enumerate(self.files)}
        in_order = np.argsort([place[file] for file in labels.test.ids])
        errors: dict[str, list[float]] = {column: [] for column in columns}
        for rows in draws:
            kept = np.isin([place[file] for file in labels.train.ids], rows)
            train = replace(labels.train, labels=np.where(kept, labels.train.labels, UNLABELLED))
            chosen = choose_readout(encoder, settings.readout, parts[0], train, settings.svm, 0)
            start = chosen.with_readout(chosen.readout.changed(encoders="start"))
            for column in columns:
                used = start if column.startswith("start") else chosen
                svm = (
                    settings.svm.changed(self_training="off") if "plain" in column else settings.svm
                )
                classifier, _ = Fitter(Features.of(used, parts[0], train), svm, 0, "auto").fit()
                answers = classifier.scores(parts[1].values(used.readout)).argmax(1)
                errors[column].append(self.error(np.array(train.classes)[answers][in_order]))
        return {column: float(np.mean(found)) for column, found in errors.items()}

    def run(self, options: str, row: str) -> None:
        if row not in self.bench.results().get(TIMES, {}):
            timed(self.bench, self.project, row, self.command + options, table=TIMES)

    def run_small(self) -> str:
        """A small network as it is. Returns the recipe's name."""
        name = f"{self.recipe}-small"
        self.run(f" --name {name} --start-from {_SMALL} --epochs 0", f"`--epochs 0`, {self.name}")
        return name


def _update(bench: Bench, row: str, values: dict[str, float]) -> None:
    bench.record(ERRORS, row, bench.results().get(ERRORS, {}).get(row, {}) | values)


def peers(bench: Bench) -> None:
    for each in (RealSet(bench, name) for name in real_sets.SETS):
        for budget, draws in each.draws().items():
            errors = {
                title: float(np.mean([each.peer_error(network, rows) for rows in draws]))
                for title, network in PEERS.items()
            }
            _update(bench, f"{each.name}, {budget}", errors)


def ours(bench: Bench) -> None:
    """Needs `peers` first. "Plain" is without self-training, and "start" without Barlow Twins."""
    for each in (RealSet(bench, name) for name in real_sets.SETS):
        each.run("", f"`barlow train`, {each.name}")
        small = each.run_small()
        for budget, draws in each.draws().items():
            columns = ("barlow", "plain", "start, plain") if len(draws) > 1 else ("barlow", "start")
            errors = each.our_errors(each.recipe, draws, columns)
            if len(draws) == 1:  # with no unlabelled images, every fit is plain
                errors = {
                    "barlow": errors["barlow"],
                    "plain": errors["barlow"],
                    "start, plain": errors["start"],
                }
            errors["--epochs 0"] = each.our_errors(small, draws, ("barlow",))["barlow"]
            _update(bench, f"{each.name}, {budget}", errors)
    rows = list(bench.results()[ERRORS].values())
    for column in ("barlow", "plain", "start, plain", "--epochs 0"):
        ratios = {
            f"beside {peer}": float(gmean([row[column] / row[peer] for row in rows]))
            for peer in PEERS
        }
        bench.record("Geometric mean of the errors' ratios", column, ratios)


def times(bench: Bench) -> None:
    """The 5,000 photos are TrashNet's and ELPV's together."""
    sets = {name: RealSet(bench, name) for name in ("EuroSAT-5k", "TrashNet", "ELPV")}
    project = sets["TrashNet"].project
    for name in ("EuroSAT-5k", "TrashNet"):
        sets[name].run_small()
        for precision in dict.fromkeys(
            ("float32", str(bench.hardware.dtype).removeprefix("torch."))
        ):
            command = f"python {frozen.__file__} {frozen.RESNET} {sets[name].folder} {precision}"
            timed(bench, project, f"ResNet-18 peer in {precision}, {name}", command, table=TIMES)
    photos = [
        each.folder / file for each in (sets["TrashNet"], sets["ELPV"]) for file in each.files
    ]
    for count, pool in ((400, photos[: len(sets["TrashNet"].files)]), (5000, photos)):
        folder, row = bench.work / f"sets/photos{count}", f"`barlow train`, {count:,} photos"
        for path in np.random.default_rng(0).permutation(pool)[:count]:
            (folder / path.parent.name).mkdir(parents=True, exist_ok=True)
            shutil.copy(path, folder / path.parent.name)
        if row not in bench.results()[TIMES]:
            timed(bench, project, row, f"barlow train {folder}", table=TIMES)
    for row, command in (
        ("`import torch`", "python -c __import__('torch')"),
        ("`barlow predict`, one photo", f"barlow predict data/06_models/photos400 {photos[0]}"),
    ):
        timed(bench, project, row, command, 5, table=TIMES)
