import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from infoloop.batch.fit import fit
from infoloop.notices import DataError
from tests.batch.fit.plants import binary, closed_loop, codes, lag_log, respond

both_modes = pytest.mark.parametrize("polish", [True, False])


def gain(result):
    return result.state_space.gain()[0, 0]


@both_modes
def test_a_clean_log_gives_the_plant_and_no_warning(polish):
    x, u = lag_log()
    result = fit(x + 300, u + 50, sample_time=0.1, polish=polish)
    assert (result.order, result.delay, result.feedthrough, result.stability) == (1, (0,), False, "stable")
    assert result.warnings == ()
    assert gain(result) == pytest.approx(5, rel=0.005)
    assert result.continuous.poles[0, 0] == pytest.approx(np.log(0.9) / 0.1, rel=0.005)
    simulated = result.state_space.simulate(u + 50, result.initial_states[0])
    np.testing.assert_allclose(simulated, respond(u) + 300, atol=0.02)


def test_noise_free_data_is_recovered_exactly():
    rng = np.random.default_rng(0)
    A = np.array([[0.7, 0.4, 0], [-0.4, 0.7, 0], [0, 0, -0.5]])
    B, C, D = rng.standard_normal((3, 2)), rng.standard_normal((2, 3)), rng.standard_normal((2, 2))
    u = rng.standard_normal((300, 2))
    result = fit(signal.dlsim((A, B, C, D, 1), u, x0=[3, 2, 1])[1], u, feedthrough=True)
    assert (result.order, result.warnings) == (3, ())
    np.testing.assert_allclose(result.markov[:3], [D, C @ B, C @ A @ B], atol=1e-7)
    zeros = np.linalg.eigvals(A - B @ np.linalg.solve(D, C))
    np.testing.assert_allclose(np.sort_complex(result.zeros @ [1, 1j]), np.sort_complex(zeros), atol=1e-5)


@settings(max_examples=4, deadline=None, derandomize=True)
@given(st.integers(-30, 30), st.integers(-30, 30), st.floats(-1e4, 1e4))
def test_units_and_offsets_do_not_change_the_model(x_power, u_power, shift):
    x, u = lag_log(rows=200, poles=(0.8, 0.5))
    plain, scaled = fit(x, u), fit(10.0**x_power * (x + shift), 10.0**u_power * (u - shift))
    np.testing.assert_allclose(scaled.markov * 10.0 ** (u_power - x_power), plain.markov, atol=1e-5)


@both_modes
@pytest.mark.parametrize("delay", [1, 12, 70])
def test_dead_time_is_found_and_built_into_the_model(delay, polish):
    x, u = lag_log(rows=800, delay=delay)
    result = fit(x, u, sample_time=2.0, polish=polish)
    assert (result.order, result.delay, result.state_space.order) == (1, (delay,), delay + 1)
    assert result.continuous.delay.tolist() == [2.0 * delay]
    np.testing.assert_allclose(result.markov[delay : delay + 3, 0, 0], [0, 0.5, 0.45], atol=0.005)
    expected = 5 * (1 - 0.9 ** np.maximum(result.responses.time / 2 - delay, 0))
    np.testing.assert_allclose(result.responses.step.value[:, 0, 0], expected, atol=0.03)
    simulated = result.state_space.simulate(u, result.initial_states[0])
    np.testing.assert_allclose(simulated, respond(u, delay=delay), atol=0.1)


def test_each_input_has_its_own_dead_time():
    rng = np.random.default_rng(1)
    u = binary(rng, 800, 2)
    x = respond(u[:, 0], delay=15) + respond(u[:, 1], gain=-2, delay=3) + 0.02 * rng.standard_normal(800)
    result = fit(x, u)
    assert (result.order, result.delay) == (1, (15, 3))
    np.testing.assert_allclose(result.gain.value, [[5, -2]], rtol=0.01)


