"""One package for each stage: `nodes.py` calls the core, and `pipeline.py` wires the nodes.

Nodes import PyTorch and the like inside their bodies, so that a stage pays only for what it uses
and a misspelt setting is reported at once.
"""


def params(*names: str) -> list[str]:
    return [f"params:{name}" for name in names]
