"""Kedro catalog adapters."""

import json
from pathlib import Path
from typing import Any

from kedro.io import AbstractDataset, DatasetError
from kedro.utils import load_obj

from barlow.core import storage
from barlow.core.absent import Absent

# What is said about a model's results, in its folder of reports.
_RESULT_FILES = ("report.html", "predictions.csv", "confusion.png", "metrics.json")


class StoredDataset(AbstractDataset[Any, Any]):
    """Any of barlow's types with `save` and `load`. Its module is imported only on loading."""

    def __init__(self, filepath: str, holds: str, metadata: dict[str, Any] | None = None) -> None:
        self._filepath, self._holds, self.metadata = Path(filepath), holds, metadata

    def load(self) -> Any:
        path = self._filepath
        if path.suffix == ".safetensors" and storage.kind_of(path) == Absent.kind:
            return Absent()
        return load_obj(self._holds).load(path)

    def save(self, data: Any) -> None:
        data.save(self._filepath)

    def _exists(self) -> bool:
        return self._filepath.exists()

    def _describe(self) -> dict[str, Any]:
        return {"filepath": str(self._filepath), "holds": self._holds}


class ModelDataset(StoredDataset):
    """The published model. Another model's results go just before it takes that one's place."""

    def __init__(
        self, filepath: str, reports_path: str, metadata: dict[str, Any] | None = None
    ) -> None:
        super().__init__(filepath, "barlow.model.Model", metadata)
        self._reports = Path(reports_path)

    def save(self, data: Any) -> None:
        data.save(self._filepath, before_replacing=lambda: self._retire_results(data.fingerprint))

    def _retire_results(self, fingerprint: str) -> None:
        try:
            described = json.loads((self._reports / "metrics.json").read_bytes()).get("model")
        except (FileNotFoundError, ValueError):
            described = None
        if described != fingerprint:
            for name in _RESULT_FILES:
                (self._reports / name).unlink(missing_ok=True)


class SourceDataset(AbstractDataset[None, str]):
    """The images as the user keeps them. It loads as `data.source`, and is never written."""

    def __init__(self, source: str, metadata: dict[str, Any] | None = None) -> None:
        self._source, self.metadata = source, metadata

    def load(self) -> str:
        return self._source

    def save(self, data: None) -> None:
        raise DatasetError("The source is only read.")

    def _exists(self) -> bool:
        return True

    def _describe(self) -> dict[str, Any]:
        return {"filepath": self._source}
