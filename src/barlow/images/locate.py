"""Finds what `data.source` names, and downloads CIFAR-10 if it is the default and is absent."""

import hashlib
import logging
import re
import shutil
from pathlib import Path

from barlow.core.errors import BarlowError
from barlow.images.readers.files import TABLE_SUFFIXES, is_archive

logger = logging.getLogger(__name__)

CIFAR10, DIGITS = "cifar10", "digits"
RAW_FOLDER = Path("data/01_raw")
_REPOSITORY = "uoft-cs/cifar10"
_REVISION = "0b2714987fa478483af9968de7c934580d0bb9a2"
_PARQUET_FILES = {  # with each one's SHA-256
    "train-00000-of-00001.parquet": (
        "8428b53a88a11ac374111006708df51469e315a22ac6d66470afd9c78d2ae883"
    ),
    "test-00000-of-00001.parquet": (
        "841389e6f2d64f28bf17310e430aebac20ec3ba611a3c5e231dc93c645ce84de"
    ),
}


def locate(source: str, root: Path) -> list[Path]:
    """The files or folders to read. Relative paths start at the project's root."""
    if source == DIGITS:
        return []
    if source == CIFAR10:
        return _find_cifar10(root / RAW_FOLDER) or _download_cifar10(root / RAW_FOLDER)
    path = root / Path(source).expanduser()
    if not path.exists():
        raise BarlowError(
            f"data.source is '{source}', but {path} does not exist. Give a folder, an archive, a "
            f"parquet file, '{CIFAR10}' or '{DIGITS}'."
        )
    if path.suffix.lower() in TABLE_SUFFIXES:
        raise BarlowError(
            f"'{source}' is a table. Name the images' folder, and give the table with --labels "
            "(data.labels) if it lies elsewhere."
        )
    if root.resolve().is_relative_to(path.resolve()):
        raise BarlowError(
            f"'{source}' holds this project and its outputs. Name the images' folder."
        )
    return [path]


def label_file(name: str, source: str, root: Path) -> Path | None:
    """Where one of `data.labels` is on disk: from the root, or else from the source's folder."""
    places = (root, root / Path(source).expanduser())
    return next(filter(Path.is_file, (place / Path(name).expanduser() for place in places)), None)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _find_cifar10(raw: Path) -> list[Path]:
    for folder in (raw, raw / "plain_text", raw / "cifar10" / "plain_text"):
        if all((folder / name).is_file() for name in _PARQUET_FILES):
            return [folder / name for name in _PARQUET_FILES]
    copies = [
        path
        for path in sorted(raw.glob("*"))
        if re.match(r"cifar[-_]?10(?!\d)", path.name, re.IGNORECASE)
        and (path.is_dir() or is_archive(path.name))
    ]
    return copies[:1]


def _download_cifar10(raw: Path) -> list[Path]:
    from huggingface_hub import hf_hub_download

    staging = raw / ".download"
    logger.info("Downloading CIFAR-10 (144 MB) to %s", raw)
    try:
        for name, checksum in _PARQUET_FILES.items():
            if (raw / name).is_file():
                continue
            fetched = Path(
                hf_hub_download(
                    _REPOSITORY,
                    f"plain_text/{name}",
                    repo_type="dataset",
                    revision=_REVISION,
                    local_dir=staging,
                    token=False,
                )
            )
            if _sha256(fetched) != checksum:
                shutil.rmtree(staging)
                raise OSError(f"{name} arrived with the wrong checksum")
            fetched.replace(raw / name)
    except Exception as error:  # the HTTP client's errors share no base with the hub's
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise BarlowError(
            f"Could not download CIFAR-10 ({cause}). Run again, or put one of these in {raw}:\n"
            f"  {' and '.join(_PARQUET_FILES)}, from huggingface.co/datasets/{_REPOSITORY}\n"
            "  cifar-10-python.tar.gz or cifar-10-binary.tar.gz, from "
            "www.cs.toronto.edu/~kriz/cifar.html\n"
            "`kedro run --env demo` runs offline."
        ) from error
    shutil.rmtree(staging, ignore_errors=True)
    return [raw / name for name in _PARQUET_FILES]
