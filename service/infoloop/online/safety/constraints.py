"""Output limits as chance constraints on a plan."""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from infoloop.arrays import Array, Indices, kernel
from infoloop.online.design.blocking import MoveBlocking, knot_effect, thinning
from infoloop.online.estimation.arx import ArxSnapshot, follow
from infoloop.online.estimation.history import History
from infoloop.online.safety.margins import RESERVE, Prospect, Terms
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

# Fewer models are drawn once there are so many rows for each coefficient that their spread is slight beside the noise.
_DRAWS, _LATER_DRAWS, _SETTLED = 16, 6, 10
# Few draws may understate the spread of the models.
_ALLOWANCE = 1.2
# Draws lie this much nearer to the mean, and their effect is scaled up again, or an unstable one would swamp the rest.
_SHRINK = 0.1
# An exploring plan goes only this share of the way from what was seen to the limit; and less unless it acts within so
# many steps, since feedback then comes too late to mend a flaw in the model.
_APPROACH, _LATE_APPROACH, _PROMPT = 0.8, 0.35, 6
# Times beyond the dead time that get their whole margin, and the thinner ones that follow.
_NEAR_TIMES, _DISTANT_TIMES, _LONGEST_TAIL = 8, 24, 1024


class ChanceConstraints(Stateful):
    """Predictions of the limited outputs, from the next step until a plan has died away, by the mean model and by
    models drawn from the posterior.

    Each output is counted in its room: the distance from its nearer limit to the far end of its first and recent
    readings, and at most half its band.
    """

    def __init__(
        self, spec: SessionSpec, belief: ArxSnapshot, knots: MoveBlocking, limits: Array, history: History
    ) -> None:
        self.spec, self.belief, self.knots, self.limits, self.made = spec, belief, knots, limits, history.length
        proven = history.readings(skip=spec.model.max_delay + 1)
        self.seen = np.array([proven.min(axis=0), proven.max(axis=0)])
        ordered = np.sort(history.readings(), axis=0)
        lowest, highest = np.minimum(ordered[len(ordered) // 50], 0), np.maximum(ordered[-1 - len(ordered) // 50], 0)
        room = np.maximum(np.minimum(limits[1] - lowest, highest - limits[0]), highest - lowest) + 1e-200
        self.room = np.minimum(room, (limits[1] - limits[0]) / 2)

    def ahead(self, history: History, unrest: Array) -> Prospect | None:
        """The predictions from the present state. None for a model that explodes.

        `unrest` is each output's recent squared error over what the model expected, and widens its margin.
        """
        return self._terms and Prospect(self._terms, history.regressor(self._terms.columns), unrest)

    @property
    def prompt(self) -> bool:
        """Whether the inputs are seen to move an output without much dead time."""
        return self._terms is not None and self._terms.prompt

    @cached_property
    def _terms(self) -> Terms | None:
        belief, knots, spec = self.belief, self.knots, self.spec
        limited = np.flatnonzero(np.isfinite(self.limits).any(axis=0))
        room, near = self.room[limited], spec.model.max_delay + _NEAR_TIMES
        last = knots.reach + max(min(belief.memory, self.made, _LONGEST_TAIL), near + 2)
        times = thinning(near, min(near + _DISTANT_TIMES, last), last)
        count = _LATER_DRAWS if belief.freedom > _SETTLED * len(belief.root) else _DRAWS
        draws = belief.draws(np.random.default_rng([spec.seed, self.made]), count)
        thetas = np.concatenate([belief.mean[None], belief.mean + _SHRINK * (draws - belief.mean)])
        readings, weight = thetas.take(limited, axis=1) / room[:, None], _ALLOWANCE / (_SHRINK * count**0.5)
        free, forced, steering = _predictions(thetas, readings, belief.layout, times, knots.times, weight)
        with np.errstate(all="ignore"):
            noise = _accumulated_noise(belief, limited, last)[times] / room**2
            if not np.isfinite(free.sum() + forced.sum() + noise.sum()):
                return None
        limits, seen = self.limits[:, limited] / room, self.seen[:, limited] / room
        # The reserve must leave room for the first reading, where a plant that starts near a limit will rest again.
        reserve = np.minimum(RESERVE, np.abs(limits) / 4)
        each_row = np.arange(noise.size) % len(limited)
        prompt = bool(steering[:, : _PROMPT * len(limited)].any())
        approach = _APPROACH if prompt else _LATE_APPROACH
        return Terms(
            columns=belief.columns,
            free=free,
            forced=forced,
            steering=steering,
            steerable=bool(steering.any()),
            prompt=prompt,
            noise=noise,
            spans=np.diff(times, prepend=-1.0).repeat(len(limited)),
            limited=limited,
            near=near,
            quantile=-float(stdtrit(belief.freedom, spec.design.risk)),
            limits=(limits + reserve * [[1], [-1]]).take(each_row, axis=1),
            approach=(approach * limits + (1 - approach) * seen).take(each_row, axis=1),
        )


@kernel
def _predictions(
    thetas: Array, readings: Array, layout: tuple[int, int, int], times: Indices, knots: Indices, weight: float
) -> tuple[Array, Array, Array]:
    """`free`, `forced` and `steering` of `Terms`. A draw's distance from the mean counts `weight` times."""
    models, rows, plan = len(thetas), len(times) * readings.shape[1], (len(knots) - 1) * layout[0]
    free, forced = np.empty((thetas.shape[2], models * rows)), np.empty((plan, models * rows))
    for s in range(models):
        states, response, _ = follow(thetas[s], readings[s], layout, times[-1] + 1, times)
        _put(free, s, states.reshape(rows, -1), weight)
        _put(forced, s, knot_effect(response, knots, times).reshape(rows, -1), weight)
    # Where a plan's effect is in doubt, as within a dead time, steering by it would be guesswork.
    squares, steering = np.zeros((models, rows)), np.empty((plan, rows))
    for j in range(plan):
        for s in range(models):
            for r in range(rows):
                squares[min(s, 1), r] += forced[j, s * rows + r] ** 2
    for j in range(plan):
        for r in range(rows):
            steering[j, r] = forced[j, r] if squares[0, r] > 2 * squares[1, r] else 0.0
    return free, forced, steering


@kernel
def _put(table: Array, model: int, values: Array, weight: float) -> None:
    for j in range(len(table)):
        for r in range(len(values)):
            table[j, model * len(values) + r] = weight * (values[r, j] - table[j, r]) if model else values[r, j]


def _accumulated_noise(belief: ArxSnapshot, limited: Indices, last: int) -> Array:
    """The variance that noise alone gives each prediction without feedback, (last + 1, limited)."""
    echo = follow(belief.mean, belief.mean[limited], belief.layout, last, limited[:0])[2]
    response = np.concatenate([np.eye(belief.outputs)[None, limited], echo]).reshape(-1, belief.outputs)
    return ((response @ belief.noise_root.T) ** 2).sum(axis=1).reshape(last + 1, -1).cumsum(axis=0)
