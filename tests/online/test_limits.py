from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infoloop.online import Experiment, SessionSpec
from infoloop_sim.hardware import HARDWARE
from infoloop_sim.rigs import RIGS, random_plant
from tests.online.rigs import BAND, arx, codes, orders, resonance, run, start

OBJECTIVES = ["parameters", "noise", "paper", "random", "prbs", "binary_noise", "multisine", "chirp", "environments"]


@settings(max_examples=40)
@given(
    low=st.floats(-1e3, 1e3),
    width=st.floats(1e-3, 1e3),
    rest=st.floats(0, 1),
    rate=st.floats(0.03, 2),
    objective=st.sampled_from(OBJECTIVES),
    limit=st.sampled_from([None, 1.0]),
)
def test_bounds_and_rates_hold_exactly_from_rest_back_to_rest(low, width, rest, rate, objective, limit):
    high = low + width
    channel = {"name": "u", "min": low, "max": high, "rest": min(low + rest * width, high), "max_change": rate * width}
    spec = {"inputs": [channel], "outputs": [{"name": "x", "max": limit}], "model": {"max_delay": 1}}
    experiment = Experiment(SessionSpec(**spec, design={"objective": objective}, stop={"max_steps": 80}))
    x, previous, rng = 0.0, channel["rest"], np.random.default_rng(0)
    for _ in range(200):
        (u,) = experiment.step([x]).u
        assert low <= u <= high
        assert abs(u - previous) <= channel["max_change"]
        x, previous = 0.8 * x + (u - channel["rest"]) / width + 0.01 * rng.standard_normal(), u
    assert (experiment.status, previous) == ("finished", channel["rest"])


HARD_PLANTS = {name: make(1) for name, make in RIGS.items() if name not in (*HARDWARE, "reactor")} | {
    "longest dead time": arx([0.9], [0] * 20 + [1], noise=0.003, limits=BAND),
    "dead time without noise": arx([0.6], [0] * 8 + [4], noise=0, limits=BAND),
    "huge gain": arx(resonance(0.9, 0.13), [0] * 17 + [4], noise=0, limits=BAND),
    "wrong way": arx([0.9, 0.8], [-1, 1.2], noise=0.002, sensor_noise=0.003, limits=BAND),
    "late integrator": arx([1], [0] * 10 + [0.2], noise=0.001, sensor_noise=0.002, limits=BAND),
    "double integrator": arx([1, 1], [0.005, 0.005], noise=1e-5, sensor_noise=1e-3, limits=BAND),
    "slow": arx([0.997, 0.95], [0.003], noise=2e-5, sensor_noise=0.003, limits=BAND),
    "near a limit": replace(arx([0.9], [-0.5], noise=0.001, limits=BAND), offset=0.92),
    "slow actuator": arx([0.95], [0.3], noise=0.003, limits=BAND, max_change=0.02),
    "two by two": random_plant(5, inputs=2, outputs=2),
}


@pytest.mark.parametrize("name", HARD_PLANTS)
def test_outputs_stay_inside_their_limits_and_use_the_room(name):
    log = run(HARD_PLANTS[name], 500)
    assert not log.plant.violations(log.x)
    first = log.plant.outputs[0]
    assert np.ptp(log.x[:, 0]) > 0.15 * (first["max"] - first.get("min", log.x[0, 0]))


@pytest.mark.parametrize("fields", [{"model": orders(1, 1)}, *({"design": {"objective": o}} for o in OBJECTIVES[3:8])])
def test_limits_hold_whatever_the_orders_and_the_signal(fields):
    log = run(arx(resonance(0.9, 0.3), [0] * 12 + [1], noise=0.003, limits=BAND), 400, **fields)
    assert 0.3 < np.abs(log.x).max() < 1


@pytest.mark.parametrize("seed", range(6))
def test_a_coarse_sensor_is_not_wild(seed):
    plant = arx([0.93, 0.55], [1.8], noise=0, sensor_noise=0.04, limits={"max": 24}, min=0, seed=seed)
    log = run(plant, 400, sensor=lambda t, x: [0.32 * np.floor(x[0] / 0.32 + 0.25)])
    assert 18 < log.x.max() < 24
    assert "wild_readings" not in codes(log.model())


def test_a_start_away_from_equilibrium():
    plant = arx(resonance(0.98, 0.2), [0.2], noise=0.001, limits=BAND)
    plant.apply([0.8])
    log = run(plant, 400, start(plant))
    assert np.abs(log.x[:20]).max() > 0.6
    assert not plant.violations(log.x)


