import json
import shutil
import sys
from subprocess import PIPE, run

import nbformat
import pytest
from nbclient import NotebookClient

import barlow
from tests.pictures import ROOT, TINY, stripes, write_classes
from tests.support import Project

pytestmark = pytest.mark.xdist_group("kedro")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("kedro") / "project")


def test_the_pretrain_pipeline_works_first_and_the_full_run_reuses_it(project):
    project.set("local", "pretrain.epochs=3")
    assert "Pretraining on cpu in float32: up to 12 steps" in project.run(
        "kedro run --pipeline pretrain"
    )
    encoder = project.weights()
    output = project.run("kedro run")
    assert "nothing to train" in output
    assert output.index("ready to use") < output.index("extract_untrained_features took")
    assert project.weights() == encoder
    assert output.rstrip().endswith("data/08_reporting/default/report.html")

    metrics = project.metrics()
    assert (metrics["train"]["right"] + metrics["train"]["wrong"]) == 33
    assert metrics["test"]["error_rate"] == metrics["test"]["wrong"] / 9
    assert (
        min(metrics["untrained"]["accuracy"], metrics["svm"]["cv_accuracy"], metrics["svm"]["c"])
        > 0
    )
    used = json.loads((project.root / "data/08_reporting/default/settings.json").read_text())
    assert (used["pretrain"]["epochs"], used["pretrain"]["batch_size"]) == (3, 8)


def test_the_demo_is_accurate_and_the_notebook_and_viz_read_it(tmp_path):
    project = Project(tmp_path / "project")
    (project.root / "conf/base/parameters.yml").write_text(
        (ROOT / "conf/base/parameters.yml").read_text()
    )
    project.run("kedro run --env demo")
    accuracy = project.metrics("demo")["test"]["accuracy"]
    assert accuracy >= 0.95
    assert {path.name for path in project.root.glob("data/0[2-8]*/*")} == {"demo"}

    notebook = nbformat.read(ROOT / "notebooks/explore.ipynb", as_version=4)
    (project.root / "notebooks").mkdir()
    NotebookClient(notebook, resources={"metadata": {"path": project.root / "notebooks"}}).execute()
    assert str(accuracy) in str([cell.get("outputs") for cell in notebook.cells])

    # Unlike `kedro viz run`, this does not look for a newer version of itself.
    project.run("kedro viz build --include-previews", env={"KEDRO_ENV": "demo"})
    graph = json.loads((project.root / "build/api/main").read_text())
    assert graph["layers"] == [
        "source",
        "images",
        "encoder",
        "features",
        "classifier",
        "evaluation",
        "reporting",
    ]
    previews = {
        node["name"]: json.loads((project.root / "build/api/nodes" / node["id"]).read_text()).get(
            "preview"
        )
        for node in graph["nodes"]
    }
    assert {
        "source",
        "read_images",
        "pretrain_encoder",
        "search_c",
        "fit_svm",
        "evaluate",
    } <= previews.keys()
    assert str(accuracy) in previews["metrics"]
    assert previews["search_plot"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--params pretrain.epoch=1", "pretrain.epoch is not a setting"),
        ("--params svm.folds=1", "svm.folds is 1"),
        ("--env dmeo", "no recipe 'dmeo'"),
        ("--params data.source=nowhere", "nowhere does not exist"),
        ("--env broken", "conf/broken"),
    ],
)
def test_a_mistake_stops_the_run_in_a_few_lines(project, arguments, expected):
    (project.root / "conf/broken").mkdir(exist_ok=True)
    (project.root / "conf/broken/parameters.yml").write_text("pretrain:\n\tepochs: 1\n")
    output = project.run(f"kedro run {arguments}", fails=True)
    assert expected in output
    assert len(output.splitlines()) <= 4


def test_labels_are_checked_before_pretraining(tmp_path):
    project = Project(tmp_path / "project")
    for name in ("bird", "cat"):
        (project.root / "data/01_raw/photos" / name).rename(tmp_path / name)
    (tmp_path / "cat").rename(project.root / "data/01_raw/photos/unlabelled")
    assert "only one class, 'dog'" in project.run("kedro run", fails=True)
    assert project.saved_step() == -1


