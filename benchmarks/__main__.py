from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from barlow.core.errors import BarlowError, short_errors
from benchmarks import (
    accuracy,
    commands,
    groups,
    labelling,
    ladder,
    own_images,
    peer_accuracy,
    published,
    summary,
    svm,
    throughput,
)
from benchmarks.bench import ROOT, Bench

PARTS = {
    "training": throughput.training,
    "extraction": throughput.extraction,
    "monitoring": throughput.monitoring,
    "accuracy": accuracy.ours,
    "ladder": ladder.climb,
    "published": partial(published.run_shortened, recipes=("lightning", "dlib")),
    "gpu-recipe": partial(published.run_shortened, recipes=("gpu",)),
    "search": svm.search,
    "fit": svm.final_fit,
    "scaling": svm.scaling,
    "labelling": labelling.cifar,
    "commands": commands.everyday,
    "large": commands.large,
    "groups": groups.scaling,
    "peers": peer_accuracy.curve,
}
# These need --real.
REAL_PARTS = {
    "real-groups": groups.real,
    "tiles": groups.tiles,
    "frozen": own_images.peers,
    "own-images": own_images.ours,
    "own-times": own_images.times,
    "own-labelling": labelling.eurosat,
    "rounds": labelling.rounds,
}


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice([*PARTS, *REAL_PARTS]))
@click.option(
    "--real",
    type=click.Path(exists=True, path_type=Path),
    help="A folder with the other data sets' repositories. See docs/benchmarks.md.",
)
@click.option(
    "--work",
    type=click.Path(path_type=Path),
    default=ROOT / "benchmarks/work",
    help="The folder for results and checkpoints.",
)
@click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a parameter of the CIFAR-10 recipes.",
)
def main(
    source: Path,
    parts: tuple[str, ...],
    real: Path | None,
    work: Path,
    assignments: tuple[str, ...],
) -> None:
    """Measure barlow and its peers. SOURCE is a copy of CIFAR-10. By default, every part runs."""
    with short_errors():
        if {"training", "peers"} & set(parts or PARTS) and not find_spec("lightly"):
            raise BarlowError("The peers need lightly. Run `pip install -e '.[benchmark]'`.")
        if set(parts) & set(REAL_PARTS) and not real:
            raise BarlowError("That part needs the other data sets. Name their folder with --real.")
        bench = Bench(source, work.absolute(), list(assignments), real)
        available = PARTS | (REAL_PARTS if real else {})
        for part in parts or available:
            available[part](bench)
    summary.write(bench)


if __name__ == "__main__":
    main()
