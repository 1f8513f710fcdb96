"""The kernels, against dense and finite-difference answers."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.linalg import block_diag

from infoloop.batch.lti_ica.diagonalise import diagonalise
from infoloop.batch.lti_ica.likelihood import Likelihood
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.records import Environment, as_records
from infoloop.batch.lti_ica.smoother import smooth
from infoloop.batch.lti_ica.spectra import Spectra
from infoloop.batch.lti_ica.zeros import reflections
from infoloop_sim.lti.systems import random_system


@pytest.fixture
def model():
    rng = np.random.default_rng(0)
    system = random_system(rng, 2, order=4, n_outputs=3)
    variances, root = rng.uniform(0.2, 2, (3, 2)), 0.2 * rng.standard_normal((4, 4))
    return Model(system.A, system.B, system.C, variances, rng.uniform(0.1, 1, 3), root, floor=1e-9)


@pytest.fixture
def point(model):
    rng = np.random.default_rng(1)
    spectra = Spectra.of(rng.standard_normal((3, 400, 3)), rng.standard_normal((3, 3, 3)), np.array([0.5j]), 1e-9)
    return Likelihood(spectra, model)


def differences(function, point):
    steps = 1e-6 * np.eye(len(point.derivatives[0]))
    return np.array([(function(point.moved(step)) - function(point.moved(-step))) / 2e-6 for step in steps])


def test_the_gradient_is_that_of_the_cost(point):
    point = point.with_means(np.array([[0, 1], [2, 0], [1, 1.5]]))
    assert point.derivatives[0] == pytest.approx(differences(lambda each: each.cost, point), rel=1e-4, abs=1e-2)


def test_the_information_is_the_curvature_where_the_data_match_the_model(point, model):
    spectra = point.spectra
    response = (
        spectra.prefilter @ model.C @ np.linalg.inv(np.exp(1j * spectra.angles)[:, None, None] * np.eye(4) - model.A)
    )
    sensors = spectra.prefilter * (model.sensor_noise + model.floor) @ spectra.prefilter.conj().mT
    forcings = [model.B * row @ model.B.T + model.process_root @ model.process_root.T for row in model.variances]
    power = np.array([response @ forcing @ response.conj().mT + sensors for forcing in forcings])
    point = replace(point, spectra=replace(spectra, power=power))
    curvature = differences(lambda each: each.derivatives[0], point)
    assert point.derivatives[1] == pytest.approx(curvature, rel=1e-4, abs=1e-2)


def test_the_smoother_is_the_dense_conditional_mean(model):
    rng, rows = np.random.default_rng(2), 120
    x = rng.standard_normal((rows, 3))
    x[[0, 7, 100], [1, 0, 2]] = x[90] = np.nan
    records = as_records([Environment(x)], 2, None, None)
    model, mean = replace(model, variances=model.variances[:1]), np.array([0.5, -1])
    smoothed = smooth(model, records, mean[None])

    # The outputs are a linear map of the first state, and of each step's controls and process noise.
    seen = [model.C @ np.linalg.matrix_power(model.A, lag) for lag in range(rows)]
    forcing = np.hstack([model.B, model.process_root])
    blocks = [[seen[t - 1 - k] @ forcing if k < t else np.zeros((3, 6)) for k in range(rows - 1)] for t in range(rows)]
    gain, present = np.hstack([np.block(blocks), np.vstack(seen)]), ~np.isnan(x).ravel()
    prior = np.append(np.tile(np.append(model.variances, np.ones(4)), rows - 1), np.full(4, 1e6))
    expected = gain @ np.append(np.tile(np.append(mean, np.zeros(4)), rows - 1), np.zeros(4))
    left = ((records.outputs[0] - smoothed.offset).ravel() - expected)[present]
    noise = block_diag(*[np.diag(model.sensor_noise)] * rows)[present][:, present]
    posterior = prior * (gain[present].T @ np.linalg.solve(gain[present] * prior @ gain[present].T + noise, left))
    assert smoothed.deviations[0] == pytest.approx(posterior[:-4].reshape(-1, 6)[:, :2], abs=1e-4)


@pytest.mark.parametrize("size", [1, 2, 12])
def test_exactly_mixed_covariances_are_diagonalised(size):
    rng = np.random.default_rng(size)
    mixing, variances = rng.standard_normal((size, size)), rng.uniform(0.01, 1, (4, size))
    demixing, _ = diagonalise(mixing * variances[:, None] @ mixing.T, np.full(4, 1e6))
    product = np.sort(np.abs(demixing @ mixing))
    assert np.all(product[:, :-1] < 1e-4 * product[:, -1:])


@pytest.mark.parametrize("seed", range(4))
def test_a_reflection_inverts_a_zero_and_keeps_the_spectrum(model, seed):
    system = random_system(np.random.default_rng(seed), 2, order=4)
    model = replace(model, A=system.A, B=system.B, C=system.C, variances=np.ones((1, 2)))
    angles, zeros = np.linspace(0, 3, 7), model.system.zeros() @ [1, 1j]
    before = model.system.frequency_response(angles)
    for zero, reflected in zip(zeros[zeros.imag >= 0], reflections(model), strict=True):
        after = reflected.system.frequency_response(angles)
        assert after @ after.conj().mT == pytest.approx(before @ before.conj().mT)
        assert np.abs(reflected.system.zeros() @ [1, 1j] - 1 / zero).min() < 1e-8
