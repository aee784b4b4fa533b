"""The lines that end a run."""

from typing import Any

from barlow.evaluate.metrics import main_tally
from barlow.reporting.verdict import headline, rarely_found


def _with_interval(tally: dict[str, Any], key: str) -> str:
    return (
        f"{tally[key]:.2%} (95% interval {tally[f'{key}_low']:.1%} to {tally[f'{key}_high']:.1%})"
    )


def score_lines(metrics: dict[str, Any], title: str = "Test accuracy") -> dict[str, str]:
    if not (tally := main_tally(metrics)):
        return {}
    accuracy, chance = _with_interval(tally, "accuracy"), metrics["chance"]
    lines = {title: accuracy}
    if "test" not in metrics:
        lines = {"Cross-validated": f"{accuracy}; there are no test images"}
    lines["Balanced accuracy"] = _with_interval(tally, "balanced_accuracy")
    lines["Chance"] = f"{chance['accuracy']:.2%} ({chance['balanced_accuracy']:.2%} balanced)"
    if "accuracy" in (clean := metrics.get("test_without_leaks", {})):
        leaks = f"leaving out {clean['leaks']:,} related to training images"
        lines["Without leaks"] = f"{clean['accuracy']:.2%}, {leaks}"
    if metrics["rarely_found"]:
        lines["Hardly ever found"] = rarely_found(metrics)
    return lines


def as_table(lines: dict[str, str]) -> str:
    return "\n".join(f"  {name:<19}{value}" for name, value in lines.items())


def _some(files: list[str]) -> str:
    more = f" and {len(files) - 3:,} more" if len(files) > 3 else ""
    return f"{len(files):,} of them: {', '.join(files[:3])}{more}" if files else "none of them"


def evaluation_text(metrics: dict[str, Any]) -> str:
    """For `barlow evaluate`."""
    right, scored = metrics["test"]["right"], metrics["test"]["right"] + metrics["test"]["wrong"]
    lines = {"Images scored": f"{scored:,}"} | score_lines(metrics, "Accuracy")
    if "trained_on" in metrics:
        warning = ". The accuracy is likely too high" if metrics["trained_on"] else ""
        lines["Trained on"] = _some(metrics["trained_on"]) + warning
    else:
        lines["Trained on"] = "unknown, as this model does not record its images"
    if "confidence" in metrics:
        lines["Unfamiliar"] = _some(metrics["unfamiliar"])
        lines["Calibration error"] = f"{metrics['confidence']['calibration_error']:.3f}"
    if unknown := metrics["unknown_classes"]:
        names = ", ".join(f"{name} ({count:,})" for name, count in unknown.items())
        overall = right / (scored + sum(unknown.values()))
        lines["Not in the model"] = f"{names}; not scored. With those as wrong: {overall:.2%}"
    return as_table(lines)


def closing_text(metrics: dict[str, Any], places: dict[str, str]) -> str:
    """`places` has the paths of the train_features, model, metrics and report."""
    lines = score_lines(metrics)
    if "start" in metrics:
        name = "Untrained encoder" if metrics["pretrain"]["from_scratch"] else "Starting encoder"
        start = metrics["start"]
        lines[name] = f"{start['accuracy']:.2%} ({start['balanced_accuracy']:.2%} balanced)"
        if sample := start.get("sample"):
            lines[name] += (
                f" from {sample['images']:,} training images; "
                f"the trained one gets {sample['trained_accuracy']:.2%} from them"
            )
    if "svm" in metrics:
        searched = metrics["svm"]["cv_accuracy"]
        how = "not searched" if searched is None else f"cross-validated accuracy {searched:.2%}"
        lines["Train accuracy"] = f"{metrics['train']['accuracy']:.2%}"
        if taught := metrics["svm"].get("self_trained_images"):
            labelled = metrics["svm"]["labelled_images"]
            lines["Self-training"] = f"{labelled:,} labels, and {taught:,} unlabelled images"
        else:
            lines["Best C"] = f"{metrics['svm']['c']:.3g} ({how})"
    else:
        lines["Embeddings"] = f"{places['train_features']} (no labels were found)"
        lines["Next"] = f"barlow suggest {places['model']} SOURCE chooses images to label"
    lines |= {name.title(): places[name] for name in ("model", "metrics", "report")}
    return f"  {headline(metrics)}\n\n{as_table(lines)}"
