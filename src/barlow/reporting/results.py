"""Everything that a report is made from."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from barlow.evaluate.scores import Answers

if TYPE_CHECKING:
    from barlow.classify.fitting import SearchResult
    from barlow.core.absent import Absent
    from barlow.features import Features
    from barlow.images.imageset import Images, ImageSet
    from barlow.model import Model
    from barlow.pretrain.monitoring.history import History


@dataclass(frozen=True)
class Results:
    recipe: str
    settings: dict[str, Any]
    images: Images
    history: History
    model: Model
    train: Features
    search: SearchResult | Absent
    answers: Answers | Absent
    metrics: dict[str, Any]

    @property
    def classes(self) -> list[str]:
        return self.train.classes

    @property
    def scored(self) -> ImageSet:
        """The split that the answers' rows are of."""
        folds = isinstance(self.answers, Answers) and self.answers.cross_validated
        return self.images.train if folds else self.images.test
