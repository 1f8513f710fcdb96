import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import signal

from infoloop.notices import DataError
from infoloop.systems.state_space import StateSpace, from_arx, ho_kalman

shapes = given(seed=st.integers(0, 10**6), order=st.integers(1, 6), outputs=st.integers(1, 3), inputs=st.integers(1, 3))
quickly = settings(max_examples=25, deadline=None, derandomize=True)


def random_system(seed, order, outputs, inputs):
    normal = np.random.default_rng(seed).standard_normal
    A = normal((order, order))
    A *= 0.9 / np.abs(np.linalg.eigvals(A)).max()
    matrices = A, normal((order, inputs)), normal((outputs, order)), normal((outputs, inputs))
    return StateSpace(*matrices, normal(inputs), normal(outputs))


def as_complex(pairs):
    return np.sort_complex(pairs[:, 0] + 1j * pairs[:, 1])


@quickly
@shapes
def test_simulation_matches_scipy(seed, order, outputs, inputs):
    system, rng = random_system(seed, order, outputs, inputs), np.random.default_rng(seed)
    u, start = rng.standard_normal((50, inputs)), rng.standard_normal(order)
    _, expected, _ = signal.dlsim((system.A, system.B, system.C, system.D, 1), u - system.input_offset, x0=start)
    np.testing.assert_allclose(system.simulate(u, start), expected + system.output_offset, atol=1e-10)


@quickly
@shapes
def test_gain_and_frequency_response_are_sums_of_markov_parameters(seed, order, outputs, inputs):
    system, angles = random_system(seed, order, outputs, inputs), np.array([0.1, 1.0, np.pi])
    markov = system.markov(400)
    np.testing.assert_allclose(system.gain(), markov.sum(axis=0), atol=1e-9)
    expected = np.tensordot(np.exp(-1j * np.outer(angles, np.arange(400))), markov, axes=1)
    np.testing.assert_allclose(system.frequency_response(angles), expected, atol=1e-9)


@quickly
@shapes
def test_ho_kalman_recovers_the_system(seed, order, outputs, inputs):
    system = random_system(seed, order, outputs, inputs)
    realised = ho_kalman(system.markov(30))
    assert realised.order <= order
    np.testing.assert_allclose(realised.markov(60), system.markov(60), atol=1e-6)


@quickly
@shapes
def test_continuous_form_samples_back_to_the_model(seed, order, outputs, inputs):
    system = random_system(seed, order, outputs, inputs)
    form = system.continuous(0.05)
    sampled = StateSpace.linear(*signal.cont2discrete((form.A, form.B, form.C, form.D), 0.05)[:4])
    np.testing.assert_allclose(sampled.markov(20), system.markov(20), atol=1e-6)


def test_a_long_run_with_dead_time_matches_a_filter():
    u = np.random.default_rng(0).standard_normal((40_000, 2))
    system = StateSpace.linear(np.array([[0.9]]), np.array([[1.0, 2.0]]), np.eye(1), np.array([[3.0, 0.0]]))
    first, second = signal.lfilter([0, 0, 3, -1.7], [1, -0.9], u[:, 0]), signal.lfilter([0, 2], [1, -0.9], u[:, 1])
    np.testing.assert_allclose(system.delayed(np.array([2, 0])).simulate(u)[:, 0], first + second, atol=1e-10)


def test_zeros_of_a_delayed_transfer_function():
    system = StateSpace.linear(*signal.tf2ss(np.poly([0.5, -2.0]), np.poly([0.9, 0.3, 0, 0, 0, 0, 0, 0.1])))
    np.testing.assert_allclose(as_complex(system.zeros()), [-2.0, 0.5], atol=1e-8)


def test_only_a_shared_zero_is_a_zero_of_two_outputs():
    numerators = [np.poly([0.5, 0.2]), 1e-9 * np.poly([0.5, -0.7])]
    system = StateSpace.linear(*signal.tf2ss(numerators, np.poly([0.9, 0.8, 0.3])))
    np.testing.assert_allclose(as_complex(system.zeros()), [0.5], atol=1e-8)


def test_a_model_without_states():
    system = StateSpace.linear(np.zeros((0, 0)), np.zeros((0, 1)), np.zeros((1, 0)), np.array([[5.0]]))
    assert system.gain() == 5
    assert system.simulate(np.array([1.0, 2.0])).tolist() == [[5], [10]]
    assert system.frequency_response(np.array([1.0])) == 5
    assert system.poles().shape == system.zeros().shape == (0, 2)
    assert system.continuous(1.0).D == 5


@pytest.mark.parametrize(("ar_order", "input_order"), [(3, 1), (1, 3), (0, 2)])
def test_arx_form_follows_the_recursion(ar_order, input_order):
    normal = np.random.default_rng(0).standard_normal
    F, B, offset, rest = 0.2 * normal((ar_order, 2, 2)), normal((input_order, 2, 3)), normal(2), normal(3)
    u = normal((40, 3))
    x = from_arx(F, B, offset, rest).simulate(u)
    for t in range(3, 39):
        lagged = sum(F[i] @ x[t - i] for i in range(ar_order)) + sum(B[j] @ u[t - j] for j in range(input_order))
        np.testing.assert_allclose(x[t + 1], lagged + offset, atol=1e-10)


def test_an_integrator_has_no_gain_and_rests_where_its_input_cancels_the_drift():
    system = from_arx(np.ones((1, 1, 1)), np.full((1, 1, 1), 0.5), np.array([-1.0]))
    assert system.gain() is None
    np.testing.assert_allclose(system.input_offset, [2.0])
    np.testing.assert_allclose(system.continuous(0.1).B @ system.C, [[5.0]])


def test_refusals():
    delay = from_arx(np.zeros((0, 1, 1)), np.array([[[0.0]], [[1.0]]]))
    with pytest.raises(DataError, match="dead time"):
        delay.continuous(1.0)
    with pytest.raises(DataError, match="at most 2 states"):
        ho_kalman(delay.markov(12), order=3)
