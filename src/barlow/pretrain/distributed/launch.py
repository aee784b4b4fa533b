"""Starts the training processes: this one alone, or workers under torch's elastic launcher."""

import logging
import os
import tempfile
from contextlib import nullcontext
from pathlib import Path

import torch
import torch.distributed as dist

from barlow.core.errors import BarlowError
from barlow.core.hardware import choose_device
from barlow.pretrain.checkpoints import Checkpoints
from barlow.pretrain.distributed.addresses import LOOPBACK, confine_workers, serving
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.job import Job
from barlow.pretrain.loop import train
from barlow.pretrain.runs import RunFolder
from barlow.pretrain.signals import stop_requests

# Workers of a killed launcher take a moment to save and end.
_LOCK_WAIT_SECONDS = 15


def launch(job: Job, run: RunFolder, machine: int = 0) -> None:
    if job.processes == 1:
        with run.lock(_LOCK_WAIT_SECONDS):
            train(job, Checkpoints(run.folder), Team())
        return

    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if job.runtime.cuda_graph:
        raise BarlowError("runtime.cuda_graph needs a single process. Set it to false.")
    machines = job.settings.machines
    address = job.runtime.address if machines > 1 else LOOPBACK
    if address is None:
        raise BarlowError(
            f"pretrain.machines is {machines}. Set runtime.address to the first machine's "
            "host:port."
        )
    # The launcher would print each worker's traceback. It also leaves its signal handlers
    # behind, which `stop_requests` undoes.
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    with (
        nullcontext(address) if machine else serving(address) as endpoint,
        tempfile.TemporaryDirectory(dir=run.folder.parent) as scratch,
        stop_requests(),
    ):
        complaint = Path(scratch, "complaint.txt")
        config = LaunchConfig(
            min_nodes=machines,
            max_nodes=machines,
            nproc_per_node=job.devices,
            run_id=job.fingerprint,
            rdzv_backend="static",
            rdzv_endpoint=endpoint,
            rdzv_configs={"rank": machine},
            max_restarts=0,
            logs_specs=DefaultLogsSpecs(log_dir=scratch),
        )
        try:
            elastic_launch(config, _work)(job.with_pixels_on_disk(Path(scratch)), run, complaint)
        except SignalException:
            raise BarlowError("Stopped. Run the same command to continue.") from None
        except ChildFailedError as error:
            if complaint.exists():
                raise BarlowError(complaint.read_text(encoding="utf-8")) from error
            message = error.get_first_failure()[1].message
            cause = (message if isinstance(message, str) else message["message"]).splitlines()[0]
            raise BarlowError(
                f"A training process ended early ({cause}). Run the same command to continue from "
                "the last checkpoint."
            ) from error
        except dist.DistError as error:
            raise BarlowError(
                f"Lost or never reached the other machines ({str(error).splitlines()[0]}). Check "
                "runtime.address, and start the same commands again to continue."
            ) from error


def _work(job: Job, run: RunFolder, complaint: Path) -> None:
    """A message for the user goes to the launcher in that file."""
    try:
        _join_and_train(job, run)
    except BarlowError as error:
        complaint.write_text(str(error), encoding="utf-8")
        raise


def _join_and_train(job: Job, run: RunFolder) -> None:
    team = Team(int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]))
    logging.basicConfig(format="%(message)s")
    logging.getLogger("barlow").setLevel(logging.INFO if team.leads else logging.ERROR)
    on_gpu = choose_device(job.device).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    torch.set_num_threads(max(1, torch.get_num_threads() // job.devices))
    confine_workers(os.environ["MASTER_ADDR"], job.settings.machines)
    with run.lock(_LOCK_WAIT_SECONDS) if team.leads else nullcontext():
        dist.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo")
        if team.any(team.from_leader(lambda: job.fingerprint) != job.fingerprint):
            raise BarlowError(
                "The machines differ in their settings, images, number of devices or version of "
                f"barlow. Compare each one's run.json; this one's is in {run.folder}."
            )
        train(job, Checkpoints(run.folder), team)
        dist.destroy_process_group()
