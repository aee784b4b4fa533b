import json
import os
import subprocess
import sys
from pathlib import Path

# Kept in a variable, because xdist's workers inherit the changes below.
_HUB = {name: os.environ.get(name) for name in ("HF_ENDPOINT", "HF_HUB_CACHE")}
_HUB = json.loads(os.environ.setdefault("BARLOW_TEST_HUB", json.dumps(_HUB)))
# Set before any library reads them. Tests run side by side, and only `real_weights` below leaves
# this machine.
os.environ.update(
    OMP_NUM_THREADS="1",
    OPENBLAS_NUM_THREADS="1",
    KEDRO_DISABLE_TELEMETRY="1",
    DVC_NO_ANALYTICS="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    ORT_DISABLE_TELEMETRY="1",
    HF_ENDPOINT="http://127.0.0.1:9",
    HF_HUB_CACHE=str(Path(__file__).with_name("no cache")),
    GLOO_SOCKET_IFNAME="lo0" if sys.platform == "darwin" else "lo",
    PATH=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
)

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


def pytest_runtest_setup(item):
    import torch

    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA device")


@pytest.fixture(scope="session")
def real_weights():
    """The file of timm/test_resnet.r160_in1k: 2 MB, trained on ImageNet."""
    fetch = "from barlow.encoder.pretrained import fetch; print(fetch('timm/test_resnet')[0])"
    env = {name: value for name, value in (os.environ | _HUB).items() if value is not None}
    done = subprocess.run([sys.executable, "-c", fetch], env=env, capture_output=True, text=True)
    if "DownloadError" in done.stderr:
        pytest.skip("needs Hugging Face, or timm/test_resnet.r160_in1k in its cache")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())
