"""Gives a job's trained encoder, training only as much as is still lacking."""

import logging
import tempfile
from dataclasses import replace
from pathlib import Path

from barlow.core.storage import section
from barlow.encoder.encoder import Encoder
from barlow.pretrain.checkpoints import Checkpoints, MemoryCheckpoints, State
from barlow.pretrain.distributed.launch import launch
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.flops import flops_per_step
from barlow.pretrain.job import Job
from barlow.pretrain.loop import train
from barlow.pretrain.monitoring.history import History
from barlow.pretrain.monitoring.monitor import history_in
from barlow.pretrain.runs import RunFolder

logger = logging.getLogger(__name__)
Trained = tuple[Encoder, History]


def run_of(job: Job, recipe_folder: Path) -> RunFolder:
    return RunFolder.find(job.identity, recipe_folder)


def pretrain(job: Job, recipe_folder: Path | None, earlier: Trained | None = None) -> Trained:
    """Checkpoints go to the folder, or stay in memory. `earlier` is kept if this job made it."""
    if job.start and not job.steps:
        return job.encoder(job.start.weights), History()
    if earlier and earlier[0].run == job.fingerprint:
        logger.info("The encoder is up to date; nothing to train")
        return job.encoder(earlier[0].weights), _costed(earlier[1], job)
    if job.batch != job.wanted_batch:
        logger.info(
            "Using batches of %d images, not %d, to suit %d training images and %d process(es)",
            job.batch,
            job.wanted_batch,
            len(job.pixels),
            job.processes,
        )
    if recipe_folder:
        state = _finish(job, run_of(job, recipe_folder))
    elif job.processes > 1:
        with tempfile.TemporaryDirectory() as folder:
            state = _finish(job, run_of(job, Path(folder)))
    else:
        train(job, checkpoints := MemoryCheckpoints(), Team())
        state = checkpoints.newest()
    assert state is not None
    return job.encoder(section("network", state.arrays)), _costed(history_in(state), job)


def _costed(history: History, job: Job) -> History:
    return replace(history, flops=history.flops or history.steps * flops_per_step(job))


def _finish(job: Job, run: RunFolder) -> State | None:
    checkpoints = Checkpoints(run.folder)
    state = checkpoints.newest()
    if state is None and (changes := run.changes_from_latest(job.identity)):
        logger.info("Starting a new run, because %s", changes)
    run.write_record(job.record())
    if state and state.details["finished"]:
        logger.info("Restored the finished run %s; nothing to train", run.folder.name)
        return state
    logger.info("Checkpoints and TensorBoard events are in %s", run.folder)
    launch(job, run)
    return checkpoints.newest()
