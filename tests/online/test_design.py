import itertools
from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import lsq_linear

from infoloop.online.spec import Stop
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor, random_plant
from infoloop_sim.scores import impulse_error
from infoloop_sim.sources import heavy_tailed
from tests.online.rigs import arx, information, orders, regression, resonance, run, start


@pytest.mark.parametrize("objective", ["parameters", "noise"])
def test_horizon_one_is_the_papers_optimum(objective):
    plant = arx_ipa(1, sources=heavy_tailed((2, 1)), ar_order=1, input_order=2, radius=0.8, bound=1)
    log = run(plant, 90, design={"objective": objective, "horizon": 1})
    rows, _ = regression(log.x, log.u, 1, 2)
    vertices = np.array(list(itertools.product([-1, 1], repeat=3)))
    for t in range(60, len(rows)):
        whitener = np.linalg.inv(np.linalg.qr(rows[:t], mode="r")).T
        chosen, effect = whitener @ rows[t], whitener[:, 3:6]
        idle = chosen - effect @ rows[t, 3:6]
        if objective == "parameters":
            best = ((idle + vertices @ effect.T) ** 2).sum(axis=1).max()
        else:
            best = 2 * lsq_linear(effect, -idle, (-1, 1), method="bvls").cost
        assert chosen @ chosen == pytest.approx(best, rel=1e-5)


def test_the_papers_schedule_changes_its_rule_half_way():
    u = run(arx([0.8], [1]), 200, model=orders(1, 1), design={"objective": "paper"}, stop={"max_steps": 200}).u
    assert (np.abs(u[:100]) == 1).all()
    assert np.abs(u[100:]).mean() < 0.5


@pytest.mark.parametrize(
    ("plant", "shape", "gain"),
    [
        (arx(resonance(0.97, 0.3), [1]), (2, 1), 2.5),
        (arx([0.997], [0.003], noise=0.003), (1, 1), 2.5),
        (arx(resonance(0.97, 0.3), [1], max_change=0.5), (2, 1), 2.5),
    ],
    ids=["resonant", "slow", "rate-limited"],
)
def test_looking_ahead_gains_on_white_noise(plant, shape, gain):
    ours, white = (run(plant, 1000, model=orders(*shape), design=design) for design in ({}, {"objective": "random"}))
    assert np.exp(information(ours, *shape) - information(white, *shape)) > gain


def test_prbs_is_a_maximum_length_sequence():
    u = run(arx([0.5], [1]), 600, model=orders(1, 1), design={"objective": "prbs"}).u[:, 0]
    np.testing.assert_array_equal(u[15:], -u[:-15] * u[1:-14])


def test_binary_noise_switches_at_its_rate():
    u = run(arx([0.5], [1]), 3000, model=orders(1, 1), design={"objective": "binary_noise", "switch_rate": 0.2}).u
    assert np.mean(np.diff(u[:, 0]) != 0) == pytest.approx(0.2, abs=0.025)


def test_a_multisine_is_flat_and_a_chirp_rises():
    sines, chirp = (
        run(arx([0.5], [1]), 128, model=orders(1, 1), design={"objective": name, "period": 128}).u[:, 0]
        for name in ("multisine", "chirp")
    )
    spectrum = np.abs(np.fft.rfft(sines))[1:-1]
    np.testing.assert_allclose(spectrum, spectrum[0])
    assert sines.std() > 0.5
    crossings = (np.diff(np.sign(np.append(chirp, 0))) != 0).reshape(4, -1).sum(axis=1)
    assert (np.diff(crossings) > 0).all()


@pytest.mark.parametrize("limits", [None, {"min": -1, "max": 1}])
def test_environments_are_labelled_and_white(limits):
    plant = arx([0.9], [1], noise=0.002, limits=limits)
    log = run(plant, 1700, design={"objective": "environments", "environment_steps": 500})
    labels = np.array([reply.environment for reply in log.replies])
    quiet, loud = (log.u[labels == number, 0] for number in (0, 1))
    assert len(quiet) == len(loud) == 500
    assert loud.var() / quiet.var() == pytest.approx(100, rel=0.3)
    assert abs(np.corrcoef(loud[1:], loud[:-1])[0, 1]) < 0.15
    assert log.replies[-1].status == "finished"
    assert not plant.violations(log.x)


def test_a_run_stops_when_it_is_as_accurate_as_asked():
    errors = []
    for seed in range(20):
        plant = arx(resonance(0.9, 0.4), [1, 0.5], noise=0.4, seed=seed)
        log = run(plant, 900, model=orders(2, 2), stop={"relative_error": 0.05}, seed=seed)
        assert (log.replies[-1].status, log.replies[-1].notice.code) == ("finished", "accurate")
        errors.append(impulse_error(plant, log.model().F, log.model().B))
    assert np.mean(np.array(errors) < 0.05) >= 0.75
    assert np.median(errors) > 0.015


def test_an_earlier_log_turns_the_experiment_to_what_is_still_unknown():
    plant = random_plant(3, inputs=2, max_delay=0)
    u = np.column_stack([np.random.default_rng(0).choice([-1.0, 1.0], 500), np.zeros(500)])
    experiment = start(plant, limits=False)
    experiment.learn(random_plant(3, inputs=2, max_delay=0).play(u), u)
    assert [warning.message[:10] for warning in experiment.estimate().model().warnings] == ["input 'u2'"]
    model = run(plant, 200, experiment).model()
    assert model.samples > 550
    assert impulse_error(plant, model.F, model.B) < 0.1


def test_whole_numbers_may_be_written_as_floats():
    assert Stop(max_steps=1e6).max_steps == 1_000_000
    with pytest.raises(ValueError, match="integer"):
        Stop(max_steps=1.5)


@pytest.mark.parametrize("seed", [1000, 1008, 1013, 1029])
def test_a_limited_plant_with_dead_time_or_a_strong_input_is_not_left_in_one_cycle(seed):
    plant = random_plant(seed, max_delay=20)
    log = run(replace(plant, B=10 * plant.B), 1000)
    power = np.abs(np.fft.rfft(log.u[400:, 0])) ** 2
    assert np.sort(power)[-3:].sum() < 0.3 * power.sum()
    assert impulse_error(log.plant, log.model().F, log.model().B) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_the_input_does_not_stick_at_a_bound(seed):
    """A young model of the motor is unstable, and asks for full voltage for longer than the deepest tier skips."""
    plant = dc_motor(seed)
    log = run(plant, 600, limits=False)
    assert np.count_nonzero(np.diff(log.u[100:, 0])) > 20
    assert impulse_error(plant, log.model().F, log.model().B) < 0.02


def test_an_early_step_in_a_long_log_is_not_lost_to_deeper_lags():
    plant, u = arx([0.9], [1.0], noise=0.01), (np.arange(1000.0)[:, None] >= 15) * 1.0
    experiment = start(plant)
    experiment.learn(replace(plant).play(u), u)
    model = experiment.estimate().model()
    assert impulse_error(plant, model.F, model.B) < 0.05


@pytest.mark.parametrize("limits", [None, {"min": -3, "max": 3}])
@pytest.mark.parametrize("seed", range(3))
def test_a_run_does_not_stop_before_a_slow_mode_has_shown(limits, seed):
    """Two lags in parallel, of 2 and 100 samples, each with a gain of 1."""
    plant = arx([0.6, 0.99], [0.41, -0.402], noise=0, sensor_noise=0.01, limits=limits, seed=seed)
    log = run(plant, 700, stop={"relative_error": 0.02})
    assert log.replies[-1].notice.code == "accurate"
    assert impulse_error(plant, log.model().F, log.model().B) < 0.02
