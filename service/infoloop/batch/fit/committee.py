"""The consensus of many models that each simulate held-out data well, reduced to one small model.

A measured plant is seldom quite linear, and its disturbances drift. No one estimator is then reliably best, and the
winner of a comparison is often only lucky. The middle of the good ones is steadier than any of them.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from infoloop.arrays import Array, Indices
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import Predictor
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import FreeRun, free_run, mean_square, observability
from infoloop.batch.fit.sections import Sections
from infoloop.batch.fit.subspace import Moments, Realisation, Route
from infoloop.systems.state_space import StateSpace

K = dict(per=3, tol=0.5, ridge=3.0, probe=0.2, restart=1.0, aic=1.0, centroid=1)
_FOLDS = 4
_RESTART_ROWS = 20


@dataclass(frozen=True)
class Recipe:
    """A way to make a model: a subspace route over `horizon` rows of past, and what is done to its result."""

    route: Route
    horizon: int
    finish: str
    order: int = 0


@dataclass(frozen=True)
class Consensus:
    """The reduced model, and the mean square (Dx,) of the committee's errors on held-out rows."""

    plant: StateSpace
    held_out: Array
    needed: int
    """The order that the committee's response needs, had a model never to be restarted."""


def consensus(
    record: Record, horizons: Sequence[int], orders: Sequence[int], delay: Indices, progress: Callable[[float], None]
) -> Consensus:
    """Cross-validate every recipe on blocks of the record, refit the good ones to all of it, and reduce their middle."""
    moments = {horizon: Moments.of(record, 2 * horizon) for horizon in horizons}
    recipes = list(_recipes(horizons, orders))
    errors: dict[Recipe, list[Array]] = defaultdict(list)
    for fold in range(_FOLDS):
        rows = slice(fold * len(record) // _FOLDS, (fold + 1) * len(record) // _FOLDS)
        kitchen = _Kitchen(record.without(rows), {key: value.without(record, rows) for key, value in moments.items()})
        for recipe in recipes:
            if (system := kitchen.make(recipe)) is not None:
                errors[recipe].append(record.x[rows] - free_run(system, record).outputs[rows])
        progress((fold + 1) / (_FOLDS + 2))
    held_out = {recipe: np.vstack(parts) for recipe, parts in errors.items() if len(parts) == _FOLDS}
    chosen = _shortlist({recipe: _loss(error) for recipe, error in held_out.items()})
    kitchen = _Kitchen(record, moments)
    members = [free_run(system, record) for recipe in chosen if (system := kitchen.make(recipe)) is not None]
    error = _middle(np.array([held_out[recipe] for recipe in chosen]))
    return _reduce(members, kitchen, record, error, orders, delay)


def _recipes(horizons: Sequence[int], orders: Sequence[int]) -> Iterator[Recipe]:
    for order in orders:
        for horizon in horizons:
            for route in ("n4sid", "cva", "predictor"):
                yield Recipe(route, horizon, "plain", order)
            if K["centroid"]:
                yield Recipe("n4sid", horizon, "centred", order)
            if K["ridge"]:
                yield Recipe("predictor", horizon, "ridge", order)
            yield Recipe("n4sid", horizon, "simulation", order)
        for horizon in horizons[-2:]:
            yield Recipe("predictor", horizon, "prediction", order)


class _Kitchen:
    """Makes recipes from one record, sharing the work that they have in common."""

    def __init__(self, record: Record, moments: dict[int, Moments]) -> None:
        self.record, self.moments = record, moments
        self.realisations: dict[tuple[Route, int, bool], Realisation] = {}

    def make(self, recipe: Recipe) -> StateSpace | None:
        """The recipe's model, which is stable; or None if the window is too short for the order."""
        record, key = self.record, (recipe.route, recipe.horizon, recipe.finish == "ridge")
        if key not in self.realisations:
            moments = self.moments[recipe.horizon]
            moments = moments.blurred(K["ridge"] / moments.count) if key[2] else moments
            self.realisations[key] = Realisation.of(moments, record.direct, recipe.route)
        realisation = self.realisations[key]
        if recipe.order > realisation.largest:
            return None
        if recipe.finish == "prediction":
            system = Predictor.start(realisation.predictor(recipe.order), record).polished(5, 1e-3).plant
        else:
            system = realisation.plant(recipe.order)
        if recipe.finish == "simulation":
            return Trial(Sections.of(system, record), record).settled().polished(4, 1e-3).model.system()
        system = stabilised(
            replace(system, input_offset=0 * system.input_offset, output_offset=0 * system.output_offset)
        )
        if recipe.finish == "centred":
            return replace(system, input_offset=record.u.mean(axis=0), output_offset=record.filled.mean(axis=0))
        return free_run(system, record, refit_offset=True).system


def stabilised(system: StateSpace) -> StateSpace:
    """The model with each pole outside the unit circle reflected into it."""
    if system.spectral_radius() < 1:
        return system
    form, _, real, imaginary, basis, _, _ = lapack.dgees(lambda *pole: 0, system.A)
    moduli = np.hypot(real, imaginary)
    blocks = np.diag(form.diagonal(-1) != 0, 1) | np.diag(form.diagonal(-1) != 0, -1) | np.eye(len(form), dtype=bool)
    shrink = np.where(moduli < 1, 1.0, (1 - 1e-7) / np.maximum(moduli, 1) ** 2)
    return replace(system, A=basis @ np.where(blocks, shrink * form, form) @ basis.T)


def _loss(errors: Array) -> float:
    return float(np.sqrt(mean_square(errors)).mean())


def _shortlist(losses: dict[Recipe, float]) -> list[Recipe]:
    """The best few orders of each kind of recipe, unless they are far behind the best of all."""
    ranked, kinds = sorted(losses, key=losses.__getitem__), defaultdict(list)
    for recipe in ranked:
        if losses[recipe] <= (1 + K["tol"]) * losses[ranked[0]] + 1e-6:
            kinds[replace(recipe, order=0)].append(recipe)
    return [recipe for kind in kinds.values() for recipe in kind[: K["per"]]]


def _middle(curves: Array) -> Array:
    """For each output, the geometric median of curves (members, T, Dx), which a wild member cannot drag."""
    known = np.nan_to_num(curves)
    middle = known.mean(axis=0)
    for _ in range(8):
        distance = np.sqrt(np.einsum("kto,kto->ko", known - middle, known - middle)) + 1e-100
        weights = 1 / np.maximum(distance, np.median(distance, axis=0) / 2)
        middle = np.einsum("kto,ko->to", known, weights / weights.sum(axis=0))
    return np.where(np.isnan(curves[0]), np.nan, middle)


def _reduce(
    members: list[FreeRun], kitchen: _Kitchen, record: Record, error: Array, orders: Sequence[int], delay: Indices
) -> Consensus:
    """Fit a model of each order to the members' middle response, and take the one that should serve best.

    The input is the record's own, reversed, with a little white noise: new to every member, yet of the same kind.
    """
    length = min(max(len(record), 1000), 4000)
    rng = np.random.default_rng(0)
    probe = (
        np.resize(np.vstack([record.u[::-1], -record.u]), (length, record.u.shape[1]))
        if len(record) < length
        else record.u[::-1][:length]
    )
    probe = probe + K["probe"] * rng.standard_normal(probe.shape)
    curves = np.array([member.system.simulate(probe) for member in members])
    target = Record(probe, _middle(curves), np.array([0, length]), np.arange(length), record.direct)
    variance = mean_square(error) + 1e-14
    realisation = Realisation.of(Moments.of(target, 2 * max(kitchen.moments)), record.direct, "n4sid")
    distances = [_loss(curve - target.x) for curve in curves]
    options = []
    for order in orders:
        alike = [index for index in np.argsort(distances) if members[index].system.order == order]
        starts = [members[index].system for index in alike[:1]]
        starts += [realisation.plant(order)] if order <= realisation.largest else []
        if not starts:
            continue
        trials = (Trial(Sections.of(start, target), target, floor=variance).settled().polished(3) for start in starts)
        trial = min(trials, key=lambda trial: trial.cost).polished(10, 1e-3)
        system, total = trial.model.system(), variance + trial.covariance.diagonal()
        price = 1 + K["aic"] * order * (len(delay) + len(variance)) / record.counts.sum()
        restart = K["restart"] * _restart_variance(system.delayed(delay), error, len(record))
        options.append((price * np.sqrt(total).mean(), price * np.sqrt(total + restart).mean(), system))
    return Consensus(min(options, key=lambda o: o[1])[2], variance, min(options, key=lambda o: o[0])[2].order)


def _restart_variance(system: StateSpace, error: Array, length: int) -> Array:
    """The mean square that a run gains when its initial state is read from its first few noisy rows.

    Every use of a model begins so. States that are hard to tell apart turn a little noise into a long false transient.
    """
    window = _RESTART_ROWS
    if len(error) < 2 * window or not system.order:
        return np.zeros(error.shape[1])
    free, error = observability(system, min(length, 4000)), np.nan_to_num(error)
    firsts = np.linspace(0, len(error) - window, 64).astype(np.int64)
    noise = error[firsts[:, None] + np.arange(window)].reshape(len(firsts), -1)
    starts = np.linalg.lstsq(free[:window].reshape(-1, system.order), noise.T)[0]
    transients = free[window:] @ starts
    return np.einsum("tok,tok->o", transients, transients) / (len(firsts) * length)
