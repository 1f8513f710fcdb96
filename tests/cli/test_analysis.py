"""`infoloop fit`, `isa` and `lti-ica`, and the exported models in the tools that they are for."""

import io
import json
import re
import shutil
import subprocess

import numpy as np
import pytest
from click.testing import CliRunner
from scipy.io import loadmat
from scipy.signal import StateSpace, dlsim

from infoloop.batch.fit import fit
from infoloop.cli import main
from infoloop.runtime.jobs.results import Outcome
from infoloop_client import Result, to_control, to_scipy
from tests.logs import GAIN, best_correlation, environments, gain, heater, mixture, write_csv


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, u = heater()
    write_csv("run.csv", time=np.arange(len(x)) / 2, power=u, temperature=x)


def infoloop(line, status=0):
    run = CliRunner().invoke(main, line.split(), catch_exceptions=False)
    assert run.exit_code == status, run.output
    return run.stderr if status else run.stdout


def test_fit_prints_a_summary_and_writes_the_model(tmp_path):
    summary = infoloop("fit run.csv --inputs power --model model.json --save all.json")
    for fact in ("400, one every 0.5 s", "order 1, stable", "Held-out fit", "Gain (95% interval)"):
        assert fact in summary
    model, result = (json.loads((tmp_path / name).read_text()) for name in ("model.json", "all.json"))
    assert gain(model) == gain(result["state_space"]) == pytest.approx(GAIN, rel=0.01)
    assert (model["input_names"], model["output_names"], model["sample_time"]) == (["power"], ["temperature"], 0.5)


def test_a_motors_constants():
    R, L, K, J, D = 1.0, 0.5, 0.3, 0.05, 0.1
    motor = StateSpace([[-R / L, -K / L], [K / J, -D / J]], [[1 / L], [0]], np.eye(2), np.zeros((2, 1)))
    volts = heater()[1]
    x = dlsim(motor.to_discrete(0.05), volts)[1] + 1e-4 * np.random.default_rng(0).standard_normal((len(volts), 2))
    write_csv("motor.csv", speed=x[:, 1], current=x[:, 0], volts=volts)
    summary = infoloop("fit motor.csv --inputs volts --outputs current,speed --sample-time 0.05 --delay 0 --motor")
    found = [float(line.split("  ")[-1].split()[0]) for line in summary.splitlines()[-5:]]
    assert found == pytest.approx([R, L, K, J, D], rel=0.01)


def test_experiments_are_matched_by_column_name():
    x, u = heater(seed=1)
    write_csv("again.csv", temperature=x, power=u)
    result = json.loads(infoloop("fit run.csv again.csv --inputs power --json"))
    assert gain(result["state_space"]) == pytest.approx(GAIN, rel=0.01)
    write_csv("faster.csv", time=np.arange(len(x)) / 4, temperature=x, power=u)
    assert "one model needs one rate" in infoloop("fit run.csv faster.csv --inputs power", 1)
    write_csv("other.csv", pressure=x, power=u)
    assert "other.csv: the channels are ['pressure']" in infoloop("fit run.csv other.csv --inputs power", 1)


@pytest.mark.parametrize(
    ("line", "status", "cause"),
    [
        ("fit run.csv", 1, "which of 'power', 'temperature'"),
        ("fit run.csv --inputs volts", 1, "run.csv: there is no column 'volts'"),
        ("fit run.csv --inputs power --order -1", 2, "--order: Input should be greater"),
        ("fit run.csv --inputs power --model model.txt", 2, "must end in .json or .npz or .mat"),
        ("isa run.csv --sources run.csv", 2, "would be overwritten"),
        ("isa run.csv --dims 2,x", 2, "--dims"),
        ("lti-ica run.csv", 1, "run.csv: the rows have no environment labels"),
        ("lti-ica run.csv run.csv --mean 0,0", 2, "once for each"),
    ],
)
def test_mistakes_are_named(line, status, cause):
    assert cause in infoloop(line, status)


def test_a_serial_log_is_in_samples_until_its_unit_is_given():
    x, u = heater()
    write_csv("serial.csv", Timestamp=4720 + 20 * np.arange(len(x)), power=u, temperature=x)
    line = ["fit", "serial.csv", "--inputs", "power"]
    run = CliRunner().invoke(main, line)
    assert "one every" not in run.stdout
    assert "unknown_time_unit" in run.stderr
    for option, source in (
        (["--time", "Timestamp (ms)"], "column 'Timestamp', in ms"),
        (["--sample-time", ".02"], "the"),
    ):
        run = CliRunner().invoke(main, line + option)
        assert f"400, one every 0.02 s (from {source}" in run.stdout
        assert "time_unit" not in run.stderr


def test_an_uneven_log_is_resampled_at_the_rate_of_the_one_before():
    x, u = heater(2000, seed=1)
    kept = (np.diff(u[:, 0], prepend=0) != 0) | (np.random.default_rng(0).random(len(x)) < 0.4)
    write_csv("busy.csv", time=np.flatnonzero(kept) / 2, power=u[kept], temperature=x[kept])
    result = json.loads(infoloop("fit run.csv busy.csv --inputs power --json"))
    assert (gain(result["state_space"]), result["sample_time"]) == (pytest.approx(GAIN, rel=0.01), 0.5)
    assert result["warnings"][0]["message"].startswith("busy.csv: the times in column 'time' are unevenly spaced")


