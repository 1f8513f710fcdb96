from dataclasses import replace
from random import Random

import numpy as np
import pytest

from infoloop.notices import DataError
from infoloop.online import Experiment
from infoloop_sim.arx_ipa import arx_ipa
from infoloop_sim.rigs import dc_motor, random_plant
from infoloop_sim.scores import impulse_error
from tests.online.rigs import arx, codes, coefficients, orders, regression, resonance, run, start

PLANT = arx(resonance(0.9, 0.4), [1, 0.5], noise=0.05)


def error(plant, model):
    return impulse_error(plant, model.F, model.B)


def listen(experiment, plant, inputs):
    """Ignore the replies, and say so."""
    applied = None if experiment.t == 0 else inputs[0]
    for u in inputs:
        experiment.step(plant.read(), applied=applied)
        plant.apply(applied := u)


def test_what_was_applied_is_what_is_learnt():
    plant, applied = replace(PLANT), None
    experiment = start(plant)
    for _ in range(400):
        applied = np.clip(experiment.step(plant.read(), applied=applied).u, -0.3, 0.6)
        plant.apply(applied)
    assert error(plant, experiment.estimate().model()) < 0.02


def test_an_input_that_never_moves_is_named():
    experiment = start(PLANT, model=orders(2, 2))
    listen(experiment, replace(PLANT), np.full((200, 1), 0.5))
    model = experiment.estimate().model()
    assert "poor_excitation" in codes(model)
    assert model.relative_error is None


def test_after_an_override_the_input_moves_on_from_where_it_was_put():
    experiment = start(arx([0.5], [1], max_change=0.1))
    experiment.step([0.0])
    experiment.stop()
    replies = [experiment.step([0.0], applied=[0.9]) for _ in range(12)]
    assert replies[0].u == [pytest.approx(0.8)]
    assert (replies[-1].status, replies[-1].u) == ("finished", [0])


def test_missing_values_leave_the_fit_of_the_complete_rows():
    lost = np.random.default_rng(0).random(400) < 0.1
    log = run(PLANT, 400, model=orders(2, 2), sensor=lambda t, x: [None] if lost[t] else x)
    rows, targets = regression(np.where(lost[:, None], np.nan, log.x), log.u, 2, 2)
    whole = np.isfinite(np.hstack([rows, targets])).all(axis=1)
    np.testing.assert_allclose(coefficients(log.model()), np.linalg.lstsq(rows[whole], targets[whole])[0].T, atol=1e-9)


def test_orders_are_found_in_spite_of_missing_values():
    plant, lost = arx([0.9], [0] * 9 + [1], noise=0.05), np.random.default_rng(0).random(1200) < 0.1
    assert error(plant, run(plant, 1200, sensor=lambda t, x: [None] if lost[t] else x).model()) < 0.02


def test_no_lag_reaches_across_a_gap():
    plant, rng = arx(resonance(0.9, 0.4), [1, 0.5], noise=0), np.random.default_rng(0)
    experiment = start(plant)
    for t in range(300):
        if gap := t % 20 == 19:
            plant.play(rng.uniform(-1, 1, (7, 1)))
        plant.apply(experiment.step(plant.read(), gap=gap).u)
    assert error(plant, experiment.estimate().model()) < 1e-8


@pytest.mark.parametrize("model", [{}, orders(2, 2)], ids=["chosen", "stated"])
@pytest.mark.parametrize(
    ("times", "size"), [*(([t], s) for t in (0, 1, 9, 30, 300) for s in (5, 1e9)), ([200, 201, 202], 9999)]
)
def test_wild_readings_do_not_wreck_the_model(times, size, model):
    found = run(PLANT, 400, model=model, sensor=lambda t, x: [x[0] + size * (t in times)]).model()
    assert error(PLANT, found) < 0.015
    assert found.noise_covariance[0, 0] == pytest.approx(0.05**2, rel=0.3)


def test_a_real_disturbance_is_kept():
    log = run(PLANT, 200, model=orders(2, 2))
    log.plant.apply([4.0])
    plain = run(log.plant, 50, log.experiment).model()
    assert plain.samples == 248
    assert "wild_readings" not in codes(plain)


@pytest.mark.parametrize("model", [{}, orders(1, 1)], ids=["chosen", "stated"])
def test_forgetting_tracks_a_change(model):
    before, after = arx([0.8], [1], noise=0.02), arx([0.6], [2], noise=0.02)
    experiment = run(before, 500, model=model | {"forgetting": 0.98}).experiment
    assert error(after, run(after, 700, experiment).model()) < 0.02


