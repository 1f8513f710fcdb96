"""What `fit` finds in plants whose elements are known."""

import functools

import numpy as np
import pytest
from scipy.signal import lfilter

from infoloop.batch.fit import check, fit
from infoloop.notices import DataError
from tests import nonlinear_plants as plants
from tests.nonlinear_plants import lag, levels, noisy

KNOWN = {
    "dead_band": {"low": -0.1, "high": 0.3},
    "saturation": {"high": 0.5},
    "backlash": {"width": 0.2},
    "state_limit": {"high": 0.1},
    "friction": {"coulomb": 0.2, "viscous": 0.2, "offset": 0.0},
    "input_curve": {},
    "sensor_curve": {},
    "inner_curve": {},
    "feedback_curve": {},
}


@functools.cache
def fitted(name):
    u = levels(0)
    return fit(noisy(getattr(plants, name)(u)), u)


def fresh(seed=1):
    return np.append(np.zeros(100), 0.9 * levels(seed, 400))


@pytest.mark.parametrize("kind", KNOWN)
def test_an_element_is_named_measured_and_simulated(kind):
    result, plant = fitted(kind), getattr(plants, kind)
    (element,) = result.nonlinear
    assert element.kind == kind
    found = {parameter.name: parameter for parameter in element.parameters}
    for name, true in KNOWN[kind].items():
        assert found[name].lower - 0.002 < true < found[name].upper + 0.002 < found[name].lower + 0.03
    u = fresh()
    x = plant(u)[90:]
    assert np.std(result.simulate(u[90:], x[:5]).x[:, 0] - x) < 0.03 * x.std()
    (fits,) = result.nonlinear_fits
    assert fits.linear < 95 < min(fits.training, fits.held_out)


def test_curves_are_in_the_users_units():
    spring, heater = (fitted(kind).nonlinear[0].curve for kind in ("feedback_curve", "input_curve"))
    np.testing.assert_allclose(spring.y, spring.x + spring.x**3 / 2, atol=0.05)
    assert np.corrcoef(heater.y, (heater.x + 1.5) ** 2)[0, 1] > 0.9999
    assert (heater.x[0], heater.x[-1]) == pytest.approx((levels(0).min(), levels(0).max()))


def test_friction_is_found_behind_an_integrator():
    u = levels(2)
    result = fit(plants.stage(u).round(2), u, sample_time=0.1)
    (element,) = result.nonlinear
    found = {parameter.name: parameter for parameter in element.parameters}
    assert (found["coulomb"].value, found["viscous"].value) == pytest.approx((0.2, 0.02), rel=0.02)
    assert found["breakaway"].lower < 0.26 < found["breakaway"].upper


def test_several_channels_experiments_and_holes():
    def plant(u):
        return np.column_stack([lag(u[:, 2], 4), plants.dead_band(u[:, 2]) + lag(u[:, 0])])

    us = [np.column_stack([levels(k, 400), np.full(400, 7.0), levels(k + 10, 400)]) for k in range(3)]
    xs = [noisy(plant(u), k) for k, u in enumerate(us)]
    xs[0][50:90:3, 1] = np.nan
    result = fit(xs[:2], us[:2])
    assert [(each.kind, each.input, each.output) for each in result.nonlinear] == [("dead_band", 2, 1)]
    assert np.all(np.std((result.simulate(us[2], xs[2][:20]).x - plant(us[2]))[20:], axis=0) < 0.02)
    checked = check(result.state_space, xs[2], us[2], nonlinear_model=result.nonlinear_model)
    assert checked.scores.simulation[1] > 95 > check(result.state_space, xs[2], us[2]).scores.simulation[1]


def test_units_do_not_matter():
    u = levels(0)
    result = fit(1e6 + 1e3 * noisy(plants.dead_band(u)), 1e-6 * (u - 3))
    edges = [[each.value for each in fits.nonlinear[0].parameters] for fits in (result, fitted("dead_band"))]
    np.testing.assert_allclose(1e6 * np.array(edges[0]) + 3, edges[1], atol=1e-3)


@pytest.mark.parametrize("colour", [0.0, 0.9, 1.0])
def test_linear_plants_stay_linear(colour):
    for seed in range(8):
        u, rng = levels(seed), np.random.default_rng(seed)
        x = lag(lag(u, rng.uniform(5, 30)), 2) + lfilter([0.005], [1, -colour], rng.standard_normal(len(u)))
        assert fit(x, u).nonlinear == ()


def test_a_linear_integrator_under_a_random_load_stays_linear():
    for seed in range(4):
        u, noise = levels(seed), np.random.default_rng(seed).standard_normal((2, 800))
        assert fit(np.cumsum(lag(lag(u), 2) + 0.05 * noise[0]) + 0.02 * noise[1], u).nonlinear == ()


def test_two_levels_show_no_input_curve():
    u = np.sign(levels(0))
    assert fit(noisy(plants.input_curve(u)), u).nonlinear == ()


def test_the_search_can_be_turned_off_and_leaves_the_linear_model_alone():
    u = levels(0)
    result = fit(noisy(plants.dead_band(u)), u, nonlinear=False)
    assert (result.nonlinear, result.nonlinear_model) == ((), None)
    np.testing.assert_array_equal(result.markov, fitted("dead_band").markov)


def test_a_linear_model_starts_from_rest_or_from_measurements():
    u = levels(0)
    result, x = fit(noisy(5 + lag(lag(u), 3), share=1e-3), u), 5 + lag(lag(u), 3)
    np.testing.assert_allclose(result.simulate(np.full(5, 0.5)).x, 5.5, atol=2e-3)
    np.testing.assert_allclose(result.simulate(u[300:], x[300:310]).x[:, 0], x[300:], atol=5e-3)


def test_leaving_the_range_is_reported_and_stays_bounded():
    result = fitted("feedback_curve")
    assert result.simulate(0.5 * levels(3)).warnings == ()
    run = result.simulate(100 * levels(3))
    assert [warning.code for warning in run.warnings] == ["extrapolation"] * 2
    assert np.abs(run.x).max() < 1000


def test_the_gain_at_an_operating_point_is_the_curves_slope():
    for level in (-0.5, 0.5):
        model = fitted("input_curve").linearise([level])
        assert model.gain()[0, 0] == pytest.approx(2 * (level + 1.5), rel=0.01)
        assert model.output_offset[0] == pytest.approx(20 + (level + 1.5) ** 2, abs=0.01)


@pytest.mark.parametrize(
    ("u", "x", "code"),
    [
        (np.ones((5, 2)), None, "bad_shape"),
        ([], None, "bad_shape"),
        ([1, np.nan], None, "bad_value"),
        ([1, np.inf], None, "bad_value"),
        ([[1], [1, 2]], None, "bad_value"),
        ([1], [1, 2], "bad_shape"),
        (np.broadcast_to(0.0, 10_000_001), None, "too_large"),
    ],
)
def test_bad_runs_are_refused(u, x, code):
    with pytest.raises(DataError, match=code):
        fitted("dead_band").simulate(u, x)
