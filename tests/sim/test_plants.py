import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import solve_ivp
from scipy.signal import lfilter

from infoloop.online.spec import SessionSpec
from infoloop_sim import elements
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.hardware import HARDWARE, reactor, stage
from infoloop_sim.plant import arx_impulse_response, gaussian
from infoloop_sim.rigs import RIGS, dc_motor, dead_time, random_plant, random_plant_for, thermal
from infoloop_sim.sources import letters
from tests.online.rigs import arx

SMOOTH = [make for name, make in RIGS.items() if name not in (*HARDWARE, "reactor")]


def quiet(plant):
    return dataclasses.replace(plant, process_noise=gaussian(np.zeros(plant.C.shape[1])), sensor_noise=0.0)


def test_the_motor_follows_its_differential_equation():
    R, L, K, J, D = 2.0, 0.1, 0.3, 0.02, 0.05
    motor = quiet(dc_motor(resistance=R, inductance=L, torque_constant=K, inertia=J, damping=D))
    times = 0.01 * np.arange(100)

    def slope(_, state):
        current, speed = state
        return [(5 - R * current - K * speed) / L, (K * current - D * speed) / J]

    exact = solve_ivp(slope, (0, 1), [0, 0], t_eval=times, rtol=1e-10, atol=1e-12).y.T
    np.testing.assert_allclose(motor.play(np.full((100, 1), 5.0)), exact, atol=1e-8)


def test_the_heater_settles_where_its_docstring_says():
    x = quiet(thermal()).play(np.full((2000, 1), 100.0))
    assert (x[0, 0], x[-1, 0]) == pytest.approx((21, 101))


@pytest.mark.parametrize(
    ("actuator", "results"),
    [
        (elements.dead_band(1, 2), [0, 1, 0.5, 0, -2]),
        (elements.backlash(2), [0, 2, 2, 1, -2]),
        (elements.stiction(1), [0, 3, 3, 0, -3]),
        (elements.two_gains(2, 1), [0.5, 3, 2.5, 0, -6]),
        (elements.power_law(2), [0.25, 9, 6.25, 0, -9]),
    ],
)
def test_an_actuator_shapes_what_reaches_the_plant(actuator, results):
    x = dataclasses.replace(arx([0], [1], noise=0), actuator=actuator).play([[0.5], [3], [2.5], [0], [-3], [0]])
    np.testing.assert_allclose(x[1:, 0], results)


def test_a_stage_stands_below_its_breakaway_and_stays_where_it_stops():
    x = stage(0).play(np.repeat([0.02, 0.8, 0], 100)[:, None])[:, 0]
    assert not x[:101].any()
    assert x[-1] == x[-30] > 1


@pytest.mark.parametrize(("jacket", "ignites"), [(302.5, False), (304, True)])
def test_the_reactor_ignites_where_its_docstring_says(jacket, ignites):
    assert (reactor().play(np.full((200, 1), jacket)).max() > 350) == ignites


def test_dead_time_holds_the_response_back():
    x = quiet(dead_time()).play(np.full((20, 1), 100.0))
    assert np.flatnonzero(x != 20)[0] == 13


@pytest.mark.parametrize("make", [*SMOOTH, arx_ipa])
def test_the_stated_impulse_response_is_what_a_small_pulse_causes(make):
    plant = make(3)
    u = np.tile(plant.rest, (41, 1))
    idle = make(3).play(u)
    u[0, -1] += 1e-4
    np.testing.assert_allclose((plant.play(u) - idle)[1:] / 1e-4, plant.impulse_response(40)[:, :, -1], atol=1e-5)


@pytest.mark.parametrize("make", RIGS.values())
def test_limits_hold_at_rest_and_bind_under_a_blind_signal(make):
    plant = make(0)
    spec = SessionSpec(**plant.spec())
    assert not SessionSpec(**plant.spec(limits=False)).limited
    assert plant.violations(plant.play(np.tile(plant.rest, (2000, 1)))) == 0
    high = np.cumsum(np.random.default_rng(0).random((2000, 1)) < 0.05, axis=0) % 2
    assert plant.violations(plant.play(np.where(high, spec.inputs[0].max, spec.inputs[0].min))) > 0


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 3), st.integers(1, 3))
def test_random_plants_are_stable_and_safe_at_rest(seed, inputs, outputs):
    plant = random_plant(seed, inputs=inputs, outputs=outputs)
    assert SessionSpec(**plant.spec()).limited
    assert np.abs(np.linalg.eigvals(plant.F[0])).max() < 1
    assert plant.violations(plant.play(np.zeros((300, inputs)))) == 0


def test_a_random_plant_is_made_to_fit_a_session():
    inputs = [{"name": "heat", "min": 100, "max": 900, "rest": 500}, {"name": "fan", "min": -1e-3, "max": 1e-3}]
    limits = [{"min": 20, "max": 21}, {"max": -5}, {"min": 0}, {}]
    spec = SessionSpec(inputs=inputs, outputs=[{"name": f"x{i}", **each} for i, each in enumerate(limits)])
    plant = random_plant_for(spec.model_dump())
    assert SessionSpec(**plant.spec(name=None)) == spec
    assert plant.violations(plant.play(np.tile(plant.rest, (500, 1)))) == 0
    assert np.abs(plant.impulse_response()[:, 0] * [400, 1e-3]).sum() > 0.5


def test_reading_does_not_advance_and_a_seed_repeats():
    plant = dc_motor(5)
    assert plant.read() == plant.read() == dc_motor(5).read() != dc_motor(6).read()


def test_arx_impulse_response_matches_a_digital_filter():
    F, B = np.reshape([1.2, -0.5], (2, 1, 1)), np.reshape([0, 1, 0.3], (3, 1, 1))
    expected = lfilter([0, 1, 0.3], [1, -1.2, 0.5], np.eye(30)[0])
    np.testing.assert_allclose(arx_impulse_response(F, B, 30).ravel(), expected)
    np.testing.assert_allclose(arx_impulse_response([], B, 4).ravel(), [0, 1, 0.3, 0])


def test_every_pole_of_equation_6_lies_at_the_radius():
    plant = arx_ipa(1, sources=letters("AB"), ar_order=4, radius=0.8)
    companion = np.vstack([np.hstack(plant.F), np.eye(12, 16)])
    np.testing.assert_allclose(np.abs(np.linalg.eigvals(companion)), 0.8, rtol=1e-3)


def test_unmixing_the_innovations_gives_white_sources():
    plant = arx_ipa(1, sources=letters("AB"), ar_order=1, input_order=1, inputs=2)
    u = np.random.default_rng(0).uniform(-0.2, 0.2, (20_000, 2))
    x, ((F,), (B,)) = plant.play(u), plant.arx()
    sources = (x[1:] - x[:-1] @ F.T - u[:-1] @ B.T) @ plant.C
    np.testing.assert_allclose(sources.T @ sources / len(sources), np.eye(4), atol=0.03)
    assert np.abs(sources).max() < 3  # bounded, like the letters
