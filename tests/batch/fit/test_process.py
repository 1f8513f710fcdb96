"""The process model, against transfer functions that SciPy samples."""

import numpy as np
import pytest
from scipy import signal

from infoloop.batch.fit import fit
from tests.batch.fit.plants import binary, closed_loop, lag, step_test

PERIOD = 0.5


def process_of(numerator, denominator, dead_time=0.0, noise=0.002, **options):
    """The plant runs ten times as fast as it is logged, so that a dead time need not be whole samples."""
    rng = np.random.default_rng(0)
    u = binary(rng, 1000, switch=0.04)[:, 0]
    b, a, _ = signal.cont2discrete((numerator, denominator), PERIOD / 10)
    x = signal.lfilter(np.pad(b[0], (round(10 * dead_time / PERIOD), 0)), a, np.repeat(u, 10))[::10]
    return fit(x + noise * x.std() * rng.standard_normal(1000), u, sample_time=PERIOD, **options).process[0][0]


def holds(constant, truth, tolerance=0.03):
    slack = 0.3 * tolerance * abs(truth)
    return (
        constant.value == pytest.approx(truth, rel=tolerance)
        and constant.lower - slack <= truth <= constant.upper + slack
    )


@pytest.mark.parametrize("dead_time", [3.0, 3.2])
def test_one_lag(dead_time):
    process = process_of([-2], [8, 1], dead_time)
    (constant,) = process.time_constants
    assert (holds(process.gain, -2), holds(constant, 8), holds(process.dead_time, dead_time)) == (True,) * 3
    assert (process.resonances, process.lead, process.integrates) == ((), None, False)


def test_two_lags_come_slowest_first():
    slow, fast = process_of([2], np.polymul([10, 1], [3, 1]), 1.0).time_constants
    assert (holds(slow, 10), holds(fast, 3)) == (True, True)


def test_equal_lags():
    lags = process_of([1], np.polymul([5, 1], [5, 1])).time_constants
    assert [holds(each, 5, 0.15) for each in lags] == [True, True]


def test_a_resonance():
    process = process_of([3], [1, 2 * 0.1, 1])
    (resonance,) = process.resonances
    assert (holds(resonance.frequency, 1 / (2 * np.pi)), holds(resonance.damping, 0.1)) == (True, True)
    assert process.time_constants == ()


def test_an_inverse_response():
    process = process_of([-4, 1], np.polymul([8, 1], [2, 1]))
    assert (holds(process.lead, -4), holds(process.time_constants[0], 8)) == (True, True)


def test_an_integrator_has_its_gain_in_each_second():
    process = process_of([0.3], [4, 1, 0], 1.0, noise=2e-4)
    assert (process.integrates, process.integrators, len(process.time_constants)) == (True, 1, 1)
    assert (holds(process.gain, 0.3), holds(process.time_constants[0], 4), holds(process.dead_time, 1)) == (True,) * 3


def test_a_free_mass_integrates_twice():
    process = process_of([0.3], [1, 0, 0], noise=1e-5)
    assert (process.integrators, process.time_constants, holds(process.gain, 0.3)) == (2, (), True)


def test_an_unstable_plant_has_a_negative_time_constant():
    process = fit(*closed_loop(0, 1.1, feedback=0.9), feedthrough=False).process[0][0]
    assert holds(process.time_constants[0], -1 / np.log(1.1), 0.3)
    assert holds(process.gain, -5, 0.3)


def test_a_quick_fit_has_no_intervals():
    (constant,) = process_of([2], [8, 1], polish=False).time_constants
    assert (constant.value, constant.lower, constant.upper) == (pytest.approx(8, rel=0.02), None, None)


def test_each_pair_has_its_own_form():
    rng = np.random.default_rng(0)
    u = np.c_[binary(rng, 800, 2, switch=0.05), np.ones(800)]
    speed = 2 * lag(u[:, 0], 6)
    x = np.c_[speed + lag(u[:, 1], 20), np.cumsum(0.1 * speed)] + 0.01 * rng.standard_normal((800, 2))
    (driven, other, still), (position, unrelated, _) = fit(x, u).process
    assert (holds(driven.time_constants[0], 6), holds(other.time_constants[0], 20)) == (True, True)
    assert [each.integrates for each in (driven, other, position)] == [False, False, True]
    assert holds(position.gain, 0.2)
    assert (still.gain.value, unrelated.dead_time.value) == (None, None)


def test_step_tests_give_the_mean_residence_time():
    errors = []
    for seed in range(100, 110):
        x, u, residence = step_test(np.random.default_rng(seed))
        ((process,),) = fit(x, u).process
        errors.append((process.dead_time.value + sum(each.value for each in process.time_constants)) / residence - 1)
    assert np.median(np.abs(errors)) < 0.03
