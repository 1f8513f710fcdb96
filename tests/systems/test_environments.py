from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from infoloop.notices import DataError
from infoloop.systems.environments import next_environment, plan, plan_environments, separation, variability


def test_the_plan_is_one_quiet_environment_and_then_each_input_loud():
    assert plan_environments([1, 2], [10, 20]).tolist() == [[1, 2], [10, 2], [1, 20]]


def test_variability_is_the_slides_matrix():
    found = variability([[1, 1], [2, 1], [1, 4]])
    assert found.matrix.tolist() == [[0, 0], [-0.5, 0], [0, -0.75]]
    assert (found.rank, found.condition_number) == (2, pytest.approx(1.5))
    assert found.stable_rank == pytest.approx((0.5**2 + 0.75**2) / 0.75**2)


@pytest.mark.parametrize(
    ("variances", "rank"), [([[1, 2], [2, 4], [5, 10]], 1), ([[1, 2]], 0), ([[1, 2], [1, 2]], 0), ([[1, 1], [2, 3]], 1)]
)
def test_dependent_columns_have_no_condition_number(variances, rank):
    found = variability(variances)
    assert (found.rank, found.condition_number) == (rank, None)


def test_sampling_error_adds_no_rank():
    rng = np.random.default_rng(0)
    errors = np.exp(0.02 * rng.standard_normal((100, 4, 3)))
    proportional = np.array([[1, 2, 1], [3, 6, 1], [1, 2, 5], [2, 4, 2]])
    assert np.mean([variability(proportional * error, 0.02).rank == 2 for error in errors]) >= 0.97
    assert all(variability(plan_environments([1] * 3, [4] * 3) * error, 0.02).rank == 3 for error in errors)


@given(st.integers(0, 1000), st.integers(2, 6))
def test_no_random_design_is_better_conditioned_in_any_units(seed, size):
    rng = np.random.default_rng(seed)
    units, drawn = 10 ** rng.uniform(-30, 30, size), rng.uniform(1, 20, (size + 1, size))
    planned = variability(plan_environments(units, 20 * units))
    assert (planned.condition_number, planned.stable_rank) == pytest.approx((1, size))
    assert variability(drawn * units).condition_number == pytest.approx(variability(drawn).condition_number)
    assert variability(drawn).condition_number > planned.condition_number


def test_the_next_environment_parts_a_confounded_pair():
    in_hand = np.array([[1, 1, 1], [9, 9, 1], [1, 1, 9]])
    added = next_environment(in_hand, [1] * 3, [9] * 3)
    assert sorted(added[:2]) == [1, 9]
    assert plan([1] * 3, [9] * 3, in_hand).variability.rank == 3


@pytest.mark.parametrize("seed", range(8))
def test_the_next_environment_is_the_best_corner(seed):
    in_hand = np.random.default_rng(seed).uniform(1, 9, (3, 4))

    def error(added):
        return np.sum(1 / separation(np.vstack([in_hand, added]))[np.triu_indices(4, 1)])

    assert error(next_environment(in_hand, [1] * 4, [9] * 4)) <= 1.001 * min(map(error, product([1, 9], repeat=4)))


@pytest.mark.parametrize("size", [1, 2, 5, 9])
def test_adding_one_at_a_time_reaches_full_rank_as_soon_as_the_plan_does(size):
    in_hand = [np.ones(size)]
    for _ in range(size):
        in_hand.append(next_environment(in_hand, np.ones(size), np.full(size, 16)))
    assert variability(in_hand).rank == size


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (([0], [1]), "low_variance must be positive"),
        (([1], [np.inf]), "high_variance must be positive and finite"),
        (([1, 5], [2, 5]), "input 1: low_variance must be below"),
        (([1], [2, 2]), "1 values but"),
        (([], []), "for 1 to 64 inputs"),
        (([1, 1], [2, 2], [[1, 1], [1]]), "in_hand must hold"),
        (([1, 1], [2, 2], [[1]]), "cover 2 inputs"),
    ],
)
def test_bad_bounds_are_named(arguments, words):
    with pytest.raises(DataError, match=words):
        plan(*arguments)
