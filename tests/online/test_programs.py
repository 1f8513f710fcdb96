"""The planner's pieces against plain or independent computations."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.signal import lfilter

from infoloop.online.belief import Belief
from infoloop.online.knots import Knots
from infoloop.online.outlook import Outlook
from infoloop.online.quadratic import maximise
from tests.online.rigs import arx, orders, regression, resonance, run


@given(st.integers(0, 10_000))
def test_the_search_ends_where_no_single_move_gains(seed):
    rng = np.random.default_rng(seed)
    root, g = rng.standard_normal((6, 6)), rng.standard_normal(6)
    G, low, high = root @ root.T, -rng.random(6), rng.random(6)
    u = maximise(G, g, low, high, np.zeros((1, 6)))
    for i, end in itertools.product(range(6), (low, high)):
        moved = np.where(np.arange(6) == i, end, u)
        assert moved @ G @ moved + 2 * g @ moved <= u @ G @ u + 2 * g @ u + 1e-12


@given(st.integers(1, 32), st.integers(1, 1024))
def test_knots_rise_to_their_reach_and_their_effect_is_a_convolution(count, reach):
    knots, rng = Knots(max(count, 4), reach), np.random.default_rng(reach)
    assert (knots.times[0], knots.times[-1]) == (0, reach)
    assert (np.diff(knots.times) > 0).all()
    times, plan, response = np.arange(reach + 9), rng.standard_normal(knots.count), rng.standard_normal(reach + 9)
    u = np.interp(times, knots.times, [*plan, 0])
    effect = knots.effect(response[:, None, None].copy(), times)[:, 0] @ plan
    np.testing.assert_allclose(effect, np.convolve(u, response)[: len(times)], atol=1e-7)


def test_the_outlook_values_a_plan_as_a_simulation_does():
    log = run(arx(resonance(0.8, 0.5), [1, 0.5]), 200, model=orders(2, 2), design={"objective": "random"})
    learner, model, knots = log.experiment.learner, log.model(), Knots(8, 20)
    G, g = Outlook(Belief(learner.model), knots, 0.6).quadratic(learner.history)
    rows, _ = regression(log.x, log.u, 2, 2)

    def simulated(plan):
        u = np.concatenate([log.u[:-1, 0], np.interp(np.arange(400), knots.times, [*plan, 0])])
        x = list(log.x[:, 0])
        for t in range(199, 599):
            x.append(model.F.ravel() @ [x[t], x[t - 1]] + model.B.ravel() @ [u[t], u[t - 1]] + model.offset[0])
        future = regression(np.array(x)[:, None], u[:, None], 2, 2)[0][len(rows) :]
        leverage = np.sum(future @ np.linalg.inv(rows.T @ rows) * future, axis=1)
        return lfilter([1], [1, -(0.6 ** (1 / 20))], leverage[::-1])[-1]

    plan = np.random.default_rng(0).uniform(-1, 1, 8)
    assert plan @ G @ plan + 2 * g @ plan == pytest.approx(simulated(plan) - simulated(0 * plan), rel=0.02)
