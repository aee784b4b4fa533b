"""`barlow train`, and the model that it leaves."""

import csv
import io
import json
import resource
import shutil
import sys

import numpy as np
import onnxruntime
import pytest
import torch
import torchvision
from PIL import Image
from safetensors.torch import load_file

import barlow
from barlow.core.errors import BarlowError
from barlow.encoder.encoder import Encoder
from barlow.encoder.export import export_torchvision
from barlow.encoder.network import to_unit_range
from barlow.features import Features
from barlow.model import Model
from tests.pictures import save_image, stripes
from tests.support import Project, encoder_of, image_set, job_with

pytestmark = pytest.mark.xdist_group("own images")
CLASSES = ("=1+1", "café", "dog")
TOLERANCE = 1e-3


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("own") / "project")
    project.photos = project.root.parent / "My ${pets}"
    for label, name in enumerate(CLASSES):
        for number in range(10):
            save_image(
                project.photos / name / f"{number}.jpg",
                stripes(label, number, 200)[: 120 + 8 * number],
            )
    project.run(
        [
            "barlow",
            "train",
            project.photos,
            "--start-from=scratch",
            "--image-size",
            "48",
            "--epochs",
            "3",
            "--set",
            "readout.mirror=false",
        ]
    )
    project.model = project.root / "data/06_models/my-pets"
    return project


def table(text):
    return list(csv.DictReader(io.StringIO(text)))


def test_the_folder_alone_predicts_as_the_pipeline_did(project, tmp_path):
    model = barlow.load(shutil.copytree(project.model, tmp_path / "model"))
    features = Features.load(f"{project.root}/data/04_feature/my-pets/test.safetensors")
    paths = [project.photos / name for name in features.ids]
    np.testing.assert_allclose(model.embed(paths), features.values, atol=TOLERANCE)
    reported = table((project.root / "data/08_reporting/my-pets/predictions.csv").read_text())
    by_image = {row["image"].lstrip("'"): row["predicted"].lstrip("'") for row in reported}
    expected = [by_image[name] for name in features.ids]
    assert model.predict(paths) == model.predict([Image.open(path) for path in paths]) == expected
    assert (
        model.predict(np.asarray(Image.open(paths[0])))
        == model.predict(str(paths[0]))
        == expected[:1]
    )
    assert model.classes == list(CLASSES)
    assert model.embed([]).shape == (0, features.values.shape[1])
    assert any(name.startswith("projector.") for name in model.encoder.weights)
    for bad, message in (
        ("absent.png", "absent.png"),
        (np.zeros((1, 9, 9, 7), np.uint8), "bands"),
        (np.zeros((3, 9, 9), np.uint8), "height, width, channels"),
    ):
        with pytest.raises(BarlowError, match=message):
            model.predict(bad)


def test_the_commands_agree_with_python_and_import_no_kedro(project, tmp_path):
    barlow_command = [sys.executable, "-X", "importtime", "-m", "barlow"]
    imports = project.run(
        [*barlow_command, "predict", project.model, project.photos, "-o", tmp_path / "out.csv"]
    )
    assert " torch\n" in imports
    assert not any(
        f" {name}\n" in imports for name in ("kedro", "sklearn", "torchvision", "torch._dynamo")
    )
    rows, model = table((tmp_path / "out.csv").read_text()), barlow.load(project.model)
    files = [row["file"] for row in rows]
    assert [row["class"] for row in rows] == [
        name.replace("=", "'=") for name in model.predict(files)
    ]
    assert len(rows) == 30

    (bad := tmp_path / "bad.png").write_text("text")
    embed = ["barlow", "embed", project.model, bad, project.photos, "-o", tmp_path / "out.npz"]
    assert "bad.png" in project.run(embed, fails=True)
    assert "Skipped 1" in project.run([*embed, "--skip-unreadable"])
    with np.load(tmp_path / "out.npz") as saved:
        assert saved["files"].tolist() == files
        np.testing.assert_allclose(saved["features"], model.embed(files), atol=TOLERANCE)
    assert " torch\n" not in project.run([*barlow_command, "--help"])


def test_onnx_gives_the_models_features_and_classes(project):
    project.run(["barlow", "export", project.model])
    path = project.root / "my-pets-export/model.onnx"
    session, model = onnxruntime.InferenceSession(path), barlow.load(project.model)
    pixels = np.stack([stripes(label % 3, label, 48) for label in range(7)])
    features, scores = session.run(["features", "scores"], {"pixels": pixels})
    np.testing.assert_allclose(features, model.embed(pixels), atol=TOLERANCE)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert [classes[best] for best in scores.argmax(1)] == model.predict(pixels)
    assert sys.prefix.encode() not in path.read_bytes()


