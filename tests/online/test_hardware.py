"""Limits on rigs with friction, backlash, dead bands and curves, and actuators with steps and wear."""

from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infoloop.online import Experiment, SessionSpec
from infoloop.online.settings import Settings
from infoloop_sim import elements
from infoloop_sim.hardware import HARDWARE
from infoloop_sim.scores import impulse_error
from tests.online.rigs import BAND, arx, resonance, run, start


@pytest.mark.parametrize("name", HARDWARE)
def test_limits_hold_on_real_hardware_and_exploring_goes_on(name):
    logs = [run(HARDWARE[name](seed), 650, seed=seed) for seed in range(5)]
    used = [log.plant.room_used(log.x) for log in logs]
    assert max(used) < 1
    assert np.median(used) > 0.6
    assert np.mean([reply.status != "running" for log in logs for reply in log.replies]) < 0.1


def test_while_nothing_answers_the_amplitude_grows_in_increments():
    plant = replace(arx([0.8], [0] * 20 + [2], noise=0.002, limits=BAND), actuator=elements.dead_band(0.3, 0.3))
    log = run(plant, 600)
    largest = np.maximum.accumulate(np.abs(log.u[:, 0]))
    assert (largest[21:] - largest[:-21]).max() <= Settings.increment + 1e-12
    assert 0.5 < np.abs(log.x).max() < 1


def test_an_answer_in_one_direction_is_no_evidence_for_the_other():
    def actuator(u, _):
        return np.where(u > 0, u, 3 * np.minimum(u + 0.3, 0))

    for seed in range(5):
        log = run(replace(arx([0.85], [0] * 8 + [0.5], noise=0.002, limits=BAND, seed=seed), actuator=actuator), 700)
        assert 0.5 < np.abs(log.x).max() < 1


def test_the_test_for_a_curve_is_standard_normal_on_a_line_and_finds_a_curve():
    def curvature(seed, actuator):
        plant = replace(arx([0.7], [0, 1], noise=0.1, seed=seed), actuator=actuator)
        learner = run(plant, 150, design={"objective": "multisine", "period": 97}).experiment.learner
        return learner.model.freeze().nonlinearity(learner.history).input_curve.item()

    # The largest of four, which come in two correlated pairs.
    assert 1.1 < np.mean([curvature(seed, None) for seed in range(30)]) < 1.7
    assert curvature(0, elements.equal_percentage(1)) > 8


def test_a_curved_plant_that_moves_away_from_its_only_limit_is_explored():
    plant = arx([0.9], [-0.4], noise=0.002, limits={"max": 1}, min=0)
    log = run(replace(plant, actuator=elements.power_law(2)), 700)
    assert log.x.min() < -0.6


def test_the_level_of_a_runaway_is_that_of_the_plants_own_equation():
    """x' = 0.8 x + 0.1 x^2 + u has its fold at x = 1."""
    plant = replace(arx([0.8], [1], noise=1e-3, min=-0.06, max=0.06), dynamics=lambda x, u: 0.8 * x + 0.1 * x**2 + u)
    learner = run(plant, 400, design={"objective": "binary_noise"}).experiment.learner
    found = learner.model.freeze().nonlinearity(learner.history)
    assert found.own_curve.item() > 10
    assert found.runaway.item() == pytest.approx(1, rel=0.1)


def test_the_settings_stay_few():
    assert len(fields(Settings)) <= 30


@settings(max_examples=40)
@given(
    step=st.sampled_from([1, 0.1, 0.3, 1 / 255]),
    below=st.floats(0, 20),
    above=st.floats(1, 40),
    rest=st.integers(-5, 5),
    rate=st.none() | st.floats(1, 9),
    travel=st.none() | st.floats(0.05, 3),
    limit=st.sampled_from([None, 1.0]),
    objective=st.sampled_from(["parameters", "prbs", "multisine", "environments"]),
)
def test_every_reply_keeps_the_grid_the_rate_and_the_travel(step, below, above, rest, rate, travel, limit, objective):
    in_steps = {"min": rest - below, "max": rest + above, "rest": rest, "max_change": rate, "max_travel": travel}
    channel = {"name": "u", "resolution": step} | {name: value and step * value for name, value in in_steps.items()}
    spec = {"inputs": [channel], "outputs": [{"name": "x", "max": limit}], "model": {"max_delay": 1}}
    experiment = Experiment(SessionSpec(**spec, design={"objective": objective}, stop={"max_steps": 150}))
    x, levels, rng = 0.0, [0], np.random.default_rng(0)
    while experiment.status != "finished":
        (u,) = experiment.step([x]).u
        assert channel["min"] <= u <= channel["max"]
        level = round(u / step - rest)
        assert u / step - rest == pytest.approx(level, abs=1e-8)
        levels.append(level)
        x = 0.8 * x + 0.1 * level / (below + above) + 0.01 * rng.standard_normal()
    moves = np.abs(np.diff(levels))
    assert (levels[-1], experiment.travel.item()) == (0, pytest.approx(step * moves.sum()))
    assert moves.max() <= (rate or np.inf) + 1e-8
    assert (np.cumsum(moves) <= (travel or np.inf) * np.arange(1, len(levels)) + 1e-8).all()
    assert moves.any() or objective == "environments"


@pytest.mark.parametrize("channel", [{"resolution": 1, "min": 0}, {"resolution": 0.125}, {"max_travel": 0.02}])
@pytest.mark.parametrize("limits", [BAND, None])
def test_a_relay_a_coarse_drive_and_a_spared_valve_are_identified(channel, limits):
    plant = arx([0.95], [0, 0, 0.12], noise=0.002, limits=limits, **channel)
    log = run(plant, 800)
    assert impulse_error(plant, log.model().F, log.model().B) < 0.03
    assert 0.6 < np.abs(log.x).max() < (1 if limits else np.inf)


def test_holding_an_input_to_spare_it_never_breaks_a_limit():
    for seed in range(6):
        log = run(arx(resonance(0.95, 0.2), [0.3], noise=0.002, limits=BAND, max_travel=0.01, seed=seed), 700)
        assert 0.4 < np.abs(log.x).max() < 1


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ({"resolution": 1.5}, "resolution .* leaves no level"),
        ({"resolution": 0.2, "max_change": 0.1}, "resolution .* above max_change"),
        ({"resolution": 0.2, "rest": 0.1}, "resolution .* does not reach rest"),
        ({"resolution": 0.5, "max_travel": 0.001}, "max_travel is too small"),
        ({"max_travel": 0}, "max_travel"),
    ],
)
def test_actuator_values_that_cannot_be_met_are_refused_by_name(channel, message):
    with pytest.raises(ValueError, match=message):
        start(arx([0.5], [1], **channel), stop={"max_steps": 100})
