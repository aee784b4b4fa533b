import json
import re
import shutil

import pytest
import yaml

from barlow.project.dvc_stages import DvcRecipe
from tests.pictures import ROOT, save_image, stripes
from tests.support import Project, stages_run

pytestmark = pytest.mark.xdist_group("dvc")


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("dvc") / "project")
    project.run("git init --quiet")
    project.run("dvc repro")
    project.commit()
    return project


@pytest.fixture
def project(built, tmp_path):
    return Project(shutil.copytree(built.root, tmp_path / "project"))


def stale_stages(project):
    project.run("kedro resolve default")
    return set(json.loads(project.run("dvc status dvc.yaml --json"))) - {"settings"}


def test_the_shipped_stages_match_the_kedro_graph():
    stages = DvcRecipe(ROOT, "default")
    assert yaml.safe_load(stages.path.read_text()) == stages.document()
    assert "01_raw" not in stages.path.read_text()


def test_a_second_repro_does_nothing_and_the_results_show(project):
    assert stages_run(project.run("dvc repro")) == ["settings"]
    assert "test.accuracy" in project.run("dvc metrics show")
    project.run("dvc plots show")
    page = (project.root / "dvc_plots/index.html").read_text()
    assert all(
        name in page for name in ("default redundancy", "default probe_accuracy", "correlation.png")
    )


def test_an_svm_setting_reruns_only_the_svm_and_what_follows(project):
    project.set("local", "svm.folds=2")
    assert stages_run(project.run("dvc repro")) == ["settings", "classify", "evaluate", "report"]
    assert re.search(r"svm\.folds +3 +2", project.run("dvc params diff"))


def test_each_change_makes_the_stages_that_use_it_stale(project):
    project.set("local", "runtime.checkpoint_seconds=5")
    assert stale_stages(project) == set()
    with (project.root / "src/barlow/svm/bounds.py").open("a") as source:
        source.write("EDITED = True\n")
    with (project.root / "src/barlow/core/storage.py").open("a") as source:
        source.write("# A comment.\n")
    assert "pretrain" not in stale_stages(project)
    shutil.copy(ROOT / "src/barlow/core/storage.py", project.root / "src/barlow/core")
    expected = {"classify", "evaluate", "report"}
    assert stale_stages(project) == expected
    project.set("local", "pretrain.epochs=3")
    save_image(project.root / "data/01_raw/photos/cat/0.png", stripes(1, 99))
    assert stale_stages(project) == expected | {"ingest", "pretrain", "report"}


def test_a_stale_dvc_file_is_refused(project):
    catalog = project.root / "conf/base/catalog.yml"
    catalog.write_text(catalog.read_text().replace("views.png", "pairs.png"))
    assert "Run `barlow dvc default`" in project.run("dvc repro", fails=True)


def test_an_experiment_sets_a_parameter(project):
    changes = ["svm.c_range=[1e-3,1e-3]", "pretrain.compile=off", "pretrain.min_learning_rate=1e-6"]
    options = " ".join(f"-S conf/base/parameters.yml:{change}" for change in changes)
    output = project.run(f"dvc exp run dvc.yaml {options}")
    assert "pretrain" in stages_run(output)
    assert project.metrics()["svm"]["c"] == 1e-3
    assert "svm.cv_accuracy" in project.run("dvc exp show --csv")


def test_labels_names_readout_and_monitoring_never_pretrain(project):
    photos, tested, weights = (
        project.root / "data/01_raw/photos",
        project.test_ids(),
        project.weights(),
    )
    trained_on = [path for path in photos.glob("cat/*") if f"cat/{path.name}" not in tested]
    trained_on[0].rename(photos / "dog/corrected.png")
    trained_on[1].rename(photos / "no longer labelled.png")
    trained_on[2].rename(photos / "cat/renamed.png")
    project.set("local", "pretrain.monitor.log_steps=3")
    output = project.run("dvc repro")
    assert stages_run(output) == ["settings", "ingest", "classify", "evaluate", "report"]
    assert (project.weights(), project.test_ids()) == (weights, tested)
    assert project.metrics()["svm"]["labelled_images"] == 32


def test_a_failure_leaves_the_earlier_model_and_never_another_models_metrics(project):
    earlier = project.published()
    solver, source = (
        project.root / "src/barlow/svm/solver.py",
        "def solve(*_): raise SystemExit(9)\n",
    )
    solver.write_text(solver.read_text() + source)
    project.set("local", "seed=1")
    assert "pretrain" in stages_run(project.run("dvc repro", fails=True))
    assert project.published().fingerprint == earlier.fingerprint == project.metrics()["model"]
    assert project.published().predict(stripes(1, 77)) == ["cat"]

    solver.write_text(solver.read_text().removesuffix(source))
    project.run("dvc repro classify")
    assert project.published().fingerprint != earlier.fingerprint
    assert not (project.root / "data/08_reporting/default/metrics.json").exists()


def test_an_own_recipe_on_images_that_dvc_tracks(tmp_path):
    project, stages = Project(tmp_path / "project"), "conf/photos/dvc.yaml"
    (project.root / "dvc.yaml").unlink()
    project.run("barlow train data/01_raw/photos --start-from scratch")
    project.run("git init --quiet")
    project.run("dvc add data/01_raw/photos")
    assert "nothing to train" in project.run(f"dvc repro {stages}")
    project.run(f"dvc remote add --default store {tmp_path / 'remote'}")
    project.commit()
    project.run("dvc push")

    output = project.run(f"dvc exp run {stages} --temp -S conf/base/parameters.yml:svm.folds=2")
    assert stages_run(output) == ["settings", "classify", "evaluate", "report"]

    project.run(f"git clone --quiet . {tmp_path / 'clone'}")
    clone = Project(tmp_path / "clone")
    clone.run("dvc pull")
    assert stages_run(clone.run(f"dvc repro {stages}")) == ["settings"]
    assert clone.metrics("photos") == project.metrics("photos")
    output = clone.run("kedro run --env photos --params readout.scale=1,pretrain.monitor.probe=off")
    assert "nothing to train" in output
    assert clone.weights("photos") == project.weights("photos")
    assert clone.test_ids("photos") == project.test_ids("photos")
