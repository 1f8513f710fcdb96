from dataclasses import dataclass

import numpy as np
import pytest
from scipy import optimize, stats

from infoloop.batch.numerics.marquardt import minimise
from infoloop.batch.numerics.whiteness import portmanteau

TIME = np.linspace(0, 4, 50)
MEASURED = 2 * np.exp(-1.3 * TIME) + 0.05 * np.random.default_rng(0).standard_normal(50)


def errors(values):
    return values[0] * np.exp(-values[1] * TIME) - MEASURED


@dataclass
class Decay:
    values: np.ndarray

    @property
    def cost(self):
        return np.sum(errors(self.values) ** 2)

    @property
    def derivatives(self):
        slopes = optimize.approx_fprime(self.values, errors)
        return slopes.T @ errors(self.values), slopes.T @ slopes

    def moved(self, step):
        return Decay(self.values + step)


@pytest.mark.parametrize("start", [(1, 0), (0, 5), (10, 0.1)])
def test_the_minimum_is_scipys(start):
    found, _ = minimise(Decay(np.array(start, float)), 100, 1e-12, patience=2)
    np.testing.assert_allclose(found.values, optimize.least_squares(errors, [2, 1]).x, rtol=1e-4)


def test_p_values_of_white_noise_are_uniform():
    series = np.random.default_rng(0).standard_normal((400, 200))
    lagged = np.array([np.sum(series[:, k:] * series[:, :-k], axis=1) for k in range(1, 11)]) / np.sum(
        series**2, axis=1
    )
    assert stats.kstest([portmanteau(each, 200)[-1] for each in lagged.T], "uniform").pvalue > 0.01
