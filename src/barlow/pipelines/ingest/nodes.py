from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barlow.config import DataSettings, RuntimeSettings
    from barlow.images.imageset import Labels, Pixels
    from barlow.images.splits import SplitRecord
    from barlow.project.workspace import Workspace


def read_images(
    source: str, settings: DataSettings, seed: int, runtime: RuntimeSettings, workspace: Workspace
) -> tuple[SplitRecord, Pixels, Pixels, Labels]:
    """Decode the source, and split it into training and test images."""
    from barlow.images.ingest import ingest

    record = workspace.split_record(settings, seed)
    images = ingest(
        settings.changed(source=source), seed, workspace.root, record, progress=runtime.progress
    )
    return record, images.train.pixels_alone(), images.test.pixels_alone(), images
