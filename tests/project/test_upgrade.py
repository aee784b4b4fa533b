"""What earlier releases stored. `tests/fixtures/write_release.py` says what each archive holds."""

import json
import shutil
import tarfile

import numpy as np
import pytest

import barlow
from barlow.config import validate
from barlow.features import Features
from barlow.project.config_loader import RecipeConfigLoader
from barlow.project.yaml_files import read_yaml
from tests.pictures import ROOT, settings_with
from tests.support import Project, stages_run

every_release = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


@pytest.fixture
def release():
    return "0.1.0"


@pytest.fixture
def project(release, tmp_path):
    with tarfile.open(ROOT / f"tests/fixtures/{release}.tar.xz") as archive:
        archive.extractall(tmp_path / "project", filter="data")
    project = Project(tmp_path / "project")
    project.said = json.loads((project.root / "said.json").read_text())
    return project


def check_model(project, model):
    files = [project.root / name for name in project.said["files"]]
    np.testing.assert_allclose(model.embed(files), project.said["features"], atol=1e-4)
    assert model.predict(files) == project.said["classes"]


@every_release
def test_the_model_and_features_open_as_they_are_and_survive_saving(project, tmp_path):
    check_model(project, model := project.published("done"))
    model.save(tmp_path / "again")
    check_model(project, barlow.load(tmp_path / "again"))
    features = Features.load(f"{project.root}/data/04_feature/done/test.safetensors")
    paths = [project.root / "photos" / name for name in features.ids]
    np.testing.assert_allclose(model.embed(paths), features.values, atol=1e-4)
    assert [features.classes[label] for label in features.labels] == [p.parent.name for p in paths]


def test_a_classifier_beside_another_encoder_is_still_refused(project):
    folder = project.root / "data/06_models/done"
    untrained = project.root / "data/03_primary/done/untrained_encoder.safetensors"
    shutil.copy(untrained, folder / "encoder.safetensors")
    with pytest.raises(barlow.BarlowError, match="another encoder"):
        barlow.load(folder).predict(project.root / "photos/cat/0.png")


@every_release
def test_the_project_runs_again_and_the_half_finished_run_continues(project, release):
    tested = project.test_ids("done")
    assert "nothing to train" in project.run("barlow train photos --name done")
    check_model(project, project.published("done"))
    assert project.test_ids("done") == tested

    [run] = project.root.glob("data/checkpoints/half/*/")
    features = barlow.load(run).embed(project.root / "photos/cat/0.png")
    assert features.shape == (1, {"0.1.0": 512, "0.2.0": 192}[release])
    output = project.run("kedro run --env half")
    assert f"Continuing from step {project.said['stopped_at']}" in output
    assert (project.saved_step("half"), project.test_ids("half")) == (120, tested)


def test_dvc_asks_for_new_stages_before_it_deletes_anything(project):
    project.run("git init --quiet")
    repro = "dvc repro conf/done/dvc.yaml"
    assert "Run `barlow dvc done`" in project.run(repro, fails=True)
    check_model(project, project.published("done"))
    project.run("barlow dvc done")
    output = project.run(repro)
    assert "nothing to train" in output
    assert stages_run(output)[-1] == "report"
    check_model(project, project.published("done"))


def test_a_clone_with_no_checkpoints_does_not_train(project):
    shutil.rmtree(project.root / "data/checkpoints")
    encoder = Features.load(project.root / "data/04_feature/done/train.safetensors").encoder
    # The archive leaves the report out, for its size.
    (project.root / "data/08_reporting/done/report.html").write_text(f"<td>{encoder}")
    assert "nothing to train" in project.run("kedro run --env done --pipeline pretrain")


def test_a_recipe_keeps_its_defaults_where_git_has_replaced_them(project):
    shutil.copytree(ROOT / "conf/base", project.root / "conf/base", dirs_exist_ok=True)
    assert "nothing to train" in project.run("kedro run --env done")
    check_model(project, project.published("done"))


@pytest.mark.parametrize("has_run", [True, False])
def test_the_gpu_recipe_changes_in_a_clone_unless_it_has_run_there(project, has_run):
    conf, images = project.root / "conf", project.root / "data/02_intermediate"
    old = validate(*(read_yaml(conf / name / "parameters.yml") for name in ("base", "gpu")))
    old = validate(old.model_dump(mode="json"), {"pretrain.augment.views": 2})
    new = settings_with(recipe="gpu", tiny=False)
    assert old.pretrain.network.backbone == "resnet18"
    assert new.pretrain.network.backbone == "residual_convnet"
    for name in ("base", "gpu"):
        shutil.copytree(ROOT / "conf" / name, conf / name, dirs_exist_ok=True)
    if has_run:
        shutil.copytree(images / "done", images / "gpu")
    found, expected = RecipeConfigLoader(conf, "gpu").settings(), old if has_run else new
    assert found.pretrain == expected.pretrain
    assert found.readout.changed(mirror=True) == expected.readout.changed(mirror=True)


def test_a_recipe_that_never_ran_keeps_its_defaults_too(project):
    settings = RecipeConfigLoader(project.root / "conf", "local").settings()
    assert (settings.pretrain.augment.views, settings.readout.scale) == (2, 0.75)


def test_edits_to_the_projects_own_files_are_kept(project):
    catalog, parameters = (project.root / f"conf/base/{n}.yml" for n in ("catalog", "parameters"))
    added = "\n# Mine.\nnotes:\n  type: text.TextDataset\n  filepath: notes.txt\n"
    catalog.write_text(catalog.read_text().replace("views.png", "pairs.png") + added)
    parameters.write_text(parameters.read_text().replace("folds: 3", "folds: 4  # mine"))
    config = RecipeConfigLoader(project.root / "conf", "done")
    assert (config.settings().svm.folds, config.settings().readout.mirror) == (4, "auto")
    assert config.settings().pretrain.augment.views == 2
    assert "# mine" in parameters.read_text()
    assert config.workspace.relative("notes") == "notes.txt"
    assert config.workspace.relative("views_plot").endswith("done/pairs.png")
    assert len(config.workspace.stored("images").train) == 24
