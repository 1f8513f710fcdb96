"""Nonlinear elements in `infoloop fit`, and `infoloop simulate` and `linearise`."""

import io
import json

import numpy as np
import pytest
from click.testing import CliRunner

from infoloop.cli import main
from tests.logs import write_csv
from tests.nonlinear_plants import dead_band, levels, noisy

U, NEW = levels(0), 0.9 * levels(1, 300)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv("log.csv", command=U, flow=noisy(dead_band(U)))
    write_csv("plan.csv", command=np.append(np.zeros(5), NEW))
    write_csv("later.csv", flow=dead_band(NEW)[100:], command=NEW[100:])


def run(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def printed(line):
    return np.loadtxt(io.StringIO(run(line).stdout), skiprows=1)


def test_the_summary_names_the_element_unless_the_search_is_off():
    lines = run("fit log.csv --inputs command").stdout.partition("Dead band, command -> flow")[2].splitlines()
    assert [float(line.split()[1]) for line in lines[1:3]] == pytest.approx([-0.1, 0.3], abs=0.005)
    assert "Dead band" not in run("fit log.csv --inputs command --no-nonlinear").stdout


@pytest.mark.parametrize("saved", ["--model m.json", "--model m.npz", "--model m.mat", "--save m.json", "--save m.npz"])
def test_whatever_a_fit_saves_is_the_whole_model(saved):
    run(f"fit log.csv --inputs command {saved}")
    np.testing.assert_allclose(printed(f"simulate {saved.split()[1]} plan.csv")[5:], dead_band(NEW), atol=0.02)


def test_a_run_starts_from_measurements_and_a_model_is_linearised():
    run("fit log.csv --inputs command --model m.json")
    run("simulate m.json later.csv --start 20 --save run.npz")
    np.testing.assert_allclose(np.load("run.npz")["values"][30:, 0], dead_band(NEW)[130:], atol=0.03)
    assert json.loads(run("linearise m.json --at 0.8").stdout)["output_offset"] == pytest.approx([1.5], abs=0.01)
    assert "unknown_column" in run("simulate m.json plan.csv --start 5").stderr