def test_resnet_weights_load_into_torchvision_as_documented(tmp_path):
    network = job_with("pretrain.network.width=64", recipe="lightning").untrained_network()
    encoder, pixels = encoder_of(network), torch.tensor(image_set(3).pixels)
    export_torchvision(encoder, tmp_path / "resnet18.safetensors")

    resnet = torchvision.models.resnet18()
    resnet.fc = torch.nn.Identity()
    resnet.conv1 = torch.nn.Conv2d(3, 64, 3, padding=1, bias=False)
    resnet.maxpool = torch.nn.Identity()
    resnet.load_state_dict(load_file(tmp_path / "resnet18.safetensors"))
    images = torchvision.transforms.Normalize([125.3, 123.0, 113.9], [63.0, 62.1, 66.7])(
        255 * to_unit_range(pixels)
    )
    torch.testing.assert_close(
        resnet.eval()(images), encoder.extractor()(pixels), atol=1e-4, rtol=1e-4
    )


def test_a_classifier_is_never_used_with_another_encoder(project):
    other = Encoder.load(project.root / "data/03_primary/my-pets/untrained_encoder.safetensors")
    with pytest.raises(BarlowError, match="another encoder"):
        Model(other, barlow.load(project.model).classifier).predict(stripes(0, 0))


def test_a_full_disk_leaves_the_earlier_model(project, tmp_path):
    folder = shutil.copytree(project.model, tmp_path / "model")
    model, limits = barlow.load(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(BarlowError, match="Free some disk space"):
            Model(model.encoder, None).save(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert barlow.load(folder).fingerprint == model.fingerprint


def test_the_estimator_gives_the_pipelines_model(project):
    train = Features.load(project.root / "data/04_feature/my-pets/train.safetensors")
    settings = json.loads((project.root / "data/08_reporting/my-pets/settings.json").read_text())
    names = sorted(train.ids)
    estimator = barlow.BarlowClassifier("scratch", settings=settings).fit(
        [project.photos / name for name in names], [name.split("/")[0] for name in names]
    )
    assert estimator.model_.fingerprint == barlow.load(project.model).fingerprint


def test_a_recipe_is_never_taken_over_or_left_invalid(project):
    other, train = project.root / "data/01_raw/photos", ["barlow", "train"]
    assert "for other images" in project.run([*train, other, "--name", "my-pets"], fails=True)
    assert "barlow's own" in project.run([*train, other, "--name", "demo"], fails=True)
    assert "cannot name" in project.run([*train, other, "--name", "a;b"], fails=True)
    assert "image_size is 8" in project.run([*train, other, "--image-size", "8"], fails=True)
    assert not (project.root / "conf/photos").exists()
    recipe = (project.root / "conf/my-pets/parameters.yml").read_text()
    assert "own model" in project.run(
        [*train, project.photos, "--start-from", project.model], fails=True
    )
    assert (project.root / "conf/my-pets/parameters.yml").read_text() == recipe


def test_a_recipe_keeps_its_comments_and_errors_name_the_option_once(project, tmp_path):
    (tmp_path / "bad.png").write_text("text")
    save_image(tmp_path / "good.png", stripes(0, 0))
    recipe = project.root / "conf/notes/parameters.yml"
    project.set("notes", f"data.source={tmp_path}")
    recipe.write_text(recipe.read_text() + "# Mine.\nsvm:\n  folds: 2  # few images\n")
    output = project.run(
        ["barlow", "train", tmp_path, "--name=notes", "--set=svm.max_trials=7"], fails=True
    )
    assert output.count("bad.png") == output.count("--skip-unreadable") == 1
    assert all(text in recipe.read_text() for text in ("# Mine.", "# few images", "max_trials: 7"))
    shutil.rmtree(recipe.parent)


def test_an_encoder_is_evaluated_on_unlabelled_images_and_dvc_takes_the_recipe(project):
    start = ["--start-from", project.model, "--epochs", "0"]
    output = project.run(["barlow", "train", project.photos / "dog", *start])
    assert "no labels were found" in output
    assert (
        Features.load(project.root / "data/04_feature/dog/train.safetensors").values.shape[0] == 10
    )
    assert project.weights("dog") == project.weights("my-pets")
    with pytest.raises(BarlowError, match="no classifier"):
        barlow.load(project.root / "data/06_models/dog").predict(stripes(0, 0))
    project.commit()
    assert "10 training images" in project.run("dvc repro conf/dog/dvc.yaml:ingest")
