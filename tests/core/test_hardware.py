import os

import pytest
import torch

from barlow.core import cuda_builds, hardware
from barlow.core.errors import BarlowError
from barlow.core.hardware import Hardware

CU126 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
CU130 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture(autouse=True)
def driver_says(tmp_path, monkeypatch):
    """Sets what the only nvidia-smi on the path prints."""

    def install(line):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{line}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", os.fspath(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(cuda_builds, "_ask_driver", cuda_builds._ask_driver.__wrapped__)
    hardware._warn_once.cache_clear()
    return install


def pretend(monkeypatch, *, cuda=None, mps=False, bfloat16=False, kernels=CU126):
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: kernels)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "Card")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda is not None)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    monkeypatch.setattr(torch.cpu, "_is_avx512_bf16_supported", lambda: bfloat16)


@pytest.mark.parametrize(
    ("machine", "expected"),
    [
        ({}, "cpu in float32"),
        ({"bfloat16": True}, "cpu in bfloat16"),
        ({"mps": True}, "mps in float32"),
        ({"cuda": (6, 1)}, "cuda in float32"),
        ({"cuda": (7, 5), "mps": True}, "cuda in float16"),
        ({"cuda": (9, 0)}, "cuda in bfloat16"),
    ],
)
def test_only_native_precision_is_chosen(monkeypatch, machine, expected):
    pretend(monkeypatch, **machine)
    assert str(Hardware.choose()) == expected


@pytest.mark.parametrize("machine", [{}, {"cuda": (7, 0)}])
def test_forcing_emulated_bfloat16_warns(monkeypatch, caplog, machine):
    pretend(monkeypatch, **machine)
    assert Hardware.choose(precision="bfloat16").dtype == torch.bfloat16
    assert "not native" in caplog.text


def test_channels_last_is_off_on_mps(monkeypatch):
    pretend(monkeypatch, mps=True)
    assert Hardware.choose().memory_format == torch.contiguous_format
    assert Hardware.choose("cpu").memory_format == torch.channels_last


def test_a_missing_device_is_refused(monkeypatch):
    pretend(monkeypatch)
    with pytest.raises(BarlowError, match="'cuda' is not available"):
        Hardware.choose("cuda")


@pytest.mark.parametrize(
    ("capability", "kernels", "build"),
    [
        ((7, 0), CU130, "cu126"),
        ((6, 1), CU130, "cu126"),
        ((12, 0), CU126, "cu132"),
        ((7, 5), CU130, None),
        ((8, 9), CU130, None),
        ((12, 0), [*CU126, "compute_90"], None),
        ((9, 4), ["gfx942"], None),
    ],
)
def test_a_gpu_without_kernels_is_not_used(monkeypatch, caplog, capability, kernels, build):
    pretend(monkeypatch, cuda=capability, kernels=kernels)
    assert [Hardware.choose().device.type for _ in range(2)] == ["cpu" if build else "cuda"] * 2
    assert caplog.text.count(f"Install the {build} build") == bool(build)
    if build:
        with pytest.raises(BarlowError, match=f"no kernels for the Card. Install the {build}"):
            Hardware.choose("cuda")


@pytest.mark.parametrize(
    ("built_for", "gpu", "advice"),
    [
        (None, "RTX 4070, 581.29, 8.9", "without CUDA, so the RTX 4070 is idle. Install the cu132"),
        (None, "GTX 1080, 581.29, 6.1", "Install the cu126"),
        ("13.0", "A100, 550.54.15, 8.0", "550, is too old for CUDA 13.0. Install the cu126"),
        ("13.0", "T4, 470.82.01", "Update NVIDIA's driver to 525"),
        ("13.0", "RTX 5090, 570.86, 12.0", "driver to 580 or later. Install the cu132"),
    ],
)
def test_an_idle_gpu_is_explained(monkeypatch, caplog, driver_says, built_for, gpu, advice):
    pretend(monkeypatch)
    monkeypatch.setattr(torch.version, "cuda", built_for)
    driver_says(gpu)
    Hardware.choose("cpu")
    with monkeypatch.context() as hidden:
        hidden.setenv("CUDA_VISIBLE_DEVICES", "")
        Hardware.choose()
    assert not caplog.text
    assert Hardware.choose().device.type == "cpu"
    assert advice in caplog.text