def test_stated_options_are_kept():
    result = fit(*lag_log(rows=300, delay=4), order=3, delay=2, feedthrough=False)
    assert (result.order, result.delay, result.state_space.order) == (3, (2,), 5)
    assert gain(result) == pytest.approx(5, rel=0.01)


@both_modes
def test_a_plant_without_dynamics(polish):
    rng = np.random.default_rng(0)
    u = binary(rng, 300)
    result = fit(5 * u + 0.01 * rng.standard_normal(u.shape), u, polish=polish)
    assert (result.order, result.feedthrough, result.warnings) == (0, True, ())
    assert gain(result) == pytest.approx(5, rel=0.001)


@both_modes
@pytest.mark.parametrize("rows", [16, 42])
def test_short_logs(rows, polish):
    assert gain(fit(*lag_log(rows=rows, noise=0.01), polish=polish)) == pytest.approx(5, rel=0.1)


def test_a_single_step_of_a_slow_plant():
    u = (np.arange(1500) >= 100) * 1.0
    result = fit(respond(u, poles=(0.995,)) + 0.1 * np.random.default_rng(0).standard_normal(1500), u)
    assert (result.order, result.stability) == (1, "stable")
    assert gain(result) == pytest.approx(5, rel=0.01)


@pytest.mark.parametrize(("outputs", "inputs"), [(0.01, 0), (0.5, 0), (0, 0.004), (0.02, 0.02)])
def test_missing_values(outputs, inputs):
    (x, u), rng = lag_log(rows=800), np.random.default_rng(2)
    x[rng.random(800) < outputs], u[rng.random(800) < inputs] = np.nan, np.nan
    result = fit(x, u)
    assert gain(result) == pytest.approx(5, rel=0.02)
    assert result.delay == (0,)
    assert ("missing_inputs" in codes(result)) == (inputs > 0.01)


def test_a_quick_fit_is_not_biased_by_a_slow_sensor():
    x, u = lag_log()
    x[np.arange(600) % 10 > 0] = np.nan
    assert gain(fit(x, u, polish=False)) == pytest.approx(5, rel=0.02)


@pytest.mark.parametrize("reading", [15.0, -9999.0])
def test_a_glitch_is_left_out_and_named(reading):
    x, u = lag_log(rows=200)
    x[80] = reading
    result = fit(x, u)
    assert gain(result) == pytest.approx(5, rel=0.01)
    assert [(warning.code, "at 80:" in warning.message) for warning in result.warnings] == [("outliers", True)]


@pytest.mark.parametrize("rows", [np.s_[310:311], np.s_[310:313], np.s_[300:380], np.s_[:2], np.s_[-1:]], ids=str)
@pytest.mark.parametrize("reading", [-9999, 0])
def test_a_stuck_error_code_in_a_step_test_is_left_out(rows, reading):
    u = np.arange(800) // 20 % 2 * 1.0
    x = 40 + signal.lfilter([0, 0.5], [1, -0.9], u) + 0.01 * np.random.default_rng(0).standard_normal(800)
    x[rows] = reading
    result = fit(x, u)
    assert (gain(result), codes(result)) == (pytest.approx(5, rel=0.01), {"outliers"})


def test_few_rows_to_each_parameter():
    rng = np.random.default_rng(0)
    u, gains = rng.standard_normal((100, 5)), rng.standard_normal((3, 5))
    x = np.transpose(
        [signal.lfilter([0, 1 - p], [1, -p], u @ row) for p, row in zip([0.3, 0.6, 0.8], gains, strict=True)]
    )
    result = fit(x + 0.05 * rng.standard_normal(x.shape), u)
    np.testing.assert_allclose(result.gain.value, gains, atol=0.15)


def test_an_error_code_in_an_input_is_left_out():
    x, u = lag_log(rows=400)
    u[80] = -9999
    result = fit(x, u)
    assert (gain(result), codes(result)) == (pytest.approx(5, rel=0.01), {"outliers"})


