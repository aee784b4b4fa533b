"""Starting from timm's networks. Only the smallest has real weights; the others' are random."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file
from sklearn.datasets import load_digits
from torchvision.transforms.functional import normalize

import barlow
from barlow import BarlowClassifier, BarlowError, BarlowTwins
from barlow.config import Readout, merged
from barlow.encoder.embedding import Embedder
from barlow.encoder.export import export_weights
from barlow.export import export_onnx
from barlow.images.survey import Survey
from barlow.project.config_loader import RecipeConfigLoader
from barlow.project.recipes import write_recipe
from barlow.project.workspace import Workspace
from barlow.project.yaml_files import read_yaml
from barlow.starts import DEFAULT_START, settings_for_start
from tests.pictures import stripes, write_classes
from tests.support import Project

pytestmark = pytest.mark.xdist_group("starts")
RESNET, DINO = "test_resnet.r160_in1k", DEFAULT_START.removeprefix("timm/")
LABELS = np.arange(12) % 3
PIXELS = np.stack([stripes(label, row, 56) for row, label in enumerate(LABELS)])
SHORT = {
    "pretrain": {"steps": 2, "batch_size": 4, "precision": "float32", "augment": {"scale": 0.5}},
    "readout": {"precision": "float32", "scale": 1},
    "svm.max_trials": 3,
}


@pytest.fixture(scope="module")
def random_weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")

    def file_of(name):
        if not (path := folder / f"{name}.safetensors").exists():
            torch.manual_seed(0)
            weights = timm.create_model(name).state_dict()
            # They start near zero, which would hide every block's work.
            scales = {
                key: torch.ones_like(value) for key, value in weights.items() if "gamma" in key
            }
            save_file(weights | scales, path)
        return path

    return file_of


def started(name, file, kind=BarlowTwins, changes=None, **options):
    settings = merged(SHORT, {"pretrain.start_weights": str(file)}, changes or {})
    return kind(f"timm/{name}", settings=settings, device="cpu", **options)


def last_stage_mean(name, weights):
    """By timm alone."""
    options = {"dynamic_img_size": True} if name == DINO else {}
    model = timm.create_model(name, num_classes=0, **options).eval()
    assert not model.load_state_dict(weights, strict=False).missing_keys
    config = model.pretrained_cfg
    images = normalize(
        torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255, config["mean"], config["std"]
    )
    with torch.no_grad():
        found = model.forward_features(images)
    return (found[:, 1:].mean(1) if name == DINO else found.mean((2, 3))).numpy()


def cache_with(folder, name, file):
    repository = folder / f"models--timm--{name}"
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (snapshot / "model.safetensors").symlink_to(file)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    return str(folder)


@pytest.mark.parametrize(
    "name", [RESNET, "test_convnext.r160_in1k", "test_efficientnet.r160_in1k", DINO]
)
def test_an_adapted_network_and_its_start_compute_what_timm_does(name, random_weights, tmp_path):
    file = random_weights(name)
    twins = started(name, shutil.copy(file, tmp_path / "copy.safetensors")).fit(PIXELS)
    twins.save(tmp_path / "model")
    (tmp_path / "copy.safetensors").unlink()
    model = barlow.load(tmp_path / "model")
    encoder = model.encoder
    assert encoder.architecture.revision.startswith("sha256:")

    export_weights(encoder, tmp_path)
    adapted, start = load_file(tmp_path / f"{name}.safetensors"), load_file(file)
    changed = [key for key, value in adapted.items() if not torch.equal(value, start[key])]
    assert 0 < len(changed) < 0.8 * len(adapted)
    assert not any("stem" in key or "embed" in key or key.startswith("bn1") for key in changed)
    if "efficientnet" not in name:  # whose features lie beyond its last stage
        for which, weights in (("adapted", adapted), ("start", start)):
            pooled = Readout(scale=1, grids=[1], mirror=False, encoders=which, precision="float32")
            found = Embedder(encoder.with_readout(pooled), "cpu")(PIXELS)
            np.testing.assert_allclose(found, last_stage_mean(name, weights), atol=2e-3)

    # Embedding skips the stages that the two share, and the extractor by itself does not.
    features = model.embed(PIXELS)
    np.testing.assert_allclose(features, encoder.extractor()(torch.tensor(PIXELS)), atol=1e-3)


@pytest.mark.parametrize("name", ["test_convnext.r160_in1k", "test_vit.r160_in1k"])
def test_onnx_gives_both_encoders_features(name, random_weights, tmp_path):
    model = started(name, random_weights(name), changes={"readout.colour": True}).fit(PIXELS).model_
    assert model.encoder.readout.encoders == "both"
    export_onnx(model.encoder, None, tmp_path / "model.onnx")
    [features] = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"pixels": PIXELS})
    np.testing.assert_allclose(features, model.embed(PIXELS), atol=2e-3)


def test_real_weights_give_timms_features_and_a_good_classifier(real_weights):
    values, labels = (part[:300] for part in load_digits(return_X_y=True))
    pixels = (values.reshape(-1, 8, 8) * 255 / 16).astype(np.uint8)
    twins = started(RESNET, real_weights, epochs=0, image_size=56).fit(pixels[:2])
    expected = last_stage_mean(RESNET, load_file(real_weights))
    pooled = Readout(scale=1, grids=[1], mirror=False, precision="float32")
    found = Embedder(twins.model_.encoder.with_readout(pooled), "cpu")(PIXELS)
    np.testing.assert_allclose(found, expected, atol=1e-3)
    classifier = started(RESNET, real_weights, BarlowClassifier, image_size=56)
    assert classifier.fit(pixels[:150], labels[:150]).score(pixels[150:], labels[150:]) > 0.8


def test_the_default_start_and_its_settings_follow_from_the_images(
    random_weights, tmp_path, monkeypatch
):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", cache_with(tmp_path, DINO, random_weights(DINO)))
    few, many = (
        settings_for_start({}, tmp_path, lambda found=found: found, choose=True)
        for found in (Survey(100, [(4000, 3000)]), Survey(5000, [(64, 64)]))
    )
    assert (few["pretrain"]["start_from"], few["pretrain"]["start_revision"]) == (
        DEFAULT_START,
        "a" * 40,
    )
    assert (few["data"]["image_size"], many["data"]["image_size"]) == (224, 64)
    assert few["pretrain"]["steps"] < many["pretrain"]["steps"]
    for asked in ({"start_from": "scratch"}, {"network": {"backbone": "resnet18"}}):
        assert settings_for_start({"pretrain": asked}, tmp_path, None, choose=True) == {}


def test_offline_the_default_is_scratch_and_says_why(caplog):
    twins = BarlowTwins(epochs=1, device="cpu").fit(PIXELS)
    assert twins.model_.encoder.architecture.backbone == "convnet"
    assert "neither cached nor within reach" in twins.settings_.note
    assert twins.settings_.note in caplog.text


@pytest.mark.parametrize(
    ("start", "weights", "message"),
    [
        ("resnet18.a1_in1", None, "Did you mean timm/resnet18.a1_in1k"),
        ("hf-hub:someone/code", None, "no pretrained network"),
        ("resnet18", None, "Could not download"),
        (RESNET, "test_vit.r160_in1k", "does not hold the weights"),
        ("levit_128s", "levit_128s", "cannot be used"),
    ],
)
def test_a_start_that_cannot_be_had_or_used_is_refused(start, weights, message, random_weights):
    settings = {"pretrain.start_weights": weights and str(random_weights(weights))}
    with pytest.raises(BarlowError, match=message) as error:
        BarlowTwins(f"timm/{start}", settings=settings).fit(PIXELS)
    assert len(str(error.value).splitlines()) == 1


def test_a_recipe_records_its_start_trains_on_two_devices_and_refits_offline(
    random_weights, tmp_path
):
    (tmp_path / "project").mkdir()
    project, photos = Project(tmp_path / "project"), write_classes(tmp_path / "photos")
    cache = {"HF_HUB_CACHE": cache_with(tmp_path / "cache", RESNET, random_weights(RESNET))}
    changes = ["--set=pretrain={steps: 3, batch_size: 8, devices: 2}", "--set=svm.max_trials=3"]
    output = project.run(
        ["barlow", "train", photos, "--start-from=timm/test_resnet", *changes], env=cache
    )
    assert "3 steps of 8 images, in 2 processes" in output
    assert "Starting encoder" in output
    recipe = read_yaml(project.root / "conf/photos/parameters.yml")["pretrain"]
    assert (recipe["start_from"], recipe["start_revision"]) == (f"timm/{RESNET}", "a" * 40)
    metrics = project.metrics("photos")
    assert metrics["start"]["right"] + metrics["start"]["wrong"] == 6

    (photos / "cat/0.png").rename(photos / "cat/renamed.png")
    assert "nothing to train" in project.run(["barlow", "train", photos])
    project.run(
        [
            "barlow",
            "train",
            photos,
            "--start-from=scratch",
            "--set=pretrain.devices=1",
            "--epochs=1",
        ]
    )
    used = json.loads((project.root / "data/08_reporting/photos/settings.json").read_text())
    assert (used["pretrain"]["optimiser"], used["readout"]["grids"]) == ("muon", [2, 2, 2, 2])


def test_a_recipes_own_settings_outlast_a_new_size_but_not_a_new_start(random_weights, tmp_path):
    workspace = Workspace(Project(tmp_path / "project").root, "mine")
    source = {"data.source": "./data/01_raw/photos"}

    def settings_after(options):
        write_recipe(workspace, None, source | options)
        return RecipeConfigLoader(workspace.root / "conf", "mine").settings()

    start = {"start_from": f"timm/{RESNET}", "start_weights": str(random_weights(RESNET))}
    first = settings_after({"pretrain": start | {"epochs": 3, "learning_rate": 1e-5}})
    resized = settings_after({"data.image_size": 64})
    assert (resized.pretrain.learning_rate, resized.pretrain.epochs) == (1e-5, 3)
    assert 64 * resized.readout.scale == 32 * first.readout.scale
    assert settings_after({"pretrain.steps": 7}).pretrain.steps == 7
    assert "epochs" not in read_yaml(workspace.conf / "parameters.yml")["pretrain"]
    assert settings_after({"pretrain.start_from": "scratch"}).pretrain.learning_rate == 0.05
