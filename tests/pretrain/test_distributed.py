"""Two gloo processes against one."""

import socket

import pytest
import torch
import torch.distributed as dist
from torch import nn

from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware
from barlow.pretrain.batches import Batches
from barlow.pretrain.distributed.addresses import serving
from barlow.pretrain.distributed.team import Team
from barlow.pretrain.job import Job
from barlow.pretrain.step import Learner
from tests.support import job_with

HARDWARE = Hardware(torch.device("cpu"), torch.float32)


class WithoutBatchNorm(Job):
    """SyncBatchNorm needs a GPU."""

    def first_network(self):
        network = super().first_network()
        for parent in list(network.modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.BatchNorm1d | nn.BatchNorm2d):
                    setattr(parent, name, nn.Identity())
        for weight in network.parameters():
            weight.data *= 2.5  # keeps the projections well above the loss's epsilon
        return network


def terms_and_gradient(team, rank, *assignments):
    job = WithoutBatchNorm(**vars(job_with(*assignments)))
    learner = Learner(job, HARDWARE, team)
    learner.take(Batches(job, HARDWARE.device, rank).at(0))
    outcome = learner.backward()
    return outcome.terms, torch.cat([p.grad.flatten() for p in learner.network.parameters()])


def check_agreement(team):
    cpu, gpu = torch.device("cpu"), torch.device("cuda")
    for device, own, expected in (
        (cpu, (torch.bfloat16, torch.float32), torch.float32),
        (gpu, (torch.bfloat16, torch.float16), torch.float16),
        (gpu, (torch.float32, torch.float16), torch.float32),
        (gpu, (torch.bfloat16, torch.bfloat16), torch.bfloat16),
    ):
        assert team.agree_on(Hardware(device, own[team.rank])) == Hardware(device, expected)
    with pytest.raises(BarlowError, match="on a GPU and others on a CPU"):
        team.agree_on(Hardware((cpu, gpu)[team.rank], torch.float32))


def work(rank, folder):
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    results = {
        scope: terms_and_gradient(
            Team(rank, 2), rank, "pretrain.devices=2", f"pretrain.correlation={scope}"
        )
        for scope in ("global", "per_device")
    }
    torch.save(results, folder / str(rank))
    check_agreement(Team(rank, 2))
    dist.destroy_process_group()


def test_two_processes_share_a_precision_and_give_one_processs_loss_and_gradients(tmp_path):
    torch.multiprocessing.spawn(work, (tmp_path,), nprocs=2)
    apart = [
        terms_and_gradient(Team(), rank, "pretrain.devices=2", "pretrain.correlation=per_device")
        for rank in range(2)
    ]
    expected = {
        "global": terms_and_gradient(Team(), 0),
        "per_device": [(first + second) / 2 for first, second in zip(*apart, strict=True)],
    }
    for rank in range(2):
        for scope, (terms, gradient) in torch.load(tmp_path / str(rank)).items():
            assert terms.tolist() == pytest.approx(expected[scope][0].tolist(), rel=1e-4)
            assert (gradient - expected[scope][1]).norm() < 1e-3 * gradient.norm()


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        with pytest.raises(BarlowError, match=f"Cannot listen on {address}"), serving(address):
            pass


def test_windows_trains_in_one_process(monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Windows")
    assert job_with("pretrain.devices=all").processes == 1
    for several in ("pretrain.devices=2", "pretrain.machines=2"):
        with pytest.raises(BarlowError, match="Windows can train in one process only"):
            job_with(several).record()
