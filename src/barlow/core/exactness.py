"""Makes float32 mean float32. cuDNN uses TF32 by default, and a caller may allow it elsewhere."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import torch


@contextmanager
def exact_float32() -> Iterator[None]:
    """Also a decorator. The caller's own choices come back afterwards."""
    backends: Any = torch.backends
    cudnn, mkldnn = backends.cudnn, backends.mkldnn
    operators = [backends.cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv]
    before = [operator.fp32_precision for operator in operators]
    # PyTorch also has two older switches, which it refuses to read while they disagree with those.
    products, convolutions = "highest", True
    with suppress(RuntimeError):
        products = torch.get_float32_matmul_precision()
    with suppress(RuntimeError):
        convolutions = cudnn.allow_tf32

    def choose(products: str, convolutions: bool, precisions: list[str]) -> None:
        torch.set_float32_matmul_precision(products)
        cudnn.allow_tf32 = convolutions
        for operator, precision in zip(operators, precisions, strict=True):
            operator.fp32_precision = "none"  # inherits, as it did if it has that value now
            if operator.fp32_precision != precision:
                operator.fp32_precision = precision

    choose("highest", False, ["ieee"] * len(operators))
    try:
        yield
    finally:
        choose(products, convolutions, before)
