import numpy as np
import pytest

from infoloop.notices import DataError
from infoloop.tables.logs import log_header
from infoloop.tables.records import select
from infoloop.tables.table import Column, Table

ROWS = 400
X = np.random.default_rng(0).standard_normal(ROWS)


def table(columns):
    rows = len(next(iter(columns.values())))
    return Table(tuple(Column(name, np.array(values, float)) for name, values in columns.items()), np.arange(rows) + 2)


def timed(times, name="time", **choice):
    return select(table({name: times, "x": X[: len(times)]}), **choice)


def test_columns_go_by_name_number_or_range():
    data = table({"Heater 1 (%)": X, "T1": X + 1, "t1": X + 2, "3": X + 3, "fan": X + 4})
    assert data.find(["heater  1", "T1", "t1", 3, "3", "5", "1-2"]) == [0, 1, 2, 2, 3, 4, 0, 1]
    with pytest.raises(DataError, match=r"no column 'pump'.*'Heater 1 \(%\)', 'T1'"):
        data.find(["pump"])
    with pytest.raises(DataError, match="'fan' is chosen twice"):
        select(data, inputs=["fan"], outputs=[5])


def test_outputs_are_what_has_no_other_role():
    margin = np.r_[4, np.full(ROWS - 1, np.nan)]
    data = table({"sample": np.arange(ROWS), "Time": np.arange(ROWS) / 4, "a": X, "T": X + 20, "Ts": margin})
    record = select(data, inputs=["a"])
    assert (record.output_names, record.sample_time) == (("T",), 0.25)
    assert [warning.code for warning in record.warnings] == ["skipped_column"]


def test_a_ramp_that_is_asked_for_is_a_signal():
    assert timed(np.arange(ROWS) / 7, name="valve", inputs=["valve"]).input_names == ("valve",)


@pytest.mark.parametrize(
    ("name", "start", "step", "sample_time"),
    [
        ("time (ms)", 0, 20, 0.02),
        ("t_us", 5, 250, 0.00025),
        ("Time [min]", 0, 0.5, 30),
        ("timestamp", 1.7e12, 100, 0.1),
        ("timestamp", 1.7e9, 0.5, 0.5),
        ("date", 45352.5, 5 / 86400, 5),
        ("time", 45352.5, 0.01, 0.01),
        ("1", 0, 0.004, 0.004),
        ("1", 1, 1, None),
        ("index", 0, 1, None),
    ],
)
def test_the_unit_of_time(name, start, step, sample_time):
    record = timed(start + step * np.arange(ROWS), name)
    assert record.sample_time == pytest.approx(sample_time)
    assert record.output_names == ("x",)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("jitter", [0, 0.02, 0.2])
def test_lost_rows_become_gaps_and_jitter_does_not(jitter, seed):
    times = (np.arange(ROWS) + np.random.default_rng(seed).uniform(-jitter, jitter, ROWS)) / 10
    record = timed(np.delete(times, [100, *range(200, 250)]))
    assert np.flatnonzero(np.isnan(record.x)).tolist() == np.flatnonzero(record.inserted).tolist() == [100, 200]
    assert record.sample_time == pytest.approx(0.1, rel=0.003)
    assert "2 places, first at line 102" in record.warnings[0].message


@pytest.mark.parametrize(
    "times",
    [
        np.arange(ROWS) // 10,
        np.round(np.arange(ROWS) * 0.0125, 2),
        np.round(np.arange(ROWS) / 60, 2),
        np.arange(ROWS) + 0.9 * (np.arange(ROWS) == 50),
        np.arange(ROWS) + np.random.default_rng(0).uniform(-0.3, 0.3, ROWS),
        np.where(np.arange(ROWS) == 7, np.nan, np.arange(ROWS)),
    ],
    ids=["coarse", "rounded", "rounded again", "one late row", "heavy jitter", "empty cell"],
)
def test_an_imperfect_clock_loses_no_row(times):
    record = timed(times)
    np.testing.assert_array_equal(record.x[:, 0], X)
    assert record.sample_time == pytest.approx(np.polyfit(*np.c_[np.arange(ROWS), times][times >= 0].T, 1)[0], rel=0.01)


def test_newest_first_is_turned_round():
    times = np.delete(np.arange(ROWS + 1), 30)
    record = select(table({"time": times[::-1], "x": X[::-1]}))
    np.testing.assert_array_equal(record.x, timed(times).x)


def test_a_clock_that_starts_again_is_a_gap():
    assert np.flatnonzero(timed(np.arange(ROWS) % 250).inserted).tolist() == [250]


@pytest.mark.parametrize(
    "times",
    [np.random.default_rng(0).permutation(ROWS), np.ones(ROWS)],
    ids=["shuffled", "stopped"],
)
def test_disordered_times_are_refused_unless_the_clock_is_set_aside(times):
    with pytest.raises(DataError, match="irregular_sampling"):
        timed(times)
    np.testing.assert_array_equal(timed(times, time="none").x[:, 0], X)


def test_an_exported_log_brings_its_roles_gaps_and_labels():
    steps, nan = np.array([0, 1, 2, 3, 4, 5, 8]), np.nan
    values = [steps, steps * 2, steps == 3, -steps, [0, 0, nan, 1, 0, 0, 1], [0.1] * 7, steps**2, steps**3]
    record = select(table(dict(zip(log_header(["time"], ["t"]), values, strict=True))))
    assert (record.output_names, record.input_names, record.sample_time, record.closed_loop) == (
        ("time",),
        ("t",),
        0.1,
        True,
    )
    np.testing.assert_array_equal(record.x[:, 0], [0, 2, 4, nan, 6, 8, 10, nan, 16])
    first, second = record.environments()
    np.testing.assert_array_equal(first.x[:, 0], [0, 2, 4, nan, 8, 10])
    np.testing.assert_array_equal(first.u[:, 0], [0, -1, nan, nan, -4, -5])
    np.testing.assert_array_equal(second.x[:, 0], [6, 8, nan, 16])
