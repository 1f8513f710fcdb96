"""Coverage: over many records, the 95% intervals must hold the truth about that often."""

import dataclasses

import numpy as np
import pytest
from scipy import signal

from infoloop.batch.fit import fit
from infoloop.notices import DataError
from tests.batch.fit.plants import closed_loop, codes, lag_log, motor_log

SLIDES = (1.0, 0.5, 0.01, 0.01, 0.1)
STRONG = (2.0, 0.2, 0.3, 0.02, 0.05)


def white(seed):
    return fit(*lag_log(seed, rows=300, noise=0.3), order=1)


def coloured(seed):
    x, u = lag_log(seed, rows=300, noise=0.05)
    drift = signal.lfilter([0.2], [1, -0.7], np.random.default_rng(seed + 1000).standard_normal(x.shape), axis=0)
    return fit(x + drift, u, order=1)


def looped(seed):
    return fit(*closed_loop(seed, 0.9, feedback=0.9, rows=600), order=1, feedthrough=False)


@pytest.mark.parametrize(("run", "records", "widest"), [(white, 30, 0.5), (coloured, 12, 1), (looped, 30, 30)])
def test_bands_cover_the_true_responses(run, records, widest):
    covered = []
    for result in map(run, range(records)):
        curves = result.responses
        spectrum = 0.5 / (np.exp(2j * np.pi * curves.frequency) - 0.9)
        truths = 5 * (1 - 0.9**curves.time), np.abs(spectrum), np.degrees(np.unwrap(np.angle(spectrum))), np.array([5])
        bands = curves.step, curves.magnitude, curves.phase, result.gain
        ends = [(band.lower.ravel() - 1e-9, band.upper.ravel() + 1e-9) for band in bands]
        covered.append([np.mean((low <= x) & (x <= high)) for x, (low, high) in zip(truths, ends, strict=True)])
    assert np.min(np.mean(covered, axis=0)) > 0.8
    assert np.mean(covered) > 0.87
    assert result.gain.upper - result.gain.lower < widest


def intervals(result):
    return np.array(dataclasses.astuple(result.motor)[:5], dtype=float)


@pytest.mark.parametrize(("constants", "polarity"), [(SLIDES, -1), (STRONG, 1)])
def test_motor_intervals_cover_the_constants(constants, polarity):
    results = [fit(*motor_log(seed, constants, polarity, 600), sample_time=0.01, motor=True) for seed in range(30)]
    assert {result.motor.polarity for result in results} == {polarity}
    _, lower, upper = np.array([intervals(result) for result in results]).transpose(2, 0, 1)
    covered = (lower <= constants) & (constants <= upper)
    assert covered.mean(axis=0).min() > 0.8
    assert covered.mean() > 0.88
    assert np.all((upper - lower)[:, :2] < 0.05 * np.array(constants[:2]))


def test_a_weak_motor_constant_is_named():
    result = fit(*motor_log(0, SLIDES, rows=400, noise=(0.5, 0.01)), sample_time=0.01, motor=True)
    assert "weakly_determined" in codes(result)
    assert (result.motor.motor_constant.value, result.motor.motor_constant.lower) == (None, 0)
    assert result.motor.motor_constant.upper > SLIDES[2]


def test_current_and_speed_may_come_in_either_order():
    x, u = motor_log(0, STRONG, rows=400)
    usual, swapped = (fit(columns, u, sample_time=0.01, motor=True) for columns in (x, x[:, ::-1]))
    assert (usual.motor.current_output, swapped.motor.current_output) == (0, 1)
    np.testing.assert_allclose(intervals(swapped)[:, 0], STRONG, rtol=0.02)
    np.testing.assert_allclose(intervals(swapped), intervals(usual), rtol=1e-3)


def test_a_reversed_current_sensor_is_refused():
    x, u = motor_log(0, STRONG, rows=400)
    with pytest.raises(DataError, match="not_a_motor"):
        fit(x * [-1, 1], u, sample_time=0.01, motor=True)
