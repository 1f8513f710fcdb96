import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter

from infoloop.batch.regression import Factor, Lags, choose_orders
from infoloop.notices import DataError

F = np.array([[[0.5, 0.2], [-0.1, 0.4]], [[-0.3, 0.0], [0.2, 0.1]]])
B = np.array([[[1.0], [0.0]], [[0.0], [0.5]], [[0.7], [-0.4]]])


def residual_root(factor):
    size = len(factor.columns)
    return factor.triangle[size:, size:] / np.sqrt(factor.samples - size)


def record(rows=3000, noise=0.1, seed=0):
    rng = np.random.default_rng(seed)
    u, x = rng.standard_normal((rows, 1)), noise * rng.standard_normal((rows, 2))
    for t in range(3, rows):
        x[t] += F[0] @ x[t - 1] + F[1] @ x[t - 2] + sum(B[j] @ u[t - 1 - j] for j in range(3)) + [1, -2]
    return x, u


def least_squares(*arguments):
    lags = Lags(*arguments)
    return lags.model(lags.factor().solve(lags.width))


def test_table_holds_the_lags_in_order():
    x, u = np.arange(6.0)[:, None], 10 * np.arange(6.0)[:, None]
    lags = Lags(x, u, 2, 1, feedthrough=True)
    (a,), (b,) = lags.centre
    assert_array_equal(lags.rows, [2, 3, 4, 5])
    assert_array_equal(lags.table(lags.rows)[1], [1, 30 - b, 2 - a, 20 - b, 1 - a, 3 - a])


def test_no_row_reaches_across_a_missing_value():
    x, u = np.ones((12, 2)), np.ones((12, 1))
    x[4, 1] = u[8] = np.nan
    assert_array_equal(Lags(x, u, 2, 1).rows, [2, 3, 7, 8, 10, 11])


def test_matches_dense_least_squares():
    x, u = record()
    regressors = np.c_[x[2:-1], x[1:-2], u[2:-1], u[1:-2], u[:-3], u[3:], np.ones(len(x) - 3)]
    expected, squares, *_ = np.linalg.lstsq(regressors, x[3:])
    model = least_squares(x, u, 2, 3, True)
    assert_allclose(np.column_stack([*model.F, *model.B, model.D, model.offset]), expected.T, atol=1e-10)
    root = residual_root(Lags(x, u, 2, 3, True).factor())
    assert_allclose((root**2).sum(0), squares / (len(regressors) - 9))


def test_noise_free_data_gives_the_exact_model_and_orders():
    x, u = record(300, noise=0)
    model, wide = least_squares(x, u, 2, 3), Lags(x, u, 6, 6)
    assert_allclose(model.F, F, atol=1e-9)
    assert_allclose(model.offset, [1, -2])
    assert choose_orders(wide, wide.factor(), "bic") == (2, 3)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.lists(st.integers(-9, 9), min_size=3, max_size=3), st.floats(-1e6, 1e6))
def test_units_and_offsets_do_not_matter(powers, shift):
    x, u = record(200)
    units = 10.0 ** np.array(powers)
    plain, scaled = least_squares(x, u, 2, 3), least_squares((x + shift) * units[:2], (u - shift) * units[2], 2, 3)
    assert_allclose(scaled.F / units[:2, None] * units[:2], plain.F, atol=1e-7)
    assert_allclose(scaled.B / units[:2, None] * units[2], plain.B, atol=1e-7)


def test_constant_and_repeated_inputs_get_no_weight():
    x, u = record()
    model = least_squares(x, np.c_[np.full(len(u), 0.1), u, 3 * u], 2, 3)
    assert_allclose(model.B[..., 1:2], least_squares(x, u, 2, 3).B, atol=1e-10)
    assert not model.B[..., [0, 2]].any()


def test_ill_conditioned_lags_keep_their_precision():
    denominator = np.poly([0.97] * 5)
    x = lfilter([1], denominator, np.random.default_rng(0).standard_normal(20_000))[:, None]
    assert_allclose(residual_root(Lags(x, x[:, :0], 5, 0).factor()) ** 2, 1, atol=0.03)


@pytest.mark.parametrize("given_orders", [{}, {"ar_order": 2}, {"input_order": 3}])
def test_orders_are_found(given_orders):
    lags = Lags(*record(), 8, 8)
    assert choose_orders(lags, lags.factor(), "bic", **given_orders) == (2, 3)


def test_selecting_columns_equals_factorising_them():
    table = np.random.default_rng(0).standard_normal((50, 6))
    selected = Factor.of(lambda: [table[:20], table[20:]], 2).select(np.array([3, 0]))
    assert_allclose(selected.solve(4)[[3, 0]], np.linalg.lstsq(table[:, [3, 0]], table[:, 4:])[0])


def test_too_few_rows_are_refused():
    with pytest.raises(DataError, match="too_few_samples"):
        Lags(*record(8), 2, 3).factor()