def test_a_model_without_labels_gains_a_classifier_and_never_loses_it(tmp_path):
    project = Project(tmp_path / "project")
    photos = project.root / "data/01_raw/photos"
    hidden = photos.rename(tmp_path / "sorted")
    shutil.copytree(hidden, photos / "unlabelled")
    assert "no labels were found" in project.run("kedro run")
    weights = project.weights()

    (photos / "unlabelled").rename(tmp_path / "unsorted")
    shutil.copytree(hidden, photos, dirs_exist_ok=True)
    output = project.run("kedro run")
    assert "nothing to train" in output
    assert "there are no test images" in output
    assert project.metrics()["cross_validation"]["right"] > 35
    assert (project.weights(), project.published().predict(stripes(2, 99))) == (weights, ["dog"])

    published = project.published().fingerprint
    assert "stays as it is" in project.run("kedro run --pipeline pretrain --params seed=1")
    assert (
        barlow.load(project.root / "data/03_primary/default").encoder.weights_fingerprint != weights
    )
    shutil.rmtree(photos)
    shutil.copytree(hidden, photos / "unlabelled")
    assert "would erase" in project.run("kedro run", fails=True)
    assert project.published().fingerprint == published == project.metrics()["model"]


_OWN_PIPELINE = """
from kedro.pipeline import Node, Pipeline


def create_pipeline():
    count = lambda labels, options: print("Counted", options["times"] * len(labels.train))
    return Pipeline([Node(count, ["labels", "params:counting"], None, name="count")])
"""


def test_a_kedro_users_habits_work_in_a_project_that_train_made(tmp_path):
    (tmp_path / "project").mkdir()
    project, photos = Project(tmp_path / "project"), write_classes(tmp_path / "photos")
    options = ["--start-from=scratch", *(f"--set={each}" for each in TINY)]
    project.run(["barlow", "train", photos, *options])
    output = project.run("kedro run --env photos --from-nodes search_c --params svm.folds=2")
    assert "search_c took" in output
    assert "read_images" not in output

    project.run("kedro pipeline create counting")
    (project.root / "barlow/pipelines/counting/pipeline.py").write_text(_OWN_PIPELINE)
    (project.root / "conf/base/parameters_counting.yml").write_text(
        "counting: {times: 2}\nspare: 1"
    )
    assert "Counted 48" in project.run("kedro run --env photos --pipeline counting")
    project.run("barlow dvc photos")
    assert "--nodes count" in (project.root / "conf/photos/dvc.yaml").read_text()

    script = "print('Found', catalog.load('model').classes, len(pipelines['counting'].nodes))\n"
    shell = project.start("kedro ipython --env photos", {"IPYTHONDIR": str(tmp_path)}, stdin=PIPE)
    assert "Found ['bird', 'cat', 'dog'] 1" in shell.communicate(script, timeout=200)[0]


@pytest.mark.parametrize(("recipe", "size"), [("lightning", 224), ("dlib", 32)])
def test_the_published_recipes_reach_their_metrics(project, recipe, size):
    short = "pretrain.epochs=1,pretrain.batch_size=8,pretrain.network.width=16"
    project.run(f"kedro run --env {recipe} --params {short},data.image_size={size}")
    assert project.metrics(recipe)["train"]["right"] > 11
    assert project.metrics(recipe)["features"]["count"] == {"lightning": 128, "dlib": 512}[recipe]


def test_building_the_pipelines_imports_no_pytorch():
    """DVC would wait for it at every stage."""
    code = (
        "import sys; from kedro.framework.project import configure_project;"
        "configure_project('barlow'); from barlow.project.stages import find_stages;"
        "assert find_stages(); sys.exit('torch' in sys.modules)"
    )
    assert run([sys.executable, "-c", code], check=False).returncode == 0
