"""The loop from an unlabelled folder to a classifier, and what can then be asked of it."""

import csv
import io
import json
import shutil
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace

import numpy as np
import onnxruntime
import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import sync_playwright

import barlow
from barlow.commands import commands
from barlow.core.errors import BarlowError
from barlow.encoder.embedding import Embedder
from barlow.export import export_onnx
from barlow.images.imageset import Labels
from barlow.model import Model
from barlow.project import creation
from barlow.reporting import labelling_page
from tests.pictures import TINY, save_image, stripes

pytestmark = pytest.mark.xdist_group("labelling")
CLASSES = ["<b>cat</b>", '=dog, "big"', "猫"]
MODEL = "data/06_models/photos"
NOISE = np.random.default_rng(0).integers(0, 2, (32, 32, 3), np.uint8) * 255


def run(root, *arguments):
    with chdir(root):
        result = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def table(path):
    return rows_of(path.read_text(encoding="utf-8"))


def write_table(path, labels):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("file", "label"), *labels.items()])
    return path


def truth(file):
    return CLASSES[int(file.removesuffix(".png")[-3:]) % 3]


def train(root, *arguments):
    command = ["barlow", "train", "photos", *map(str, arguments)]
    done = subprocess.run(command, cwd=root, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def label_on_the_page(page_path, files, saved):
    """By typing, by key and by click, with a mistake, a skip and a reload on the way."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests, errors = browser.new_context(offline=True).new_page(), [], []
        tab.on("request", lambda request: requests.append(request.url))
        tab.on("pageerror", errors.append)
        tab.on("dialog", lambda dialog: dialog.accept())
        tab.goto(page_path.as_uri())
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth == 48)")
        typed = []
        for place, file in enumerate(files[:-1]):
            assert tab.inner_text("#name") == f"{place + 1}. {file}"
            if (name := truth(file)) not in typed:
                typed.append(name)
                tab.click("#new")
                tab.keyboard.type(name + "\n")
            elif place % 2:
                tab.keyboard.press(str(typed.index(name) + 1))
            else:
                tab.locator("#classes button").nth(typed.index(name)).click()
        for key in ("1", "Backspace"):
            tab.keyboard.press(key)
        tab.reload()
        assert tab.inner_text("#progress") == f"{len(files) - 1} of {len(files)} labelled"
        assert tab.locator("#all span").all_inner_texts() == [*map(truth, files[:-1]), ""]
        tab.set_viewport_size({"width": 390, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= 390
        with tab.expect_download() as download:
            tab.click("#save")
        download.value.save_as(saved)
        assert {url for url in requests if url[:5] not in ("data:", "blob:")} == {
            page_path.as_uri()
        }
        assert not errors


@pytest.fixture(scope="module")
def loop(tmp_path_factory):
    """A project after two rounds, both saved as Downloads/next.csv, and their labels."""
    root, saved = tmp_path_factory.mktemp("loop"), tmp_path_factory.mktemp("Downloads") / "next.csv"
    for number in range(150):
        name = f"=<img src=x onerror=oops()>, é {number:03}.png"
        save_image(root / "photos" / name, stripes(number % 3, number, 48)[:40])
    settings = [f"--set={each}" for each in (*TINY, "svm.max_trials=3")]
    train(root, "--start-from", "scratch", "--image-size", 32, *settings)
    weights = barlow.load(root / MODEL).encoder.weights_fingerprint

    run(root, "suggest", MODEL, "photos", "-n", 13)
    first = [row["file"].removeprefix("'") for row in table(root / "next.csv")]
    if shutil.which("chromium"):
        label_on_the_page(root / "next.html", first, saved)
    else:
        write_table(saved, {file: truth(file) for file in first[:-1]})
    assert "'=dog" in saved.read_text(encoding="utf-8") or not shutil.which("chromium")
    with pytest.MonkeyPatch.context() as patch:  # one refit, after both rounds, is enough
        patch.setattr(creation, "bootstrap", lambda root: None)
        patch.setattr(creation, "run_recipe", lambda root, recipe: None)
        run(root, "train", "photos", "--labels", saved)

    run(root, "suggest", MODEL, "photos", "-n", 9, "-o", "next.csv")
    second = [row["file"].removeprefix("'") for row in table(root / "next.csv")]
    output = train(root, "--labels", write_table(saved, {file: truth(file) for file in second}))
    saved.unlink()
    assert barlow.load(root / MODEL).encoder.weights_fingerprint == weights
    return root, {file: truth(file) for file in first[:-1] + second}, output


def photos(root):
    return sorted((root / "photos").iterdir())


def test_two_rounds_add_up_to_a_classifier(loop):
    root, labels, output = loop
    used = Labels.load(root / "data/02_intermediate/photos/labels.safetensors").train
    assert {used.ids[row]: used.class_of(row) for row in np.flatnonzero(used.labels >= 0)} == labels
    assert len(labels) == 21
    assert "Self-training" in output
    predicted = barlow.load(root / MODEL).predict(photos(root))
    assert np.mean(np.array(predicted) == [truth(path.name) for path in photos(root)]) > 0.9
    listed = run(root, "inspect", "photos", "-o", "images.csv")
    assert "150 training images (129 unlabelled), 0 test images" in listed


def test_features_are_not_computed_again_and_a_copied_model_agrees(loop, tmp_path, monkeypatch):
    root, labels, _ = loop
    shutil.copytree(root / MODEL, tmp_path / "model")
    run(tmp_path, "suggest", "model", root / "photos", "-n", 5)
    positions = barlow.load(tmp_path / "model").suggest(photos(root), 5)
    monkeypatch.setattr(Embedder, "parts", None)
    run(root, "suggest", MODEL, "photos", "-n", 5, "-o", tmp_path / "inside.csv")
    chosen = [row["file"][1:] for row in table(tmp_path / "inside.csv")]
    assert table(tmp_path / "next.csv") == table(tmp_path / "inside.csv")
    assert chosen == [photos(root)[at].name for at in positions]
    assert "no more are left" in run(root, "suggest", MODEL, "photos", "-n", 500, "-o", "all.csv")
    assert not {row["file"][1:] for row in table(root / "all.csv")} & labels.keys()


def test_test_images_and_relatives_are_never_suggested(loop, tmp_path):
    for number in range(12):
        save_image(
            tmp_path / f"new/{'test' if number < 4 else 'train'}/{number}.png", stripes(0, number)
        )
    groups = {f"{number}.png": number // 2 for number in range(12)}
    lines = [f"{file},{group},{'a' * (file == '4.png')}\n" for file, group in groups.items()]
    (tmp_path / "groups.csv").write_text("".join(["file,tile,label\n", *lines]), encoding="utf-8")
    options = "--labels", "groups.csv", "--group-column", "tile"
    run(tmp_path, "suggest", loop[0] / MODEL, "new", *options)
    assert sorted(groups[row["file"][6:]] for row in table(tmp_path / "next.csv")) == [3, 4, 5]


def test_labels_are_never_overwritten(loop, tmp_path):
    root, _, _ = loop
    model, source, mine = root / MODEL, root / "photos", tmp_path / "next.csv"
    mine.write_bytes(content := b"file,label\na.png,\nb.png,cat\n")
    for command in ("suggest", "audit", "predict", "embed"):
        with pytest.raises(BarlowError, match="may hold your labels"):
            run(tmp_path, command, model, source, "-o", mine)
    assert "next-2.html" in run(tmp_path, "suggest", model, source, "-n", 2)
    assert mine.read_bytes() == content
    run(tmp_path, "predict", model, source, "-o", "fixed.csv")
    with pytest.raises(BarlowError, match="may hold your labels"):
        run(tmp_path, "audit", model, source, "--labels", "fixed.csv", "-o", "fixed.csv")


def test_confidence_is_the_same_in_python_the_command_and_onnx(loop, tmp_path):
    model, images = barlow.load(loop[0] / MODEL), [*photos(loop[0])[:5], tmp_path / "noise.png"]
    save_image(images[-1], NOISE)
    rows, chances = rows_of(run(loop[0], "predict", MODEL, *images)), model.predict_proba(images)
    assert list(rows[0]) == ["file", "class", "confidence", "unfamiliar"]
    assert [model.classes[at] for at in chances.argmax(1)] == model.predict(images)
    np.testing.assert_allclose([float(row["confidence"]) for row in rows], chances.max(1), 1e-5)
    assert [row["unfamiliar"] for row in rows] == ["false"] * 5 + ["true"]

    export_onnx(model.encoder, model.classifier, tmp_path / "model.onnx")
    pixels = np.stack([Image.open(path).resize((32, 32)) for path in images])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported, unfamiliarity = session.run(["probabilities", "unfamiliarity"], {"pixels": pixels})
    np.testing.assert_allclose(exported, chances, atol=1e-3)
    assert (unfamiliarity > 1).tolist() == [False] * 5 + [True]

    old = Model(model.encoder, replace(model.classifier, temperature=None, familiar=None))
    old.save(tmp_path / "old")
    [row] = rows_of(run(tmp_path, "predict", "old", images[0]))
    assert list(row.values())[1:] == [rows[0]["class"], "", ""]


def test_a_model_answers_without_kedro_or_scikit_learn(loop):
    root = loop[0]
    code = (
        "import sys; from barlow.commands import commands\n"
        "for words in ('predict', 'suggest'):\n"
        f"    commands([words, '{MODEL}', 'photos', '-o', words + '.csv'], standalone_mode=False)\n"
        "sys.exit(str({'kedro', 'scipy', 'sklearn'} & sys.modules.keys() or '') or 0)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=root, check=True)


def test_audit_similar_and_evaluate_on_new_images(loop, tmp_path):
    root, model = loop[0], loop[0] / MODEL
    for number in range(300, 360):
        save_image(tmp_path / f"new/{number}.png", stripes(number % 3, number, 48)[:40])
    labels = {path.name: truth(path.name) for path in sorted((tmp_path / "new").iterdir())}
    shutil.copy(tmp_path / "new/301.png", tmp_path / "new/copy.png")
    shutil.copy(photos(root)[0], tmp_path / "new/seen.png")
    save_image(tmp_path / "new/noise.png", NOISE)
    labels |= {"300.png": CLASSES[1], "seen.png": CLASSES[0], "noise.png": "static"}
    given = "new", "--labels", write_table(tmp_path / "labels.csv", labels)
    files, loaded = sorted((tmp_path / "new").iterdir()), barlow.load(model)
    names = [labels.get(path.name) for path in files]

    found = rows_of(run(tmp_path, "audit", model, *given))
    worst = {row["problem"]: row for row in reversed(found)}
    assert (worst["label"]["file"], worst["label"]["likelier_class"]) == ("300.png", CLASSES[0])
    assert (worst["duplicate"]["file"], worst["duplicate"]["copy_of"]) == ("copy.png", "301.png")
    assert worst["outlier"]["file"] == "noise.png"
    assert [row["score"] for row in found] == sorted((row["score"] for row in found), reverse=True)
    assert [files[each.image].name for each in loaded.audit(files, names)] == [
        row["file"] for row in found
    ]

    features = loaded.embed(files)
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    nearest = [files[at].name for at in np.argsort(-features @ features[2])[:4]]
    alike = rows_of(run(tmp_path, "similar", model, files[2], "new", "-n", 3))
    assert [row["file"] for row in alike] == nearest[1:]
    assert [files[at].name for at, _ in loaded.similar(files[2], files, 4)] == nearest

    said = run(tmp_path, "evaluate", model, *given, "-o", "metrics.json")
    metrics = json.loads((tmp_path / "metrics.json").read_bytes())
    right = sum(a == b for a, b in zip(loaded.predict(files), names, strict=True))
    assert metrics["test"] == loaded.evaluate(files, names)["test"]
    assert metrics["test"]["accuracy"] == right / 61
    assert metrics["test_without_leaks"]["accuracy"] == (right - 1) / 60
    assert (metrics["trained_on"], metrics["unknown_classes"]) == (["seen.png"], {"static": 1})
    assert all(text in said for text in ("seen.png", "static (1)", f"{right / 61:.2%}"))


def test_bad_input_gets_a_short_error(loop):
    root, model = loop[0], barlow.load(loop[0] / MODEL)
    two = photos(root)[:2]
    for call, message in (
        (lambda: model.suggest(two, 0), "whole number"),
        (lambda: model.suggest(two, 1, ["a", "b"]), "Nothing is left to label"),
        (lambda: model.audit(two, ["a"]), "2 images and 1 labels"),
        (lambda: model.audit([]), "no images"),
        (lambda: model.similar(two, two), "Give one"),
        (lambda: model.evaluate(two, [None, None]), "No image has a label"),
        (lambda: model.evaluate(two, ["a", "b"]), "none of these images' classes"),
        (lambda: run(root, "audit", MODEL, "absent"), "does not exist"),
        (lambda: run(root, "suggest", MODEL, "photos", "-o", "next.txt"), "must end in .csv"),
    ):
        with pytest.raises(BarlowError, match=message):
            call()
    assert model.audit(two[:1], ["a"]) == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_typing_labels_nothing_and_classes_keep_their_keys_in_the_next_round(tmp_path):
    names, page = [*"lkjihgfedcba"], tmp_path / "next.html"

    def open_round(files, classes):
        pictures = [Image.new("RGB", (8, 8))] * len(files)
        html = labelling_page.render(files, pictures, classes, "next.csv", "barlow train photos")
        page.write_bytes(html.encode())
        tab.goto(page.as_uri())

    with sync_playwright() as playwright:
        tab = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        tab.on("dialog", lambda dialog: dialog.accept())
        open_round([f"{number}.png" for number in range(13)], [])
        tab.keyboard.type("\n".join([*names, "cab", ""]))
        assert tab.locator("#all span").all_inner_texts() == [*names, "cab"]
        open_round(["next.png"], sorted(names))
        tab.keyboard.press("2")
        assert tab.inner_text("#all span") == names[1]
