"""The process model that `infoloop fit` opens with, and `infoloop check`."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from infoloop.cli import main
from tests.logs import GAIN, heater, write_csv


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, seed in (("monday.csv", 0), ("tuesday.csv", 1)):
        x, u = heater(seed=seed)
        write_csv(name, time=np.arange(len(x)) / 2, power=u, temperature=x)


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_the_summary_opens_with_the_process_model():
    path, gain, lag, wait = run("fit monday.csv --inputs power").stdout.split("\n\n")[1].splitlines()
    assert path == "power -> temperature, with 95% intervals"
    assert float(gain.split()[1]) == pytest.approx(GAIN, rel=0.01)
    assert (float(lag.split()[2]), lag.split()[-1]) == (pytest.approx(-0.5 / np.log(0.9), rel=0.01), "s")
    assert float(wait.split()[2]) < 0.01


@pytest.mark.parametrize("saved", ["--model m.json", "--model m.npz", "--model m.mat", "--save m.json", "--save m.npz"])
def test_whatever_a_fit_saves_can_be_checked(saved):
    run(f"fit monday.csv --inputs power {saved}")
    result = json.loads(run(f"check {saved.split()[1]} tuesday.csv --json").stdout)
    assert (result["scores"]["rows"], result["sample_time"]) == (400, 0.5)
    assert result["scores"]["simulation"][0] > 99


def test_a_check_prints_the_fit_and_writes_a_report():
    run("fit monday.csv --inputs power --model m.json")
    name, simulation, *_ = run("check m.json tuesday.csv --report check.html").stdout.splitlines()[-1].split()
    assert (name, float(simulation) > 99) == ("temperature", True)
    assert "tuesday.csv" in Path("check.html").read_text()


@pytest.mark.parametrize("content", [b"", b"[1]", b'{"A": [[1]]}', b"PK\x03\x04", b"MATLAB 5.0", b"a,b\n1,2\n"])
def test_a_file_that_is_no_model_is_refused(content):
    Path("m.json").write_bytes(content)
    refusal = run("check m.json tuesday.csv")
    assert (refusal.exit_code, "bad_model" in refusal.stderr) == (1, True)
