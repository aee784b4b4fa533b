"""What decides whether a finished run is trained again."""

from typing import Any

from barlow.config import PretrainSettings

# Raise it when the same settings and images would give other weights.
# tests/pretrain/test_version.py notices such a change.
TRAINING_VERSION = 1


def training_settings(settings: PretrainSettings) -> dict[str, Any]:
    """Less monitoring, and less those whose outcome a run's identity holds in their place."""
    return settings.model_dump(
        mode="json", exclude={"monitor", "devices", "start_from", "start_weights", "start_revision"}
    )
