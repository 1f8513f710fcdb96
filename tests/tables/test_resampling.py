"""Uneven sampling, against signals whose values are known at all times."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from infoloop.notices import DataError
from infoloop.tables.records import select
from infoloop.tables.resampling import Samples, held
from tests.tables.test_records import table


def resampled(times, u, x, **options):
    """The record, with the times of its rows as a second output."""
    return select(table({"time (s)": times, "u": u, "x": x, "when": times}), ["u"], ["x", "when"], **options)


def test_a_variable_step_solver():
    def response(t):
        return 1 - np.exp(-t) * (np.cos(3 * t) + np.sin(3 * t) / 3)

    run = solve_ivp(lambda _, s: [s[1], 10 * (1 - s[0]) - 2 * s[1]], (0, 30), [0, 0], rtol=1e-8, atol=1e-8)
    record = resampled(run.t, np.ones(len(run.t)), run.y[0])
    x, times = record.x.T
    np.testing.assert_allclose(np.diff(times), record.sample_time, rtol=1e-5)
    np.testing.assert_allclose(x, response(times), atol=0.005)
    assert times[-1] > 29
    assert [warning.code for warning in record.warnings] == ["resampled"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", ["late", "lost", "slower"])
def test_a_busy_logger_keeps_its_pause(kind, seed):
    rng = np.random.default_rng(seed)
    steps = {"late": rng.uniform(0.5, 1.5, 600), "lost": rng.geometric(0.8, 600), "slower": np.repeat([1, 1.4], 300)}
    times = np.cumsum(steps[kind] + 500 * (np.arange(600) == 200)) / 10
    record = resampled(times, np.cos(times / 5), np.sin(times / 2))
    x, at = record.x.T
    assert record.inserted.sum() == 1
    assert not ((at > times[199] + 1e-9) & (at < times[200] - 1e-9)).any()
    np.testing.assert_allclose(x, np.sin(at / 2), atol=0.015)
    np.testing.assert_allclose(record.u[:, 0], np.cos(at / 5), atol=0.11)
    assert [warning.code for warning in record.warnings] == ["resampled", "lost_rows"]


def test_a_given_sample_time_is_the_one_resampled_at():
    times = np.cumsum(np.random.default_rng(0).uniform(0.05, 0.15, 300))
    record = resampled(times, times, times, resample_at=0.25)
    assert record.sample_time == 0.25
    np.testing.assert_allclose(np.diff(record.x[:, 0]), 0.25)
    with pytest.raises(DataError, match="too_large"):
        resampled(times, times, times, resample_at=1e-12)


def test_a_coarse_clock_with_a_pause_keeps_every_row():
    times = np.r_[0:200, 1000:1200] // 10
    record = resampled(times, np.ones(400), np.arange(400))
    np.testing.assert_allclose(record.x[:, 0], np.insert(np.arange(400.0), 200, np.nan))
    assert record.sample_time == 0.1


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 12), st.integers(-9, 9)), min_size=1, max_size=20), st.integers(1, 9))
def test_a_held_input_is_its_mean_over_each_period(changes, period):
    times, values = np.cumsum([step for step, _ in changes]), np.array([value for _, value in changes], float)
    grid = np.arange(0, times[-1] + 20, period)
    ticks = [[np.nan, *values[times <= tick]][-1] for tick in range(grid[-1] + period)]
    found = held(Samples(times.astype(float), values), grid.astype(float), period)
    np.testing.assert_allclose(found, np.reshape(ticks, (-1, period)).mean(axis=1), atol=1e-12)


@settings(max_examples=200)
@given(
    st.lists(
        st.tuples(st.sampled_from([0, 1, 1, 1, 1, 0.3, 2, 50, -20, np.nan]), *[st.sampled_from([1, 2, np.nan])] * 2),
        min_size=1,
        max_size=40,
    )
)
def test_any_clock_gives_a_record_or_a_data_error(rows):
    steps, u, x = np.array(rows, float).T
    try:
        record = select(table({"time": np.nancumsum(steps) + 0 * steps, "u": u, "x": x}))
    except DataError:
        return
    assert len(record.x) == len(record.u) > 0
    assert not ((record.x < 1 - 1e-9) | (record.x > 2 + 1e-9) | (record.u < 1 - 1e-9) | (record.u > 2 + 1e-9)).any()
