"""The logs that people bring, with no options."""

import numpy as np
import pytest
from scipy import signal

from infoloop.batch.fit import fit
from tests.batch.fit.plants import codes, lag, pi_loop, step_test


def gain(result):
    return result.process[0][0].gain.value


def test_one_step_that_may_not_have_settled():
    covered = 0
    for seed in range(20):
        x, u, _ = step_test(np.random.default_rng(seed))
        result = fit(x, u)
        assert result.gain.value.item() == pytest.approx(0.6, rel=0.08)
        covered += (result.gain.lower < 0.6 < result.gain.upper).item()
    assert covered >= 17


def test_steps_from_rest_with_the_input_already_on():
    rng = np.random.default_rng(0)
    us = [np.full((60, 1), volts) for volts in (3.0, 6.0, 9.0, 12.0)]
    result = fit([500 * lag(u, 4, 2) + rng.normal(0, 30, u.shape) for u in us], us)
    assert (result.order, result.delay, gain(result)) == (1, (2,), pytest.approx(500, rel=0.01))


def test_two_heaters_with_few_steps_and_a_curved_loss():
    rng, u = np.random.default_rng(0), np.zeros((600, 2))
    u[10:200, 0], u[400:, 0], u[100:, 1], u[300:500, 1] = 100, 70, 40, 80
    x = lag(lag(u @ [[0.4, 0.05], [0.03, 0.2]], 150), 15)
    x += 20 - 0.003 * x**2 + lag(rng.standard_normal(x.shape), 30) + 0.03 * rng.standard_normal(x.shape)
    result = fit(x, u)
    assert min(result.validation.training.simulation) > 90
    np.testing.assert_allclose(result.gain.value.diagonal(), [0.36, 0.18], rtol=0.25)


def test_one_blow_is_no_glitch():
    rng, blow, ringing = np.random.default_rng(0), 100.0 * (np.arange(600) == 50), [1, -1.96 * np.cos(0.3), 0.98**2]
    x = signal.lfilter([0, sum(ringing)], ringing, blow) + 0.02 * rng.standard_normal(600)
    result = fit(x, blow + 0.1 * rng.standard_normal(600))
    assert gain(result) == pytest.approx(1, rel=0.02)
    assert "outliers" not in codes(result)


def test_a_frozen_sensor_is_left_out_and_named():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 24), 50)
    x = 2 * lag(u, 20) + 0.02 * rng.standard_normal(1200)
    x[300:420], x[800:920] = x[300], x[800]
    result = fit(x, u)
    assert gain(result) == pytest.approx(2, rel=0.01)
    assert [(each.code, "301 to 419, 801 to 919" in each.message) for each in result.warnings] == [
        ("stuck_sensor", True)
    ]


def test_an_encoder_that_stands_still_is_not_frozen():
    u = np.repeat(np.random.default_rng(0).choice([-1.0, 0, 0, 1], 20), 50)
    assert "stuck_sensor" not in codes(fit(np.round(np.cumsum(5 * lag(u, 3))), u))


@pytest.mark.parametrize(("levels", "noise"), [([0, 1, -1, 0.5, 0], 0.02), ([0, 1], 0.1)])
def test_a_dead_time_of_150(levels, noise):
    u = np.repeat(levels, 400)
    result = fit(2 * lag(u, 40, 150) + noise * np.random.default_rng(0).standard_normal(len(u)), u)
    assert result.delay[0] == pytest.approx(150, abs=2)


def test_a_dead_time_past_the_limit_is_named():
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-1, 1, 300), 10)
    result = fit(lag(u, 5, 700) + 0.02 * rng.standard_normal(3000), u)
    assert any("500 samples" in warning.message for warning in result.warnings)


def test_a_closed_loop_with_one_set_point_step():
    result = fit(*pi_loop(np.random.default_rng(0), 400, set_point=5, delay=8))
    assert (result.delay, gain(result)) == ((8,), pytest.approx(1.5, rel=0.01))
    assert "poor_excitation" not in codes(result)


@pytest.mark.parametrize(("set_point", "poor"), [(0, True), (10, False)])
def test_a_rounded_log_of_a_loop_needs_a_change_of_set_point(set_point, poor):
    x, u = pi_loop(np.random.default_rng(0), 1500, set_point, load=0.1)
    assert ("poor_excitation" in codes(fit(x.round(2), u.round(1)))) == poor


@pytest.mark.parametrize(("turn", "low"), [(360, 0), (360, -180), (2 * np.pi, 0), (2 * np.pi, -np.pi)])
def test_an_angle_that_wraps(turn, low):
    rng = np.random.default_rng(0)
    u = np.repeat(rng.uniform(-0.3, 1, 24), 25)
    angle = turn * (np.cumsum(0.02 * lag(u, 5)) + 3e-4 * rng.standard_normal(600))
    result = fit(angle % turn + low, u)
    assert (result.stability, codes(result)) == ("integrating", {"unwrapped"})
    assert gain(result) == pytest.approx(0.02 * turn, rel=0.01)


@pytest.mark.parametrize("seed", range(6))
def test_a_shaft_that_turns_mostly_one_way(seed):
    rng = np.random.default_rng(seed)
    u = np.repeat(rng.uniform(-0.3, 1, 40), 25)
    result = fit(np.cumsum(8 * lag(u, 5)) + 0.1 * rng.standard_normal(1000), u)
    assert (result.order, result.stability, gain(result)) == (2, "integrating", pytest.approx(8, rel=0.001))


def test_a_switch_between_levels_a_turn_apart_is_no_angle():
    u = np.arange(400) // 20 % 2 * 1.0
    result = fit(359 * u + 0.01 * np.random.default_rng(0).standard_normal(400), u)
    assert gain(result) == pytest.approx(359, rel=0.001)


def test_a_level_integrates_and_has_the_inflow_that_holds_it():
    rng = np.random.default_rng(0)
    u = 50 + np.repeat(rng.uniform(-5, 5, 30), 30)
    result = fit(30 + np.cumsum(0.02 * lag(u - 49, 8)) + 0.1 * rng.standard_normal(900), u)
    assert (result.stability, result.gain, result.warnings) == ("integrating", None, ())
    assert gain(result) == pytest.approx(0.02, rel=0.02)
    assert result.state_space.input_offset[0] == pytest.approx(49, abs=0.05)


def test_a_log_that_shows_nothing_gets_no_narrow_band_around_zero():
    rng, u = np.random.default_rng(0), np.repeat([0.0, 1.0], 100)
    result = fit(0.05 * lag(u, 10) + rng.standard_normal(200), u)
    assert result.gain.lower < 0.05 < result.gain.upper
    assert result.process[0][0].dead_time.value is None
