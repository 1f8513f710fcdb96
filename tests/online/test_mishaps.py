"""Crossings, knocks, a plant that changes, and sensors and read-backs that lie."""

from dataclasses import replace

import numpy as np
import pytest

from infoloop.notices import DataError
from infoloop.online import Experiment, SessionSpec
from infoloop.online.experiment import Played
from infoloop_sim.hardware import coupled, reactor, stage
from infoloop_sim.rigs import random_plant
from infoloop_sim.scores import impulse_error
from tests.online.rigs import BAND, arx, codes, run, start

HEATER = arx([0.975, 0.82], [0, 0, 0.32], noise=0, sensor_noise=0.05, limits={"max": 33}, min=0)


def notices(log):
    return {reply.notice.code for reply in log.replies if reply.notice}


def knocked(log, to, steps, pole=0.9, gain=0.5):
    """Take a first-order plant to a reading by an input that the session is not told of, and go on."""
    log.plant.apply([(to - pole * log.plant.read()[0]) / gain])
    return run(log.plant, steps, log.experiment)


def lag():
    return run(arx([0.9], [0.5], noise=0.001, limits=BAND), 400)


def test_after_a_small_crossing_exploring_resumes_more_gently_and_a_second_one_ends_it():
    before = lag()
    after = knocked(before, 1.05, 600)
    assert (after.replies[0].status, after.replies[0].notice.code) == ("recovering", "limit_crossed")
    assert after.replies[-1].status == "running"
    assert 0.3 < np.abs(after.x[300:]).max() < 0.76
    assert np.abs(after.u).max() < 0.76 * np.abs(before.u).max()
    (warning,) = after.experiment.warnings
    assert warning.message.startswith(f"output 'x' read {after.x[0, 0]:.6g} at step 400, 0.0")
    assert warning in after.model().warnings
    last = knocked(after, -1.05, 5).replies[-1]
    assert (last.status, last.u, last.notice.code) == ("finished", [0], "limit_crossed")
    assert "second crossing" in last.notice.message
    assert (after.experiment.crossings, len(after.experiment.warnings)) == (2, 2)


def test_a_large_crossing_ends_the_session_at_rest():
    after = knocked(lag(), 1.5, 5)
    assert not after.u.any()
    assert (after.replies[1].status, after.replies[1].notice.code) == ("finished", "limit_crossed")
    assert "at step 400" in after.replies[-1].notice.message


def test_a_crossing_that_rest_does_not_mend_ends_the_session():
    after = knocked(run(arx([1], [0.05], noise=1e-4, limits=BAND), 300), 1.05, 300, pole=1, gain=0.05)
    assert not after.u.any()
    assert "rest does not mend" in after.replies[-1].notice.message


@pytest.mark.parametrize(("times", "value"), [([3], 9999), ([300], 3), ([300, 500], 3), ([300, 301, 302], 9999)])
def test_a_glitch_outside_a_limit_is_no_crossing(times, value):
    log = run(arx([0.9], [0.5], noise=0.003, limits=BAND), 700, sensor=lambda t, x: [value] if t in times else x)
    assert (log.replies[-1].status, log.experiment.warnings) == ("running", ())
    assert 0.9 < np.abs(log.x[550:]).max() < 1


def test_a_plant_that_starts_outside_its_limits_is_explored_once_it_is_inside():
    plant = arx([0.9], [0.5], noise=0.001, limits=BAND)
    plant.apply([4])
    log = run(plant, 600, start(plant))
    assert log.replies[-1].status == "running"
    assert 0.8 < np.abs(log.x[20:]).max() < 1


def test_a_reactor_is_kept_short_of_ignition_and_the_model_says_why():
    logs = [run(reactor(seed), 500, seed=seed) for seed in range(6)]
    assert sum(log.x.max() < 340 and "runaway" in codes(log.model()) for log in logs) >= 5
    for log in logs:
        ignitions = np.count_nonzero(np.diff(1 * (log.x[:, 0] > 350)) > 0)
        assert ignitions == ("limit_crossed" in codes(log.model())) == (log.replies[-1].status == "finished")


@pytest.mark.parametrize("seed", [400, 1001, 1010, 1013, 1017, 2847, 10987])
def test_after_a_knock_exploring_resumes_and_the_model_is_whole(seed):
    """The knock is one unreported input, which takes the output up to 70% of the way from rest to a limit."""
    plant = random_plant(seed, max_delay=20)
    plant = replace(plant, B=plant.B * 10)
    log = run(plant, 700)
    size = 0.7 * (plant.outputs[0]["max"] - plant.offset[0]) / np.abs(plant.impulse_response()).max()
    for t in range(250):
        log.experiment.step(log.plant.read(), applied=[0] if t else None)
        log.plant.apply([size * (t == 150)])
    log.experiment.step(log.plant.read(), applied=[0], gap=True)
    after = run(log.plant, 600, log.experiment)
    assert not plant.violations(after.x)
    assert np.abs(after.x[400:] - plant.offset).mean() > 0.5 * np.abs(log.x[400:] - plant.offset).mean()
    assert impulse_error(plant, after.model().F, after.model().B) < 0.03


