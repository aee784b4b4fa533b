"""Says why PyTorch cannot use this machine's NVIDIA GPU, and which of its builds can."""

import os
import re
import subprocess
from functools import cache

import torch

# The first driver that runs each major version of CUDA.
_LEAST_DRIVER = {12: 525, 13: 580}
_LEAST_FOR_CUDA_13 = (7, 5)
_FIRST_BEYOND_CU126 = (10, 0)


def cuda_fault() -> str | None:
    """A cause and its remedy. None if CUDA works, or if there is no GPU for it."""
    if torch.cuda.is_available():
        capability = torch.cuda.get_device_capability(None)
        if _has_kernels(capability):
            return None
        return (
            f"PyTorch {torch.__version__} has no kernels for the {torch.cuda.get_device_name()}. "
            + _install("cu126" if capability < _LEAST_FOR_CUDA_13 else "cu132")
        )
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not (found := _ask_driver()):
        return None
    name, driver, capability = found
    needed = 13 if capability >= _FIRST_BEYOND_CU126 else 12
    newest = driver >= _LEAST_DRIVER[13] and capability >= _LEAST_FOR_CUDA_13
    remedy = _install("cu132" if newest or needed == 13 else "cu126")
    if driver < _LEAST_DRIVER[needed]:
        remedy = f"Update NVIDIA's driver to {_LEAST_DRIVER[needed]} or later. {remedy}"
    if torch.version.cuda is None:
        return f"PyTorch {torch.__version__} is built without CUDA, so the {name} is idle. {remedy}"
    if driver < _LEAST_DRIVER.get(int(torch.version.cuda.partition(".")[0]), 0):
        return f"The {name}'s driver, {driver}, is too old for CUDA {torch.version.cuda}. {remedy}"
    return f"PyTorch cannot reach the {name}. Check CUDA_VISIBLE_DEVICES and `nvidia-smi`."


def _install(build: str) -> str:
    torch_name = "torch 2.14" if build == "cu126" else "torch"  # later releases have no such build
    return f"Install the {build} build of {torch_name} and torchvision: see pytorch.org."


def _has_kernels(capability: tuple[int, int]) -> bool:
    """Machine code serves its own generation, and PTX every later one. ROCm lists neither."""
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    return not built or any(
        (int(major), int(minor)) <= capability
        and (kind == "compute" or int(major) == capability[0])
        for kind, major, minor in built
    )


@cache
def _ask_driver() -> tuple[str, int, tuple[int, int]] | None:
    """The first GPU's name, its driver's major version, and its compute capability."""
    # Old drivers know no compute capability, and then refuse the whole query.
    for fields in ("name,driver_version,compute_cap", "name,driver_version"):
        command = ["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            said = subprocess.run(command, capture_output=True, timeout=10, check=False).stdout
        except (OSError, subprocess.TimeoutExpired):
            return None
        if found := re.match(
            r"(.+?), (\d+)[\d.]*(?:, (\d+)\.(\d))?", said.decode(errors="replace")
        ):
            return found[1], int(found[2]), (int(found[3] or 0), int(found[4] or 0))
    return None
