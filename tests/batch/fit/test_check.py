import numpy as np
import pytest

from infoloop.batch.fit import check
from infoloop.notices import DataError
from infoloop.systems.state_space import StateSpace
from tests.batch.fit.plants import closed_loop, lag_log, respond


def model(pole, drive=0.5, level=0.0):
    return StateSpace(
        np.array([[pole]]), np.array([[drive]]), np.eye(1), np.zeros((1, 1)), np.zeros(1), np.array([level])
    )


def test_the_fit_is_that_of_the_models_own_simulation():
    x, u = lag_log(noise=0.3)
    result = check(model(0.9, level=20), x + 20, u)
    expected = 100 * (1 - np.linalg.norm(x - respond(u)) / np.linalg.norm(x - x.mean()))
    assert result.scores.simulation[0] == pytest.approx(expected, abs=0.1)
    np.testing.assert_allclose(result.comparison.modelled[50:], respond(u)[50:] + 20, atol=0.01)


def test_a_wrong_gain_and_a_shifted_level_are_not_fitted_away():
    x, u = lag_log()
    assert check(model(0.9, drive=0.25), x, u).scores.simulation[0] == pytest.approx(50, abs=3)
    assert check(model(0.9), x + 3, u).bias[0] == pytest.approx(3, abs=0.15)


@pytest.mark.parametrize(("pole", "stability"), [(1.0, "integrating"), (1.1, "unstable")])
def test_a_model_that_does_not_settle_is_judged_by_its_predictions(pole, stability):
    x, u = closed_loop(0, pole, feedback=0.9, noise=0.001)
    right, wrong = (check(model(pole, drive, level=7), x + 7, u) for drive in (0.5, 0.3))
    assert (right.stability, right.scores.simulation, right.comparison.kind) == (stability, None, "k_step")
    assert right.scores.k_step[0] > 97 > 70 > wrong.scores.k_step[0]


def test_a_constant_input_will_do():
    x = 5 + 3 * 0.9 ** np.arange(50)
    assert check(model(0.9), x, np.ones(50)).scores.simulation[0] > 99.99


def test_other_channels_are_refused():
    x, u = lag_log()
    with pytest.raises(DataError, match="bad_shape"):
        check(model(0.9), np.hstack([x, x]), u)
