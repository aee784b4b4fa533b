import os
import subprocess
import sys

# It sends no request and does not import ONNX Runtime, so a failure sends no telemetry either.
SCRIPT = """
import os, barlow
from huggingface_hub import constants
print(constants.HF_HUB_DISABLE_TELEMETRY, os.environ.get("ORT_DISABLE_TELEMETRY"))
"""


def test_importing_barlow_disables_its_libraries_telemetry():
    environment = {
        name: value
        for name, value in os.environ.items()
        if "TELEMETRY" not in name and name != "DO_NOT_TRACK"
    }
    output = subprocess.check_output([sys.executable, "-c", SCRIPT], env=environment, text=True)
    assert output.split() == ["True", "1"]
