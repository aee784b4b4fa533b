"""The settings that the part `tune` compares, the most informative first."""

from typing import NamedTuple

from benchmarks import RESNET18


class Candidate(NamedTuple):
    overrides: tuple[str, ...] = ()
    recipe: str = "gpu"


def _override_pretrain(*overrides: str) -> Candidate:
    return Candidate(tuple(f"pretrain.{override}" for override in overrides))


CANDIDATES = {
    "recipe": Candidate(),
    "views-4x24": Candidate(("pretrain.augment.scale=0.75", "readout.scale=[1.0,1.125,1.25]")),
    "width-256": _override_pretrain("network.width=256"),
    "resnet18": Candidate(recipe=RESNET18),
    "convnet-160": _override_pretrain(
        "network={backbone: convnet, width: 160, projector_hidden: 512, projector_dims: 256}",
        "batch_size=128",
        "learning_rate=0.05",
    ),
    "views-8x16": _override_pretrain("augment.views=8"),
    "rate-0.008": _override_pretrain("learning_rate=0.008"),
    "rate-0.05": _override_pretrain("learning_rate=0.05"),
    "lambda-2": _override_pretrain("redundancy_scale=2"),
    "projector-256": _override_pretrain("network={projector_hidden: 1024, projector_dims: 256}"),
    "crop-0.08-0.5": _override_pretrain("augment.crop=[0.08,0.5]"),
    "batch-512": _override_pretrain("batch_size=512"),
}
