"""Output limits as chance constraints on a plan. For each limited output, and each time h ahead:

    low + reserve + margin_h <= mean_h <= high - reserve - margin_h
    margin_h^2 = c (k1^2 spread_h^2 + k2^2 noise_h^2)

spread_h is the prediction's deviation over draws from the posterior, and noise_h that of the innovations which build up
before feedback can act. k1 and k2 are their Student t quantiles at the risk. The inflation c comes from a backtest,
which keeps the margins true where the model's form is wrong. Beyond the longest dead time a margin is capped.

A row is one output at one time, counted in that output's room.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from infoloop.arrays import Array, Indices
from infoloop.online.design.blocking import LONGEST_REACH, MoveBlocking, thinning
from infoloop.online.estimation.history import History
from infoloop.online.estimation.model import Model
from infoloop.online.settings import Settings
from infoloop.online.snapshot import Stateful
from infoloop.online.spec import SessionSpec


class Rows(NamedTuple):
    """The constraints' matrices. The models are the mean, and then each draw's share of the spread."""

    free: Array
    """(state, models * rows): the predictions with the input at rest."""
    forced: Array
    """(plan, models * rows): what a plan adds."""
    effect: Array
    """(plan, rows): the mean's `forced`, where that outweighs its own spread."""
    limits: Array
    """(2, rows), less the reserve."""
    quantile: float
    """k1"""
    noise: Array
    """(times, limited): k2^2 noise_h^2."""
    noise_response: Array
    """(near times, limited, outputs): what an innovation adds to later readings."""
    noise_variance: Array
    """(near times, limited): what they all add up to."""
    dead_times: Array
    """(limited, inputs): the steps before a step response is significant, or infinity."""
    gains: Array
    """(inputs,): the impulse responses' peaks."""


class ChanceConstraints(Stateful):
    """One model's predictions, from the next step until a plan has died away."""

    def __init__(
        self,
        spec: SessionSpec,
        settings: Settings,
        model: Model,
        blocking: MoveBlocking,
        history: History,
        limits: Array,
        reserve: float,
        nonlinear: bool,
    ) -> None:
        self.spec, self.settings, self.model, self.blocking, self.made = spec, settings, model, blocking, history.length
        self.limits, self.reserve, self.nonlinear = limits, reserve, nonlinear
        # The room runs from the nearer limit to the far end of the first and recent readings: at most half the band.
        x, limited = history.readings(), spec.limited_outputs()
        lowest, highest = np.minimum(x.min(axis=0), 0), np.maximum(x.max(axis=0), 0)
        room = np.maximum(np.minimum(limits[1] - lowest, highest - limits[0]), highest - lowest) + 1e-200
        self.room = np.minimum(room, (limits[1] - limits[0]) / 2)[limited]
        self.seen = np.array([lowest, highest])[:, limited] / self.room

    @property
    def rows(self) -> Rows | None:
        """None for a model that explodes."""
        return self._rows

    @cached_property
    def _rows(self) -> Rows | None:
        with np.errstate(all="ignore"):
            rows = self._predict(self.spec.limited_outputs(), self.settings.near_times(self.spec.model.max_delay))
            return rows if np.isfinite(np.vdot(rows.free, rows.free) + rows.forced.sum() + rows.noise.sum()) else None

    def _predict(self, limited: Indices, near: int) -> Rows:
        model, s, room, risk = self.model, self.settings, self.room[:, None], self.spec.design.risk
        dense = near + s.slow_lag
        times = self._times(limited, dense)
        free, forced, responses = self._tabulate(limited, times, dense)
        power, step = np.einsum("pmr,pmr->mr", forced, forced), responses.cumsum(axis=1) ** 2
        clear = step[0] > s.significance**2 * step[1:].sum(axis=0)
        dead_times = np.where(clear.any(axis=0), clear.argmax(axis=0), np.inf)
        noise_response = model.noise_response(limited, near) / room
        variance = ((noise_response @ model.noise_root.T) ** 2).sum(axis=2).cumsum(axis=0)
        # A nonlinear plant's errors are no noise: they would go on whatever the feedback does.
        uncorrected = np.minimum(dead_times.min(axis=1) + (near if self.nonlinear else s.rise), near - 1).astype(int)
        noise = np.take_along_axis(variance, np.minimum(times[:, None], uncorrected), axis=0)
        limits = self.limits[:, limited] / self.room
        # The reserve must leave room for the first reading, where a plant that starts near a limit will rest again.
        reserve = self.reserve + s.nonlinear_reserve * np.clip((limits - self.seen) * [[-1], [1]], 0, 1)
        limits += np.minimum(reserve, s.back_off * np.abs(limits)) * [[1], [-1]]
        return Rows(
            free=free.reshape(len(free), -1),
            forced=forced.reshape(len(forced), -1),
            effect=forced[:, 0] * (power[0] > s.certainty * power[1:].sum(axis=0)),
            limits=np.ascontiguousarray(np.tile(limits, len(times))),
            quantile=-float(stdtrit(s.draws, risk)),
            noise=stdtrit(model.freedom, risk) ** 2 * noise,
            noise_response=np.ascontiguousarray(noise_response),
            noise_variance=variance,
            dead_times=dead_times,
            gains=np.abs(responses[0]).max(axis=(0, 1)),
        )

    def _tabulate(self, limited: Indices, times: Indices, dense: int) -> tuple[Array, Array, Array]:
        """`free` and `forced`, with an axis for the models; and their impulse responses over the `dense` times."""
        model, s, size = self.model, self.settings, len(self.model.root)
        table = np.empty((size + self.blocking.count * model.inputs, s.draws + 1, len(times), len(limited)))
        responses = np.empty((s.draws + 1, dense, len(limited), model.inputs))
        rng = np.random.default_rng([self.spec.seed, self.made])
        for k, (free, response) in enumerate(model.predictors(limited, times, s.draws, rng)):
            scale = self.room[:, None] * (s.draws**0.5 if k else 1)
            table[:, k] = (np.concatenate([free, self.blocking.effect(response, times)], 2) / scale).transpose(2, 0, 1)
            responses[k] = response[:dense] / scale
        # An integrator's spread would grow for as long as its response lasts, though new data will have come by then.
        held = min(int(np.searchsorted(times, dense + s.slow_lag)), len(times) - 1)
        table[:, 1:, held:] = table[:, 1:, held, None]
        free, forced = np.split(table.reshape(len(table), s.draws + 1, -1), [size])
        return free, forced, responses

    def _times(self, limited: Indices, dense: int) -> Indices:
        """Every step at first, and then ever fewer."""
        s = self.settings
        last = self.blocking.reach + max(min(self.model.memory, self.made, LONGEST_REACH), dense + 2)
        size = np.abs(self.model.impulse_response(last)[:, limited]).max(axis=2)
        grown = (size > s.divergence * size[:dense].max(axis=0)).any(axis=1)
        last = max(int(grown.argmax()), dense + 3) if grown.any() else last
        return thinning(dense, min(dense + s.slow_lag, last), last)
