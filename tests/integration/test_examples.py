import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]


def output_of(server, *command):
    environment = {**os.environ, "INFOLOOP_URL": server.url, "NO_PROXY": "*", "no_proxy": "*", "PYTHONUTF8": "1"}
    run = subprocess.run(command, cwd=ROOT / "examples", env=environment, capture_output=True, text=True, timeout=300)
    assert run.returncode == 0, run.stderr
    return run.stdout


def last_matrix(text):
    return np.array(re.findall(r"-?\d+\.\d+", text)[-4:], float).reshape(2, 2)


def test_the_heater_board(server):
    # From the emulator's heat balance: losses of 0.05 to the room and 0.01 to the other heater.
    gain = np.linalg.solve([[0.06, -0.01], [-0.01, 0.06]], np.diag([200, 100]) / 5720)
    np.testing.assert_allclose(last_matrix(output_of(server, sys.executable, "heater_board.py")), gain, atol=0.04)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_curl(server):
    model = json.loads(output_of(server, "sh", "curl.sh"))
    np.testing.assert_allclose([model["F"][0][0][0], model["B"][0][0][0]], [0.8, 0.5], atol=0.01)


@pytest.mark.skipif(not (shutil.which("octave-cli") and shutil.which("curl")), reason="needs Octave and curl")
def test_octave(server):
    found = last_matrix(output_of(server, "octave-cli", "--norc", "identify.m"))
    np.testing.assert_allclose(found, [[0.7, -0.2], [0.1, 0.9]], atol=0.01)


@pytest.mark.parametrize("page", ["README.md", "docs/design.md"])
def test_a_page_whose_python_prints_a_relative_error(server, page):
    (script,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert 0 < float(output_of(server, sys.executable, "-c", script)) < 0.03


def test_the_python_in_the_rig_page(server):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/rig.md").read_text(), re.DOTALL)
    script = "\n".join(["from infoloop_sim.rigs import dc_motor", "rig = dc_motor(0)", *blocks, "print(model.samples)"])
    assert int(output_of(server, sys.executable, "-c", script).split()[-1]) > 100
