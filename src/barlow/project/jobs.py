"""A recipe's pretraining job."""

from dataclasses import replace

from barlow.config import PretrainSettings, Readout, RuntimeSettings
from barlow.encoder.encoder import Encoder
from barlow.images.imageset import Pixels
from barlow.pretrain.job import Job, Watched
from barlow.pretrain.pretrain import run_of
from barlow.project.workspace import Workspace
from barlow.starts import start_encoder

AUTO_EPOCHS_UNTIL_0_2 = 12


def job_in(
    workspace: Workspace,
    pixels: Pixels,
    settings: PretrainSettings,
    readout: Readout,
    seed: int,
    device: str,
    runtime: RuntimeSettings,
    earlier: Encoder | None = None,
) -> Job:
    """The monitor's labels come from the workspace: as a node's input, they would retrain."""
    workspace.start_files(settings)
    start = start_encoder(settings, pixels.decoding, workspace.root, earlier)
    labels, test = workspace.stored("labels"), workspace.stored("test_pixels")
    watched = Watched(labels, test) if labels and test is not None else None
    job = Job(pixels, settings, readout, seed, device, runtime, start, watched)
    # A run that barlow 0.2.0 or earlier stored keeps its number of steps, and is not repeated.
    stored_job = replace(job, auto_epochs=AUTO_EPOCHS_UNTIL_0_2)
    if stored_job.steps != job.steps and (
        (earlier and earlier.run == stored_job.fingerprint)
        or run_of(stored_job, workspace.checkpoints).exists()
    ):
        return stored_job
    return job
