import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from barlow.core.exactness import exact_float32
from barlow.encoder.embedding import Embedder
from barlow.pretrain.pretrain import pretrain
from barlow.svm import MulticlassSVM, MulticlassSVMCV
from tests.support import features_of, job_with

BACKENDS = torch.backends


def precisions():
    operators = BACKENDS.cuda.matmul, BACKENDS.cudnn.conv, BACKENDS.mkldnn.matmul
    return tuple(operator.fp32_precision for operator in operators)


class Products(TorchDispatchMode):
    """Notes the precisions under which float32 products and convolutions run."""

    def __init__(self):
        super().__init__()
        self.seen = set()

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        if op._opname.startswith(("convolution", "bmm")) and args[0].dtype == torch.float32:
            self.seen.add(precisions())
        return op(*args, **kwargs or {})


@pytest.fixture(params=["older", "newer"])
def caller_allows_tf32(request):
    with exact_float32():  # only to undo what follows
        if request.param == "older":
            torch.set_float32_matmul_precision("medium")
            BACKENDS.cudnn.allow_tf32 = True
        else:
            BACKENDS.cuda.matmul.fp32_precision = BACKENDS.cudnn.conv.fp32_precision = "tf32"
        yield request.param


def test_training_extraction_and_the_svm_ignore_a_callers_tf32(caller_allows_tf32):
    job, train, before = job_with("pretrain.epochs=1", count=8), features_of(30, 3), precisions()
    assert before[:2] == ("tf32", "tf32")
    with Products() as products:
        Embedder(pretrain(job, None)[0], "cpu")(np.array(job.pixels.values))
        for svm in (MulticlassSVM(device="cpu"), MulticlassSVMCV([1.0], device="cpu")):
            svm.fit(train.values, train.labels)
    assert products.seen == {("ieee",) * 3}
    assert precisions() == before
    if caller_allows_tf32 == "older":
        assert torch.get_float32_matmul_precision() == "medium"
        assert BACKENDS.cudnn.allow_tf32
