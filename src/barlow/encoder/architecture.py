"""Everything needed to rebuild a network around its weights."""

from barlow.config import TIMM, NetworkSettings


class Architecture(NetworkSettings):
    backbone: str  # type: ignore[assignment]  # one of ours, or timm/NAME
    image_size: int
    revision: str | None = None  # of timm's weights: a commit, or a file's SHA-256
    continued: bool = False  # it began from another model, not straight from those weights

    @property
    def timm_name(self) -> str | None:
        return self.backbone.removeprefix(TIMM) if self.backbone.startswith(TIMM) else None
