"""Real processes that are stopped, killed, or left without disk space."""

import os
import resource
import signal

import psutil
import pytest

from barlow.encoder.encoder import weights_of
from tests.support import Project, free_port, same_weights, wait_until

RUN = "kedro run --pipeline pretrain"
LONG = ("pretrain.epochs=25", "pretrain.rollback_steps=7", "runtime.checkpoint_seconds=0.05")


def start_and_reach(project, command, step):
    process = project.start(command)
    wait_until(lambda: project.saved_step() >= step, process)
    return process


def weights(project):
    return project.published().encoder.weights


def workers_of(process):
    children = psutil.Process(process.pid).children(recursive=True)
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def listening_hosts(process):
    """Of its own sockets and its workers'."""
    family = [psutil.Process(process.pid), *workers_of(process)]
    sockets = [each for member in family for each in member.net_connections()]
    return {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN}


def test_every_interruption_ends_in_the_same_weights(tmp_path):
    straight, project = (
        Project(tmp_path / name, *LONG, "pretrain.epochs=50") for name in ("straight", "project")
    )
    straight.run(RUN)
    project.commit()

    process = start_and_reach(project, RUN, 3)
    process.send_signal(signal.SIGSTOP)
    assert "in use by another process" in project.run(RUN, fails=True)
    assert "in use" in project.run(
        f"barlow runs --delete {project.run('barlow runs').split()[5]}", fails=True
    )
    process.kill()
    process.communicate()

    for command, number in (("dvc repro pretrain", signal.SIGINT), (RUN, signal.SIGTERM)):
        earlier = project.saved_step()
        process = start_and_reach(project, command, earlier + 3)
        os.killpg(process.pid, number)
        output = process.communicate()[0]
        assert process.returncode != 0, output
        assert f"Continuing from step {earlier}" in output
        assert f"Stopped at step {project.saved_step()} of 200" in output

    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    earlier = project.saved_step()
    assert "Free some disk space" in project.run(RUN, fails=True, preexec_fn=fill_the_disk)
    assert f"Continuing from step {earlier}" in project.run("dvc repro pretrain")
    assert project.weights() == straight.weights()

    run, _, step = project.run("barlow runs").splitlines()[1].split()[:3]
    assert step == "200/200"
    assert project.run(f"barlow runs --delete {run}") == "There are no runs.\n"


def test_workers_survive_a_death_and_a_stop_and_equal_two_machines(tmp_path):
    project = Project(tmp_path / "project", *LONG, "pretrain.devices=2")
    process = start_and_reach(project, RUN, 3)
    assert listening_hosts(process) == {"127.0.0.1"}
    workers_of(process)[-1].kill()
    assert "A training process ended early" in process.communicate(timeout=100)[0]
    assert process.returncode != 0

    process = start_and_reach(project, RUN, project.saved_step() + 3)
    workers = workers_of(process)
    process.kill()
    process.communicate(timeout=100)
    assert not any(worker.is_running() and worker.status() != "zombie" for worker in workers)
    assert project.saved_step() < 100

    output = project.run(RUN)
    assert [output.count(text) for text in ("Continuing from", "plot_training took")] == [1, 1]

    address = f"runtime.address=127.0.0.1:{free_port()}"
    first, second = (
        Project(tmp_path / name, *LONG, "pretrain.machines=2", address) for name in "ab"
    )
    joined = second.start("env -u GLOO_SOCKET_IFNAME barlow join 1")
    process = start_and_reach(first, RUN, 0)
    assert listening_hosts(process) == {"127.0.0.1"}
    assert "in 2 processes" in process.communicate(timeout=400)[0]
    assert process.returncode == 0
    output = joined.communicate(timeout=100)[0]
    assert joined.returncode == 0, output
    assert same_weights(weights(first), weights(project))
    assert second.saved_step() == -1
    assert "nothing to train" in first.run(RUN)  # without the other machine
    assert not (second.root / "data/06_models").exists()


def test_compiled_workers_resume_and_save_a_plain_network(tmp_path, monkeypatch):
    # Each worker would start a pool of compilers and probe for vector instructions, whose headers
    # take longer to compile than the kernels do.
    monkeypatch.setenv("TORCHINDUCTOR_COMPILE_THREADS", "1")
    monkeypatch.setenv("TORCHINDUCTOR_VEC_ISA_OK", "0")
    short = ("pretrain.epochs=10", "pretrain.devices=2", "pretrain.compile=on")
    project = Project(tmp_path / "project", *LONG, *short)
    process = project.start(RUN)
    wait_until(lambda: project.saved_step() >= 2, process, seconds=400)
    process.terminate()
    assert "Stopped" in process.communicate(timeout=100)[0]
    assert "Continuing from step" in project.run(RUN)
    encoder = project.published().encoder
    assert same_weights(weights_of(encoder.network()), encoder.weights)


@pytest.mark.cuda
def test_the_gpu_recipe_runs_through_kedro(tmp_path):
    project = Project(tmp_path / "project", "device=cuda", "pretrain.precision=auto")
    assert "Pretraining on cuda" in project.run(f"{RUN} --env gpu --params pretrain.epochs=3")
