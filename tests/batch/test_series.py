import numpy as np
import pytest

from infoloop.batch.series import as_series, runs
from infoloop.notices import DataError

RAMP = np.arange(100.0)


def test_vectors_lists_nulls_and_masks_are_tables():
    with_null = [[None if t == 3 else t] for t in range(100)]
    for x in (with_null, np.ma.masked_equal(RAMP, 3), np.where(RAMP == 3, np.nan, RAMP)):
        series = as_series(x)
        assert (series.x.shape, series.u.shape) == ((100, 1), (100, 0))
        assert runs(~np.isnan(series.x).any(axis=1)).tolist() == [[0, 3], [4, 100]]


def test_experiments_are_joined_by_a_gap():
    series = as_series([RAMP[:, None], RAMP[:20, None].tolist()], [RAMP[:, None], RAMP[:20, None]])
    assert series.experiments == (slice(0, 100), slice(101, 121))
    assert np.isnan([series.x[100], series.u[100]]).all()


def test_constant_channels_are_named_whatever_the_units():
    u = np.column_stack([1e-30 * RAMP, np.full(100, 0.1), 1e9 + 1e-3 * RAMP])
    series = as_series(RAMP, u, input_names=["tiny", "stuck", "offset"])
    assert series.constant_inputs.tolist() == [False, True, False]
    assert ["'stuck'" in notice.message for notice in series.constant_notices()] == [True]


@pytest.mark.parametrize(
    ("x", "u", "code", "words"),
    [
        (np.vstack([RAMP, RAMP]), None, "bad_shape", "transposed"),
        (RAMP, RAMP[:99], "bad_shape", "100 rows and u has 99"),
        ([[1, 2], [3]] * 20, None, "bad_shape", "as many in every row"),
        (["a"] * 20, None, "bad_shape", "must be numbers"),
        (np.zeros((20, 2, 2)), None, "bad_shape", "3 dimensions"),
        ([RAMP[:, None], RAMP[:, None]], RAMP, "bad_shape", "2 experiments"),
        ([RAMP[:, None], np.c_[RAMP, RAMP]], None, "bad_shape", "same channels"),
        (np.where(RAMP == 7, -np.inf, RAMP), None, "bad_value", "x[7, 0]"),
        (1j * RAMP, None, "bad_value", "complex"),
        (np.zeros((100, 65)), None, "too_large", "65 channels"),
        (RAMP[:3], RAMP[:3], "too_few_samples", "3 usable rows"),
        ([], None, "too_few_samples", "0 usable rows"),
        (RAMP, np.full(100, np.nan), "too_few_samples", "'u0' holds no values"),
        (np.ones(100), RAMP, "constant_channel", "no output changes"),
    ],
)
def test_refusals_name_the_cause(x, u, code, words):
    with pytest.raises(DataError) as refusal:
        as_series(x, u)
    assert refusal.value.code == code
    assert words in refusal.value.message
