import logging
from dataclasses import replace

import numpy as np
import pytest

from barlow.images.decoding import Decoding
from barlow.images.imageset import Pixels
from barlow.pipelines.pretrain.nodes import pretrain_encoder
from barlow.pretrain.job import Job
from barlow.pretrain.pretrain import run_of
from barlow.project.jobs import job_in
from barlow.project.workspace import Workspace
from tests.pictures import settings_with
from tests.pretend_cuda import pretend_cuda
from tests.support import image_set, job_with

# What barlow 0.2.0 computed for these pixels and its default settings.
RUN_0_2_0 = "e6a211358eda"


@pytest.fixture(autouse=True)
def _empty_catalog(monkeypatch):
    monkeypatch.setattr(Workspace, "stored", lambda *_: None)


@pytest.mark.parametrize(("stored", "epochs"), [(None, 10), ("encoder", 12), ("checkpoints", 12)])
def test_job_in_keeps_the_epochs_of_a_run_from_0_2_0(tmp_path, stored, epochs):
    pixels, settings = Pixels(None, np.arange(50_000), Decoding(32)), settings_with(tiny=False)
    arguments = pixels, settings.pretrain, settings.readout, 0, "cpu", settings.runtime
    workspace, encoder = Workspace(tmp_path, "default"), None
    if stored == "encoder":
        encoder = replace(job_with().untrained_encoder(), run=RUN_0_2_0)
    elif stored == "checkpoints":
        old_job = Job(*arguments, auto_epochs=12)
        run_of(old_job, workspace.checkpoints).write_record(old_job.record())
    job = job_in(workspace, *arguments, encoder)
    assert job.steps == epochs * 390
    assert (job.fingerprint == RUN_0_2_0) == bool(stored)


@pytest.mark.parametrize(
    ("recipe", "device", "expected"),
    [("default", "auto", True), ("default", "cpu", False), ("gpu", "auto", False)],
)
def test_pretrain_encoder_names_the_gpu_recipe_by_default_on_a_gpu(
    tmp_path, caplog, recipe, device, expected
):
    settings, workspace = settings_with("pretrain.epochs=1"), Workspace(tmp_path, recipe)
    arguments = settings.pretrain, settings.readout, 0, device, settings.runtime, workspace
    with pretend_cuda(), caplog.at_level(logging.INFO, "barlow"):
        pretrain_encoder(image_set(8).pixels_alone(), *arguments)
    assert ("kedro run --env gpu" in caplog.text) == expected