def test_a_plant_that_starts_outside_its_limits_stays_at_rest():
    log = run(replace(arx([0.9], [1], noise=0.001, limits=BAND), offset=2), 150)
    assert not log.u.any()
    assert {reply.status for reply in log.replies} == {"recovering"}


def test_without_readings_the_input_goes_to_rest():
    log = run(arx([0.9], [0.5], noise=0.003, limits=BAND), 300, sensor=lambda t, x: x if t < 200 else [None])
    assert not log.plant.violations(log.x)
    assert np.abs(log.u[230:]).max() == 0
    assert (log.replies[-1].status, log.replies[-1].notice.code) == ("recovering", "missing_values")


def test_an_ending_is_safe_too():
    for steps in range(200, 260, 12):
        log = run(arx(resonance(0.97, 0.2), [0.3], noise=0.001, limits=BAND), 400, stop={"max_steps": steps})
        assert not log.plant.violations(log.x)
        assert log.replies[steps + 60].status == "finished"


@pytest.mark.parametrize("hardest", [False, True])
def test_limits_hold_for_strong_inputs_and_modes_that_show_late(hardest):
    """The hardest plant that is known answers the wrong way at once, and far more strongly much later."""
    plants = [random_plant(3268 if hardest else seed, max_delay=20) for seed in range(16)]
    logs = [run(replace(plant, B=10 * plant.B, seed=seed), 400, seed=seed) for seed, plant in enumerate(plants)]
    assert max(log.plant.room_used(log.x) for log in logs) < 1


@pytest.mark.parametrize(
    "seed", [8, 22, 70, 218, 400, 489, 1213, 1422, 2272, 2847, 3364, 3815, 8301, 10603, 10987, 26390]
)
def test_limits_hold_on_plants_that_are_known_to_be_hard(seed):
    plant = random_plant(seed, max_delay=20)
    assert not plant.violations(run(replace(plant, B=10 * plant.B), 340).x)


def test_the_input_may_drop_to_rest_at_any_step():
    plant = arx(resonance(0.98, 0.3) + resonance(0.97, 1.1), [1, 0.5], noise=0.001, limits={"min": -10, "max": 10})
    u = run(plant, 400).u
    for cut in range(200, 400, 7):
        assert not plant.violations(replace(plant).play(np.vstack([u[:cut], np.zeros((60, 1))])))


def test_a_plant_too_large_to_guard_is_refused():
    def square(size):
        inputs = [{"name": f"u{i}", "min": 0, "max": 1} for i in range(size)]
        return SessionSpec(inputs=inputs, outputs=[{"name": f"x{i}", "max": 1} for i in range(size)])

    assert square(27).limited == 27
    with pytest.raises(ValueError, match="limit fewer"):
        square(28)


def test_a_plant_that_rests_near_a_limit_does_not_overshoot_it_on_the_way_back():
    plant = arx([*resonance(0.77, 0.34), 0.68], [0, 0, 0, 0.7], noise=1e-4, limits={"max": 0.05})
    log = run(plant, 650, stop={"max_steps": 450})
    assert log.x.min() < -0.3
    assert not plant.violations(log.x)


@pytest.mark.parametrize("steps", range(300, 420, 15))
def test_after_a_gap_a_stage_rests_until_it_can_be_predicted(steps):
    log = run(arx([1, 0.8], [0.015], noise=0, sensor_noise=4e-4, limits=BAND), steps)
    for _ in range(50):
        log.plant.apply([0])
    reply = log.experiment.step(log.plant.read(), applied=[0], gap=True)
    assert (reply.u, reply.status, reply.notice.code) == ([0], "recovering", "gap")
    after = run(log.plant, 150, log.experiment)
    assert not log.plant.violations(after.x)
    assert np.abs(after.u[60:]).max() > 0.5


@pytest.mark.parametrize("limits", [BAND, None])
def test_an_ending_finishes_while_a_slow_input_stays_overridden(limits):
    plant = arx([0.8], [0.1], noise=0.003, limits=limits, max_change=0.05)
    experiment, held = start(plant, stop={"max_steps": 250}), None
    for t in range(300):
        experiment.step(plant.read(), applied=held)
        plant.apply(held := [0.5 * (t >= 50)])
    assert experiment.status == "finished"
