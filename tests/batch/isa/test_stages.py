"""The numerical stages against answers found another way."""

from itertools import permutations, product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag
from scipy.stats import ortho_group

from infoloop.batch.isa import analysis, isa
from infoloop.batch.isa.dependence import Correlations, Dependence
from infoloop.batch.isa.grouping import find_groups, fit_groups
from infoloop.batch.isa.polynomial import polynomial
from infoloop.batch.isa.refinement import Refinement, newton_step
from infoloop.batch.isa.scores import BlockScore
from infoloop.batch.isa.splitting import splitting_rotation
from infoloop_sim.sources import Sources
from tests.batch.isa.cases import bursts, helix, laplace, mixture, triangle


def estimated_score(y):
    psi, score = np.empty_like(y), BlockScore(*y.shape)
    information = [score.estimate(y, psi, y[:, :0]) for _ in range(3)][-1]
    return psi, information


def test_score_of_student_t():
    rng, size, freedom = np.random.default_rng(0), 3, 6
    y = rng.standard_normal((size, 20_000)) * np.sqrt((freedom - 2) / rng.chisquare(freedom, 20_000))
    exact = (freedom + size) * y / (freedom - 2 + (y**2).sum(0))
    psi, information = estimated_score(y)
    assert np.mean((psi - exact) ** 2) < 0.02
    assert_allclose(information, exact @ exact.T / 20_000, atol=0.1)


@pytest.mark.parametrize("size", [1, 2, 4])
def test_score_of_two_modes(size):
    rng, centre = np.random.default_rng(0), 0.9
    y, variance = rng.standard_normal((size, 20_000)), 1 - centre**2
    y[0] = rng.choice([-centre, centre], 20_000) + np.sqrt(variance) * y[0]
    exact = np.vstack([(y[0] - centre * np.tanh(centre * y[0] / variance)) / variance, y[1:]])
    assert np.mean((estimated_score(y)[0] - exact) ** 2) < 0.1 * np.mean(exact**2)


@pytest.mark.parametrize(("size", "degree"), [(1, 6), (2, 3), (3, 5), (6, 2)])
def test_polynomial_score_is_that_of_dense_score_matching(size, degree):
    y = np.random.default_rng(size).laplace(size=(size, 1500))
    powers = np.array([each for each in product(range(degree + 1), repeat=size) if sum(each) <= degree])

    def basis(y):
        return (y ** powers[..., None]).prod(1) / (1 + (y**2).sum(0) / 9) ** (degree / 2)

    slopes = [(basis(y + step) - basis(y - step)).mean(1) / 2e-5 for step in 1e-5 * np.eye(size)[..., None]]
    weights = np.linalg.solve(basis(y) @ basis(y).T / 1500, np.transpose(slopes))
    assert_allclose(polynomial(y, degree)(y), weights.T @ basis(y), atol=1e-4)


def test_newton_step_solves_its_equations():
    rng = np.random.default_rng(0)
    information = [root @ root.T + 2 * np.eye(len(root)) for root in (rng.random((2, 2)), rng.random((3, 3)))]
    mixing, dynamics = rng.standard_normal((5, 5)), rng.standard_normal((5, 4))
    step, _ = newton_step(mixing, dynamics, information, 10**12)
    J, E = block_diag(*information), step[:, :5]
    assert_allclose((J @ E + E.T + mixing)[J == 0], 0, atol=1e-9)
    assert_allclose(E[J != 0], 0, atol=1e-12)
    assert_allclose(J @ step[:, 5:], dynamics)


def test_a_refinement_that_does_harm_is_undone(monkeypatch):
    def spoil(innovations, start, groups, *_):
        return Refinement(start.transformed(np.eye(6) + 0.2).whitened(groups), ("radial",) * len(groups), True)

    case = mixture(Sources([helix, triangle, laplace]), 3000)
    monkeypatch.setattr(analysis, "refine", spoil)
    assert_allclose(isa(case.x).demixing, isa(case.x, method="ica").demixing)


@pytest.mark.parametrize("memory", [1, 30])
def test_noise_of_dependence_is_calibrated(memory):
    white = np.random.default_rng(0).standard_normal((20, 8000))
    y = np.array([np.convolve(row, np.ones(memory) / np.sqrt(memory), "same") for row in white], np.float32)
    dependence = Correlations(y).dependence()
    scores = (dependence.matrix / dependence.noise)[np.triu_indices(20, 1)]
    assert abs(scores.mean()) < 0.25
    assert 0.6 < scores.std() < 1.5


def test_groups_stand_out_of_a_dependent_background():
    matrix = 0.02 + block_diag(np.full((4, 4), 0.2), np.full((2, 2), 0.08), 0, 0)
    np.fill_diagonal(matrix, 0)
    groups = find_groups(Dependence(matrix, np.full((8, 8), 1e-4)))
    assert sorted(groups)[:2] == [[0, 1, 2, 3], [4, 5]]


@pytest.mark.parametrize("seed", range(3))
def test_fitted_groups_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    affinity = np.triu(rng.random((6, 6)), 1)
    affinity += affinity.T

    def held(groups):
        return sum(affinity[np.ix_(group, group)].sum() for group in groups)

    best = max(held(np.split(order, [3, 5])) for order in permutations(range(6)))
    assert held(fit_groups(affinity, [3, 2, 1], [[i] for i in range(6)], rng)) == pytest.approx(best)


def test_splitting_finds_the_subspaces_in_any_basis():
    rng, turn = np.random.default_rng(0), ortho_group.rvs(5, random_state=0)
    y = turn @ Sources([helix, triangle])(rng, 4000).T
    in_helix = ((splitting_rotation(y.astype(np.float32), rng) @ turn)[:, :3] ** 2).sum(1)
    assert_allclose(np.sort(in_helix), [0, 0, 1, 1, 1], atol=0.03)
    assert splitting_rotation(Sources([bursts(4)])(rng, 4000).T.astype(np.float32), rng) is None
