"""Awkward data gets the right result, or a message that names the cause."""

import numpy as np
import pytest
from scipy.signal import lfilter

from infoloop.batch.isa import isa
from infoloop.notices import DataError
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.scores import amari_index
from infoloop_sim.sources import Sources
from tests.batch.isa.cases import codes, driven, gaussian, helix, laplace, mixture, sizes, triangle

SOURCES = Sources([helix, triangle, laplace])
STILL, MOVING = mixture(SOURCES, 4000), driven(SOURCES, 4000, 0, 2, 2, inputs=2)
COUPLED = "coupled_states"  # as they are in every plant here
TALL = np.random.default_rng(1).standard_normal((10, 6))


def test_a_constant_channel_is_named_and_ignored():
    result = isa(np.c_[STILL.x, np.full(4000, 0.1)], output_names=[*"abcdef", "spare"])
    assert STILL.amari(result, np.eye(7, 6)) < 1
    assert codes(result) == ["constant_channel"]
    assert "spare" in result.warnings[0].message


def test_a_duplicated_channel_is_named():
    sensors = np.eye(6)[[0, 1, 2, 3, 4, 5, 2]]
    result = isa(MOVING.x @ sensors.T, MOVING.u)
    assert MOVING.amari(result, sensors) < 1.5
    assert codes(result) == ["rank_deficient", COUPLED]
    assert "outputs x2, x6 are" in result.warnings[0].message


@pytest.mark.parametrize("decimals", [15, 6, 3])
def test_rounding_in_spare_sensors_is_no_source(decimals):
    result = isa(np.round(STILL.x @ TALL.T, decimals), ar_order=0)
    assert STILL.amari(result, TALL) < 1.5
    assert codes(result) == ["rank_deficient"]


@pytest.mark.parametrize("seed", [0, 1])
def test_noise_that_the_plant_amplifies_ten_billion_times_is_still_separated(seed):
    plant = arx_ipa(seed, ar_order=20, input_order=1, radius=0.95)
    u = np.random.default_rng(0).choice([-0.2, 0.2], (4000, 18))
    x = plant.play(u)
    assert x.std() > 1e10
    result = isa(x, u, ar_order=20, input_order=1)
    assert codes(result) == [COUPLED]
    assert amari_index(result.demixing @ plant.C, result.groups, plant.groups) < 0.005


def test_noise_at_the_edge_of_rounding_is_refused_rather_than_half_separated():
    rng = np.random.default_rng(0)
    u = rng.standard_normal((2000, 3))
    x = lfilter([0, 1], [1, -0.5], u, axis=0) + [3e-12, 2e-12, 3e-13] * rng.laplace(size=u.shape)
    with pytest.raises(DataError, match="lost in rounding"):
        isa(x, u, ar_order=1, input_order=1)


@pytest.mark.parametrize("dims", [None, [3, 2, 1]])
def test_noise_in_spare_sensors_is_one_gaussian_group(dims):
    x = STILL.x @ TALL.T + 0.05 * np.random.default_rng(0).standard_normal((4000, 10))
    result = isa(x, ar_order=0, dims=dims)
    assert (sizes(result), result.groups[-1], codes(result)) == ([1, 2, 3, 4], (6, 7, 8, 9), ["gaussian_sources"])


@pytest.mark.parametrize(("rows", "channels"), [(200, 3), (3000, 4), (3000, 16)])
def test_gaussian_data_yields_no_components(rows, channels):
    result = isa(np.random.default_rng(0).standard_normal((rows, channels)))
    assert (sizes(result), codes(result)) == ([channels], ["gaussian_sources"])


