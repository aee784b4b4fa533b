"""A Crammer-Singer linear SVM and its cross-validated search for C, on PyTorch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from barlow.svm.estimators import MulticlassSVM, MulticlassSVMCV

__all__ = ["MulticlassSVM", "MulticlassSVMCV"]


def __getattr__(name: str) -> Any:
    """Late, so that the normaliser can be had without scikit-learn."""
    if name not in __all__:
        raise AttributeError(name)
    return getattr(import_module("barlow.svm.estimators"), name)
