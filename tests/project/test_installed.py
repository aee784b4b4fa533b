"""Installs barlow itself afresh. Its dependencies come from the tests' environment."""

import os
import shutil
import sys

import pytest

from tests.pictures import ROOT, TINY, write_classes
from tests.support import Project

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_the_demo_and_own_images_run_in_an_empty_folder(tmp_path, origin):
    checkout = Project(tmp_path / "checkout")
    for name in ("README.md", "LICENSE", "conf/base/parameters.yml"):
        shutil.copy(ROOT / name, checkout.root / name)
    checkout.set("local", "seed=-1")  # must not travel
    if origin == "wheel":
        checkout.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, "."])
        [package] = tmp_path.glob("*.whl")
    else:
        checkout.commit()
        package = f"git+{checkout.root.as_uri()}"
    site = tmp_path / "site"
    checkout.run([*PIP, "install", *OFFLINE, "--target", site, package])
    shutil.rmtree(checkout.root)

    (tmp_path / "empty").mkdir()
    user = Project(tmp_path / "empty")
    env = {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}{os.pathsep}{os.environ['PATH']}"}
    assert str(site) in user.run([sys.executable, "-c", "import barlow; print(barlow)"], env=env)
    user.run("barlow demo", env=env)
    assert user.metrics("demo")["test"]["accuracy"] >= 0.95
    photos = write_classes(tmp_path / "photos")
    user.run(["barlow", "train", photos, *(f"--set={each}" for each in TINY)], env=env)
    assert user.metrics("photos")["train"]["right"] > 12