@pytest.mark.parametrize("gain", [0.15, 0.3, 0.7])
@pytest.mark.parametrize("forgetting", [0.99, 1])
def test_a_change_of_gain_is_learnt_and_exploring_goes_on(gain, forgetting):
    before, after = (arx([0.8], [each], noise=0.003, limits=BAND) for each in (0.5, gain))
    log = run(before, 400, model={"forgetting": forgetting})
    while abs(log.plant.read()[0]) > 0.4:
        log = run(log.plant, 1, log.experiment)
    after.apply([log.plant.read()[0] / gain])
    log = run(after, 900, log.experiment)
    assert log.replies[-1].status == "running"
    assert np.abs(log.x[500:]).max() > 0.5
    assert forgetting == 1 or impulse_error(after, log.model().F, log.model().B) < 0.03


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_sensor_that_is_dead_from_the_start_ends_the_session_by_name(noise):
    for seed in range(4):
        readings = noise * np.random.default_rng(seed).standard_normal((500, 1))
        log = run(HEATER, 500, seed=seed, sensor=lambda t, x, readings=readings: readings[t])
        assert log.u.max() == 0.5
        assert (log.replies[-1].status, log.replies[-1].notice.code) == ("finished", "no_response")
        assert "'x'" in log.replies[-1].notice.message


def test_one_dead_sensor_among_live_ones_is_named():
    plant = arx([0.9], [0.1], noise=0.003, limits=BAND)
    spec = plant.spec()
    experiment = Experiment(SessionSpec(**spec | {"outputs": [*spec["outputs"], {"name": "casing", "max": 80}]}))
    log = run(plant, 700, experiment, sensor=lambda t, x: [*x, 21])
    assert np.abs(log.u).max() == 0.5
    assert notices(log) == {"no_response"}
    assert "'casing'" in log.replies[-1].notice.message


@pytest.mark.parametrize("step", [1e-9, 0.25])
@pytest.mark.parametrize("stuck_at", [0.0, 15.0])
def test_a_heater_whose_sensor_sticks_does_not_get_full_power(step, stuck_at):
    log = run(HEATER, 800, sensor=lambda t, x: [step * round(x[0] / step) if t < 400 else stuck_at])
    assert 25 < log.x.max() < 33
    assert log.replies[-1].notice.code == "stuck_sensor"


def test_exploring_resumes_when_a_stuck_sensor_comes_back():
    for seed in range(5):
        log = run(replace(HEATER, seed=seed), 1100, seed=seed, sensor=lambda t, x: [15.0] if 400 <= t < 600 else x)
        assert not log.u[500:600].any()
        assert log.x[900:].max() > 15
        assert log.x.max() < 33


def test_an_encoder_at_a_standstill_is_not_stuck():
    for seed in range(4):
        log = run(stage(seed), 900, seed=seed, sensor=lambda t, x: [None] if 450 <= t < 550 else x)
        assert "stuck_sensor" not in notices(log)
        assert np.ptp(log.x[700:]) > 0.01


def test_a_coarse_reading_that_seldom_moves_is_not_stuck():
    plant = coupled(0)
    log = run(plant, 900, sensor=lambda t, x: [0.1 * round(x[0] / 0.1), x[1]])
    assert "stuck_sensor" not in notices(log)


@pytest.mark.parametrize("code", [65535, -9.9e37])
def test_an_absurd_read_back_is_refused_and_one_in_a_journal_is_ignored(code):
    log, twin = (run(arx([0.9], [0.1], noise=0.002, limits=BAND, max_change=0.1), 200) for _ in range(2))
    x = log.plant.read()
    with pytest.raises(DataError, match=r"applied for 'u' .* error code"):
        log.experiment.step(x, applied=[code])
    reply = log.experiment.step(x)
    assert twin.experiment.step(x, applied=[code], played=Played(reply.u, ending=False)) == reply
    np.testing.assert_array_equal(twin.model().B, log.model().B)


def test_a_read_back_outside_the_bounds_makes_no_jump():
    log = run(arx([0.9], [0.1], noise=0.002, max_change=0.1), 200)
    for applied in (-3, 3):
        last = log.experiment.sent[0]
        assert abs(log.experiment.step(log.plant.read(), applied=[applied]).u[0] - last) <= 0.1
