"""The recipes that need a GPU, shortened for a CPU, beside their untrained encoders."""

from barlow.classify.fitting import Fitter
from barlow.evaluate.baselines import fit_and_answer
from barlow.pretrain.pretrain import pretrain
from benchmarks.bench import Bench

TABLE = "Shortened recipes"
_SHORTENED = {
    "lightning": ("steps=2000", "warmup_epochs=0.3", "monitor.validate_epochs=false"),
    "dlib": ("steps=600", "precision=auto"),
    "gpu": ("steps=200", "network.width=32", "monitor.log_steps=20"),
}


def run_shortened(bench: Bench, recipes: tuple[str, ...]) -> None:
    """Each with its own readout and SVM."""
    # On two cores, features of all the images would take as long as the training.
    fifth = bench.on_fraction(0.2)
    for recipe in recipes:
        if recipe in bench.results().get(TABLE, {}):
            continue
        changes = ("epochs=auto", "monitor.probe=off", *_SHORTENED[recipe])
        job = fifth.job(recipe, *(f"pretrain.{change}" for change in changes))
        encoder, history = pretrain(job, fifth.checkpoints)
        readout, answers = encoder.readout, []
        for each in (encoder, job.untrained_encoder().with_readout(readout)):
            train, test = fifth.features(each)
            fitter = Fitter(train, fifth.settings(recipe).svm, 0, "auto")
            answers.append(fit_and_answer(fitter, test))
        row = {
            "steps": history.steps,
            "PFLOP": history.flops / 1e15,
            "logged losses": ", ".join(f"{row['loss']:.3g}" for row in history.rows[::2]),
            "test images": len(answers[0].right),
            "trained %": 100 * float(answers[0].right.mean()),
            "untrained %": 100 * float(answers[1].right.mean()),
            "McNemar's p": f"{answers[0].compared_with(answers[1])['p_value']:.1g}",
        }
        bench.record(TABLE, recipe, row)
