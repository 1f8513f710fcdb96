"""A disturbance that drifts must stay out of the plant, and a slow mode that the inputs drive must stay in."""

import numpy as np
import pytest
from scipy import signal

from infoloop.batch.fit import fit
from tests.batch.fit.plants import binary, closed_loop, codes, lag_log, respond
from tests.bench.fit import record, score


def walk(seed, rows, columns=1):
    return 0.05 * np.random.default_rng(100 + seed).standard_normal((rows, columns)).cumsum(axis=0)


DRIFTS = {
    "walk": walk,
    "ramp": lambda seed, rows: np.linspace(0, 2 + seed % 3, rows)[:, None],
    "wave": lambda seed, rows: np.sin(seed + np.linspace(0, 5 + seed % 11, rows))[:, None],
}


@pytest.mark.parametrize("kind", DRIFTS)
def test_drift_stays_out_of_the_gain_and_the_interval_covers(kind):
    covered = 0
    for seed in range(20, 40):
        x, u = lag_log(seed, rows=800)
        result = fit(x + DRIFTS[kind](seed, 800), u)
        assert np.hypot(*result.poles.T).max() < 0.98
        assert result.gain.value.item() == pytest.approx(5, rel=0.05)
        covered += (result.gain.lower < 5 < result.gain.upper).item()
    assert covered >= 16


@pytest.mark.parametrize("drifting", [(1, 1), (1, 0)])
def test_several_channels(drifting):
    rng = np.random.default_rng(0)
    u, mix = binary(rng, 1000, 2), np.array([[1.0, 0.5], [-0.5, 1.0]])
    x = np.hstack([respond(u[:, :1], (0.9,)), respond(u[:, 1:], (0.5,))]) @ mix.T
    result = fit(x + 0.05 * rng.standard_normal(x.shape) + walk(0, 1000, 2) * drifting, u)
    assert result.order == 2
    assert result.gain.value == pytest.approx(5 * mix, abs=0.25)


@pytest.mark.parametrize(("rows", "options"), [(800, {"order": 1}), (30_000, {})])
def test_given_order_long_record_and_missing_values(rows, options):
    x, u = lag_log(1, rows=rows)
    x += walk(1, rows)
    x[::17] = x[300] = u[300] = np.nan
    result = fit(x, u, **options)
    assert result.gain.value.item() == pytest.approx(5, abs=7 / np.sqrt(rows))
    assert (result.gain.upper - result.gain.lower).item() < 15 / np.sqrt(rows)


@pytest.mark.parametrize("seed", [0, 10, 18])
def test_a_disturbance_that_fades_does_not_cost_the_plant_its_slow_mode(seed):
    x, u = record(seed, 1000, 1, 1, 3)
    default, quick = (fit(x[:500], u[:500], polish=polish).state_space for polish in (True, False))
    assert score(default, x[500:], u[500:]) > score(quick, x[500:], u[500:]) - 3


def test_closed_loop():
    x, u = closed_loop(0, pole=0.8, feedback=0.5, noise=0.05)
    seen = signal.lfilter([1, -0.8], [1, -0.55], walk(0, len(x)), axis=0)
    result = fit(x + seen, u - 0.5 * seen, feedthrough=False)
    assert result.gain.value.item() == pytest.approx(2.5, rel=0.05)
    assert "feedback" not in codes(result)


@pytest.mark.parametrize(("slow_gain", "noise", "drift"), [(10, 0.02, 0.2), (1, 0.3, 0.0)])
@pytest.mark.parametrize("seed", range(3))
def test_slow_mode_that_the_input_drives_is_kept(seed, slow_gain, noise, drift):
    x, u = lag_log(seed, rows=2000, noise=noise, poles=(0.7,))
    result = fit(x + respond(u, (0.993,), slow_gain) + drift * walk(seed, 2000), u)
    assert result.gain.value.item() == pytest.approx(5 + slow_gain, abs=0.3 * slow_gain)


def test_integrator_under_drift_has_no_gain():
    u = binary(np.random.default_rng(0), 800)
    result = fit(signal.lfilter([0, 0.2], [1, -1], u, axis=0) + walk(0, 800), u)
    assert (result.stability, result.gain) == ("integrating", None)
