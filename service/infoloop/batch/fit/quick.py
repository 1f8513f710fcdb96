"""Models straight from a subspace step: the quick fit, and the start for a plant that cannot be simulated."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from infoloop.arrays import Indices, Mask
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import free_run, misfit
from infoloop.batch.fit.search import SLOW, persistence
from infoloop.batch.fit.sections import Sections, stabilised
from infoloop.batch.fit.sizes import can_polish, horizon
from infoloop.batch.fit.spread import slowest_pole
from infoloop.batch.fit.subspace import Moments, Realisation
from infoloop.batch.fit.uncertainty import tangents_of
from infoloop.systems.state_space import StateSpace

_POOR = 0.3
_EXACT = 1e-5
# Dickey and Fuller's 1% point: nearer to 1 than this many standard errors, a pole cannot be told from an integrator.
_UNIT_ROOT = 3.43


def quick_fit(problem: Problem, record: Record, orders: Sequence[int], plain: bool = False) -> Estimate:
    """The N4SID model that simulates best; unless `plain`, a predictor in a closed loop or if nothing settles."""
    view, delay = record.delayed(problem.delay), problem.delay
    moments = Moments.of(view, 2 * horizon(view, orders[0], quick=True))
    realisation, tried = Realisation.of(moments, problem.direct, "n4sid"), []
    for order in sorted({min(order, realisation.largest) for order in orders}):
        run = free_run(stabilised(realisation.plant(order)), view, refit_offset=True)
        price = 1 + 2 * order * (view.u.shape[1] + view.x.shape[1]) / view.counts.sum()
        tried.append((price * (misfit(view.x - run.outputs) + _EXACT), run.system))
    error, plant = min(tried, key=lambda entry: entry[0])
    if not plain and (problem.likelihood_only or error > _POOR or lingers(plant, len(view))):
        realisation = Realisation.of(moments, problem.causal, "predictor")
        order = realisation.best_order(orders, moments.count)
        if problem.likelihood_only or lingers(realisation.plant(order), len(view)):
            found = classified(Estimate.of_predictor(predictor_trial(realisation, order, record, delay), "subspace"))
            # A stable model that simulates well stands, unless it too keeps nearly all of its response.
            doubted = error > _POOR or persistence(plant, len(view) // 4) > 0.9
            if problem.likelihood_only or (doubted and found.stability != "stable" and lingers(found.plant, len(view))):
                return found
    found = Estimate(plant, delay, "subspace")
    # The subspace step saw interpolated outputs; the polish sees only the measured ones.
    return polished(found, record, problem.direct, 15) if view.counts.min() < len(view) else found


def polished(found: Estimate, record: Record, direct: Mask, steps: int) -> Estimate:
    """A subspace model after a few steps on its simulation error, where those are affordable."""
    if not can_polish(record, found.plant.order):
        return found
    trial = Trial(record, Sections.of(found.plant, direct), Noise.white(record.x.shape[1]), found.delay)
    return replace(found, plant=trial.projected().polished(steps, 1e-3 * len(record)).model.system)


def predictor_trial(realisation: Realisation, order: int, record: Record, delay: Indices) -> Trial:
    """A predictor is stable whatever its plant, and its simulation error is the one-step prediction error."""
    outputs = record.x.shape[1]
    model = Sections.of(realisation.predictor(order), np.pad(realisation.direct, (0, outputs)))
    trial = Trial(record.for_predictor(), model, Noise.white(outputs), np.pad(delay, (0, outputs)))
    return trial.projected().polished(8, 1e-3 * len(record)) if can_polish(record, order) else trial


def classified(found: Estimate) -> Estimate:
    """Judge a predictor's plant by its slowest pole, beside that pole's standard error."""
    assert found.trial is not None
    if found.plant.spectral_radius() < 0.9:
        return found
    rows = len(found.trial.view)
    pole, deviation = complex(found.plant.poles()[0] @ [1, 1j]), 2 / rows
    if can_polish(found.trial.record, found.plant.order // 2):
        pole, slopes = slowest_pole(found.plant, tangents_of(found, timed=False)[0])
        deviation = float(np.linalg.norm((slopes * pole.conjugate()).real))
    growth, margin = abs(pole) - 1, _UNIT_ROOT * max(deviation, 1e-7)
    if growth > max(margin, 1 / rows):
        return replace(found, stability="unstable")
    rings = abs(np.angle(pole)) * rows > 2 * SLOW
    return found if growth < 0 and (rings or growth < -margin) else replace(found, stability="integrating")


def lingers(plant: StateSpace, rows: int) -> bool:
    """Whether the response to a pulse is still there after an eighth of the record."""
    return plant.spectral_radius() > 1 - SLOW / rows and persistence(plant, rows // 4) > 0.5
