"""Reads a source outside the pipeline, as the recipe for it does if there is one."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from barlow.config import DataSettings, validate
from barlow.core.errors import BarlowError
from barlow.images.source import Source, read_source
from barlow.images.splits import Split, split_source
from barlow.project.recorded import Recipe

if TYPE_CHECKING:
    from barlow.images.decoding import Decoding


@dataclass(frozen=True)
class Reading:
    source: Source
    settings: DataSettings
    root: Path  # where the settings' relative paths start
    recipe: Recipe | None

    @classmethod
    def of(
        cls,
        name: str,
        options: dict[str, Any],
        preferred: Recipe | None = None,
        decoding: Decoding | None = None,
    ) -> Reading:
        """`options` are those of `reading_options`. They act as they would on `barlow train`."""
        given = {key: value for key, value in options.items() if value not in (None, ())}
        # A name that is not found from here may be one inside the source.
        tables = [os.path.abspath(n) if os.path.isfile(n) else n for n in given.pop("labels", ())]
        if recipe := Recipe.for_source(name, preferred):
            root, earlier = recipe.root, recipe.settings.data.model_dump()
        elif not os.path.exists(name):
            raise BarlowError(
                f"'{name}' does not exist. Give a folder, an archive or a parquet file."
            )
        else:
            # The source's parent stands in for a project, so that `barlow inspect .` works.
            root, earlier = Path(os.path.abspath(name)).parent, {"source": os.path.abspath(name)}
        given["labels"] = [*earlier.get("labels", ()), *tables]
        settings = validate({"data": earlier | given}).data
        # The system's temporary folder is often in memory.
        scratch = root / "data" if recipe and os.access(root / "data", os.W_OK) else None
        source = read_source(settings, root, scratch, decoding, progress=sys.stderr.isatty())
        return cls(source, settings, root, recipe)

    def split(self) -> Split:
        """The recipe's, as its next run would make it. The record is left as it is."""
        if self.recipe is None:
            return split_source(self.source, self.settings, 0)
        seed, record = self.recipe.settings.seed, self.recipe.split_record()
        return split_source(self.source, self.settings, seed, record)
