"""The CUDA path, on a pretend device."""

import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from omegaconf import OmegaConf

import barlow
from barlow.commands import commands
from barlow.encoder.embedding import Embedder
from barlow.pretrain.pretrain import pretrain
from barlow.svm import MulticlassSVMCV
from benchmarks import RESNET18
from tests.pictures import TINY, save_image, stripes, write_classes
from tests.pretend_cuda import CAPABILITIES, pretend_cuda
from tests.support import features_of, job_with, timm_start

ON_CUDA = ("device=auto", "pretrain.precision=auto", "readout.precision=auto")
in_both_precisions = pytest.mark.parametrize("precision", CAPABILITIES)


def test_the_device_refuses_and_counts_what_a_gpu_would():
    with pretend_cuda() as device:
        values = torch.arange(4.0, device="cuda")
        assert (values * 2).view(2, 2).device.type == "cuda"
        assert (device.launches.total(), device.waits.total()) == (2, 0)
        assert values[values > 1].sum().item() == 5
        assert torch.ones(2).to("cuda").tolist() == [1, 1]
        assert device.waits.total() == 4
        for mistake in (
            lambda: values + torch.ones(4),
            lambda: torch.ones(4)[values.long()],
            lambda: torch.rand(2, device="cuda", generator=torch.Generator()),
            values.numpy,
        ):
            with pytest.raises(RuntimeError):
                mistake()


def check_training_and_extraction(job, precision, caplog):
    """Against the CPU in float32."""
    caplog.set_level("INFO")
    pixels = np.array(job.pixels.values[:8])
    with pretend_cuda(precision) as device:
        encoder, history = pretrain(job, None)
        device.reset()
        features = Embedder(encoder)(pixels)
        assert device.launches["convolution"]
    assert f"Pretraining on cuda in {precision}" in caplog.text
    exact = job.settings.changed(precision="float32")
    _, expected = pretrain(replace(job, device="cpu", settings=exact), None)
    # Rounding soon sends so small a batch another way, so only the first step is compared.
    assert history.rows[0]["loss"] == pytest.approx(expected.rows[0]["loss"], rel=0.15)
    name, first = list(job.first_network().named_parameters())[-1]
    assert not np.array_equal(encoder.weights[name], first.detach())
    on_cpu = Embedder(encoder, "cpu", encoder.readout.changed(precision="float32"))(pixels)
    assert np.linalg.norm(features - on_cpu) < 0.05 * np.linalg.norm(on_cpu)


@in_both_precisions
@pytest.mark.parametrize("recipe", ["base", "demo", "gpu", RESNET18, "lightning", "dlib"])
def test_every_recipe_trains_and_extracts(recipe, precision, caplog):
    job = job_with(*ON_CUDA, "pretrain.epochs=1", recipe=recipe, count=16)
    check_training_and_extraction(job, precision, caplog)


@in_both_precisions
@pytest.mark.parametrize("name", ["test_resnet", "test_vit"])
def test_a_pretrained_start_adapts_its_last_stages(name, precision, caplog):
    changes = f"pretrain={{epochs: 1, start_from: timm/{name}, train_stages: 2}}"
    job = job_with(*ON_CUDA, changes, "readout.scale=1", count=16, start=timm_start(name))
    check_training_and_extraction(job, precision, caplog)


@pytest.mark.parametrize("rows", [90, 9])  # more than the features, and fewer
def test_the_svm_finds_the_cpus_solution(rows):
    train = features_of(rows, 3)
    expected = MulticlassSVMCV([0.1, 1], device="cpu").fit(train.values, train.labels)
    with pretend_cuda() as device:
        found = MulticlassSVMCV([0.1, 1]).fit(train.values, train.labels)
    assert device.launches.total() > 100
    assert found.C_ == expected.C_
    np.testing.assert_allclose(found.coef_, expected.coef_, atol=1e-3)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """A folder with `photos`, and a `model` of them that was fitted on the device."""
    folder = tmp_path_factory.mktemp("trained")
    files = sorted(write_classes(folder / "photos", count=6).rglob("*.png"))
    given = OmegaConf.from_dotlist([*TINY, *ON_CUDA, "pretrain.epochs=1"])
    with pretend_cuda():
        classifier = barlow.BarlowClassifier("scratch", settings=OmegaConf.to_container(given))
        classifier.fit(files, [file.parent.name for file in files]).save(folder / "model")
    return folder


@pytest.fixture(params=CAPABILITIES)
def run(request, trained, monkeypatch):
    """Runs a command in that folder, on the device, and gives what it prints."""

    def run(command):
        with pretend_cuda(request.param) as device:
            result = CliRunner().invoke(commands, command.split(), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        assert device.launches["convolution"]
        return result.stdout

    monkeypatch.chdir(trained)
    return run


def rows_of(text):
    return list(csv.DictReader(text.splitlines()))


def test_predict_and_embed(run):
    rows = rows_of(run("predict model photos"))
    assert [row["class"] for row in rows] == ["bird"] * 6 + ["cat"] * 6 + ["dog"] * 6
    run("embed model photos -o features.npy")
    expected = barlow.load("model", "cpu").embed([row["file"] for row in rows])
    assert np.linalg.norm(np.load("features.npy") - expected) < 0.05 * np.linalg.norm(expected)


def test_suggest_audit_similar_and_evaluate(run, tmp_path):
    """On a copy of the photos that has a cat among the birds, and two with no label."""
    shutil.copytree("photos", photos := tmp_path / "photos")
    save_image(photos / "bird/planted.png", stripes(1, 99))
    unlabelled = {save_image(photos / f"unlabelled/{n}.png", stripes(n, 50)).name for n in (0, 2)}
    run(f"suggest model {photos} -n 2 -o {tmp_path}/next.csv")
    chosen = rows_of((tmp_path / "next.csv").read_text())
    assert {Path(row["file"]).name for row in chosen} == unlabelled
    doubted = [row for row in rows_of(run(f"audit model {photos}")) if row["problem"] == "label"]
    assert (doubted[0]["file"], doubted[0]["likelier_class"]) == ("bird/planted.png", "cat")
    alike = rows_of(run(f"similar model {photos}/bird/planted.png photos -n 2"))
    assert [row["class"] for row in alike] == ["cat", "cat"]
    new = write_classes(tmp_path / "new", count=3, first=20)
    run(f"evaluate model {new} -o {tmp_path}/scores.json")
    assert json.loads((tmp_path / "scores.json").read_text())["test"]["accuracy"] == 1
