"""Separation of known sources, with nothing told unless a test says so."""

import numpy as np
import pytest

from infoloop.batch.isa import isa
from infoloop_sim.scores import relative_error
from infoloop_sim.sources import Sources, faces, geometric, letters
from tests.batch.isa.cases import (
    bursts,
    checksum,
    codes,
    driven,
    gaussian,
    helix,
    laplace,
    mixture,
    sizes,
    triangle,
    uniform,
)


def noisy(part):
    return lambda rng, count: (clean := part(rng, count)) + 0.1 * clean.std(0) * rng.standard_normal(clean.shape)


def skewed(rng, count):
    return rng.exponential(size=(count, 3)) * rng.gamma(3, size=(count, 1))


def sparse(rng, count):
    return rng.standard_normal((count, 1)) * (rng.random((count, 1)) < 0.02)


def cauchy(rng, count):
    return rng.standard_cauchy((count, 1))


def dynamics_error(result, case):
    return relative_error(np.hstack([*result.observed.F, *result.observed.B]), case.coefficients)


@pytest.mark.parametrize(
    ("sources", "bound", "gain"),
    [
        pytest.param(geometric, 0.03, 20, id="thin shapes"),
        pytest.param(lambda: letters("ABCD"), 0.4, 2, id="letters"),
        pytest.param(lambda: faces(3), 0.25, 3, id="faces"),
        pytest.param(lambda: Sources([bursts(2), bursts(3), bursts(4)]), 1.4, 1.1, id="heavy tails"),
        pytest.param(lambda: Sources([skewed, triangle, skewed]), 0.6, 1.3, id="skewed"),
        pytest.param(lambda: Sources([noisy(helix), noisy(triangle), noisy(helix)]), 0.5, 1.3, id="noisy"),
        pytest.param(lambda: Sources([uniform, triangle, helix, bursts(8)]), 0.6, 1.5, id="sizes 1 to 8"),
    ],
)
def test_refinement_beats_its_start(sources, bound, gain):
    case = mixture(sources(), 10_000)
    result = isa(case.x, ar_order=0)
    assert case.amari(result) < min(bound, case.amari(isa(case.x, ar_order=0, method="ica")) / gain)
    assert result.stability.min() >= 0.5
    assert not result.warnings


def test_orders_are_found_and_the_dynamics_beat_least_squares():
    case = driven(geometric(), 10_000, 0, 3, 2)
    result = isa(case.x, case.u)
    assert (result.ar_order, result.input_order) == (3, 2)
    assert case.amari(result) < 0.02
    assert dynamics_error(result, case) < dynamics_error(isa(case.x, case.u, method="ica"), case) / 20


@pytest.mark.parametrize(("ar_order", "input_order", "radius"), [(20, 1, 0.8), (1, 50, 0.9)])
def test_long_memory(ar_order, input_order, radius):
    case = driven(Sources([helix, helix]), 5000, 1, ar_order, input_order, radius)
    assert case.amari(isa(case.x, case.u, ar_order=ar_order, input_order=input_order)) < 0.05


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("digits", [2, 3])
def test_dependence_of_high_order(digits, seed):
    case = mixture(Sources([checksum(digits)] * 3), 4000, seed)
    assert case.amari(isa(case.x, ar_order=0)) < 1


@pytest.mark.parametrize("part", [sparse, cauchy])
def test_spikes_are_sources_not_outliers(part):
    rng = np.random.default_rng(0)
    e, mixing = np.hstack([part(rng, 5000) for _ in range(4)]), rng.standard_normal((4, 4))
    result = isa(e @ mixing.T, ar_order=0)
    assert np.abs(np.corrcoef(result.sources(e @ mixing.T).T, e.T)[:4, 4:]).max(1).min() > 0.9999
    assert (sizes(result), codes(result)) == ([1] * 4, [])


def test_slow_waveforms_are_not_taken_for_dependent():
    rng, t = np.random.default_rng(0), np.linspace(0, 80, 5000)
    e = np.c_[np.sin(2 * t), np.sign(np.sin(3.1 * t)), 1.37 * t % 1] + 0.1 * rng.standard_normal((5000, 3))
    assert sizes(isa(e @ rng.standard_normal((3, 3)), ar_order=0)) == [1, 1, 1]


def test_two_hearts_are_two_subspaces():
    rng, t = np.random.default_rng(0), np.arange(5000)

    def heart(period, size):
        phase = (t + 10 * np.sin(t / 700)) % period - period / 2
        return np.column_stack([(phase / 3) ** k * np.exp(-((phase / 4) ** 2)) for k in range(size)])

    hidden = np.c_[heart(187, 3), heart(113, 2)]
    x = (hidden / hidden.std(0) + 0.1 * rng.standard_normal((5000, 5))) @ rng.standard_normal((5, 5))
    result = isa(x, ar_order=0)
    assert sizes(result) == [2, 3]
    assert "outliers" not in codes(result)


def test_one_gaussian_block_comes_last():
    case = mixture(Sources([gaussian(3), helix, laplace]), 8000)
    result = isa(case.x, ar_order=0)
    assert case.amari(result) < 2
    assert (len(result.groups[-1]), result.score_models[-1], codes(result)) == (3, "gaussian", ["gaussian_sources"])


def test_given_dims_are_honoured_in_their_order():
    case = mixture(Sources([helix, uniform, triangle, uniform]), 4000)
    result = isa(case.x, ar_order=0, dims=[2, 3, 2])
    case.groups = [[0, 1, 2], [4, 5], [3, 6]]
    assert [len(group) for group in result.groups] == [2, 3, 2]
    assert case.amari(result) < 1


def test_dims_that_cut_a_subspace_are_reported():
    result = isa(mixture(Sources([helix, laplace]), 3000).x, ar_order=0, dims=[2, 2])
    assert (sizes(result), "dependent_subspaces" in codes(result)) == ([2, 2], True)


def test_jfd_matches_the_paper():
    case = mixture(geometric(), 20_000)
    result = isa(case.x, ar_order=0, dims=[3] * 6, method="jfd")
    assert case.amari(result) < 1
    assert result.score_models == ()
