"""The consensus of many models that each simulate held-out data well, reduced to one small model.

A measured plant is seldom quite linear, and its disturbances drift. No one estimator is then reliably best, and the
winner of a comparison is often only lucky. The middle of the good ones is steadier than any of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.election import shortlist
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.recipes import Maker, Recipe
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import free_run, mean_square, misfit, observability
from infoloop.batch.fit.subspace import Moments, Realisation
from infoloop.systems.state_space import StateSpace

Member = tuple[StateSpace, float]
"""A model and its vote."""

_VOTING_BLOCKS = 16
_RESTART_ROWS = 20
_LEAST_VOTE = 0.1
_FURTHEST_BEHIND = 1.5
# As a share of Akaike's: the middle of many models has already shed most of their noise.
_PARAMETER_PRICE = 0.4
_PROBE_ROWS, _PROBE_NOISE = 2000, 0.03


@dataclass(frozen=True)
class Committee:
    """The recipes that did well on held-out rows, their misfits and votes, and the error (T, Dx) of their middle."""

    recipes: tuple[Recipe, ...]
    misfits: Array
    votes: Array
    error: Array

    @classmethod
    def elect(
        cls, record: Record, horizons: Sequence[int], orders: Sequence[int], progress: Callable[[float], None]
    ) -> "Committee":
        """Give a vote to each recipe that is not clearly behind the best."""
        listed = shortlist(record, horizons, orders, progress)
        near = [each for each in listed if each.misfit <= _FURTHEST_BEHIND * listed[0].misfit + 1e-6]
        votes = _votes([each.error for each in near])
        heard, votes = list(compress(near, votes >= _LEAST_VOTE)), votes[votes >= _LEAST_VOTE]
        error = _middle(np.array([each.error for each in heard]), votes)
        return cls(tuple(each.recipe for each in heard), np.array([each.misfit for each in heard]), votes, error)

    @cached_property
    def variance(self) -> Array:
        """The mean square (Dx,) of the held-out error."""
        return mean_square(self.error) + 1e-14

    def members(self, record: Record) -> list[Member]:
        """Follow the recipes on the whole of a record, and drop any that then does worse than it did on unseen rows."""
        horizons = {recipe.horizon for recipe in self.recipes}
        maker = Maker(record, {past: Moments.of(record, 2 * past) for past in horizons})
        sound: list[Member] = []
        unsound: list[Member] = []
        for recipe, held_out, vote in zip(self.recipes, self.misfits, self.votes, strict=True):
            if (system := maker.make(recipe)) is not None:
                error = misfit(record.x - free_run(system, record).outputs)
                (sound if error < 1.2 * held_out + 1e-6 else unsound).append((system, vote))
        return sound or unsound

    def reduce(self, members: list[Member], record: Record, orders: Sequence[int], delay: Indices) -> StateSpace:
        """Fit a model of each order to the members' middle response, and take the one that should serve best."""
        probe, (systems, votes) = _probe(record), zip(*members, strict=True)
        curves = np.array([system.simulate(probe) for system in systems])
        target = Record.unbroken(probe, _middle(curves, np.array(votes)), record.direct)
        ranked = [systems[index] for index in np.argsort([misfit(curve - target.x) for curve in curves])]
        horizon = max(recipe.horizon for recipe in self.recipes) + 2
        realisation = Realisation.of(Moments.of(target, 2 * horizon), record.direct, "n4sid")
        best = np.inf, ranked[0]
        for order in orders:
            price = 1 + _PARAMETER_PRICE * order * (len(delay) + len(self.variance)) / record.counts.sum()
            if price * np.sqrt(self.variance).mean() > best[0]:
                break
            starts = [member for member in ranked if member.order == order][:1]
            starts += [realisation.plant(order)] if order <= realisation.largest else []
            if not starts:
                continue
            trials = (Trial.start(start, target, floor=self.variance).polished(3) for start in starts)
            trial = min(trials, key=lambda trial: trial.cost).polished(10, 1e-3)
            system = trial.model.system()
            restart = _restart_variance(system.delayed(delay), self.error, len(record))
            loss = price * np.sqrt(self.variance + trial.covariance.diagonal() + restart).mean()
            best = (loss, system) if loss < best[0] else best
        return best[1]


def _probe(record: Record) -> Array:
    """An input that is new to every member, yet of the record's kind: its own, backwards, with a little noise."""
    own = record.excerpt(_PROBE_ROWS * 2).u[::-1]
    probe = own if len(own) > _PROBE_ROWS // 2 else np.vstack([own, -own[::-1]])
    probe = np.resize(probe, (max(len(probe), _PROBE_ROWS // 4), probe.shape[1]))
    return probe + _PROBE_NOISE * np.random.default_rng(0).standard_normal(probe.shape)


def _votes(errors: Sequence[Array]) -> Array:
    """1 for a recipe that is level with the leaders, and less the more steadily it trails them from block to block."""
    blocks = min(_VOTING_BLOCKS, len(errors[0]))
    misfits = np.array([[misfit(block) for block in np.array_split(error, blocks)] for error in errors])
    behind = misfits - misfits[:3].mean(axis=0)
    score = np.maximum(behind.mean(axis=1), 0) / (behind.std(axis=1) / np.sqrt(blocks) + 1e-9)
    return np.exp(-((score / 2.5) ** 2))


def _middle(curves: Array, votes: Array) -> Array:
    """For each output, the weighted geometric median of curves (members, T, Dx), which a wild member cannot drag."""
    known = np.clip(np.nan_to_num(curves), -1e6, 1e6)
    middle = np.median(known, axis=0)
    for _ in range(6):
        apart = known - middle
        distance = np.sqrt(np.einsum("kto,kto->ko", apart, apart)) + 1e-100
        weights = votes[:, None] / np.maximum(distance, np.median(distance, axis=0) / 2)
        middle = np.einsum("kto,ko->to", known, weights / weights.sum(axis=0))
    return np.where(np.isnan(curves).all(axis=0), np.nan, middle)


def _restart_variance(system: StateSpace, error: Array, length: int) -> Array:
    """The mean square that a run gains when its initial state is read from its first few noisy rows.

    Every use of a model begins so. States that are hard to tell apart turn a little noise into a long false transient.
    """
    window = max(_RESTART_ROWS, system.order // len(system.C) + _RESTART_ROWS // 4)
    if len(error) < 2 * window or not system.order:
        return np.zeros(error.shape[1])
    free = observability(system, min(length, _PROBE_ROWS))
    firsts = np.linspace(0, len(error) - window, 64).astype(np.int64)
    noise = np.nan_to_num(error[firsts[:, None] + np.arange(window)]).reshape(len(firsts), -1)
    starts = np.linalg.lstsq(free[:window].reshape(-1, system.order), noise.T)[0]
    transients = np.tensordot(free[window:], starts, axes=1)
    return np.einsum("tok,tok->o", transients, transients) / (len(firsts) * length)
