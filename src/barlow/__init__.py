"""Learn image features without labels, and classify with them."""

from __future__ import annotations

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from barlow.core.errors import BarlowError

if TYPE_CHECKING:
    from os import PathLike

    from barlow.estimators import BarlowClassifier, BarlowTwins
    from barlow.model import Model

__version__ = "0.2.0"
__all__ = ["BarlowClassifier", "BarlowError", "BarlowTwins", "load"]

# Hugging Face's client and ONNX Runtime read these once, as they are imported.
os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")


def load(folder: str | PathLike[str], device: str = "auto") -> Model:
    """Open a trained model, such as `data/06_models/default`, or a run's newest checkpoint."""
    model: Model = import_module("barlow.model").Model.load(folder, device)
    return model


def __getattr__(name: str) -> Any:
    """Late, so that `barlow --help` does not wait for PyTorch."""
    if name in ("BarlowClassifier", "BarlowTwins"):
        return getattr(import_module("barlow.estimators"), name)
    if name in ("features", "svm"):
        return import_module(f"barlow.{name}")
    raise AttributeError(f"module 'barlow' has no attribute '{name}'")
