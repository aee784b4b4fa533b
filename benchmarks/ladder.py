"""One family of recipes at growing budgets: the default network, wider and trained for longer."""

from barlow.classify.fitting import Fitter
from barlow.evaluate.baselines import fit_and_answer
from barlow.pretrain.flops import flops_per_step
from barlow.pretrain.pretrain import pretrain
from benchmarks.bench import Bench

TABLE = "Accuracy against training FLOPs"
# By budget in PFLOP: the changes to the default recipe. Each readout has at most 4,096 features.
RUNGS = {
    0.034: (),
    0.21: (),
    1: ("pretrain.network.width=96", "readout.grids=[2,2,2,1]"),
    3: ("pretrain.network.width=128", "pretrain.batch_size=256", "readout.grids=[2,2,1]"),
}


def rung(bench: Bench, budget: float, *changes: str) -> None:
    """As many whole epochs as the budget holds, and one at least."""
    if (name := f"{budget:g} PFLOP") in bench.results().get(TABLE, {}):
        return
    job = bench.job("base", *changes)
    epochs = max(1, int(budget * 1e15 / flops_per_step(job) / job.epoch_steps))
    if epochs * job.epoch_steps != job.steps:  # or it shares the default recipe's run
        job = bench.job("base", *changes, f"pretrain.epochs={epochs}")
    encoder, history = pretrain(job, bench.checkpoints)
    train, test = bench.features(encoder)
    answers = fit_and_answer(Fitter(train, bench.settings("base").svm, 0, "auto"), test)
    row = {
        "width": job.architecture.width,
        "epochs": epochs,
        "PFLOP": history.flops / 1e15,
        "test accuracy %": 100 * float(answers.right.mean()),
    }
    bench.record(TABLE, name, row)


def climb(bench: Bench) -> None:
    for budget, changes in RUNGS.items():
        rung(bench, budget, *changes)
