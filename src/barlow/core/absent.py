from dataclasses import dataclass
from typing import ClassVar

from barlow.core.storage import Stored


@dataclass(frozen=True)
class Absent(Stored):
    """Takes the place of a result that a run has no use for, or no labels for."""

    kind: ClassVar[str] = "absent"