@pytest.mark.parametrize("digit", [1e-9, 0.5, 2])
def test_coarse_readings_are_no_glitches(digit):
    u = np.arange(800) // 200 % 2 * 1.0
    x = signal.lfilter([0, 0.5], [1, -0.9], u) + 0.1 * np.random.default_rng(0).standard_normal(800)
    assert "outliers" not in codes(fit(np.round(x / digit), u, polish=False))


def test_a_spike_that_an_input_causes_is_no_glitch():
    u = (np.arange(400) // 50 % 2) * 1.0
    result = fit(signal.lfilter([0, 5, -4.9], 1, u) + 0.01 * np.random.default_rng(0).standard_normal(400), u)
    assert "outliers" not in codes(result)
    np.testing.assert_allclose(result.markov[1:3, 0, 0], [5, -4.9], atol=0.02)


def test_experiments_share_a_model_and_each_has_its_own_state():
    logs = [lag_log(seed, rows=60) for seed in range(4)]
    xs = [x + start * 0.9 ** np.arange(60)[:, None] for (x, _), start in zip(logs, [9, -9, 0, 4], strict=True)]
    result = fit(xs, [u for _, u in logs])
    assert result.order == 1
    assert gain(result) == pytest.approx(5, rel=0.01)
    for x, (_, u), state in zip(xs, logs, result.initial_states, strict=True):
        np.testing.assert_allclose(result.state_space.simulate(u, state), x, atol=0.1)


def test_constant_channels_keep_their_places():
    x, u = lag_log(rows=300)
    result = fit(np.c_[np.full(300, 7.0), x], np.c_[np.ones(300), u], input_names=["stuck", "valve"])
    np.testing.assert_allclose(result.gain.value, [[0, 0], [0, 5]], atol=0.05)
    assert result.state_space.output_offset[0] == 7
    assert result.validation.held_out.simulation[0] is None
    assert result.validation.residuals.input_p_value.shape == (2, 2)
    assert [warning.code for warning in result.warnings] == ["constant_channel"] * 2


@pytest.mark.parametrize(("feedthrough", "polish"), [(False, True), (None, True), (False, False)])
@pytest.mark.parametrize(("pole", "stability"), [(0.8, "stable"), (1.0, "integrating"), (1.1, "unstable")])
def test_closed_loop_logs_give_the_plant_and_not_the_controller(pole, stability, feedthrough, polish):
    result = fit(*closed_loop(0, pole, feedback=0.9), feedthrough=feedthrough, polish=polish)
    assert (result.order, result.feedthrough, result.stability) == (1, False, stability)
    np.testing.assert_allclose(result.markov[1:3, 0, 0], [0.5, 0.5 * pole], atol=0.03)
    assert "poor_excitation" not in codes(result)
    assert ("unstable_model" in codes(result)) == (stability == "unstable")
    assert (result.gain is None) == (stability != "stable")
    assert (result.validation.held_out.simulation is None) == (stability != "stable")


@pytest.mark.parametrize("feedthrough", [False, None])
def test_dead_time_inside_a_closed_loop(feedthrough):
    result = fit(*closed_loop(0, 0.8, feedback=0.2, delay=6), feedthrough=feedthrough)
    assert (result.order, result.delay, result.feedthrough) == (1, (6,), False)
    assert result.gain.lower < 2.5 < result.gain.upper


@both_modes
@pytest.mark.parametrize("shaking", [0.0, 0.3])
def test_an_integrator_in_open_loop(shaking, polish):
    rng = np.random.default_rng(3)
    u = binary(rng, 800)
    x = signal.lfilter([0, 0.5], [1, -1], u + shaking * rng.standard_normal(u.shape), axis=0)
    result = fit(x + 0.05 * rng.standard_normal(u.shape), u, polish=polish)
    assert (result.stability, result.validation.comparison.kind) == ("integrating", "k_step")
    assert result.markov[20, 0, 0] == pytest.approx(0.5, rel=0.05)
    assert result.validation.held_out.k_step[0] > 80


def test_a_drifting_disturbance_does_not_make_the_plant_an_integrator():
    x, u = lag_log(rows=800)
    drifts = (0.05 * np.random.default_rng(seed).standard_normal((800, 1)).cumsum(axis=0) for seed in range(1, 11))
    results = [fit(x + drift, u) for drift in drifts]
    assert all(result.stability == "stable" for result in results)
    assert sum(result.gain.lower < 5 < result.gain.upper for result in results) >= 8
    assert np.median([abs(result.responses.poles[-1, 0] - 0.9) for result in results]) < 0.01
    assert results[4].responses.poles[-1, 0] == pytest.approx(0.9, abs=0.01)


def test_a_mildly_nonlinear_plant_gets_a_small_model_near_its_best_linear_one():
    rng = np.random.default_rng(0)
    u = signal.lfilter([0.6], [1, -0.8], rng.standard_normal((1200, 2)), axis=0)
    linear = respond(u[:, :1], poles=(0.8, 0.5)) + respond(u[:, 1:], poles=(0.8,), gain=3)
    drift = signal.lfilter([0.1], [1, -0.98], rng.standard_normal((1200, 1)), axis=0)
    x = linear + 0.02 * linear**2 + drift + 0.1 * rng.standard_normal((1200, 1))
    result = fit(x[:600], u[:600])
    assert result.order <= 4
    assert np.std((result.state_space.simulate(u) - linear)[600:]) < 0.1 * np.std(linear)


def test_a_long_log_is_searched_where_its_input_moves_and_refined_on_every_row():
    x, u = lag_log(rows=40_000, noise=0.5)
    u[:32_000] = 0
    x = respond(u) + 0.5 * np.random.default_rng(0).standard_normal(u.shape)
    result = fit(x, u)
    assert result.order == 1
    assert result.gain.lower < 5 < result.gain.upper < 5.1


def test_many_channels_fall_back_to_a_subspace_model():
    rng = np.random.default_rng(0)
    A, B = 0.9 * np.linalg.qr(rng.standard_normal((12, 12)))[0], rng.standard_normal((12, 12))
    u = rng.standard_normal((1500, 12))
    x = signal.dlsim((A, B, np.eye(12), np.zeros((12, 12)), 1), u)[1] + 0.1 * rng.standard_normal(u.shape)
    result = fit(x, u)
    assert (result.method, result.order) == ("subspace", 12)
    np.testing.assert_allclose(result.markov[2], A @ B, atol=0.02)


def test_the_same_request_gives_the_same_answer_and_reports_progress():
    fractions = []
    first, second = fit(*lag_log(rows=200), progress=fractions.append), fit(*lag_log(rows=200))
    np.testing.assert_equal(dataclasses.asdict(first), dataclasses.asdict(second))
    assert fractions == sorted(fractions)
    assert fractions[-1] == 1


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"order": -1}, "bad_option"),
        ({"order": 2.5}, "bad_option"),
        ({"order": 60}, "too_few_samples"),
        ({"delay": [1, 2]}, "bad_option"),
        ({"delay": 0.5}, "bad_option"),
        ({"delay": 99}, "too_few_samples"),
        ({"delay": 10**6}, "too_large"),
        ({"sample_time": 0}, "bad_option"),
        ({"sample_time": np.nan}, "bad_option"),
        ({"motor": True, "sample_time": 1}, "bad_option"),
        ({"u": np.ones(100)}, "poor_excitation"),
        ({"u": None}, "bad_shape"),
    ],
)
def test_refusals(options, code):
    x, u = lag_log(rows=100)
    with pytest.raises(DataError) as refusal:
        fit(**{"x": x, "u": u} | options)
    assert refusal.value.code == code
