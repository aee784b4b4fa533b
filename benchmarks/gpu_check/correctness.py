"""The tasks that check results and are not timed: the CUDA tests, and real Kedro runs."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from xml.etree import ElementTree

from omegaconf import OmegaConf

from barlow.project.creation import create_project
from benchmarks.bench import ROOT
from benchmarks.gpu_check.check import Check


def run_cuda_tests(check: Check) -> None:
    import pytest

    paths = [path for path in ROOT.glob("tests/**/test_*.py") if b"mark.cuda" in path.read_bytes()]
    report_path = check.work / "tests.xml"
    options = ["-m", "cuda", "--tb=short", f"--junitxml={report_path}"]
    exit_code = pytest.main([*options, *map(str, paths)])
    outcomes = {
        case.get("name"): next((child.tag for child in case), "passed")
        for case in ElementTree.parse(report_path).iter("testcase")
    }
    check.save_result(counts=Counter(outcomes.values()), tests=outcomes)
    if exit_code:
        raise SystemExit(exit_code)


def run_kedro(check: Check, recipe: str) -> None:
    """The commands that users type, with two epochs, in a new project."""
    shutil.rmtree(project := check.work / f"project-{recipe}", ignore_errors=True)
    create_project(project)
    path = project / "conf" / ("local" if recipe == "default" else recipe) / "parameters.yml"
    overrides = ["pretrain.epochs=2", "runtime.progress=false", *check.assignments]
    parameters = OmegaConf.load(path) if path.exists() else {}
    OmegaConf.save(OmegaConf.merge(parameters, OmegaConf.from_dotlist(overrides)), path)
    commands = (
        ["run --pipeline pretrain", "run"] if recipe == "default" else [f"run --env {recipe}"]
    )
    for command in commands:
        start_time = time.perf_counter()
        subprocess.run(
            [sys.executable, "-m", "kedro", *command.split()],
            cwd=project,
            env=os.environ | {"KEDRO_DISABLE_TELEMETRY": "1"},
            stdin=subprocess.DEVNULL,
            check=True,
        )
        check.save_result(**{f"kedro {command}, seconds": time.perf_counter() - start_time})
    metrics = json.loads((project / "data/08_reporting" / recipe / "metrics.json").read_bytes())
    check.save_result(test_accuracy=metrics["test"]["accuracy"])
