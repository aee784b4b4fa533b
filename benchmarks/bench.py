"""What every part shares: the images, the recipe's encoder, and the file of results."""

import json
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import psutil
import torch
from omegaconf import OmegaConf

from barlow.config import Settings, validate
from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware
from barlow.core.storage import replacing
from barlow.encoder.embedding import Embeddings
from barlow.encoder.encoder import Encoder
from barlow.features import Features
from barlow.images.imageset import Images
from barlow.images.ingest import ingest
from barlow.pretrain.job import Job, Watched
from barlow.pretrain.pretrain import pretrain

ROOT = Path(__file__).parents[1]
Row = dict[str, Any]


class Bench:
    def __init__(
        self, source: Path, work: Path, assignments: list[str], repositories: Path | None = None
    ) -> None:
        self.repositories = repositories  # of the real sets
        self.work, self.hardware = work, Hardware.choose()
        self.assignments = [f"data.source={source.resolve()}", *assignments]
        self.recipe = "gpu" if self.hardware.device.type == "cuda" else "base"
        self.checkpoints = work / "checkpoints"
        self._claim_work()

    def _claim_work(self) -> None:
        """Finished rows are not measured again, so a folder serves one setup only."""
        path, setup = self.work / "setup.txt", " ".join([f"{self.hardware}:", *self.assignments])
        if path.exists() and (earlier := path.read_text(encoding="utf-8")) != setup:
            raise BarlowError(
                f"{self.work} has the results of another setup ({earlier}). Give another --work "
                "folder, or delete that one."
            )
        self.settings()  # a mistyped key must not claim the folder
        self.work.mkdir(parents=True, exist_ok=True)
        path.write_text(setup, encoding="utf-8")

    def on_fraction(self, share: float) -> "Bench":
        """A bench with that share of this one's images, in a folder of its own."""
        data = self.settings().data
        assignments = [*self.assignments, f"data.fraction={share * data.fraction}"]
        return Bench(Path(data.source), self.work / f"fraction-{share}", assignments)

    def settings(self, recipe: str | None = None, *assignments: str) -> Settings:
        file = OmegaConf.load(ROOT / "conf" / (recipe or self.recipe) / "parameters.yml")
        changes = OmegaConf.from_dotlist([*self.assignments, *assignments])
        return validate(*map(OmegaConf.to_container, (file, changes)))

    @cached_property
    def images(self) -> Images:
        return ingest(self.settings().data, 0, self.work)

    def job(self, recipe: str | None = None, *assignments: str) -> Job:
        chosen = self.settings(recipe, *assignments)
        pixels, watched = (
            self.images.train.pixels_alone(),
            Watched(self.images, self.images.test.pixels_alone()),
        )
        return Job(
            pixels,
            chosen.pretrain,
            chosen.readout,
            chosen.seed,
            "auto",
            chosen.runtime,
            None,
            watched,
        )

    def features(self, encoder: Encoder) -> list[Features]:
        """Of the training and the test images."""
        return [
            Features.of(
                encoder,
                Embeddings.extract(encoder, encoder.readout, side.pixels_alone(), "auto"),
                side,
            )
            for side in (self.images.train, self.images.test)
        ]

    @cached_property
    def encoder(self) -> Encoder:
        return pretrain(self.job(), self.checkpoints)[0]

    def seconds(self, action: Callable[[], object], repeats: int = 1) -> float:
        """The mean time of a call, including the work that it leaves to the device."""
        start = time.perf_counter()
        for _ in range(repeats):
            action()
        if self.hardware.device.type != "cpu":
            torch.accelerator.synchronize()
        return (time.perf_counter() - start) / repeats

    def results(self) -> dict[str, dict[str, Row]]:
        path = self.work / "results.json"
        return json.loads(path.read_text()) if path.exists() else {}

    def record(self, table: str, name: str, row: Row) -> None:
        print(table, "|", name, "|", row, flush=True)
        results = self.results()
        results.setdefault(table, {})[name] = row
        with replacing(self.work / "results.json") as partial:
            partial.write_text(json.dumps(results, indent=2))


@contextmanager
def memory_growth(pid: int | None = None) -> Iterator[list[int]]:
    """Yields a list whose one item ends as the peak of resident bytes above their start."""
    process, done = psutil.Process(pid), threading.Event()
    start, peak = process.memory_info().rss, [0]

    def watch() -> None:
        with suppress(psutil.NoSuchProcess):
            while not done.wait(0.02):
                peak[0] = max(peak[0], process.memory_info().rss - start)

    threading.Thread(target=watch).start()
    try:
        yield peak
    finally:
        done.set()
