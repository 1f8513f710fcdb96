import numpy as np
from scipy import signal

from infoloop.systems.responses import responses
from infoloop.systems.state_space import StateSpace


def lag(pole, gain=1.0):
    return StateSpace.linear(np.array([[pole]]), np.array([[gain * (1 - pole)]]), np.eye(1))


def test_curves_match_closed_forms_in_seconds_and_hertz():
    result = responses(lag(0.9, 5.0), sample_time=0.01)
    np.testing.assert_allclose(result.step.value[:, 0, 0], 5 * (1 - 0.9 ** (result.time / 0.01)), atol=1e-12)
    _, expected = signal.freqz([0, 0.5], [1, -0.9], worN=result.frequency, fs=100)
    np.testing.assert_allclose(result.magnitude.value[:, 0, 0], np.abs(expected))
    np.testing.assert_allclose(result.phase.value[:, 0, 0], np.degrees(np.unwrap(np.angle(expected))))
    assert result.step.value[-1] > 0.99 * 5
    assert result.step.lower is None


def test_band_holds_the_central_draws():
    result = responses(lag(0.5), [lag(0.5, gain) for gain in np.linspace(0.5, 1.5, 401)[1:-1]])
    np.testing.assert_allclose(result.magnitude.lower / result.magnitude.value, 0.525)
    np.testing.assert_allclose(result.step.upper[1:] / result.step.value[1:], 1.475)
    np.testing.assert_allclose(result.phase.lower, result.phase.value)


def test_unstable_draws_leave_every_number_finite():
    result = responses(lag(0.999), [lag(0.99), lag(3.0), lag(-3.0)])
    assert np.isfinite([result.step.lower, result.step.upper]).all()
