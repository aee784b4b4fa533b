"""The globs of `data.exclude`."""

import fnmatch
import glob
import re
import shlex
import unicodedata
from collections.abc import Iterable


class Exclusion:
    """As in .gitignore, a glob with no slash matches a name at any depth. `*` crosses folders."""

    def __init__(self, globs: Iterable[str]) -> None:
        self._patterns = {text: _compile(text) for text in globs}
        self.unmatched = list(self._patterns)

    def matching(self, name: str) -> str | None:
        """The first glob that matches this file or a folder above it."""
        if not self._patterns:
            return None
        parts = unicodedata.normalize("NFC", name).split("/")
        paths = ["/".join(parts[: end + 1]) for end in range(len(parts))]
        found = [
            text
            for text, (pattern, anchored) in self._patterns.items()
            if any(map(pattern.match, paths if anchored else parts))
        ]
        self.unmatched = [text for text in self.unmatched if text not in found]
        return found[0] if found else None


def _compile(text: str) -> tuple[re.Pattern[str], bool]:
    text = unicodedata.normalize("NFC", text).replace("\\", "/").rstrip("/")
    path = text.removeprefix("./").lstrip("/")
    forms = (path, path.replace("**/", ""))  # `**/` also stands for no folder
    return re.compile("|".join(map(fnmatch.translate, forms))), "/" in text


def excluding(*paths: str, ending: str = "") -> str:
    """The options that leave these out, ready for a shell."""
    options = (f"--exclude {shlex.quote(glob.escape(path) + ending)}" for path in paths)
    return f"{' '.join(options)} (data.exclude)"