def test_isa_applies_its_result_to_another_file():
    (x, _), (new_x, new_sources) = mixture(), mixture(500, seed=1)
    write_csv("old.csv", a=x[:, 0], b=x[:, 1], c=x[:, 2])
    write_csv("new.csv", c=new_x[:, 2], a=new_x[:, 0], b=new_x[:, 1])
    assert "3 in 2 groups" in infoloop("isa old.csv --dims 2,1 --apply new.csv --groups 1 --sources s.npz")
    with np.load("s.npz") as archive:
        assert archive["names"].tolist() == ["source 1.0"]
        assert best_correlation(new_sources[:, 2:], archive["values"]) > 0.999


def test_lti_ica_takes_a_file_for_each_environment():
    xs, us = environments()
    for k, x in enumerate(xs):
        np.save(f"{k}.npy", x)
    summary = infoloop("lti-ica 0.npy 1.npy 2.npy --variance 1,1 --variance 9,1 --variance 1,9 --controls u.csv")
    assert "rank 2 of 2" in summary
    controls = np.loadtxt("u.csv", delimiter=",", skiprows=1)
    assert best_correlation(np.vstack([u[:-1] for u in us]), controls[:, 1:]) > 0.99


@pytest.mark.parametrize("labels", [["2", "1", "3"], ["quiet", "=fan", "heater"]])
def test_lti_ica_keeps_the_labels_of_an_environment_column(tmp_path, labels):
    parts = list(zip(labels, environments()[0], strict=True))

    def write(parts):
        (tmp_path / "all.csv").write_text("run,a,b\n" + "".join(f"{run},{a},{b}\n" for run, x in parts for a, b in x))

    write(parts)
    summary = infoloop("lti-ica all.csv --environment run --controls u.csv --save all.json")
    assert re.findall(r"variance in environment (\S+)", summary) == labels
    result = json.loads((tmp_path / "all.json").read_text())
    assert (result["environments"], np.sum(result["variances"], axis=1).argmin()) == (labels, 0)
    written = [line.split(",")[0].removesuffix(".0") for line in (tmp_path / "u.csv").read_text().splitlines()[1::1499]]
    assert written == [label.replace("=", "'=") for label in labels]
    write([parts[0], (labels[1], parts[1][1][:9]), parts[2]])
    assert f"environment {labels[1]} needs" in infoloop("lti-ica all.csv --environment run", 1)


@pytest.fixture(scope="module", params=["dynamic", "static"])
def fitted(request):
    """A result with two inputs and offsets, its inputs, and our own simulation."""
    (x, u), (other_x, other_u) = heater(), heater(seed=1)
    u = np.c_[u, other_u] + 3
    x = np.c_[x + other_x, x + u[:, :1]] if request.param == "dynamic" else u @ [[1, 2], [3, 4]] + 7
    names = {"output_names": ("T.1", "=T°"), "input_names": ("Q1", "Q2"), "sample_time": 0.5}
    result = fit(x, u, order=2 if request.param == "dynamic" else 0, **names)
    return Outcome("fit", result, **names), u, result.state_space.simulate(u)


def test_exported_files_simulate_as_we_do(fitted):
    outcome, u, expected = fitted
    outcome = Outcome.from_archive("fit", outcome.to_archive())
    for model in (np.load(io.BytesIO(outcome.model("npz"))), loadmat(io.BytesIO(outcome.model("mat")))):
        state, outputs = np.zeros(len(model["A"])), []
        for row in u - model["input_offset"].ravel():
            outputs.append(model["C"] @ state + model["D"] @ row + model["output_offset"].ravel())
            state = model["A"] @ state + model["B"] @ row
        np.testing.assert_allclose(outputs, expected)


def test_scipy_and_python_control_simulate_as_we_do(fitted):
    control = pytest.importorskip("control")
    outcome, u, expected = fitted
    for result in (outcome.result, Result.parse(outcome.to_archive())):
        system = to_scipy(result)
        np.testing.assert_allclose(dlsim(system, u - system.input_offset)[1] + system.output_offset, expected)
        system = to_control(result)
        response = control.forced_response(system, inputs=(u - system.input_offset).T)
        np.testing.assert_allclose(response.outputs.T + system.output_offset, expected)
        assert (system.dt, system.input_labels, system.output_labels) == (0.5, ["Q1", "Q2"], ["T_1", "=T°"])


@pytest.mark.skipif(not shutil.which("octave-cli"), reason="needs Octave")
def test_octave_simulates_as_we_do_and_its_files_load(fitted, tmp_path):
    outcome, u, expected = fitted
    (tmp_path / "model.mat").write_bytes(outcome.model("mat"))
    np.savetxt("u.txt", u)
    script = """
        load model.mat; u = load('u.txt'); s = zeros(rows(A), 1);
        for t = 1:rows(u)
            v = u(t, :)' - input_offset; y(t, :) = (C * s + D * v + output_offset)'; s = A * s + B * v;
        end
        Ts = sample_time; save -v7 run.mat u y Ts; disp(output_names{2})
    """
    run = subprocess.run(["octave-cli", "--eval", script], capture_output=True, encoding="utf-8", check=True)
    assert run.stdout == "=T°\n"
    np.testing.assert_allclose(loadmat("run.mat")["y"], expected)
    assert json.loads(infoloop("fit run.mat --json"))["sample_time"] == 0.5