@pytest.mark.parametrize(("noise", "decimals"), [(0.01, 15), (0, 2), (0, 6), (0, 9)])
def test_waveforms_in_sensor_noise_or_rounding_are_separated_without_dynamics(noise, decimals):
    rng = np.random.default_rng(0)
    waves = np.sin(np.outer(np.arange(2000), [0.3, 0.71, 0.113]))
    x = np.round(waves @ rng.standard_normal((3, 3)) + noise * rng.standard_normal(waves.shape), decimals)
    result = isa(x)
    assert (result.ar_order, codes(result)) == (0, ["no_dynamics"])
    assert np.abs(np.corrcoef(result.hidden_states(x).T, waves.T)[:3, 3:]).max(0).min() > 0.99
    np.testing.assert_array_equal(result.demixing, isa(x, ar_order=0).demixing)


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pole", [0.9, 0.99, 1])
def test_slow_gaussian_noise_is_no_waveform(pole, seed):
    rng = np.random.default_rng(seed)
    result = isa(lfilter([1], [1, -pole], rng.standard_normal((3000, 2 + seed)), axis=0), method="ica")
    assert (result.ar_order, codes(result)) == (1, ["gaussian_sources"])


@pytest.mark.parametrize("source", [helix, laplace, triangle])
@pytest.mark.parametrize("radius", [0.3, 0.9])
def test_a_plant_with_a_gaussian_block_keeps_its_dynamics(source, radius):
    case = driven(Sources([source, gaussian(3)]), 4000, 0, 1, 0, radius)
    assert isa(case.x, method="ica").ar_order == 1


def test_data_that_does_not_separate_says_so():
    assert codes(isa(mixture(Sources([helix]), 2000).x)) == ["single_subspace"]


def test_missing_values_and_several_experiments():
    x = np.where(np.random.default_rng(0).random(MOVING.x.shape) < 0.01, np.nan, MOVING.x)
    result = isa([x[2500:], x[:2000]], [MOVING.u[2500:], MOVING.u[:2000]])
    assert MOVING.amari(result) < 1.5
    assert codes(result) == [COUPLED]


@pytest.mark.parametrize("case", [STILL, MOVING], ids=["mixture", "plant"])
@pytest.mark.parametrize(
    ("cells", "error"),
    [
        pytest.param(np.s_[100, 2], -9999, id="one sentinel"),
        pytest.param(np.s_[100, 2], 1e30, id="one overflow"),
        pytest.param(np.s_[100::97, 1], 60, id="one sensor, often"),
        pytest.param(np.s_[100::97], 20 * np.random.default_rng(0).standard_normal((41, 6)), id="every sensor"),
    ],
)
def test_glitches_are_left_out(case, cells, error):
    x = case.x.copy()
    x[cells] += error
    result = isa(x, case.u)
    assert case.amari(result) < 1.5
    assert codes(result) == (["outliers", COUPLED] if case is MOVING else ["outliers"])
    assert ": 100" in result.warnings[0].message


def test_a_glitch_in_an_input_is_left_out():
    u = MOVING.u.copy()
    u[100, 1] = -9999
    result = isa(MOVING.x, u)
    assert MOVING.amari(result) < 1.5
    assert codes(result) == ["outliers", COUPLED]


def test_a_repeated_input_is_named():
    result = isa(MOVING.x, MOVING.u[:, [0, 1, 0]], input_names=["a", "b", "copy"])
    assert codes(result) == ["poor_excitation", COUPLED]
    assert "copy" in result.warnings[0].message


def test_too_low_an_order_is_reported():
    assert "correlated_residuals" in codes(isa(MOVING.x, MOVING.u, ar_order=1, input_order=2))


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (STILL.x[:40], {}, "too_few_samples: 40"),
        (STILL.x[:300], {"ar_order": 40}, "too_few_samples: 260"),
        (STILL.x.T, {}, "transposed"),
        (STILL.x, {"dims": [3, 3, 1]}, "dims add up to 7"),
        (STILL.x, {"dims": [3, 2]}, "dims add up to 5"),
        (STILL.x, {"dims": [6, 0]}, "list the size"),
        (STILL.x, {"dims": []}, "list the size"),
        (STILL.x, {"ar_order": -1}, "ar_order is -1"),
        (STILL.x, {"input_order": 2}, "no inputs"),
        (STILL.x, {"method": "pca"}, "choose from"),
        (STILL.x, {"seed": -1}, "seed is -1"),
        (np.sin(np.outer(np.arange(500), [0.3, 0.7])), {}, "lost in rounding"),
    ],
)
def test_refusals_name_the_cause(x, options, message):
    with pytest.raises(DataError, match=message):
        isa(x, **options)
