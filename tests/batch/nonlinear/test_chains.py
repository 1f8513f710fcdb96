"""Chains of blocks against finite differences, SciPy, and the client's own equations."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.interpolate import BSpline

from infoloop.batch.nonlinear import kernels, running
from infoloop.batch.nonlinear.blocks import (
    Backlash,
    Curve,
    DeadBand,
    Denominator,
    Feedback,
    Friction,
    Integrator,
    Limit,
    Numerator,
    Offset,
    Saturation,
)
from infoloop.batch.nonlinear.chain import Chain
from infoloop.batch.nonlinear.model import NonlinearModel, OutputModel, stored
from infoloop.batch.nonlinear.trial import FOLDS, Stretch, Trial
from infoloop.systems.state_space import StateSpace
from infoloop_client._blocks import Equations
from tests.nonlinear_plants import levels


def numbers(*values):
    return np.array(values, float)


BENT = Curve(numbers(0.1, -0.2, 0.05), -0.5, 0.5)
CORES = {
    "denominator": [Denominator(numbers(-1.2, 0.4)), BENT],
    "feedback": [Feedback.of(numbers(-1.2, 0.4), BENT, numbers(0.02, 0.2, 0.03, 0.01))],
    "limit": [Limit(numbers(0.9, -0.5, 0.7)), Numerator(numbers(0.3, 0.1)), Denominator(numbers(-0.5))],
    "friction": [Offset(numbers(0.01)), Friction(numbers(0.8, 0.05), 1.3).with_curve(BENT)],
    "integrator": [Friction(numbers(0.8, 0.05), 1.3), Integrator()],
}
U = np.column_stack([levels(0, 200), levels(1, 200)])
NO_PLANT = StateSpace.linear(np.zeros((0, 0)), np.zeros((0, 2)), np.zeros((1, 0)))


def chain_of(core):
    first = [Backlash(numbers(0.1)), BENT, Numerator(numbers(0.1, 0.1), 2)]
    second = [DeadBand(numbers(-0.1, 0.2)), Saturation(numbers(-0.6, 0.5)), Numerator(numbers(0.2))]
    return Chain.of([first, second], [*CORES[core], Offset(numbers(0.3))])


def model_of(chain):
    output = OutputModel(0, 5.0, 2.0, 0.0, 10.0, 1e-4, stored(chain))
    return NonlinearModel((0, 1), (0.1, 0.0), (1.0, 0.9), (-1.0, -1.0), (1.0, 1.0), (output,))


def simulate(model, u, x=None):
    return running.simulate(NO_PLANT, model, u, x, ["x"], ["a", "b"]).x[:, 0]


@pytest.mark.parametrize("core", CORES)
def test_the_jacobian_is_that_of_finite_differences(core):
    chain = chain_of(core)
    state = np.append(U[0, 0] + 0.02, 0.1 + 0.01 * np.arange(chain.states[-1].stop - 1))
    point, count = np.append(chain.theta, state), len(chain.theta)

    def output(point):
        return chain.with_theta(point[:count]).run(U, point[count:])[-1][1]

    differences = np.array([output(point + step) - output(point - step) for step in 1e-7 * np.eye(len(point))]).T / 2e-7
    jacobian = chain.jacobian(chain.run(U, state), state)
    np.testing.assert_allclose(jacobian[:, np.concatenate(chain.columns)], differences, atol=1e-4, rtol=1e-4)


def test_a_spline_is_that_of_scipy_and_has_no_straight_part():
    z, points = np.linspace(-0.5, 0.5, 2001), BENT.points
    reference = BSpline(-0.5 + np.arange(-3, len(points) + 1) / (len(points) - 3), points, 3)
    np.testing.assert_allclose(BENT.bend(z), [reference(z), reference(z, 1)], atol=1e-12)
    np.testing.assert_allclose(np.polyfit(z, BENT.bend(z)[0], 1), 0, atol=5e-3)


@given(st.lists(st.floats(-2, 2), min_size=1, max_size=5))
def test_stability_is_that_of_the_roots(a):
    radius = np.abs(np.roots([1, *a])).max()
    assert abs(radius - 1) < 1e-3 or kernels.is_stable(np.array(a)) == (radius < 1)


@settings(max_examples=30)
@given(st.lists(st.floats(-50, 50), min_size=2, max_size=6), st.floats(-1e6, 1e6))
def test_no_feedback_curve_can_diverge(theta, push):
    curve = Curve(np.array(theta))
    y = Feedback.of(numbers(-0.9), curve, numbers(0, 1)).run(np.full(2000, push), np.zeros(1))
    largest = np.abs(curve.bend(np.linspace(-6, 6, 5001))[0]).max()
    assert np.abs(y).max() <= 10.1 * (abs(push) + largest)


def test_the_held_out_error_of_a_linear_regression_is_that_of_refitting():
    x = np.random.default_rng(0).standard_normal(200) + U @ [1, 2]
    chain = Chain.of([[Numerator(numbers(0))], [Numerator(numbers(0))]], [Offset(numbers(0))])
    trial, table = Trial.of(chain, (Stretch(U, x),)).polished(20, 1e-12), np.column_stack([U, np.ones(200)])
    folds = np.arange(200) // (200 // FOLDS) == np.arange(FOLDS)[:, None]
    errors = [x[out] - table[out] @ np.linalg.lstsq(table[~out], x[~out])[0] for out in folds]
    assert trial.folds[0] == pytest.approx(np.mean(np.square(errors)))


@pytest.mark.parametrize("core", CORES)
def test_a_stored_chain_runs_the_same_here_and_in_the_client(core):
    chain, u = chain_of(core), np.vstack([np.tile([0.1, 0.0], (300, 1)), 3 * U])
    model = model_of(chain)
    assert model.is_well_formed(1, 2)
    ours = 5 + 2 * chain.run(model.standardise(u), np.zeros(chain.states[-1].stop))[-1][1]
    equations, theirs = Equations(NO_PLANT, model), []
    state = np.zeros(equations.size)
    for row in u:
        state, (x,) = equations.step(state, row)
        theirs.append(x)
    for run in (simulate(model, u), np.array(theirs)):
        np.testing.assert_allclose(np.diff(run[250:]), np.diff(ours[250:]), atol=1e-8)


@pytest.mark.parametrize("core", CORES)
def test_a_few_measured_rows_set_the_state(core):
    model, u = model_of(chain_of(core)), np.vstack([U, np.tile(U[-1], (5, 1)), U])
    x = simulate(model, u)
    np.testing.assert_allclose(simulate(model, u[203:], x[203:233])[30:], x[233:], atol=0.01)


@pytest.mark.parametrize("core", CORES)
def test_the_linearisation_follows_small_changes(core):
    chain = chain_of(core)
    model, point = model_of(chain.spliced(0, 1)), numbers(0.2, 0.3)
    u = point + 1e-5 * np.vstack([np.zeros((5, 2)), U])
    linear = running.linearise(NO_PLANT, model, point, ["a", "b"])
    steady = simulate(model, np.tile(point, (len(u), 1)))
    small = (linear.simulate(u) - linear.output_offset)[:, 0]
    np.testing.assert_allclose(small, simulate(model, u) - steady, atol=1e-3 * np.abs(small).max() + 1e-12)
    assert core == "integrator" or linear.output_offset == pytest.approx(steady[0])
