"""How far the inputs may go from rest, judged from the measurements alone.

Only inputs older than `max_delay` have shown what they do, so an amplitude grows from theirs. A slow mode shows later
still, and hides from a model for as long as quick inputs stir only the fast ones. What stirs it is an input's push: the
sum of its recent values. That grows from pushes that are older yet.
"""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.history import History

# The first amplitude, and the most that it grows in one dead time.
_START, _GROWTH = 2e-4, 10.0
_CAUTION, _CREEP = 0.3, 1.5
# Steps for a response to show after its dead time, and for a slow one.
_RISE, _SLOW_RISE = 4, 28
_EVIDENCE_STEPS = 8
# The share of a push that is left a step later.
_PUSH_FADING = 23 / 24
# A push is evidence only as far as it was held for some steps, which a dither's is not. Its peak is typically this
# many times that.
_HOLD_STEPS, _PEAK = 4, 1.3
# The push that is allowed without evidence, and the least and the most that one may grow on it.
_FIRST_PUSH, _PUSH_GROWTH = 0.15, (2.5, 12.0)


def probing(history: History, limits: Array, max_delay: int, unseen: bool) -> Array:
    """The amplitudes for a probe without a model.

    All that the outputs swung lately is blamed on the inputs. These may grow as far as that swing, grown in
    proportion, would fit three times into the distance to the limits. Noise alone must not hold them down, so
    they creep up as long as it would fit once, and go all that way while their effect is `unseen` in the noise: to a
    model, or because the outputs move no more than they did under smaller inputs.
    """
    wait = max_delay + _RISE
    if history.length <= wait:
        return np.full(history.inputs, _START * _GROWTH ** min((history.length - 1) / _EVIDENCE_STEPS, 1))
    headroom = _headroom(history.x(2 * wait), limits)
    unseen = unseen or (2 * history.length >= 3 * wait and _steady(history.x(2 * wait)))
    growth = min(max(_CAUTION * headroom, headroom if unseen else min(headroom, _CREEP)), _GROWTH)
    return _grown(history.u(2 * wait), wait, growth)


def planning(history: History, max_delay: int) -> Array:
    """The amplitudes for a plan, whose model is not trusted far beyond the inputs that it was learnt from."""
    return _grown(history.u(history.keep), max_delay + _RISE, _GROWTH)


def pushing(history: History, limits: Array, max_delay: int, change: Array) -> Array:
    """The next inputs, (2, inputs), that keep each push within the evidence, on their way back to rest too.

    The outputs' whole swing is blamed on the old pushes, which may grow as far as that swing could about its middle.
    """
    least, most = _PUSH_GROWTH
    growth = min(max(_PEAK * (1 + 2 * _headroom(history.x(history.keep), limits)), least), most)
    return _pushes(history.u(history.keep), max_delay + _SLOW_RISE, growth, change)


@kernel
def _steady(x: Array) -> bool:
    """Whether each output's changes have less than twice the power in the later half of the rows."""
    steady, half = True, len(x) // 2
    for j in range(x.shape[1]):
        earlier = later = 0.0
        for t in range(1, len(x)):
            square = (x[t, j] - x[t - 1, j]) ** 2
            earlier, later = (earlier + square / half, later) if t <= half else (earlier, later + square)
        steady &= later < 2 * earlier * (len(x) - 1 - half)
    return steady


@kernel
def _headroom(x: Array, limits: Array) -> float:
    """The least distance of an output from its limits, in units of its swing."""
    least = np.inf
    for j in range(x.shape[1]):
        lowest = highest = x[0, j]
        for t in range(len(x)):
            lowest, highest = min(lowest, x[t, j]), max(highest, x[t, j])
        distance = min(limits[1, j] - highest, lowest - limits[0, j])
        least = min(least, max(distance, 0) / (highest - lowest + 1e-300))
    return least


@kernel
def _grown(u: Array, wait: int, growth: float) -> Array:
    """Evidence is the highest running RMS of an input, as a lone pulse shows little. One held still shows nothing."""
    amplitude = np.empty(u.shape[1])
    for j in range(u.shape[1]):
        lowest = highest = u[0, j]
        power = most = 0.0
        for t in range(len(u) - wait):
            power += (u[t, j] ** 2 - power) * (1 / min(t + 1, _EVIDENCE_STEPS))
            lowest, highest = min(lowest, u[t, j]), max(highest, u[t, j])
            most = max(most, power) if t + 1 >= min(_EVIDENCE_STEPS, len(u) - wait) else most
        amplitude[j] = min(max(growth * min(np.sqrt(most), highest - lowest), _START), 1)
    return amplitude


@kernel
def _pushes(u: Array, wait: int, growth: float, change: Array) -> Array:
    bounds = np.empty((2, u.shape[1]))
    for j in range(u.shape[1]):
        push = held = proven = 0.0
        for t in range(len(u)):
            push = _PUSH_FADING * push + u[t, j]
            held += (push - held) / _HOLD_STEPS
            proven = max(proven, abs(held)) if t < len(u) - wait else proven
        for side, sign in enumerate((-1, 1)):
            # On its way to rest, an input u pushes u^2 / (2 change) more.
            room = max(max(growth * proven, _FIRST_PUSH) - sign * _PUSH_FADING * push, 0.0)
            bounds[side, j] = sign * 2 * room / (1 + np.sqrt(1 + 2 * room / change[j]))
    return bounds
