import shutil
from dataclasses import replace

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from barlow.classify.fitting import Fitter
from barlow.core.absent import Absent
from barlow.evaluate.baselines import fit_and_answer
from barlow.features import Features
from barlow.images.imageset import Images
from barlow.model import Model
from barlow.pipelines.evaluate.nodes import evaluate
from barlow.pretrain.pretrain import pretrain
from barlow.reporting import page, tables, verdict
from barlow.reporting.results import Results
from barlow.reporting.summary import closing_text
from tests.pictures import settings_with
from tests.support import image_set, job_with

HOSTILE = ["<script>document.title='ran'</script>", r"$\frac{$", "=SUM(A1)", "猫 " * 40]


def run_with(classes, trained, signal=3.0, tested=True, leaks=0):
    encoder, history = trained
    names = [*HOSTILE, *(f"class {label}" for label in range(classes))][:classes]
    train, test = (
        replace(image_set(count * classes, classes, seed), classes=names)
        for seed, count in enumerate((6, 4))
    )
    test.groups[:leaks] = train.groups[:leaks]
    test = test if tested else test.take(np.zeros(0, int))
    random = np.random.default_rng(0)
    centres = random.normal(size=(classes, 16))

    def features(images, strength):
        values = strength * centres[images.labels] + random.normal(size=(len(images), 16)) * bool(
            signal
        )
        return Features(
            values.astype("f4"),
            images.labels,
            images.groups,
            images.ids,
            names,
            encoder.fingerprint,
            encoder.readout.model_dump(mode="json"),
        )

    settings = settings_with("svm.c_range=[10,100]", "svm.max_trials=3")
    options, learnt = (settings.svm, 0, "cpu"), features(train, signal)
    classifier, search = Fitter(learnt, *options).fit()
    model = Model(encoder, classifier)
    untrained = fit_and_answer(Fitter(features(train, 0.1), *options), features(test, 0.1))
    metrics, answers = evaluate(
        model, history, search, untrained, Absent(), learnt, features(test, signal), *options
    )
    images = Images(train, test, {HOSTILE[0]: "not named as an image"})
    described = settings.model_dump(mode="json")
    return Results("test", described, images, history, model, learnt, search, answers, metrics)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return pretrain(
        job_with("pretrain.monitor.validate_epochs=true"), tmp_path_factory.mktemp("runs")
    )


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
@pytest.mark.parametrize("classes", [2, 100])
def test_the_page_works_offline_in_chromium(tmp_path, trained, classes):
    run = run_with(classes, trained, signal=0.7)
    (path := tmp_path / "report.html").write_text(page.render(run), encoding="utf-8")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab, requests = browser.new_context(offline=True).new_page(), []
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(path.as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
        assert tab.title() == "barlow: test"
        assert f"{run.metrics['test']['accuracy']:.1%}" in tab.inner_text("#verdict")
        assert HOSTILE[0] in tab.inner_text("#classes")
        assert tab.locator("#classes tbody tr").count() == classes
        assert tab.locator("img.figure").count() == 8
        assert tab.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        for width in (1280, 390):
            tab.set_viewport_size({"width": width, "height": 800})
            assert tab.evaluate("document.documentElement.scrollWidth") <= width


def test_a_healthy_run_says_so_and_each_doubt_is_raised(trained):
    run = run_with(10, trained)
    assert verdict.headline(run.metrics).startswith("Pretraining worked")
    assert verdict.concerns(run) == []
    doubtful = replace(
        run,
        images=replace(run.images, test=run.images.train),
        search=replace(run.search, at_edge=True),
        metrics=run.metrics
        | {"svm": {"converged": False, "duality_gap": 0.2, "least_squares": True}},
    )
    concerns = " ".join(verdict.concerns(doubtful))
    assert all(
        text in concerns
        for text in ("60 of the 60 test images", "did not converge", "at the edge", "least-squares")
    )


def test_the_table_of_trials_marks_those_left_early(trained):
    run = run_with(3, trained)
    first = run.search.trials[0]
    from_0_1_0 = {name: value for name, value in first.items() if name != "left_early"}
    search = replace(run.search, trials=[first | {"left_early": True}, first, from_0_1_0])
    assert list(tables.trials(replace(run, search=search))["left_early"]) == [True, False, False]


def test_a_constant_encoder_is_called_collapsed(trained):
    html = page.render(run_with(3, trained, signal=0))
    assert "<h1>The encoder has collapsed.</h1>" in html


def test_class_names_stay_text_in_a_spreadsheet(trained):
    assert "'=SUM(A1)" in set(tables.test_predictions(run_with(3, trained))["true"])


def terminal(run):
    return closing_text(run.metrics, dict.fromkeys(("model", "metrics", "report"), "path"))


def test_without_test_images_the_accuracy_is_cross_validated_and_says_so(trained):
    run = run_with(3, trained, tested=False)
    assert "test" not in run.metrics
    assert run.metrics["cross_validation"]["accuracy"] == run.search.accuracy
    assert all("no test images" in text for text in (terminal(run), page.render(run)))


def test_leaks_are_counted_shown_and_left_out_of_a_second_accuracy(trained):
    run = run_with(3, trained, signal=0.4, leaks=5)
    clean = run.metrics["test_without_leaks"]
    assert (clean["leaks"], clean["accuracy"]) == (5, run.answers.right[5:].mean())
    assert "leaving out 5" in terminal(run)
    assert page.render(run).count("Training: ") == 5


def test_a_class_that_is_not_found_is_named_and_nothing_is_said_to_work(trained):
    run = run_with(10, trained)
    run.metrics["rarely_found"] = [{"class": "otter", "right": 0, "images": 4}]
    for text in (terminal(run), page.render(run)):
        assert "otter (0 of 4)" in text
        assert "works" not in text
        assert "worked" not in text


def test_a_sampled_baseline_is_reported_beside_the_trained_fit_to_that_sample(trained):
    run = run_with(3, trained)
    run.metrics["start"] |= {
        "accuracy": 0.4,
        "paired": {"better": 30, "worse": 0, "p_value": 1e-9},
        "sample": {"images": 5000, "trained_accuracy": 0.55},
    }
    for text in (terminal(run), page.render(run)):
        assert "added 15.0 points of accuracy, on a sample of 5,000 training images" in text
    assert "the trained one gets 55.00% from them" in terminal(run)


def test_the_recipes_note_is_shown(trained):
    run = run_with(3, trained)
    run.settings["note"] = "Trained from scratch, being offline."
    assert '<p class="concern">Trained from scratch, being offline.' in page.render(run)
