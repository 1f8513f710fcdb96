"""Subtracting a group's projection removes its source, or a warning says that it cannot."""

import numpy as np
import pytest
from scipy.signal import lfilter
from scipy.stats import ortho_group

from infoloop.batch.isa import isa
from infoloop_sim.sources import Sources
from tests.batch.isa.cases import codes, driven, laplace

ROWS = 10_000
PHASE = 1.257 * np.arange(ROWS)
HUM = 3 * np.sin(PHASE)[:, None]


def mixed(rng, waves, spare=0, forcing=0):
    """The outputs due to four slow sources, and those due to the waves."""
    slow = lfilter([1], [1, -0.8], rng.laplace(size=(ROWS, 4)) + forcing, axis=0)
    size = 4 + waves.shape[1] + spare
    mixing = (
        ortho_group.rvs(size, random_state=rng) * rng.uniform(0.5, 2, size) @ ortho_group.rvs(size, random_state=rng)
    )
    return slow @ mixing[:4], waves @ mixing[4 : size - spare]


def noisy(rng, x, share=0.01):
    return x + share * x.std(0) * rng.standard_normal(x.shape)


def error(result, x, part):
    """How far the nearest projection is from this part of x, over the size of the part."""
    errors = [np.std(result.back_project(x, group) - part, axis=0) for group in range(len(result.groups))]
    return np.linalg.norm(errors, axis=1).min() / np.linalg.norm(part.std(0))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("waves", "spare"),
    [
        pytest.param(HUM, 0, id="hum"),
        pytest.param(HUM, 3, id="spare sensors"),
        pytest.param(HUM + np.sin(3 * PHASE)[:, None], 0, id="harmonics"),
        pytest.param(3 * np.c_[np.sin(PHASE), np.cos(PHASE)], 0, id="two phases"),
    ],
)
def test_hum_is_removed(waves, spare, seed):
    rng = np.random.default_rng(seed)
    rest, hum = mixed(rng, waves, spare)
    result = isa(x := noisy(rng, rest + hum))
    assert error(result, x, hum) < 0.07
    assert "coupled_states" not in codes(result)
    total = sum(result.back_project(x, group) for group in range(len(result.groups)))
    np.testing.assert_allclose(total, x - result.mean, atol=1e-9)


@pytest.mark.parametrize("decimals", [2, 15, None])
def test_hum_is_removed_from_a_driven_plant_however_quiet_its_sensors(decimals):
    rng = np.random.default_rng(0)
    u = rng.choice([-1.0, 1.0], (ROWS, 1))
    rest, hum = mixed(rng, HUM, forcing=np.roll(u, 1) * rng.standard_normal(4))
    x = noisy(rng, rest + hum) if decimals is None else np.round(rest + hum, decimals)
    result = isa(x, u)
    assert error(result, x, hum) < 0.07
    assert result.input_order > 0
    assert ("exact_waveform" in codes(result)) == (decimals is not None)


def test_one_of_two_tones_is_removed():
    rng = np.random.default_rng(0)
    rest, tones = mixed(rng, np.c_[HUM, 3 * np.sin(PHASE / 4.1)])
    hum = HUM @ np.linalg.lstsq(HUM, tones)[0]
    x = noisy(rng, rest + tones)
    assert error(isa(x), x, hum) < 0.07


def test_a_state_that_no_noise_enters_is_no_waveform():
    x = driven(Sources([laplace] * 2), 4000, 0, 1, 0, radius=0.5).x
    result = isa(np.c_[x[1:], x[:-1, 0]])
    assert (len(result.demixing), codes(result)[0]) == (2, "rank_deficient")


@pytest.mark.parametrize("ar_order", [None, 0])
def test_delays_are_reported(ar_order):
    rng = np.random.default_rng(0)
    x = noisy(rng, sum(mixed(rng, HUM)))
    assert "coupled_states" in codes(isa(np.c_[x[3:, :2], x[:-3, 2:]], ar_order=ar_order))


def test_slow_sources_that_warm_up_together_are_neither_copies_nor_coupled():
    wrong = 0
    for rng in map(np.random.default_rng, range(20)):
        poles = rng.choice([0, 0.9, 0.99, 1], 4)
        states = np.column_stack([lfilter([1], [1, -pole], rng.random(3000)) for pole in poles])
        result = isa(states @ rng.standard_normal((4, 4)))
        wrong += "coupled_states" in codes(result) or np.abs(result.crosstalk).max() > 0.1
    assert wrong <= 1
