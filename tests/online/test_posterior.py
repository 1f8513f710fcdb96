from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from infoloop.notices import DataError
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor
from infoloop_sim.scores import impulse_error
from infoloop_sim.sources import heavy_tailed
from tests.online.rigs import arx, codes, coefficients, orders, regression, resonance, run, start

RANDOM = {"objective": "random"}


@settings(max_examples=15)
@given(st.integers(0, 3), st.integers(1, 3), st.integers(0, 100))
def test_the_posterior_is_the_least_squares_fit_with_its_classical_intervals(ar_order, input_order, seed):
    plant = replace(dc_motor(seed, process_noise=0.05, sensor_noise=0), offset=[30, -4])
    log = run(plant, 150, limits=False, model=orders(ar_order, input_order), design=RANDOM)
    rows, targets = regression(log.x, log.u, ar_order, input_order)
    mean, squares, *_ = np.linalg.lstsq(rows, targets)
    freedom = len(rows) - rows.shape[1]
    half = stats.t.ppf(0.975, freedom) * np.outer(
        np.sqrt(squares / freedom), np.linalg.norm(np.linalg.pinv(rows), axis=1)
    )
    model = log.model()
    np.testing.assert_allclose(coefficients(model), mean.T, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(model.noise_covariance.diagonal(), squares / freedom, rtol=1e-8)
    upper = np.hstack([*model.F_interval[..., 1], *model.B_interval[..., 1], model.offset_interval[:, 1:]])
    np.testing.assert_allclose(upper - mean.T, half, rtol=1e-5)
    assert model.samples == len(rows)


def test_intervals_cover_the_truth_95_times_in_100_under_the_default_design():
    covered = []
    for seed in range(120):
        plant = arx(resonance(0.9, 0.5), [1, 0.5], seed=seed)
        model = run(plant, 120, model=orders(2, 2), seed=seed).model()
        for interval, truth in ((model.F_interval, plant.F), (model.B_interval, plant.B)):
            covered.extend(((interval[..., 0] <= truth) & (truth <= interval[..., 1])).ravel())
    assert 0.92 < np.mean(covered) < 0.98


@pytest.mark.parametrize("limited", [False, True])
@pytest.mark.parametrize(("unit", "zero"), [(2.0**-30, 0), (2.0**40, 0), (1, 1e5)])
def test_units_and_offsets_change_nothing(unit, zero, limited):
    def impulse(unit, zero):
        limits = {"min": zero - 3 * unit, "max": zero + 3 * unit} if limited else None
        plant = arx([0.8], [0.5], noise=0.05, limits=limits, min=-1 / unit, max=1 / unit)
        plant = replace(plant, B=plant.B * unit, C=plant.C * unit, offset=zero)
        model = run(plant, 200, design=RANDOM).model()
        return model.F, model.B / unit**2

    for scaled, plain in zip(impulse(unit, zero), impulse(1, 0), strict=True):
        np.testing.assert_allclose(scaled, plain, atol=1e-5)


@pytest.mark.parametrize("model", [{}, orders(2, 5), orders(6, 8)])
def test_a_plant_without_noise_is_recovered_exactly(model):
    plant = arx(resonance(0.9, 0.4), [0, 0, 0, 1, -0.3], noise=0)
    found = run(plant, 300, model=model).model()
    assert impulse_error(plant, found.F, found.B) < 1e-7
    assert not codes(found)


def test_orders_follow_dead_time_and_sensor_noise():
    late = arx([0.9], [0] * 15 + [1], noise=0.05)
    model = run(late, 400).model()
    assert model.input_order >= 16
    assert impulse_error(late, model.F, model.B) < 0.02
    noisy = arx([0.9], [0.1], noise=0, sensor_noise=0.05)
    chosen, true_orders = run(noisy, 800).model(), run(noisy, 800, model=orders(1, 1), design=RANDOM).model()
    assert impulse_error(noisy, chosen.F, chosen.B) < impulse_error(noisy, true_orders.F, true_orders.B) / 4


def test_one_order_may_be_given_alone():
    model = run(arx([0.9], [0, 0, 0, 1]), 300, model={"ar_order": 1}).model()
    assert model.ar_order == 1
    assert model.input_order >= 4


def test_high_orders_keep_their_accuracy():
    plant = arx_ipa(0, sources=heavy_tailed((2, 2)), ar_order=20, input_order=1, radius=0.8, bound=1)
    log = run(plant, 1500, design=RANDOM)
    model = log.model()
    assert np.trace(model.noise_covariance) == pytest.approx(4, rel=0.15)


def test_a_model_comes_after_a_few_steps_and_not_before():
    plant = arx([0.5], [1], noise=0.01)
    with pytest.raises(DataError, match="too_few_samples"):
        start(plant).estimate().model()
    assert run(plant, 25).model().B[0, 0, 0] == pytest.approx(1, abs=0.02)


def test_wrong_orders_are_named_and_get_no_error_bound():
    model = run(arx(resonance(0.95, 0.6), [0, 0, 1]), 500, model=orders(1, 1)).model()
    assert "correlated_residuals" in codes(model)
    assert model.relative_error is None


def test_information_is_the_growth_of_the_determinant():
    plant = arx([0.7], [1])
    log = run(plant, 100, model=orders(1, 1))
    before, more = log.experiment.information, run(log.plant, 100, log.experiment)
    rows, _ = regression(np.vstack([log.x, more.x]), np.vstack([log.u, more.u]), 1, 1)
    growth = np.linalg.slogdet(rows.T @ rows)[1] - np.linalg.slogdet(rows[:99].T @ rows[:99])[1]
    assert log.experiment.information - before == pytest.approx(growth / 2)


def test_predictions_and_responses_agree_with_the_plant():
    log = run(replace(arx(resonance(0.9, 0.3), [0, 1], noise=0.02, min=0, max=4, rest=1), offset=20), 600)
    estimate, u = log.experiment.estimate(), np.vstack([log.u[-1], np.random.default_rng(0).uniform(0, 4, (300, 1))])
    prediction, x = estimate.predict(u), log.plant.play(u[1:])
    assert 0.88 < np.mean((prediction.lower[:-1] <= x) & (x <= prediction.upper[:-1])) < 0.995
    assert np.abs(prediction.mean[:-1] - x).max() < 0.5
    assert estimate.responses().step.value[-1, 0, 0] == pytest.approx(log.plant.impulse_response().sum(), rel=0.02)


def test_after_the_end_the_model_stays_and_predictions_follow_the_plant():
    log = run(arx([0.95], [1], noise=0.001), 200, stop={"max_steps": 200})
    before = log.model()
    run(log.plant, 300, log.experiment)
    np.testing.assert_array_equal(log.model().F, before.F)
    assert log.experiment.estimate().predict([[1.0]]).mean.item() == pytest.approx(1, abs=0.02)
