"""The design's pieces against plain or independent computations."""

import itertools
import subprocess
import sys
from copy import deepcopy

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from infoloop.online.design.beam import Corridor
from infoloop.online.design.blocking import MoveBlocking
from infoloop.online.design.criterion import InformationCriterion
from infoloop.online.design.plans import Plans
from infoloop.online.design.quadratic import maximise
from infoloop.online.safety.actuators import Actuators
from infoloop.online.spec import Input
from infoloop_sim.rigs import random_plant
from tests.online.rigs import arx, orders, regression, resonance, run


def program(seed, blocking, change=None, inputs=1):
    rng = np.random.default_rng(seed)
    actuators = Actuators([Input(name=f"u{i}", min=-0.5, max=1, max_change=change) for i in range(inputs)])
    previous, root = rng.uniform(-0.5, 1, inputs), rng.standard_normal((blocking.count * inputs,) * 2)
    plans = Plans(blocking, actuators.bounds, actuators.change, previous)
    return rng, plans, previous, root @ root.T, rng.standard_normal(len(root))


@given(st.integers(0, 10_000))
def test_a_beam_wide_enough_finds_the_best_corner(seed):
    _, plans, _, G, g = program(seed, MoveBlocking(4, 4))
    corners = np.array(list(itertools.product([-0.5, 1], repeat=4)))
    np.testing.assert_allclose(plans.best(G, g), max(corners, key=lambda u: u @ G @ u + 2 * g @ u), atol=1e-12)


@settings(max_examples=50)
@given(st.integers(0, 10_000), st.floats(0.02, 0.9), st.integers(1, 3))
def test_a_beam_keeps_the_inputs_bounds_and_rates(seed, change, inputs):
    blocking = MoveBlocking(8, 30)
    _, plans, previous, G, g = program(seed, blocking, change, inputs)
    plan = np.vstack([previous, plans.best(G, g).reshape(-1, inputs)])
    assert ((plan >= -0.5 - 1e-9) & (plan <= 1 + 1e-9)).all()
    assert (change * np.diff([-1, *blocking.times[:-1]]) + 1e-9 >= np.abs(np.diff(plan, axis=0)).T).all()


@given(st.integers(0, 10_000))
def test_a_beams_plan_keeps_its_corridor_wherever_it_is_cut_short(seed):
    rng, plans, _, G, g = program(seed, MoveBlocking(10, 10))
    effect = np.triu(rng.choice([-1, 1], (10, 16)) * rng.uniform(0.3, 1, (10, 16)))
    bounds = np.outer([-1, 1], rng.uniform(0.5, 1.5, 16))
    plan = plans.best(G, g, Corridor(effect, bounds))
    cut_short = np.cumsum(plan[:, None] * effect, axis=0)
    assert 0.999 < (np.abs(cut_short) / bounds[1]).max() < 1 + 1e-2


def test_a_model_with_filtered_regressors_predicts_as_its_own_recursion_does():
    learner = run(random_plant(5, inputs=2, outputs=2), 300).experiment.learner
    model, history = learner.archive.tiers[0].reduced(3, 22, filtered=True).freeze(), deepcopy(learner.history)
    history.hold(np.array([0.3, -0.2]))
    predicted = model.follow(model.mean, model.mean, 60, np.arange(60))[0] @ model.state(history)
    for row in predicted:
        x = model.mean @ model.state(history)
        np.testing.assert_allclose(row, x, rtol=1e-7, atol=1e-9)
        history.append(x)


def test_after_the_warm_up_no_step_waits_for_a_compiler():
    script = """
from numba.core.event import install_recorder
from infoloop.online import warm_up
from tests.online.test_limits import HARD_PLANTS, run
warm_up()
with install_recorder("numba:compiler_lock") as compiled:
    for plant in HARD_PLANTS.values():
        run(plant, 320, stop={"max_steps": 300}).model()
        run(plant, 60, limits=False)
assert not compiled.buffer
"""
    subprocess.run([sys.executable, "-c", script], check=True)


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
    blocking, rng = MoveBlocking(max(count, 4), reach), np.random.default_rng(reach)
    assert (blocking.times[0], blocking.times[-1]) == (0, reach)
    assert (np.diff(blocking.times) > 0).all()
    times, plan, response = np.arange(reach + 9), rng.standard_normal(blocking.count), rng.standard_normal(reach + 9)
    u = np.interp(times, blocking.times, [*plan, 0])
    effect = blocking.effect(response[:, None, None].copy(), times)[:, 0] @ plan
    np.testing.assert_allclose(effect, np.convolve(u, response)[: len(times)], atol=1e-7)


def test_the_criterion_values_a_plan_as_a_simulation_does():
    log = run(arx(resonance(0.8, 0.5), [1, 0.5]), 200, model=orders(2, 2), design={"objective": "random"})
    learner, model, blocking = log.experiment.learner, log.model(), MoveBlocking(8, 20)
    G, g = InformationCriterion(learner.model.freeze(), blocking, 0.6).quadratic(learner.history)
    rows, _ = regression(log.x, log.u, 2, 2)

    def simulated(plan):
        u = np.concatenate([log.u[:-1, 0], np.interp(np.arange(400), blocking.times, [*plan, 0])])
        x = list(log.x[:, 0])
        for t in range(199, 599):
            x.append(model.F.ravel() @ [x[t], x[t - 1]] + model.B.ravel() @ [u[t], u[t - 1]] + model.offset[0])
        future = regression(np.array(x)[:, None], u[:, None], 2, 2)[0][len(rows) :]
        leverage = np.sum(future @ np.linalg.inv(rows.T @ rows) * future, axis=1)
        return lfilter([1], [1, -(0.6 ** (1 / 20))], leverage[::-1])[-1]

    plan = np.random.default_rng(0).uniform(-1, 1, 8)
    assert plan @ G @ plan + 2 * g @ plan == pytest.approx(simulated(plan) - simulated(0 * plan), rel=0.02)
