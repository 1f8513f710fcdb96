import numpy as np
import pytest
from scipy import signal

from infoloop.batch.fit import fit
from tests.batch.fit.plants import binary, closed_loop, codes, lag_log, respond

TIME = np.arange(800.0)


def percent(error, x):
    return 100 * (1 - np.linalg.norm(error) / np.linalg.norm(x - x.mean()))


@pytest.mark.parametrize("polish", [True, False])
def test_each_fit_is_what_the_true_plant_would_score(polish):
    rng = np.random.default_rng(0)
    u, shocks = binary(rng, 2000), 0.3 * rng.standard_normal((2000, 1))
    disturbance = signal.lfilter([1], [1, -0.9], shocks, axis=0)
    x = respond(u) + disturbance
    recent = signal.lfilter(0.9 ** np.arange(10), 1, shocks, axis=0)
    scores = fit(x, u, polish=polish).validation.held_out
    assert scores.rows == 500
    for measured, error in ((scores.simulation, disturbance), (scores.k_step, recent), (scores.one_step, shocks)):
        assert measured[0] == pytest.approx(percent(error[1500:], x[1500:]), abs=1.5)


def test_held_out_rows_do_not_shape_the_model_that_is_scored_on_them():
    x, u = lag_log(rows=400)
    x[300:] = 2 * x[300:]
    validation = fit(x, u, order=1, delay=0, feedthrough=False).validation
    assert validation.held_out.simulation[0] == pytest.approx(percent(x[300:] / 2, x[300:]), abs=1)
    comparison = validation.comparison
    assert comparison.held_out_from == 300
    np.testing.assert_allclose(comparison.measured, x)
    np.testing.assert_allclose(comparison.modelled[300:], respond(u)[300:], atol=0.03)


def test_an_output_unrelated_to_the_input_is_a_poor_fit():
    rng = np.random.default_rng(0)
    assert "poor_fit" in codes(fit(rng.standard_normal(300), binary(rng, 300)))


def test_too_low_an_order_leaves_correlated_residuals():
    result = fit(*lag_log(rows=400, poles=(0.9j, -0.9j, 0.7)), order=1, delay=0)
    assert "correlated_residuals" in codes(result)
    assert result.validation.residuals.input_p_value[0, 0] < 1e-6


@pytest.mark.parametrize(
    ("u", "words"),
    [
        (np.sin(0.3 * TIME), "one frequency"),
        (np.round(50 + 40 * np.sin(0.02 * TIME)), "one frequency"),
        (np.tile(binary(np.random.default_rng(0), 800), 2) * [1, -3], "other inputs"),
    ],
)
def test_poor_inputs_are_named_and_get_no_bands(u, words):
    x = respond(u.reshape(800, -1)[:, :1], poles=(0.9, 0.6))
    result = fit((x + 0.01 * np.random.default_rng(0).standard_normal(x.shape))[200:], u[200:])
    assert any(warning.code == "poor_excitation" and words in warning.message for warning in result.warnings)
    assert result.responses.step.lower is None


@pytest.mark.parametrize("feedthrough", [None, False])
def test_pure_feedback_is_named(feedthrough):
    result = fit(*closed_loop(0, 0.9, feedback=0.5, rows=400, dither=0), feedthrough=feedthrough)
    assert any(warning.code == "poor_excitation" and "controller" in warning.message for warning in result.warnings)


@pytest.mark.parametrize(
    "u",
    [
        (TIME > 30) * 1.0,
        (TIME > 400) * 1.0,
        np.sign(np.sin(0.05 * TIME)),
        signal.chirp(TIME, 0.001, 800, 0.1),
        sum(np.sin(0.07 * k * TIME + k * k) for k in range(1, 7)),
        signal.lfilter(*signal.butter(4, 0.05), np.random.default_rng(0).standard_normal(800)),
        np.resize(signal.max_len_seq(5)[0], 800) * 1.0,
    ],
    ids=["early step", "late step", "square", "sweep", "multisine", "smooth noise", "short PRBS"],
)
def test_usual_test_signals_raise_no_alarm(u):
    x = respond(u, poles=(0.9, 0.6)) + 0.001 * np.random.default_rng(1).standard_normal(800)
    result = fit(x, u)
    assert codes(result) == ({"not_validated"} if np.ptp(u[600:]) == 0 else set())
    assert (result.order, result.delay) == (2, (0,))
    assert result.gain.value[0, 0] == pytest.approx(5, rel=0.01)
