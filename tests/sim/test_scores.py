import dataclasses

import numpy as np
import pytest
from scipy.linalg import block_diag

from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor, thermal
from infoloop_sim.scores import amari_index, impulse_error, parameter_error

GROUPS = [[0, 1], [2, 3, 4], [5]]


def test_any_block_permutation_has_amari_index_zero():
    rng = np.random.default_rng(0)
    product = block_diag(*(rng.standard_normal((len(group),) * 2) for group in GROUPS))[[5, 2, 0, 3, 1, 4]]
    assert amari_index(product, [[0], [1, 3, 5], [2, 4]], GROUPS) == pytest.approx(0, abs=1e-12)


def test_the_amari_index_of_scalar_sources_by_hand():
    assert amari_index([[1, 0.1], [0.1, 1]], [[0], [1]], [[0], [1]]) == pytest.approx(0.1)
    assert amari_index([[1, 1], [1, -1]], [[0], [1]], [[0], [1]]) == pytest.approx(1)


def test_wrong_sizes_score_worst():
    assert amari_index(np.eye(6), [[0, 1], [2, 3], [4, 5]], GROUPS) == 1


def test_a_gain_one_percent_high_is_an_error_of_one_percent():
    plant = arx_ipa()
    F, B = plant.arx()
    assert impulse_error(plant, F, 1.01 * B) == pytest.approx(0.01)
    assert parameter_error(plant, 1.01 * F, 1.01 * B) == pytest.approx(0.01)


def test_the_impulse_error_does_not_depend_on_an_output_unit():
    plant = dc_motor()
    plants = (plant, dataclasses.replace(plant, C=np.diag([1, 1e6])))
    errors = [impulse_error(each, 0.999 * each.arx()[0], each.arx()[1]) for each in plants]
    assert errors[0] == pytest.approx(errors[1])


def test_models_that_cannot_be_compared():
    assert parameter_error(thermal(), [[[0.9]]], [[[0.1]]]) is None
    assert impulse_error(thermal(), [[[1e9]]], [[[0.1]]]) == np.inf
