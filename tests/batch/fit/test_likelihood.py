"""The likelihood against a dense Gaussian density, and its derivatives against differences."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal

from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.sections import Sections, stabilised, without_weakest_mode
from infoloop.systems.state_space import StateSpace

quickly = settings(max_examples=15, deadline=None, derandomize=True)


def random_system(rng, order, inputs=2, outputs=2, radius=0.8):
    A = rng.standard_normal((order, order))
    A *= radius / np.abs(np.linalg.eigvals(A)).max()
    return StateSpace.linear(A, *(rng.standard_normal(shape) for shape in ((order, inputs), (outputs, order))))


@quickly
@given(st.integers(0, 1000), st.integers(1, 4))
def test_whitening_gives_the_gaussian_density_across_missing_values(seed, order):
    rng = np.random.default_rng(seed)
    noise, errors = Noise(rng.uniform(-1, 1, (1, 2, order))), rng.standard_normal((1, 40))
    errors[0, [0, 7, 8, 20]] = np.nan
    a, c = np.insert(-noise.polynomials[0], 0, 1, axis=1)
    pulse, known = signal.lfilter(c, a, np.eye(1, 20_000)[0]), ~np.isnan(errors[0])
    covariance = linalg.toeplitz([pulse[lag:] @ pulse[: len(pulse) - lag] for lag in range(40)])[known][:, known]
    table = errors[:, :, None].copy()
    logs = noise.whiten(table, *noise.filter(1))
    assert logs[0] == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-6)
    assert np.sum(table**2) == pytest.approx(errors[0, known] @ np.linalg.solve(covariance, errors[0, known]))


def test_a_floor_adds_white_noise_to_the_spectrum():
    noise = Noise(np.array([[[2.0, -0.7], [0.4, 0.3]]]))
    floored, variance = noise.floored(np.array([3.0]))

    def spectrum(model):
        return np.abs(signal.freqz(*np.insert(-model.polynomials[0, ::-1], 0, 1, axis=1))[1]) ** 2

    np.testing.assert_allclose(variance * spectrum(floored), spectrum(noise) + 3, rtol=1e-6)


@quickly
@given(st.integers(0, 1000), st.integers(1, 5), st.sampled_from([None, "first", "zero"]), st.booleans())
def test_the_gradient_is_that_of_the_cost(seed, order, rest, integrates):
    rng = np.random.default_rng(seed)
    u, x = rng.standard_normal((2, 90, 2))
    x[5, 0] = np.nan
    record = replace(Record.unbroken(u, x), bounds=np.array([0, 50, 90]), zero=np.array([1.0, -2.0]))
    model = Sections.of(random_system(rng, order), np.array([True, False]))
    model = model.integrating() if integrates else model
    trial = Trial(record, model, Noise(rng.uniform(0, 0.5, (2, 2, 2)) * [[1], [-1]]), np.array([0, 2]), rest)
    for _ in range(40):  # The initial states are solved for with the last point's weights.
        trial = replace(trial, weights=record.counts / trial.view.counts / trial.variance)
    gradient = trial.derivatives[0]
    step = 1e-6 * rng.standard_normal(len(gradient))
    change = (trial.moved(step).cost - trial.moved(-step).cost) / 2
    assert change == pytest.approx(2 * gradient @ step * 90 / len(trial.view), abs=0.002 * 1e-6 * linalg.norm(gradient))


@quickly
@given(st.integers(0, 1000), st.integers(1, 7))
def test_sections_keep_the_response_and_reflect_unstable_poles(seed, order):
    system = random_system(np.random.default_rng(seed), order)
    split = Sections.of(system, np.zeros(2, dtype=bool)).system
    np.testing.assert_allclose(split.markov(30), system.markov(30), atol=1e-8)
    moduli = np.hypot(*(1.5 * system.poles()).T)
    reflected = np.hypot(*stabilised(replace(system, A=1.5 * system.A)).poles().T)
    np.testing.assert_allclose(np.sort(reflected), np.sort(np.minimum(moduli, 1 / moduli)), atol=1e-7)


def test_the_weakest_mode_goes_and_the_rest_stay():
    system = StateSpace.linear(np.diag([0.9, 0.5, -0.3]), np.array([[1.0], [1e-3], [1.0]]), np.ones((1, 3)))
    pulse = without_weakest_mode(system, 100).markov(20)[1:, 0, 0]
    np.testing.assert_allclose(pulse, 0.9 ** np.arange(19) + (-0.3) ** np.arange(19), atol=1e-12)
