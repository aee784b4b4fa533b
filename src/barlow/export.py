"""Writes a model as ONNX, which needs no barlow."""

import contextlib
import io
import json
import logging
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch import Tensor, nn

from barlow.classify.calibration import tempered
from barlow.classify.classifier import Classifier, linear_scores
from barlow.classify.familiar import off_axes
from barlow.core import storage
from barlow.core.errors import BarlowError
from barlow.encoder.encoder import Encoder

_TOLERANCE = 1e-3  # of the largest output


class _Exported(nn.Module):
    def __init__(self, encoder: Encoder, classifier: Classifier | None) -> None:
        super().__init__()
        self.extractor, self.outputs, self.temperature = encoder.extractor(), ["features"], 1.0
        self.linear, self.familiar, self.limit = nn.ParameterList(), nn.ParameterList(), 0.0
        if classifier:
            self.outputs.append("scores")
            self.linear.extend(map(_constant, classifier.folded()))
        if classifier and classifier.temperature:
            self.outputs += ["probabilities", "unfamiliarity"]
            self.temperature, familiar = classifier.confidence()
            self.familiar.extend(map(_constant, (familiar.mean, familiar.gain, familiar.axes)))
            self.limit = familiar.limit

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        features = self.extractor(pixels)
        if not self.linear:
            return (features,)
        scores = linear_scores(features, *self.linear)
        if not self.familiar:
            return features, scores
        unfamiliarity = off_axes(features, *self.familiar) / self.limit
        return features, scores, tempered(scores, self.temperature), unfamiliarity


def _constant(values: np.ndarray) -> nn.Parameter:
    return nn.Parameter(torch.tensor(values, dtype=torch.float32), requires_grad=False)


def export_onnx(encoder: Encoder, classifier: Classifier | None, path: Path) -> None:
    """The file gets its name only once onnxruntime has reproduced PyTorch's outputs from it."""
    module = _Exported(encoder, classifier).eval()
    side = encoder.architecture.image_size
    pixels = torch.tensor(np.random.default_rng(0).integers(0, 256, (5, side, side, 3), np.uint8))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(io.StringIO()):
        program = torch.onnx.export(
            module,
            (pixels[:2],),
            input_names=["pixels"],
            output_names=module.outputs,
            dynamic_shapes=({0: "images"},),
        )
    assert program is not None
    for node in program.model.graph:
        node.metadata_props.clear()  # stack traces, with this machine's paths
    if classifier:
        program.model.metadata_props["classes"] = json.dumps(classifier.classes)
    content = program.model_proto.SerializeToString()

    onnxruntime.disable_telemetry_events()
    session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
    outputs = session.run(None, {"pixels": pixels.numpy()})
    for name, actual, expected in zip(module.outputs, outputs, module(pixels), strict=True):
        # A low temperature magnifies the scores' rounding.
        tolerance = _TOLERANCE * (20 if name == "probabilities" else float(expected.abs().max()))
        if not np.abs(actual - expected.numpy()).max() <= tolerance:
            raise BarlowError(
                f"onnxruntime's {name} differ from PyTorch's, so nothing was exported. Install the "
                "versions in requirements.lock."
            )
    with storage.replacing(path) as partial:
        partial.write_bytes(content)
