"""What was seen during pretraining."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np

from barlow.core.storage import Stored

_MOST_PICTURES = 8


def _no_pictures() -> np.ndarray:
    return np.zeros((0, 0, 0), np.uint8)


@dataclass
class History(Stored):
    kind: ClassVar[str] = "history"

    rows: list[dict[str, float]] = field(default_factory=list)  # one for each logged step
    validation: list[dict[str, float]] = field(default_factory=list)  # one for each epoch
    picture_steps: list[int] = field(default_factory=list)
    pictures: np.ndarray = field(default_factory=_no_pictures)  # uint8 (P, D, D): 255 |M|
    views: np.ndarray = field(default_factory=_no_pictures)  # uint8 (2, N, h, w, 3)
    flops: float = 0.0  # of all the steps

    @property
    def steps(self) -> int:
        return int(self.rows[-1]["step"]) if self.rows else 0

    def add_picture(self, step: int, picture: np.ndarray) -> None:
        """Keeps the first, the last and a few evenly spread between them."""
        self.picture_steps.append(step)
        self.pictures = np.stack([*self.pictures, picture])
        if len(self.picture_steps) > _MOST_PICTURES:
            steps = np.array(self.picture_steps)
            crowded = 1 + int((steps[2:] - steps[:-2]).argmin())
            del self.picture_steps[crowded]
            self.pictures = np.delete(self.pictures, crowded, axis=0)
