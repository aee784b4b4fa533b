"""Says in plain words whether training worked, and what should make a reader doubt it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from barlow.classify.fitting import SearchResult
from barlow.core.spreadsheets import printable
from barlow.evaluate.metrics import main_tally

if TYPE_CHECKING:
    from barlow.reporting.results import Results

Metrics = dict[str, Any]
_COLLAPSED_RANK = 1.5
_SIGNIFICANT = 0.05
_MOST_NAMED = 5


def has_collapsed(metrics: Metrics) -> bool:
    """Features of two classes may rightly lie near a line, if they tell the classes apart."""
    tally = main_tally(metrics)
    useful = tally and tally["balanced_accuracy_low"] > metrics["chance"]["balanced_accuracy"]
    return bool(metrics["features"]["rank"] < _COLLAPSED_RANK and not useful)


def rarely_found(metrics: Metrics) -> str:
    rare = metrics["rarely_found"]
    named = ["{class} ({right} of {images})".format(**each) for each in rare[:_MOST_NAMED]]
    more = f" and {len(rare) - len(named):,} more" * (len(rare) > len(named))
    return printable(", ".join(named)) + more


def headline(metrics: Metrics) -> str:
    if has_collapsed(metrics):
        return "The encoder has collapsed."
    if not (tally := main_tally(metrics)):
        cause = "too few labels to hold any out" if "svm" in metrics else "no labels"
        return f"The encoder is ready. With {cause}, its accuracy is unknown."
    if "accuracy" not in (honest := metrics.get("test_without_leaks", tally)):
        return "Every test image is related to a training image, so the accuracy says little."
    if honest["balanced_accuracy_low"] <= metrics["chance"]["balanced_accuracy"]:
        return "The classifier is not clearly better than chance."
    if count := len(metrics["rarely_found"]):
        return f"The classifier hardly ever finds {count} of the classes."
    if tally["accuracy"] <= metrics["chance"]["accuracy"]:
        return "The classifier finds every class, but errs more often than always guessing one."
    return _effect_of_pretraining(metrics, tally)


def _effect_of_pretraining(metrics: Metrics, tally: Metrics) -> str:
    if not metrics["pretrain"]["steps"]:
        return "The classifier works, on the starting encoder as it came."
    if metrics["readout"]["encoders"] == "start":
        return "The classifier works. Cross-validation preferred the encoder before pretraining."
    start = metrics["start"]
    sample = start.get("sample")
    accuracy = sample["trained_accuracy"] if sample else tally["accuracy"]
    points = 100 * (accuracy - start["accuracy"])
    scope = f", on a sample of {sample['images']:,} training images" if sample else ""
    if start["paired"]["p_value"] >= _SIGNIFICANT:
        return f"The classifier works, but pretraining made no clear difference{scope}."
    if points > 0:
        return f"Pretraining worked: it added {points:.1f} points of accuracy{scope}."
    return f"Pretraining cost {-points:.1f} points of accuracy{scope}."


def concerns(results: Results) -> list[str]:
    metrics, data = results.metrics, results.images.summary()
    found = [*filter(None, [results.settings["note"]]), *results.images.warnings]
    if has_collapsed(metrics):
        found.append(
            f"Collapse: the features vary in {metrics['features']['rank']:.1f} directions, so "
            "the encoder barely tells images apart. Check the images and the augmented views, or "
            "lower pretrain.learning_rate."
        )
    if metrics.get("rarely_found"):
        found.append(f"Hardly ever found: {rarely_found(metrics)}. Label more of them.")
    if copies := data["test_images_also_in_train"]:
        rest = metrics.get("test_without_leaks", {}).get("accuracy")
        found.append(
            f"{copies:,} of the {data['test_images']:,} test images are copies or relatives of "
            "training images, which flatters the accuracy."
            + ("" if rest is None else f" On the others it is {rest:.1%}.")
        )
    if "cross_validation" in metrics and "test" not in metrics:
        found.append(
            "There are no test images, so the accuracy is cross-validated. The same folds chose C "
            "and the readout, which flatters it a little."
            + (
                " Suggested images are no random sample: later rounds are of hard ones, so this "
                "figure can fall while the classifier improves."
            )
            * bool(data["unlabelled_images"])
        )
    if isinstance(results.search, SearchResult):
        found += _fitting_concerns(results.search, metrics["svm"])
        if untested := _untested_classes(results):
            found.append(
                f"No held-out image is of {untested}, so nothing is known of how well it is found."
            )
    return found


def _untested_classes(results: Results) -> str:
    scored = set(getattr(results.answers, "labels", range(len(results.classes))))
    names = [f"'{name}'" for label, name in enumerate(results.classes) if label not in scored]
    return printable(", ".join(names[:_MOST_NAMED])) + " or others" * (len(names) > _MOST_NAMED)


def _fitting_concerns(search: SearchResult, svm: Metrics) -> list[str]:
    found = []
    if not svm["converged"]:
        found.append(
            f"The final SVM did not converge: its duality gap is {svm['duality_gap']:.2%}."
        )
    if svm["least_squares"]:
        found.append(
            "The classifier is a least-squares fit, because at the best C the SVM's objective "
            "hardly depends on its weights. Weak features and wrong labels both cause this."
        )
    if unconverged := sum(not trial["converged"] for trial in search.trials):
        found.append(f"{unconverged} of the trials of C did not converge.")
    if search.at_edge and not search.self_trained:
        found.append(
            f"The best C, {search.c:g}, is at the edge of the range searched. A wider "
            "svm.c_range may do better."
        )
    return found
