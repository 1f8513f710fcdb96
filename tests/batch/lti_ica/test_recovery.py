"""The controls and the system, against the simulator's truth."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from infoloop.batch.lti_ica import Environment, lti_ica
from infoloop.systems.environments import plan_environments
from infoloop_sim.lti.scores import markov_error, mcc
from infoloop_sim.lti.systems import System, dc_motor, random_system
from tests.batch.lti_ica.cases import codes, gap, identify, record


@pytest.mark.parametrize("means", [0, None])
@pytest.mark.parametrize("size", [1, 2, 3, 8])
def test_without_noise_the_controls_and_markov_parameters_come_back(size, means):
    recording = record(size, size, means=means, rows=12_000)
    result = identify(recording)
    assert mcc(recording.controls, result.controls) > 0.999
    assert markov_error(recording.system.markov(50), result.markov_parameters) < 0.04
    assert np.sort_complex(result.state_space.poles() @ [1, 1j]) == pytest.approx(
        np.sort_complex(np.linalg.eigvals(recording.system.A)), abs=0.03
    )
    assert (result.variability.rank, result.warnings, result.confounded) == (size, (), ())
    assert (result.system.controllable, result.system.observable, result.system.stable) == (True, True, True)


def test_the_model_turns_the_controls_back_into_the_outputs():
    recording = record(0, 3, rows=[900, 4000, 333, 2001])
    result = identify(recording)
    for x, controls in zip(recording.outputs, result.controls, strict=True):
        assert controls.shape == (len(x) - 1, 3)
        assert result.state_space.simulate(controls)[250:] == pytest.approx(x[250:-1], abs=1e-6)


def test_unknown_controls_have_unit_variance_and_the_order_of_the_plan():
    recording = record(1, 3, rows=12_000)
    result = identify(recording)
    truth = np.vstack(recording.controls) / np.sqrt(recording.variances.mean(axis=0))
    assert result.variances.mean(axis=0) == pytest.approx(1)
    assert np.median(np.abs(np.abs(np.vstack(result.controls)) - np.abs(truth))) < 0.05


@pytest.mark.parametrize("n_inputs", [1, None])
@pytest.mark.parametrize("saved", [lambda x: x, np.float32, lambda x: x.round(6)], ids=["double", "single", "6 places"])
def test_the_motor_in_three_environments(n_inputs, saved):
    recording = dc_motor().record(np.random.default_rng(0))
    result = lti_ica([Environment(saved(x)) for x in recording.outputs], n_inputs)
    assert mcc(recording.controls, result.controls) > 0.999
    assert (result.controls[0].shape[1], result.system.order, result.warnings) == (1, 2, ())


@pytest.mark.parametrize(("size", "noise", "allowed"), [(2, 0.01, 0.02), (3, 0.1, 0.02), (3, 1.0, 0.1)])
def test_with_sensor_noise_it_is_near_a_smoother_that_knows_the_system(size, noise, allowed):
    recordings = [record(seed, size, sensor_variance=noise, rows=12_000) for seed in range(3)]
    results = [identify(recording) for recording in recordings]
    assert np.median(list(map(gap, recordings, results))) < allowed
    assert np.median([result.sensor_noise_variance for result in results]) == pytest.approx(noise, rel=0.1)


def test_reliability_is_the_squared_correlation_with_the_true_control():
    recording = record(2, 2, sensor_variance=0.3, means=0, rows=12_000)
    result = identify(recording, variances=True)
    true, found = np.vstack(recording.controls).T, np.vstack(result.controls).T
    assert result.reliability == pytest.approx(np.corrcoef(true, found).diagonal(2) ** 2, abs=0.03)


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("n_inputs", "order", "n_outputs"), [(1, 3, 3), (2, 2, 4), (2, 4, 3), (1, 3, 2)])
def test_inputs_states_and_outputs_may_differ_in_number(n_inputs, order, n_outputs, noise):
    recording = record(4, n_inputs, order=order, n_outputs=n_outputs, sensor_variance=noise)
    result = identify(recording, n_inputs=None)
    assert (result.controls[0].shape[1], result.system.order) == (n_inputs, order)
    assert gap(recording, result) < 0.005
    assert markov_error(recording.system.markov(50), result.markov_parameters) < (0.15 if noise else 0.07)


def test_zeros_outside_the_circle_are_found_there():
    outside = 0
    for seed in range(4):
        recording = record(seed, 2, order=4, rows=12_000)
        result = identify(recording)
        outside += np.sum(np.hypot(*result.state_space.zeros().T) > 1.1)
        assert gap(recording, result) < 0.005 or "minimum_phase_assumed" in codes(result)
    assert outside >= 2


def test_process_noise_is_modelled():
    variances = [[0.1, 0.1], [1, 0.1], [0.1, 1], [1, 1]]
    recording = record(0, 2, variances=variances, n_outputs=3, sensor_variance=0.02, process_variance=0.05, rows=12_000)
    assert gap(recording, identify(recording)) < 0.01
    result = identify(recording, variances=True)
    C, true_C = result.state_space.C, recording.system.C
    error = C @ result.process_noise_covariance @ C.T - 0.05 * true_C @ true_C.T
    assert np.linalg.norm(error) < 0.3 * np.linalg.norm(0.05 * true_C @ true_C.T)
    assert result.warnings == ()


@pytest.mark.parametrize("noise", [0, 0.01])
@pytest.mark.parametrize(("means", "variances"), [(True, True), (True, False), (False, True)])
def test_known_values_fix_order_and_scale(noise, means, variances):
    shuffled = plan_environments([0.1, 10, 0.001], [1, 100, 0.01])[[3, 0, 2, 1]]
    levels = np.random.default_rng(0).standard_normal((4, 3)) * np.sqrt(shuffled.max(axis=0))
    rng = np.random.default_rng(5)
    system = random_system(rng, 3, sensor_variance=noise)
    recording = replace(system, B=system.B / [1, 10, 0.1]).record(rng, shuffled, levels, 12_000)
    recording = replace(recording, outputs=[x + 50 * means for x in recording.outputs])
    result = identify(recording, means=means, variances=variances)
    truth = recording.system.markov(50)
    signs = 1 if means else np.sign(np.sum(result.markov_parameters * truth, axis=(0, 1)))
    errors = np.linalg.norm(signs * result.markov_parameters - truth, axis=(0, 1)) / np.linalg.norm(truth, axis=(0, 1))
    assert errors.max() < 0.06
    assert np.all(np.abs(signs * result.means - levels) < 0.15 * np.sqrt(shuffled.max(axis=0)))
    assert result.warnings == ()


def test_one_environment_may_be_known_and_another_not():
    recording = record(0, 2, sensor_variance=0.01, variances=[[0.1, 0.2], [1, 0.2], [0.1, 2]])
    first, second, third = recording.outputs
    result = lti_ica(
        [Environment(first, variance=[0.1, 0.2]), Environment(second, [0, 0], [1, 0.2]), Environment(third)]
    )
    assert result.variances[2] == pytest.approx([0.1, 2], rel=0.15)
    assert result.means[1] == pytest.approx([0, 0], abs=1e-9)


@pytest.mark.parametrize("noise", [0, 0.01])
def test_an_input_may_be_switched_off(noise):
    recording = record(0, 3, variances=np.eye(3), sensor_variance=noise)
    result = identify(recording, variances=True)
    assert mcc(recording.controls, result.controls) > 0.98
    assert result.warnings == ()


@pytest.mark.parametrize("noise", [0, 0.01])
def test_missing_values_and_gaps_cost_only_their_own_rows(noise):
    recording = record(3, 2, sensor_variance=noise)
    whole, rng = identify(recording), np.random.default_rng(0)
    holed = [np.where(rng.random(x.shape) < 0.01, np.nan, x) for x in recording.outputs]
    holed[0][1000:1100] = holed[1][0] = np.nan
    result = identify(replace(recording, outputs=holed))
    assert np.isfinite(np.vstack(result.controls)).all()
    assert np.median(np.abs(np.vstack(result.controls) - np.vstack(whole.controls))) < 0.03


def test_a_drifting_integrator_behind_noisy_sensors():
    cart = System(np.array([[1, 0.1], [0, 1]]), np.array([[0.005], [0.1]]), np.eye(2), sensor_variance=1e-5)
    recording = cart.record(np.random.default_rng(1), [[0.2], [1], [0.5]], 0, 5000)
    assert mcc(recording.controls, identify(recording).controls) > 0.99


def test_planned_environments_beat_random_ones():
    errors = {"planned": [], "random": []}
    for seed in range(12):
        drawn = np.random.default_rng(seed).uniform(0.1, 1, (4, 3))
        for design, variances in (("planned", None), ("random", drawn)):
            recording = record(seed, 3, variances=variances, means=0, rows=2000)
            errors[design].append(1 - mcc(recording.controls, identify(recording).controls))
    assert np.median(errors["planned"]) < np.median(errors["random"]) / 2


@settings(max_examples=8)
@given(st.lists(st.integers(-80, 80), min_size=2, max_size=2), st.floats(-1e4, 1e4), st.sampled_from([0, 0.05]))
def test_units_and_offsets_change_nothing(powers, shift, noise):
    recording, units = record(3, 2, sensor_variance=noise, rows=2000), 10.0 ** np.array(powers)
    plain = identify(recording)
    other = identify(replace(recording, outputs=[(x + shift) * units for x in recording.outputs]))
    assert other.markov_parameters / units[:, None] == pytest.approx(plain.markov_parameters, abs=1e-5)
    assert other.controls[1] - other.state_space.input_offset == pytest.approx(
        plain.controls[1] - plain.state_space.input_offset, abs=1e-4
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("batch", range(4))
def test_no_draw_among_200_ends_in_an_exception(batch):
    for seed in range(50 * batch, 50 * batch + 50):
        rng = np.random.default_rng(seed)
        size, noise = rng.integers(1, 4), rng.choice([0, 0, 1e-12, 1e-6, 1e-2, 1, 100])
        spare = rng.choice([0, 0, 0, 1], 2)
        system = random_system(rng, size, order=size + spare[0], n_outputs=size + spare[1], sensor_variance=noise)
        result = identify(system.record(rng, rows=500), order=size + spare[0])
        assert np.isfinite(result.markov_parameters).all()
        assert np.isfinite(result.controls[0]).all() or result.confounded


def test_progress_rises_to_one_and_the_answer_repeats():
    recording, seen = record(0, 2, sensor_variance=0.1, rows=1000), []
    result = identify(recording, progress=seen.append)
    assert len(seen) > 2
    assert seen == sorted(seen)
    assert seen[-1] == 1
    assert np.array_equal(result.controls[0], identify(recording).controls[0])
