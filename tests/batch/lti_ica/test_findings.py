"""What the user is told when the data or the request fall short."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from infoloop.batch.lti_ica import Environment, lti_ica
from infoloop.notices import DataError
from infoloop_sim.lti.scores import mcc
from infoloop_sim.lti.systems import System
from tests.batch.lti_ica.cases import codes, gap, identify, record

TOGETHER = np.array([[1, 2, 1], [2, 4, 0.2], [0.3, 0.6, 1], [1, 2, 3]])


@pytest.mark.parametrize("noise", [0, 0.01])
def test_confounded_inputs_are_named_and_withheld_until_the_advice_is_taken(noise):
    recording = record(1, 3, variances=TOGETHER, sensor_variance=noise)
    result = identify(recording, variances=True, input_names=["fan", "pump", "heater"])
    assert (result.confounded, codes(result), result.variability.rank) == (((0, 1),), ["confounded_inputs"], 2)
    assert "'fan' and 'pump' cannot be told apart" in result.warnings[0].message
    assert np.isnan(np.vstack(result.controls)[:, :2]).all()
    assert mcc([u[:, 2:] for u in recording.controls], [u[:, 2:] for u in result.controls]) > 0.95

    advised = record(1, 3, variances=np.vstack([TOGETHER, result.next_environment]), sensor_variance=noise)
    assert identify(advised).warnings == ()


@pytest.mark.parametrize("draw", [np.random.Generator.normal, np.random.Generator.laplace])
def test_confounding_is_seen_in_the_data_alone(draw):
    rng = np.random.default_rng(0)
    mixing, withheld = rng.standard_normal((3, 3)), 0
    for _ in range(20):
        environments = [Environment(draw(rng, 0, np.sqrt(row), (3000, 3)) @ mixing) for row in TOGETHER]
        result = lti_ica(environments, 3)
        assert [len(group) for group in result.confounded] == [2]
        withheld += np.isnan(result.controls[0]).any()
    assert withheld >= 18


@pytest.mark.parametrize("noise", [0, 0.01])
def test_an_error_code_is_left_out(noise):
    recording = record(0, 2, sensor_variance=noise)
    recording.outputs[1][700:703, 0] = -9999
    result = identify(recording)
    assert codes(result) == ["outliers"]
    assert "environment 1, 'x0' leaps away and back at 700, 701, 702:" in result.warnings[0].message
    assert (
        mcc(recording.controls, result.controls)
        > mcc(recording.controls, identify(record(0, 2, sensor_variance=noise)).controls) - 0.002
    )


def test_bare_arrays_are_environments():
    recording = record(0, 2)
    assert mcc(recording.controls, lti_ica(list(recording.outputs), 2).controls) > 0.999


def test_one_environment_confounds_everything():
    result = identify(record(0, 3, variances=[[1, 2, 3]]))
    assert result.confounded == ((0, 1, 2),)
    assert np.isnan(result.controls[0]).all()


def test_full_rank_is_not_necessary():
    recording = record(0, 4, variances=[[1, 1, 1, 1], [0.1, 0.5, 2, 9]])
    result = identify(recording)
    assert (result.variability.rank, result.warnings) == (1, ())
    assert mcc(recording.controls, result.controls) > 0.998


def test_known_means_can_do_the_work_of_variances():
    recording = record(0, 2, variances=np.ones((3, 2)), means=[[0, 0], [2, 0], [0, 2]])
    assert identify(recording).confounded == ((0, 1),)
    result = identify(recording, means=True)
    assert result.warnings == ()
    assert np.std(np.vstack(result.controls) - np.vstack(recording.controls)) < 0.06


@pytest.mark.parametrize("noise", [0, 0.01])
def test_deviations_given_as_variances_are_contradicted(noise):
    recording = record(0, 2, sensor_variance=noise)
    result = identify(replace(recording, variances=np.sqrt(recording.variances)), variances=True)
    assert codes(result) == ["contradicted_environments"]
    assert gap(recording, result) < 0.01


def test_too_few_inputs_leave_variance_unexplained():
    assert "unexplained_variance" in codes(identify(record(0, 3), n_inputs=2))


def test_an_order_too_low_or_too_high_is_reported():
    assert "correlated_residuals" in codes(identify(record(4, 1, order=3, n_outputs=2), order=1))
    assert "order_too_high" in codes(identify(record(0, 2, sensor_variance=0.01), order=4))


def test_one_sensor_cannot_place_a_zero():
    rng = np.random.default_rng(0)
    outputs = [lfilter([1, -2], [1, -1, 0.6], scale * rng.standard_normal(5000)) for scale in (1, 3)]
    result = lti_ica([Environment(x) for x in outputs])
    assert codes(result) == ["minimum_phase_assumed"]
    assert result.state_space.zeros()[0] == pytest.approx([0.5, 0], abs=0.05)


def test_an_unstable_system_is_reported():
    system = System(np.array([[1.003, 0.1], [0, 0.5]]), np.eye(2), np.eye(2))
    result = identify(system.record(np.random.default_rng(0), [[1, 1], [9, 1], [1, 9]], 0, 2000))
    assert (codes(result), result.system.stable) == (["unstable_model"], False)
    assert result.system.spectral_radius == pytest.approx(1.003, abs=1e-4)


def test_a_state_that_only_noise_drives_is_not_controllable():
    system = System(np.diag([0.9, 0.5]), np.array([[1.0], [0]]), np.array([[1, 1], [1, -2.0]]), process_variance=0.1)
    result = identify(system.record(np.random.default_rng(0), [[0.1], [1], [0.5]]))
    assert (result.system.controllability_rank, result.system.observability_rank) == (1, 2)
    assert codes(result) == ["not_minimal"]


X = np.random.default_rng(0).standard_normal((200, 2))


@pytest.mark.parametrize(
    ("environments", "options", "words"),
    [
        ([], {}, "too_few_samples: 0 environments"),
        ([Environment(X)] * 257, {}, "too_large: 257 environments"),
        ([Environment(X), Environment(X[:5])], {}, "too_few_samples: .* environment 1"),
        ([Environment(X), Environment(X * np.nan)], {}, "too_few_samples: .* environment 1"),
        ([Environment(X), Environment(X[:, :1])], {}, "bad_shape"),
        ([Environment(X), Environment(X * np.inf)], {}, "bad_value: environment 1"),
        ([Environment(X * [1, 0])], {"output_names": "ab"}, "constant_channel: output 'b'"),
        ([Environment(X * [1, 0]), Environment(X * [1, 0] + 1)], {}, "constant_channel: .* only between"),
        ([Environment(X @ [[1, 2], [1, 2]])], {"n_inputs": 2}, "rank_deficient: .* only 1 directions"),
        ([Environment(np.sin(0.3 * np.arange(500)))], {}, "rank_deficient: .* only 0 directions"),
        ([Environment(X)], {"n_inputs": 3}, "bad_shape: 2 outputs can reveal 1 to 2 inputs"),
        ([Environment(X)], {"n_inputs": 0}, "bad_shape"),
        ([Environment(X)], {"n_inputs": 2, "order": 1}, "bad_shape: order 1"),
        ([Environment(X)], {"order": 25}, "too_large"),
        ([Environment(X[:40])], {"order": 20}, "too_few_samples"),
        ([Environment(X, mean=[0])], {"n_inputs": 2}, "bad_shape: .* the mean of environment 0 gives 1"),
        ([Environment(X, mean=[0, np.nan])], {}, "bad_value: environment 0: mean"),
        ([Environment(X, mean="up")], {}, "bad_value: environment 0: mean"),
        ([Environment(X, variance=[1, -1])], {}, "bad_value: environment 0: a variance is negative"),
        ([Environment(X, variance=[1, 0])], {}, "poor_excitation: input 1"),
    ],
)
def test_bad_input_is_refused_by_name(environments, options, words):
    with pytest.raises(DataError, match=words):
        lti_ica(environments, **options)
