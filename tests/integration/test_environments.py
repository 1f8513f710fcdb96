"""From a plan to hidden controls, through a real server."""

import numpy as np
import pytest
from click.testing import CliRunner

from infoloop.cli import main
from infoloop_client import Input, Output, Refused


class Rig:
    A, B = np.array([[0.8, 0.2], [-0.3, 0.6]]), np.array([[3, 1], [-2, 2]])

    def __init__(self, noise):
        self.rng, self.state, self.noise = np.random.default_rng(0), np.zeros(2), noise

    def read(self):
        return (self.state + self.rng.normal(20, self.noise, 2)).tolist()

    def apply(self, u):
        self.state = self.A @ self.state + self.B @ (np.subtract(u, [0, 50]) / [1, 50])


@pytest.mark.parametrize(("noise", "limit", "least"), [(0, None, 0.995), (0.02, None, 0.97), (0.002, 22, 0.97)])
def test_a_session_plays_the_plan_and_the_job_recovers_what_it_played(client, noise, limit, least):
    rig = Rig(noise)
    inputs, outputs = [Input("fan", -1, 1), Input("heater", 0, 100, rest=50)], [Output("a", max=limit), "b"]
    session = client.session(inputs, outputs, objective="environments", environment_steps=1500, max_steps=8000)
    session.run(rig.read, rig.apply, realtime=False)
    log, result = session.log(), client.lti_ica(session).result()

    assert np.all((log.u >= [-1, 0]) & (log.u <= [1, 100]))
    assert log.x[:, 0].max() <= (limit or np.inf)
    assert (result.input_names, result.variability.rank, result.warnings) == (["fan", "heater"], 2, [])
    played = np.vstack([log.u[log.environment == label] for label in range(3)])
    found = np.vstack(result.controls)
    assert found.shape == played.shape
    assert np.all(1 - np.var(found - played, axis=0) / np.var(played, axis=0) > least)
    assert np.all(np.abs(np.mean(found - played, axis=0)) < 0.02 * np.std(played, axis=0))


def test_the_client_plans_all_the_environments_or_the_next(client):
    plan = client.plan_environments(np.ones(2), [9, 9])
    assert plan.variances.tolist() == [[1, 1], [9, 1], [1, 9]]
    assert plan.variability.condition_number == pytest.approx(1)
    assert client.plan_environments([1, 1], [9, 9], in_hand=plan.variances[:2]).variances.tolist() == [[1, 9]]
    with pytest.raises(Refused, match="input 1: low_variance must be below"):
        client.plan_environments([1, 9], [9, 9])


def test_the_command_plans_the_next_environment():
    arguments = ["plan-environments", "--low", "1,2", "--high", "9,18", "--in-hand", "1,2", "--in-hand", "9,2"]
    lines = CliRunner().invoke(main, arguments).output.splitlines()
    assert lines[0].split() == ["Rank:", "2", "of", "2"]
    assert lines[-1].split() == ["2", "1", "18"]
    assert "must be positive" in CliRunner().invoke(main, ["plan-environments", "--low", "0", "--high", "1"]).output
