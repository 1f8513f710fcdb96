"""Whatever its options, a separation ends: with a result that keeps them, or with a refusal."""

from itertools import combinations, pairwise

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from infoloop.batch.isa import METHODS, isa
from infoloop.batch.isa.grouping import swap_groups
from infoloop.notices import DataError
from infoloop_sim.sources import Sources
from tests.batch.isa.cases import bursts, driven, gaussian, helix, laplace, mixture, triangle, uniform

CASES = [
    mixture(Sources([helix, triangle, laplace]), 600),
    mixture(Sources([bursts(6)]), 300),
    mixture(Sources([gaussian(4), uniform, laplace]), 120),
    driven(Sources([helix, bursts(3)]), 600, 0, 2, 1, inputs=2),
]
DIMS = st.sets(st.integers(1, 5)).map(lambda cuts: [b - a for a, b in pairwise([0, *sorted(cuts), 6])])
ORDERS = st.none() | st.sampled_from([0, 1, 3, 40])
SEEDS = st.integers(0, 2**32)


@settings(max_examples=80)
@example(case=0, dims=[1] * 6, ar_order=None, input_order=None, method="likelihood", seed=0)
@given(
    case=st.integers(0, len(CASES) - 1),
    dims=st.none() | DIMS | st.lists(st.integers(1, 4), min_size=1, max_size=6),
    ar_order=ORDERS,
    input_order=ORDERS,
    method=st.sampled_from(METHODS),
    seed=SEEDS,
)
def test_any_options_give_a_result_or_a_refusal(case, dims, ar_order, input_order, method, seed):
    x, u = CASES[case].x, CASES[case].u
    input_order = None if u is None else input_order
    try:
        result = isa(x, u, dims=dims, ar_order=ar_order, input_order=input_order, method=method, seed=seed)
    except DataError:
        assert (dims and sum(dims) != 6) or {ar_order, input_order} & {3, 40}
        return
    assert [row for group in result.groups for row in group] == list(range(6))
    assert dims is None or [len(group) for group in result.groups][: len(dims)] == dims
    assert ar_order in (None, result.ar_order)
    assert input_order in (None, result.input_order)
    total = sum(result.back_project(x, group) for group in range(len(result.groups)))
    np.testing.assert_allclose(total, x - result.mean, atol=1e-8)


@given(dims=DIMS, seed=SEEDS)
def test_swaps_end_where_none_gains_although_rounding_breaks_the_symmetry(dims, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.random((6, 6)), 1)
    affinity = upper + upper.T * (1 + 1e-7)

    def held(groups):
        return sum(affinity[np.ix_(group, group)].sum() for group in groups)

    groups = swap_groups(affinity, dims, rng.permutation(6))
    assert list(map(len, groups)) == dims
    for a, b in combinations(range(6), 2):
        assert held([[{a: b, b: a}.get(k, k) for k in group] for group in groups]) <= held(groups) + 1e-9
