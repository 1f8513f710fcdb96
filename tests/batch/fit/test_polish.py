import numpy as np
import pytest
from scipy import optimize, signal

from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.sections import Sections
from infoloop.batch.fit.stability import stabilised
from infoloop.systems.state_space import StateSpace
from tests.batch.fit.plants import lag_log
from tests.systems.test_state_space import random_system


@pytest.mark.parametrize("order", [1, 4, 5])
def test_the_step_is_that_of_a_numerical_jacobian(order):
    rng = np.random.default_rng(order)
    u, x = rng.standard_normal((2, 90, 2))
    record = Record.unbroken(u, x, np.array([True, False])).without(slice(40, 42))
    trial = Trial.start(random_system(order, order, 2, 2), record, correlated=True)
    model, equations = trial.model, trial.equations()
    whiten = np.linalg.inv(np.linalg.cholesky(trial.covariance)).T
    size = model.drive.size + model.C.size + model.D.size

    def outputs(change):
        step = np.zeros(size)
        step[equations.chosen] = change[: len(equations.chosen)]
        moved = model.moved(step, change[len(equations.chosen) :].reshape(model.starts.shape))
        return (moved.simulate(record) @ whiten).ravel()

    changes = 1e-6 * np.eye(len(equations.chosen) + model.starts.size)
    jacobian = np.array([outputs(change) - outputs(-change) for change in changes]).T / 2e-6
    parameters, starts = np.split(jacobian, [len(equations.chosen)], axis=1)
    parameters = parameters - starts @ np.linalg.lstsq(starts, parameters)[0]
    residual = ((record.x - model.simulate(record)) @ whiten).ravel()
    np.testing.assert_allclose(equations.gradient, parameters.T @ residual, atol=1e-4)
    matrix = equations.matrix * np.outer(equations.scale, equations.scale)
    np.testing.assert_allclose(matrix, parameters.T @ parameters, rtol=1e-4, atol=1e-4)


def test_polish_reaches_the_optimum_of_a_general_solver_across_missing_rows_and_chunks():
    x, u = lag_log(rows=2500, noise=0.5)
    x[::3] = np.nan

    def errors(values):
        pole, gain, offset, start = values
        return np.nan_to_num(x[:, 0] - signal.lfilter([0, gain], [1, -pole], u[:, 0], zi=[start])[0] - offset)

    pole = optimize.least_squares(errors, [0.8, 1, 0, 0], xtol=1e-12).x[0]
    rough = StateSpace.linear(np.array([[0.2]]), np.eye(1), np.eye(1))
    polished = Trial.start(rough, Record.unbroken(u, x, np.array([False]))).polished(30, 1e-10)
    assert polished.model.system().A[0, 0] == pytest.approx(pole, abs=1e-6)


@pytest.mark.parametrize("poles", [(0.9, 0.9), (0.5, 0.5, 0.5, 0.5), (0, 0, 0, 0, 0, 0.8)])
def test_equal_poles_split_into_sections_of_nearly_the_same_response(poles):
    system = StateSpace.linear(*signal.tf2ss([1.0], np.poly(poles)))
    split = Sections.of(system, Record.unbroken(np.zeros((1, 1)), np.zeros((1, 1)), np.array([False]))).system()
    np.testing.assert_allclose(split.markov(30), system.markov(30), atol=0.05)


def test_only_unstable_poles_are_reflected():
    system = StateSpace.linear(*signal.tf2ss([1.0], np.poly([2.0, 1.25j, -1.25j, 0.3]).real))
    np.testing.assert_allclose(stabilised(system).poles(), [[0, 0.8], [0, -0.8], [0.5, 0], [0.3, 0]], atol=1e-6)
