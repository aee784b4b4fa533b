"""The tasks that time a ResNet-18's training step."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from itertools import count

from torch.profiler import DeviceType, profile

from barlow.core.errors import BarlowError
from barlow.pretrain.batches import Batches
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.loop import training_backends
from barlow.pretrain.monitoring.monitor import Monitor
from barlow.pretrain.step import Learner
from benchmarks import RESNET18
from benchmarks.gpu_check.check import Check
from benchmarks.gpu_check.timed_trainer import WARM_UP_STEPS

_TIMED_SECONDS = 2
_LAUNCHES = ("LaunchKernel", "GraphLaunch", "MemcpyAsync", "MemsetAsync")


def time_step(check: Check, *, compiled: bool, graph: bool) -> None:
    """The step as training takes it: with its batch, and the probe that watches it."""
    if graph and not check.on_cuda:
        check.save_result(skipped="needs a CUDA device")
        return
    job = check.job(RESNET18, f"pretrain.compile={compiled}", f"runtime.cuda_graph={graph}")
    with training_backends():
        learner, batches = Learner(job, check.hardware, Team()), Batches(job, check.hardware.device)
        monitor, indices = Monitor(job, learner), count()

        def step() -> None:
            batch = batches.at(index := next(indices))
            monitor.record(index + 1, batch, learner.step(batch, 1e-3), 1e-3, last=False)

        _measure_throughput(check, step, job.batch * job.settings.augment.views)
        _count_launches(check, step)


def time_peer(check: Check) -> None:
    if not find_spec("lightly"):
        raise BarlowError("The peer needs lightly. Run `pip install -e '.[benchmark]'`.")
    from benchmarks.peers import Lightly, Setting

    batch_size = check.job(RESNET18).batch
    lightly = Lightly(Setting(), check.images.train.pixels, check.hardware, batch_size)
    # The loader prefetches two batches for each worker while the task waits for its turn.
    _measure_throughput(check, lightly.step, 2 * lightly.batch, 2 * lightly.worker_count)


def _measure_throughput(
    check: Check, step: Callable[[], None], view_count: int, untimed_steps: int = 1
) -> None:
    check.seconds(step, WARM_UP_STEPS)
    check.wait_for_turn()
    check.seconds(step, untimed_steps)
    burst_steps = 32 if check.on_cuda else 1
    step_count, start_time = 0, time.perf_counter()
    duration = min(_TIMED_SECONDS, check.training_seconds)
    while not step_count or time.perf_counter() - start_time < duration:
        check.seconds(step, burst_steps)
        step_count += burst_steps
    seconds = (time.perf_counter() - start_time) / step_count
    check.save_result(step_ms=1e3 * seconds, views_per_second=view_count / seconds)


def _count_launches(check: Check, step: Callable[[], None]) -> None:
    """The minimum over two steps, as an epoch's first step sends its order to the device."""
    counts = []
    for _ in range(2):
        with profile() as profiler:
            check.seconds(step)  # waits with cudaDeviceSynchronize, which is not counted
        events = profiler.events()
        counts.append(
            {
                "kernels": sum(event.device_type == DeviceType.CUDA for event in events),
                "launches": sum(any(kind in event.name for kind in _LAUNCHES) for event in events),
                "waits": sum(event.name == "cudaStreamSynchronize" for event in events),
            }
        )
    check.save_result(**{name: min(row[name] for row in counts) for name in counts[0]})
