"""What the tasks share: the `gpu` recipe, images that are decoded once, and a file of results."""

import json
import os
import platform
import time
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

from barlow.config import Settings
from barlow.core.hardware import Hardware
from barlow.core.storage import digest, replacing
from barlow.images.imageset import Images
from benchmarks.bench import Bench
from benchmarks.gpu_check.scheduler import get_result_path


class Check(Bench):
    def __init__(
        self, task: str, source: Path, work: Path, training_seconds: float, overrides: list[str]
    ) -> None:
        super().__init__(source, work, overrides)
        self.recipe, self.training_seconds = "gpu", training_seconds
        settings = self.settings()
        self.hardware = Hardware.choose(settings.device, settings.pretrain.precision)
        self.on_cuda = self.hardware.device.type == "cuda"
        self._result_path, self._result = get_result_path(work, task), {}
        self._start_time = time.perf_counter()
        gpu = torch.cuda.get_device_properties(0) if self.on_cuda else None
        self.save_result(
            setup={
                "hardware": str(self.hardware),
                "gpu": gpu and gpu.name,
                "gpu_bytes": gpu and gpu.total_memory,
                "cores": os.cpu_count(),
                "python": platform.python_version(),
                "torch": torch.__version__,
                "changes": overrides,
            }
        )

    def _claim_work(self) -> None:
        """Nothing is reused but the images, which are named by their settings."""

    def settings(self, recipe: str | None = None, *assignments: str) -> Settings:
        """The command line's overrides come last, so that they apply to every candidate."""
        return super().settings(recipe, *assignments, *self.assignments)

    def save_result(self, **values: Any) -> None:
        self._result |= values
        with replacing(self._result_path) as temporary_path:
            temporary_path.write_text(json.dumps(self._result), encoding="utf-8")

    def wait_for_turn(self) -> float:
        """Blocks until no other task is running, and returns this task's budget in seconds."""
        self.save_result(preparation_seconds=time.perf_counter() - self._start_time, ready=True)
        return float(input())

    @cached_property
    def images(self) -> Images:
        directory = self.work / f"images-{digest({}, self.settings().data.model_dump())[:12]}"
        if not (directory / "labels.safetensors").exists():
            images = super().images
            for name, split in (("train", images.train), ("test", images.test)):
                split.pixels_alone().save(directory / name)
            images.save(directory / "labels.safetensors")
        return Images.load(directory)
