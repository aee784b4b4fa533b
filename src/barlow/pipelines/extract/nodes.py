from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from barlow.config import Readout, RuntimeSettings
    from barlow.encoder.embedding import Embeddings
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Pixels
    from barlow.project.workspace import Workspace


def extract_features(
    encoder: Encoder,
    train: Pixels,
    test: Pixels,
    readout: Readout,
    device: str,
    runtime: RuntimeSettings,
    workspace: Workspace,
    prefix: str = "",
) -> list[Embeddings]:
    """What any choice of readout needs, for both splits. Only new images are computed."""
    from barlow.encoder.embedding import Embeddings

    return [
        Embeddings.extract(
            encoder,
            readout,
            pixels,
            device,
            workspace.stored(f"{prefix}{name}_embeddings"),
            progress=runtime.progress,
        )
        for name, pixels in (("train", train), ("test", test))
    ]
