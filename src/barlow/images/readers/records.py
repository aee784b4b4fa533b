"""What readers find out about each image, and about the source as a whole."""

import re
from dataclasses import dataclass, field

_SPLIT = re.compile(
    r"(?:(?P<prefix>\w*)[_ -])?(?:(?P<train>train(?:ing|val)?)|(?P<val>val|valid|validation|dev)"
    r"|(?P<test>test(?:ing)?))(?:[_ -]?(?:set|data|images|imgs|\d+))?",
    re.IGNORECASE,
)


@dataclass(slots=True, eq=False)
class Record:
    file: str  # the path inside the source, as stored
    split: str = "train"  # train, val or test
    label: str | None = None
    group: str | None = None  # its value in the group column
    folder: str | None = None  # the path of the folder whose name is its label, if one is
    key: int = 0  # a hash of the image as stored
    id: str = field(init=False)  # `file`, without the folders that wrap the whole source

    def __post_init__(self) -> None:
        self.id = self.file


@dataclass
class Notes:
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by file name
    unreadable: dict[str, str] = field(default_factory=dict)  # these stop a run unless skipped
    warnings: list[str] = field(default_factory=list)
    origins: list[str] = field(default_factory=list)  # where the labels came from


def split_named(name: str) -> str | None:
    """The split that a folder's name stands for, as in `Training`, `seg_test` or `val2017`."""
    match = _SPLIT.fullmatch(name)
    return match.lastgroup if match else None


def split_prefix(name: str) -> str:
    """The `seg` of `seg_test`."""
    match = _SPLIT.fullmatch(name)
    return (match and match["prefix"]) or ""


def split_mentioned(path: str) -> str | None:
    """The last split that a word of the path names, as in `data/test-00000.parquet`."""
    return next(filter(None, map(split_named, reversed(words(path)))), None)


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
