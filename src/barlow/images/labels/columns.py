"""What a table's headings and values say about its columns."""

import re
import unicodedata
from collections.abc import Iterable

FOLDER = "folder"  # as the label column: the folders are the classes, whatever else is there
BY_FOLDER = f"--label-column {FOLDER} (data.label_column)"
LABEL_OPTION = "--label-column (data.label_column)"
FILE_OPTION = "--file-column (data.file_column)"
SPLIT_HEADINGS = ("split", "set", "subset", "usage", "partition", "data set", "dataset")

_LABELS = re.compile(r"(fine_)?labels?|class(es)?|(class|label)[_ ]?name|category|target")
_IDS = re.compile(r"((image|img|file)[_ ]?)?(id|name|path)?|index|__index_level_\d+__")
_DESCRIPTIONS = re.compile(
    r"(.*[_ ])?(width|height|bytes|filesize|date|time(stamp)?|captions?|text|prompt|description"
    r"|notes?|comments?|licen[cs]e|author|photographer|credits?|url|md5|sha\d*|checksum)"
)
_NO_VALUE = {"", "na", "n/a", "nan", "null", "#n/a", "#ref!", "#value!", "#name?", "#div/0!"}


def called(wanted: str | None, headings: Iterable[str]) -> str | None:
    """The heading that an option names. Without a header, `2` or `column 2` is the second."""
    name = re.sub(r"^column (?=\d+$)", "", (wanted or "").strip().lower())
    spellings = (name, (wanted or "").strip().lower())
    return next((each for each in headings if name and each.strip().lower() in spellings), None)


def says_labels(heading: str) -> bool:
    return _LABELS.fullmatch(heading.strip().lower()) is not None


def usable(headings: Iterable[str]) -> list[str]:
    tidy = ((heading, heading.strip().lower()) for heading in headings)
    return [each for each, name in tidy if not _IDS.fullmatch(name) and name not in SPLIT_HEADINGS]


def candidates(headings: Iterable[str]) -> list[str]:
    """Of the headings beside the image's, those that could be the labels'."""
    found = usable(headings)
    return list(filter(says_labels, found)) or found


def like_classes(heading: str, values: list[str]) -> bool:
    """False for captions, measurements and whatever else differs for nearly every image."""
    if says_labels(heading):
        return True
    distinct = set(values)
    if _DESCRIPTIONS.fullmatch(heading.lower()) or len(distinct) > max(4, 0.8 * len(values)):
        return False
    if all(re.fullmatch(r"-?\d+([.,]\d+)?", value) for value in distinct):
        # Numbered classes count up from about 0, with few gaps.
        most = max(10, 2 * len(distinct))
        return all(re.fullmatch(r"-1|\d{1,9}", value) and int(value) <= most for value in distinct)
    return True


def value_of(cell: str) -> str | None:
    return None if cell.lower() in _NO_VALUE else whole_number(cell)


def whole_number(text: str) -> str:
    """1.0 is 1, but three zeros may be a thousand. East Asian keyboards type wide digits."""
    text = unicodedata.normalize("NFKC", text) if text.isdecimal() else text
    return re.sub(r"^(-?\d+)[.,](?!000$)0+$", r"\1", text)
