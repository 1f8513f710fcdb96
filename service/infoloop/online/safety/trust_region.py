"""How far the inputs may go from rest, judged from the measurements alone.

Only inputs older than `max_delay` have shown what they do, so an amplitude grows from theirs. A slow mode shows later
still, and hides from a model for as long as quick inputs stir only the fast ones. What stirs it is an input's push: the
sum of its recent values. That grows from pushes that are older yet.
"""

import numpy as np

from infoloop.arrays import Array, kernel
from infoloop.online.design.signals import Signals
from infoloop.online.estimation.history import History
from infoloop.online.safety.actuators import Actuators
from infoloop.online.snapshot import Stateful

# The first amplitude, and the most that it grows in one dead time.
_START, _GROWTH = 2e-4, 10.0
_CAUTION, _CREEP = 0.3, 1.5
# Steps for a response to show after its dead time, and for a slow one.
_RISE, _SLOW_RISE = 4, 28
_EVIDENCE_STEPS = 8
# The share of a push that is left a step later, and the push that is allowed without evidence.
_PUSH_FADING, _FIRST_PUSH = 23 / 24, 0.15
# A push is evidence only as far as it was held for some steps, which a dither's is not.
_HOLD_STEPS = 4
# A push grows by this share of what the outputs have room for, but no less and no more than so many times.
_WARY, _BOLD = (0.65, 1.5, 7.0), (1.3, 2.5, 12.0)
# A probe's peak over its amplitude, and the most of the allowed push that its dither takes.
_CREST, _DITHER = 1.7, 0.15


class TrustRegion(Stateful):
    """Keeps each input's `push`, the `most_push` that it may reach, and the `amplitude` that a plan may have."""

    def __init__(self, actuators: Actuators, signals: Signals, max_delay: int) -> None:
        self.actuators, self.signals, self.max_delay = actuators, signals, max_delay
        self.push, self.most_push, self.amplitude = np.outer([0, _FIRST_PUSH, _START], np.ones(len(actuators.rest)))

    def renew(self, history: History, limits: Array, prompt: bool) -> None:
        """Weigh the evidence again. The outputs' whole swing is blamed on the old pushes.

        Pushes grow boldly only on a plant that is known to answer `prompt`ly, where feedback can catch a surprise.
        A plan's model is not trusted far beyond the inputs that it was learnt from.
        """
        (share, least, most), u = _BOLD if prompt else _WARY, history.u(history.keep)
        growth = min(max(share * (1 + 2 * _headroom(history.x(history.keep), limits)), least), most)
        self.most_push = np.maximum(growth * _held_push(u, self.max_delay + _SLOW_RISE), _FIRST_PUSH)
        self.amplitude = _grown(u, self.max_delay + _RISE, _GROWTH)

    def follow(self, previous: Array) -> Array:
        """Add the last input. Returns the next ones, (2, inputs), that keep each push allowed on their way to rest."""
        return _pushing(self.push, previous, self.most_push, self.actuators.change)

    def probe(self, history: History, limits: Array, t: int, pushes: Array, unseen: bool = False) -> Array:
        """An input that needs no model: a dither, on a push that is held at either end of its range in turn.

        The held pushes show slow modes while they are small, and are the evidence on which later ones may grow.
        """
        peak, half = _CREST * self._probing(history, limits, unseen), (pushes[1] - pushes[0]) / 2
        dither = np.minimum(peak / 2, _DITHER * half)
        held = np.clip(pushes[0] + half + (half - dither) * self.signals.at("slow", t), dither - peak, peak - dither)
        return np.clip(np.clip(held + dither * self.signals.at("binary", t), *pushes), *self.actuators.within(peak))

    def _probing(self, history: History, limits: Array, unseen: bool) -> Array:
        """A probe's amplitudes.

        All that the outputs swung lately is blamed on the inputs. These may grow as far as that swing, grown in
        proportion, would fit three times into the distance to the limits. Noise alone must not hold them down, so
        they creep up as long as it would fit once, and go all that way while their effect is `unseen` in the noise: to
        a model, or because the outputs move no more than they did under smaller inputs.
        """
        wait = self.max_delay + _RISE
        if history.length <= wait:
            return np.full(history.inputs, _START * _GROWTH ** min((history.length - 1) / _EVIDENCE_STEPS, 1))
        headroom = _headroom(history.x(2 * wait), limits)
        unseen = unseen or (2 * history.length >= 3 * wait and _steady(history.x(2 * wait)))
        growth = min(max(_CAUTION * headroom, headroom if unseen else min(headroom, _CREEP)), _GROWTH)
        return _grown(history.u(2 * wait), wait, growth)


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
def _held_push(u: Array, wait: int) -> Array:
    proven = np.zeros(u.shape[1])
    for j in range(u.shape[1]):
        push = held = 0.0
        for t in range(len(u) - wait):
            push = _PUSH_FADING * push + u[t, j]
            held += (push - held) / _HOLD_STEPS
            proven[j] = max(proven[j], abs(held))
    return proven


@kernel
def _pushing(push: Array, previous: Array, most: Array, change: Array) -> Array:
    bounds = np.empty((2, len(push)))
    for j in range(len(push)):
        push[j] = _PUSH_FADING * push[j] + previous[j]
        for side, sign in enumerate((-1, 1)):
            # On its way to rest, an input u pushes u^2 / (2 change) more.
            room = max(most[j] - sign * _PUSH_FADING * push[j], 0.0)
            bounds[side, j] = sign * 2 * room / (1 + np.sqrt(1 + 2 * room / change[j]))
    return bounds
