"""A linear classifier that learns beside the encoder, on detached features, only to be watched."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from barlow.core.storage import Arrays, nest, section
from barlow.encoder.encoder import load_weights, weights_of
from barlow.images.imageset import UNLABELLED
from barlow.pretrain import optimisers
from barlow.pretrain.adam import Adam
from barlow.pretrain.distributed.team import Team


class Probe:
    def __init__(
        self, features: int, classes: int, rate: float, device: torch.device, team: Team
    ) -> None:
        self.team = team
        self.linear = nn.Linear(features, classes, device=device)
        for parameter in self.linear.parameters():
            nn.init.zeros_(parameter)
        self.optimiser = Adam(dict(self.linear.named_parameters()))
        self.rate = torch.full((), rate, device=device)

    def score(self, features: Tensor, labels: Tensor) -> Tensor:
        """(3,): the summed loss, the right answers and the labelled rows."""
        logits = self.linear(features.detach().float())
        loss = functional.cross_entropy(logits, labels, ignore_index=UNLABELLED, reduction="sum")
        return torch.stack([loss, (logits.argmax(1) == labels).sum(), (labels != UNLABELLED).sum()])

    def learn(self, features: Tensor, labels: Tensor) -> Tensor:
        """Take one step, and return the scores from before it."""
        scores = self.score(features, labels)
        parameters = list(self.linear.parameters())
        gradients = torch.autograd.grad(scores[0] / len(labels), parameters)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = self.team.mean(gradient)
        self.optimiser.step(self.rate)
        return self.team.mean(scores.detach())

    def state(self) -> dict[str, np.ndarray]:
        moments = optimisers.state_of([self.optimiser])
        return nest("probe", weights_of(self.linear)) | nest("probe_optimiser", moments)

    def load(self, arrays: Arrays) -> None:
        """It starts afresh if it was off, or if the number of classes has changed."""
        weights = section("probe", arrays)
        if len(weights.get("bias", ())) == self.linear.out_features:
            load_weights(self.linear, weights)
            optimisers.load_state([self.optimiser], section("probe_optimiser", arrays))
