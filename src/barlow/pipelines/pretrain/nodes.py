from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from barlow.core.absent import Absent

if TYPE_CHECKING:
    from barlow.config import PretrainSettings, Readout, RuntimeSettings
    from barlow.encoder.encoder import Encoder
    from barlow.images.imageset import Pixels
    from barlow.pretrain.monitoring.history import History
    from barlow.project.workspace import Workspace

logger = logging.getLogger(__name__)


def pretrain_encoder(
    pixels: Pixels,
    settings: PretrainSettings,
    readout: Readout,
    seed: int,
    device: str,
    runtime: RuntimeSettings,
    workspace: Workspace,
) -> tuple[Encoder, Encoder | Absent, History]:
    """Barlow Twins on the training pixels. Also gives the same network untrained, if it is ours."""
    from barlow.core.hardware import choose_device
    from barlow.pretrain.pretrain import pretrain
    from barlow.project.jobs import job_in
    from barlow.project.workspace import DEFAULT_RECIPE

    if workspace.recipe == DEFAULT_RECIPE and choose_device(device).type == "cuda":
        logger.info(
            "The default recipe is sized for a CPU. `kedro run --env gpu` trains a deeper network "
            "for longer."
        )
    earlier = workspace.stored("encoder"), workspace.stored("training_history")
    job = job_in(workspace, pixels, settings, readout, seed, device, runtime, earlier[0])
    encoder, history = pretrain(job, workspace.checkpoints, earlier if all(earlier) else None)
    return encoder, Absent() if job.architecture.timm_name else job.untrained_encoder(), history
