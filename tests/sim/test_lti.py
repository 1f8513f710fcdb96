import numpy as np
import pytest
from click.testing import CliRunner
from scipy.signal import dlsim

from infoloop_sim.cli import main
from infoloop_sim.lti import tables
from infoloop_sim.lti.scores import markov_error, mcc
from infoloop_sim.lti.sgd import sgd_controls
from infoloop_sim.lti.systems import System, dc_motor, random_system


def test_a_recording_follows_its_system():
    rng = np.random.default_rng(0)
    system = random_system(rng, 2, order=4, n_outputs=3)
    recording = system.record(rng, rows=[50, 60, 70])
    assert np.abs(np.linalg.eigvals(system.A)).max() == pytest.approx(0.9)
    for u, x in zip(recording.controls, recording.outputs, strict=True):
        assert dlsim((system.A, system.B, system.C, np.zeros((3, 2)), 1), u)[1] == pytest.approx(x[:-1])


def test_the_motor_has_the_slides_time_constants_and_three_environments():
    motor = dc_motor()
    assert np.sort(np.log(np.linalg.eigvals(motor.A)) / 0.01) == pytest.approx([-10, -2], abs=0.01)
    assert len(motor.record(np.random.default_rng(0), rows=10).outputs) == 3


def test_the_best_controls_of_a_delay_are_its_shrunken_outputs():
    delay = System(np.zeros((1, 1)), np.eye(1), np.eye(1), sensor_variance=2, process_variance=1)
    recording = delay.record(np.random.default_rng(0), [[1]], [[5]], 100)
    assert recording.best_controls()[0] == pytest.approx(5 + (recording.outputs[0][1:] - 5) / 4)


def test_scores_ignore_order_sign_and_scale():
    u = np.random.default_rng(0).standard_normal((20_000, 3))
    shuffled = u[:, [2, 0, 1]] * [-1, 1e6, 1e-6]
    assert mcc([u], [shuffled + 7]) == pytest.approx(1)
    assert markov_error(u.reshape(-1, 2, 3), shuffled.reshape(-1, 2, 3)) < 1e-6


def test_mcc_uses_each_estimate_once():
    u = np.random.default_rng(0).standard_normal((20_000, 2))
    assert mcc([u], [u[:, [0, 0]]]) == pytest.approx(0.5, abs=0.01)
    assert mcc([u], [u * [1, np.nan]]) == pytest.approx(0.5)
    assert mcc([u], [u[:, :1]]) == pytest.approx(0.5)
    assert mcc([u], [u @ [[1, 1], [1, -1]]]) == pytest.approx(np.sqrt(0.5), abs=0.01)


def test_sgd_reaches_the_minimum_of_its_loss():
    rng = np.random.default_rng(0)
    recording = System(np.array([[0.5]]), np.eye(1), np.eye(1)).record(rng, [[0.5], [2]], [[1], [-1]], 2000)
    pairs = np.vstack([np.hstack([x[1:], x[:-1]]) for x in recording.outputs])
    targets, weights = (np.repeat(values, 1999, axis=0) for values in (recording.means, recording.variances**-0.5))
    best = pairs @ np.linalg.lstsq(pairs * weights, targets * weights)[0]
    assert np.vstack(sgd_controls(recording, rng, 300)) == pytest.approx(best, abs=0.03)


def test_the_table_sets_the_slides_figure_beside_both_methods(client):
    trial = tables.Trial(2, 0.01, rows=3000, epochs=20)
    runs = [trial.run(client, seed) for seed in (3, 4)]
    assert all(run["infoloop, told the same"] > run["true system"] - 0.02 > run["SGD"] for run in runs)
    assert "| d = 2 | 0.0001 | random | random | 0.679 | " in tables.markdown({trial: runs})
    assert sum(trial.published is not None for trial in tables.trials(quick=True)) == 11


@pytest.mark.parametrize("arguments", [["motor"], ["random", "--inputs", "2", "--planned", "--told", "--zero-means"]])
def test_the_command_scores_a_run(server, arguments):
    result = CliRunner().invoke(main, ["lti", *arguments, "--epochs", "5", "--url", server.url])
    assert result.exit_code == 0, result.output
    assert float(result.output.partition("MCC of infoloop")[2].split()[0]) >= 0.999
