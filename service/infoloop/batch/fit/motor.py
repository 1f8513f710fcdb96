"""The constants of a DC motor, from a second-order model of its current and speed."""

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.result import Constant, Motor
from infoloop.batch.fit.spread import Spread
from infoloop.notices import DataError, Notice
from infoloop.systems.state_space import StateSpace

_NAMES = ("resistance", "inductance", "motor constant", "inertia", "damping")


def motor_constants(spread: Spread, sample_time: float, sizes: Array) -> tuple[Motor, tuple[Notice, ...]]:
    """Read `A = [[-R/L, -K/L], [K/J, -D/J]]` and `B = [1/L, 0]'` from the model, with the outputs as its states.

    The current is the output on which the voltage acts directly, for its size in `sizes`. Whatever the model shows of
    that on the speed is error, and the constants are corrected by their share of it. A sensor that counts the speed
    backwards turns the sign of both K's.
    Raises `not_a_motor` if the model cannot be of this form.
    """
    A, B = _physical(spread.centre, sample_time)
    current, speed = np.argsort(-np.abs(B[:, 0]) / sizes).tolist()
    polarity = 1 if A[speed, current] > 0 else -1

    def constants(system: StateSpace) -> Array:
        A, B = _physical(system, sample_time)
        L = 1 / B[current, 0]
        K = -polarity * A[current, speed] * L
        J = polarity * K / A[speed, current]
        return np.array([-A[current, current] * L, L, K, J, -A[speed, speed] * J, B[speed, 0]])

    (*estimates, stray), errors = constants(spread.centre), spread.errors(constants)
    stray_errors = errors[:, -1] + 1e-100
    share = stray_errors @ errors[:, :-1] / (stray_errors @ stray_errors)
    values = np.array(estimates) - share * stray
    margins = spread.margin(errors[:, :-1] - np.outer(stray_errors, share))
    if np.any(values[:2] <= 0) or np.any(values + 2 * margins < -1e-6 * np.abs(estimates)):
        raise _not_a_motor(f"its {_NAMES[int(np.argmin(values / margins))]} would be negative")
    found, notices = [], []
    for name, value, margin in zip(_NAMES, values.tolist(), margins.tolist(), strict=True):
        if value > margin:
            found.append(Constant(value, value - margin, value + margin))
        else:
            found.append(Constant(None, 0.0, max(value, 0.0) + margin))
            message = f"the data cannot tell the {name} from 0: drive the motor harder or for longer"
            notices.append(Notice("weakly_determined", message))
    R, L, K, J, D = found
    return Motor(R, L, K, J, D, polarity, current), tuple(notices)


def _physical(system: StateSpace, sample_time: float) -> tuple[Array, Array]:
    """The continuous A and B with the outputs as states. By eigenvalues, since it is done many times."""
    poles, vectors = np.linalg.eig(system.A)
    if np.any((poles.imag == 0) & (poles.real <= 0)):
        raise _not_a_motor("the current settles within a sample, so sample faster")
    rates, modes = np.log(poles) / sample_time, system.C @ vectors
    B = modes * (rates / (poles - 1)) @ np.linalg.solve(vectors, system.B)
    return (modes * rates @ np.linalg.inv(modes)).real, B.real


def _not_a_motor(reason: str) -> DataError:
    return DataError(
        "not_a_motor",
        f"the model is not that of a DC motor: {reason}. The outputs must be its current and its speed, "
        "and a positive voltage must drive a positive current",
    )
