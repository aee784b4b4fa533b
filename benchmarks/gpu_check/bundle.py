"""Packs the check, its images and the few packages that a bare PyTorch machine lacks."""

import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import click

from barlow.core.errors import BarlowError, short_errors
from barlow.core.storage import replacing

ROOT = Path(__file__).parents[2]
MOST_BYTES = 35 * 10**6
_FILES = (
    *("src/barlow", "benchmarks", "conf", "tests", "pyproject.toml", "dvc.yaml"),
    # The rest of a new project's template.
    *(".telemetry", ".gitignore", ".dvcignore", ".dvc/config", ".dvc/.gitignore"),
    *("data/.gitignore", "conf/local/.gitignore"),
)
_LEFT_OUT = {"__pycache__", "work", "fixtures", "local"}
_WHEELS = (
    *("pydantic", "pydantic-core", "annotated-types", "typing-inspection", "typing-extensions"),
    *("omegaconf", "ruamel.yaml", "lightly", "lightning-utilities"),
    # Kedro, without its telemetry plugin and what only `kedro new` imports.
    *("kedro", "kedro-datasets", "dynaconf", "more-itertools", "parse", "tomli-w"),
    "lazy-loader",
)
_WITHOUT_A_WHEEL = "antlr4-python3-runtime"  # omegaconf's parser, which is pure Python


def _gather_wheels(folder: Path, python: str) -> None:
    common = ["--quiet", "--no-deps", "--constraint", str(ROOT / "requirements.lock")]
    target = ["--only-binary=:all:", "--python-version", python]
    platforms = [f"--platform=manylinux{each}_x86_64" for each in ("2014", "_2_17", "_2_28")]
    for arguments in (
        ["download", *common, *target, *platforms, "--dest", str(folder), *_WHEELS],
        ["wheel", *common, "--wheel-dir", str(folder), _WITHOUT_A_WHEEL],
    ):
        if subprocess.run([sys.executable, "-m", "pip", *arguments], check=False).returncode:
            raise BarlowError("pip could not fetch the bundle's wheels. Its message is above.")


def _kept(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
    return None if Path(member.name).name in _LEFT_OUT else member


def pack(source: Path, wheels: Path, output: Path) -> None:
    with replacing(output) as partial:
        with tarfile.open(partial, "w:gz", compresslevel=6, dereference=True) as archive:
            for name in _FILES:
                archive.add(
                    ROOT / name,
                    f"gpu-check/{name}",
                    filter=_kept if (ROOT / name).is_dir() else None,
                )
            archive.add(Path(__file__).with_name("run.sh"), "gpu-check/run.sh")
            archive.add(wheels, "gpu-check/wheels")
            archive.add(source, f"gpu-check/images/{source.name}")
        if (size := partial.stat().st_size) > MOST_BYTES:
            raise BarlowError(
                f"The bundle would be {size / 1e6:.1f} MB, above {MOST_BYTES / 1e6:g}. Give a "
                "smaller archive of images, such as a JPEG copy of CIFAR-10."
            )


@click.command()
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.option("-o", "--output", type=Path, default=ROOT / "dist/gpu-check.tar.gz")
@click.option("--python", default="3.12", help="The version on the other machine, x86-64 Linux.")
def main(source: Path, output: Path, python: str) -> None:
    """Write the bundle, with SOURCE as its images."""
    with short_errors(), tempfile.TemporaryDirectory() as wheels:
        _gather_wheels(Path(wheels), python)
        pack(source, Path(wheels), output)
    click.echo(f"Wrote {output}, {output.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
