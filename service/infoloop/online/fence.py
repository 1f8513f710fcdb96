"""Output limits as chance constraints on a plan."""

from functools import cached_property

import numpy as np
from scipy.special import stdtrit

from infoloop.arrays import Array, Indices
from infoloop.online.belief import Belief
from infoloop.online.history import History
from infoloop.online.knots import Knots, thinning
from infoloop.online.prospect import RESERVE, Prospect, Terms
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec

_DRAWS = 16
# Few draws may understate the spread of the models.
_ALLOWANCE = 1.2
# An exploring plan goes only this share of the way from what was seen to the limit.
_APPROACH = 0.7
# A young model may lack a slow mode altogether, which no draw can show. A margin for that, in rooms, builds up over
# some steps ahead, and fades with the square of the degrees of freedom.
_YOUTH, _MOST_DOUBT, _DOUBT_STEPS = 55, 0.45, 8
_DISTANT_TIMES, _LONGEST_TAIL = 24, 1024


class Fence(Stateful):
    """Predictions of the limited outputs, from the next step until a plan has died away, by the mean model and by
    models drawn from the posterior.

    Each output is counted in its room: the distance from its nearer limit to the far end of its recent readings,
    and at most half its band.
    """

    def __init__(self, spec: SessionSpec, belief: Belief, knots: Knots, limits: Array, history: History) -> None:
        self.spec, self.belief, self.knots, self.limits, self.made = spec, belief, knots, limits, history.length
        proven = history.readings(skip=spec.model.max_delay + 1)
        self.seen = np.array([proven.min(axis=0), proven.max(axis=0)])
        ordered = np.sort(history.readings(), axis=0)
        lowest, highest = ordered[len(ordered) // 50], ordered[-1 - len(ordered) // 50]
        room = np.maximum(np.minimum(limits[1] - lowest, highest - limits[0]), highest - lowest) + 1e-200
        self.room = np.minimum(room, (limits[1] - limits[0]) / 2)

    def ahead(self, history: History, unrest: Array) -> Prospect | None:
        """The predictions from the present state. None for a model that explodes.

        `unrest` is each output's recent squared error over what the model expected, and widens its margin.
        """
        return self._terms and Prospect(self._terms, history.regressor(self._terms.columns), unrest)

    @cached_property
    def _terms(self) -> Terms | None:
        belief, knots, spec = self.belief, self.knots, self.spec
        limited = np.flatnonzero(np.isfinite(self.limits).any(axis=0))
        room, near = self.room[limited], spec.model.max_delay + 8
        last = knots.reach + max(min(belief.memory, self.made, _LONGEST_TAIL), near + 2)
        times = thinning(near, min(near + _DISTANT_TIMES, last), last)
        thetas = [belief.mean, *belief.draws(np.random.default_rng([spec.seed, self.made]), _DRAWS)]
        with np.errstate(all="ignore"):
            followed = [belief.follow(theta, theta[limited] / room[:, None], last + 1, times) for theta in thetas]
            free = np.array([state for state, _ in followed]).reshape(len(thetas), -1, len(belief.root))
            forced = np.array([knots.effect(response, times) for _, response in followed]).reshape(*free.shape[:2], -1)
            for part in (free, forced):
                part[1:] -= part[0]
                part[1:] *= _ALLOWANCE / np.sqrt(_DRAWS)
            noise = _accumulated_noise(belief, limited, last)[times] / room**2
            # Where a plan's effect is in doubt, as within a dead time, steering by it would be guesswork.
            steerable = np.einsum("ij,ij->i", forced[0], forced[0]) > 2 * np.einsum(
                "sij,sij->i", forced[1:], forced[1:]
            )
        if not np.isfinite(free[0].sum() + forced[0].sum() + noise.sum()):
            return None
        limits, seen = self.limits[:, limited] / room, self.seen[:, limited] / room
        # The reserve must leave room for the first reading, where a plant that starts near a limit will rest again.
        reserve = np.minimum(RESERVE, np.abs(limits) / 4)
        steering, knot = forced[0] * steerable[:, None], np.arange(knots.count).repeat(belief.inputs)
        quantile = -float(stdtrit(belief.freedom, spec.design.risk))
        # The doubt counts as one more draw, which differs from the mean by a constant.
        doubt = min((_YOUTH / belief.freedom) ** 2, _MOST_DOUBT) * np.minimum((times + 1) / _DOUBT_STEPS, 1)
        free, forced = (np.concatenate([part, np.zeros_like(part[:1])]) for part in (free, forced))
        free[-1, :, 0] = doubt.repeat(len(limited)) / quantile
        return Terms(
            columns=belief.columns,
            free=free.reshape(-1, free.shape[2]).T.copy(),
            forced=forced.reshape(-1, forced.shape[2]).T.copy(),
            steering=steering,
            steerable=bool(steerable.any()),
            halting=np.concatenate(
                [steering[: near * len(limited)] * (knot <= last_played) for last_played in range(knots.count // 2)]
            ),
            noise=noise,
            young=belief.freedom < 3 * _YOUTH,
            limited=limited,
            near=near,
            quantile=quantile,
            limits=np.tile(limits + reserve * [[1], [-1]], len(times)),
            approach=np.tile(_APPROACH * limits + (1 - _APPROACH) * seen, len(times)),
        )


def _accumulated_noise(belief: Belief, limited: Indices, last: int) -> Array:
    """The variance that noise alone gives each prediction without feedback, (last + 1, limited)."""
    carried = belief.follow(belief.mean, belief.mean[limited], last, np.arange(last))[0][:, :, 1 : 1 + belief.outputs]
    response = np.concatenate([np.eye(belief.outputs)[None, limited], carried])
    return ((response @ belief.noise_root.T) ** 2).sum(axis=2).cumsum(axis=0)
