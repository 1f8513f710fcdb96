"""Whatever the log and the options, a fit ends in a whole result or in a refusal that names its cause."""

import numpy as np
import orjson
from hypothesis import given, settings
from hypothesis import strategies as st

from infoloop.batch.fit import check, fit
from infoloop.notices import DataError
from infoloop.runtime.jobs.results import Outcome
from tests.batch.fit.plants import binary, lag

INPUTS = {
    "binary": lambda rng, shape: binary(rng, *shape),
    "step": lambda rng, shape: 1.0 * (np.arange(shape[0])[:, None] >= rng.integers(1, shape[0], shape[1])),
    "pulse": lambda rng, shape: 1.0 * (np.arange(shape[0])[:, None] == rng.integers(0, shape[0], shape[1])),
    "sine": lambda rng, shape: np.sin(np.arange(shape[0])[:, None] * rng.uniform(0.01, 2, shape[1])),
    "ramp": lambda rng, shape: np.arange(shape[0])[:, None] * np.ones(shape[1]),
}
PLANTS = {
    "lag": lambda v: lag(v, 6, 2),
    "static": lambda v: v,
    "level": lambda v: v.cumsum(axis=0),
    "mass": lambda v: v.cumsum(axis=0).cumsum(axis=0),
    "square": lambda v: lag(v, 3) ** 2,
    "runaway": lambda v: lag(v, -20),
}


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 10**6),
    rows=st.sampled_from([12, 25, 70, 200]),
    channels=st.tuples(st.integers(1, 2), st.integers(1, 2)),
    kind=st.sampled_from(list(INPUTS)),
    plant=st.sampled_from(list(PLANTS)),
    noise=st.sampled_from([0, 1e-3, 1]),
    holes=st.sampled_from([0, 0, 0.05, 0.4]),
    parts=st.integers(1, 3),
    options=st.fixed_dictionaries(
        {},
        optional={
            "order": st.integers(0, 5),
            "delay": st.integers(0, 6),
            "feedthrough": st.booleans(),
            "polish": st.booleans(),
            "sample_time": st.just(0.1),
        },
    ),
)
def test_any_log(seed, rows, channels, kind, plant, noise, holes, parts, options):
    rng = np.random.default_rng(seed)
    us, mixing = [INPUTS[kind](rng, (rows, channels[0])) for _ in range(parts)], rng.standard_normal(channels)
    xs = [PLANTS[plant](u @ mixing) + noise * rng.standard_normal((rows, channels[1])) for u in us]
    for x, u in zip(xs, us, strict=True):
        x[rng.random(x.shape) < holes], u[rng.random(u.shape) < holes / 10] = np.nan, np.nan
    try:
        result = fit(xs, us, **options)
        checked = check(result.state_space, xs, us, stability=result.stability)
    except DataError as refusal:
        assert refusal.code in {"too_few_samples", "constant_channel", "poor_excitation"}  # noqa: PT017
        return
    assert all(np.isfinite(matrix).all() for matrix in vars(result.state_space).values())
    assert result.order == options.get("order", result.order)
    assert checked.scores.rows > 0
    process = orjson.loads(Outcome("fit", result, (), (), None).to_json())["process"]
    assert np.shape(process) == channels[::-1]
    for pair in (pair for row in process for pair in row):
        for value, lower, upper in (
            each.values() for each in (pair["gain"], pair["dead_time"], *pair["time_constants"])
        ):
            assert value is None or (-np.inf if lower is None else lower) <= value <= (
                np.inf if upper is None else upper
            )