def test_forgetting_does_not_wind_up():
    log = run(arx([0.8], [1], noise=0.02), 300, model=orders(1, 1, forgetting=0.95))
    width = np.diff(log.model().B_interval).item()
    listen(log.experiment, log.plant, np.zeros((20_000, 1)))
    idle = log.model()
    assert idle.B.item() == pytest.approx(1, abs=0.03)
    assert np.diff(idle.B_interval).item() < 30 * width


@pytest.mark.parametrize(
    "step",
    [
        {"x": [1]},
        {"x": [np.inf, 0]},
        {"x": [1e200, None]},
        {"x": [0, 0], "applied": [None]},
        {"x": [0, 0], "applied": []},
    ],
)
def test_a_refused_step_changes_nothing(step):
    experiment = run(dc_motor(), 30).experiment
    before = experiment.snapshot()
    with pytest.raises(DataError):
        experiment.step(**step)
    np.testing.assert_equal(experiment.snapshot(), before)


@pytest.mark.parametrize("fields", [{}, {"limits": False}, {"design": {"objective": "environments"}}])
def test_a_restored_experiment_goes_on_exactly_as_the_original(fields):
    def sensor(t, x):
        return [None, x[1]] if t % 41 == 40 else [50, 0] if t == 150 else x

    log = run(dc_motor(), 330, sensor=sensor, **fields)
    experiment = start(log.plant, **fields)
    for t, (x, reply) in enumerate(zip(log.x.tolist(), log.replies, strict=True)):
        if t % 5 == 1:
            experiment = Experiment.restore(experiment.spec, experiment.snapshot())
        assert experiment.step(sensor(t, x)) == reply


@pytest.mark.parametrize("fields", [{}, {"limits": False}, {"design": {"horizon": 1}}])
def test_preparing_and_looking_between_steps_change_nothing(fields):
    log, random = run(dc_motor(), 250, **fields), Random(0)
    experiment = start(log.plant, **fields)
    for t, (x, reply) in enumerate(zip(log.x, log.replies, strict=True)):
        assert experiment.step(x) == reply
        for look in random.choices([Experiment.prepare, Experiment.estimate, Experiment.information.fget], k=t % 3):
            look(experiment)
    assert experiment.information == log.experiment.information


def test_a_large_plant_is_restored_exactly_while_its_next_criterion_is_half_done():
    log = run(arx_ipa(), 230)
    experiment, under_way = start(log.plant), 0
    for x, reply in zip(log.x, log.replies, strict=True):
        if (coming := experiment.supervisor.designer.horizon.coming) and coming.pieces_done:
            experiment, under_way = Experiment.restore(experiment.spec, experiment.snapshot()), under_way + 1
        assert experiment.step(x) == reply
    assert under_way > 3


def test_the_state_does_not_grow():
    log = run(arx([0.8], [1]), 1000, model=orders(1, 1), design={"horizon": 8})
    sizes = [run(log.plant, 2000, log.experiment).experiment.snapshot()["numbers"].size for _ in range(3)]
    assert max(sizes) < 1.2 * min(sizes)


def test_a_snapshot_of_other_code_is_refused():
    with pytest.raises(DataError, match="stale_snapshot"):
        Experiment.restore(start(PLANT).spec, {"outline": np.frombuffer(b'["other", null]', np.uint8)})


@pytest.mark.parametrize("limits", [None, {"max": 1e99}])
@pytest.mark.parametrize(
    "reading", [lambda t: 0.0, lambda t: 2.0**t, lambda t: (-1) ** t * 1e100, lambda t: 1e-300 * t, lambda t: None]
)
def test_strange_readings_give_finite_inputs(reading, limits):
    experiment = start(arx([0.5], [1], limits=limits))
    for t in range(300):
        assert -1 <= experiment.step([reading(t)]).u[0] <= 1


@pytest.mark.parametrize("seed", range(4))
def test_an_input_that_nobody_reported_does_not_blur_the_model(seed):
    log = run(random_plant(seed), 500, limits=False)
    before = impulse_error(log.plant, log.model().F, log.model().B)
    for _ in range(4):
        log.plant.apply([10])
    model = run(log.plant, 500, log.experiment).model()
    assert impulse_error(log.plant, model.F, model.B) < 1.5 * before
