"""From a record to one model.

The likeliest Box-Jenkins model is the answer if the plant is linear and can be simulated. Two tests look at that:

- An unstable plant has no simulation, so a predictor takes its place where it has the better score.
- The likelihood spends a model's freedom where the noise is least, and may explain a response away as a disturbance.
  If the plant is not quite linear, that spoils its simulation. So models are also fitted with a floor under the
  noise's spectrum, and the one that simulates best is delivered if it is clearly the better.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.quick import classified, lingers, polished, predictor_trial, quick_fit
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.residuals import examine, failures
from infoloop.batch.fit.running import free_run, misfit, restart_misfit
from infoloop.batch.fit.search import POOR, SETTLES, SLOW, Search, driven
from infoloop.batch.fit.sections import Sections, stabilised
from infoloop.batch.fit.sizes import can_polish, horizon, orders, search_rows
from infoloop.batch.fit.subspace import Moments, Realisation

# The floor under the noise's spectrum, as a share of the simulation error's variance.
_FLOOR = 0.1
# Up to this many measurements, the structure that an excerpt gave is tested again on all of them.
_RETESTED = 200_000
# A model that passes the residual tests gives way only to one whose simulation is this much better.
_MARGIN = 0.1


def estimate(problem: Problem, excited: bool, progress: Callable[[float], None]) -> Estimate:
    """Search an excerpt, and refine the result on every row. Inputs that are not `excited` cannot show a dead time."""
    record, options = problem.excerpt, problem.options
    candidates = orders(record, options.order, quick=not options.polish)
    if not options.polish:
        return _refined(quick_fit(problem, record, candidates), record, problem.record, problem)
    movable = ~problem.causal & (options.delay is None and excited)
    search = Search(record, problem.delay, movable, problem.causal, problem.feedback)
    likeliest, rungs = search.ladder(candidates, lambda done: progress(0.7 * done))
    found = (
        _unstable(search, likeliest, candidates)
        or _simulator(problem, search, likeliest, rungs, candidates)
        or Estimate.of(likeliest)
    )
    found = _refined(found, record, problem.record, problem)
    if (
        record is not problem.record
        and problem.record.counts.sum() <= _RETESTED
        and found.trial
        and not found.predictor
    ):
        whole = replace(search, record=problem.record)
        found = found.following(whole.settled(whole.improved(found.trial.polished(20, 0.5))).polished(10, 0.1))
    return found


def repeat(found: Estimate, record: Record, problem: Problem) -> Estimate:
    """The model of the same structure that these rows alone give."""
    if found.trial is not None:
        return _refined(found, problem.record, record, problem)
    excerpt = record.excerpt(search_rows(record))
    return _refined(quick_fit(problem, excerpt, [found.plant.order], plain=True), excerpt, record, problem)


def _refined(found: Estimate, fitted: Record, record: Record, problem: Problem) -> Estimate:
    """Carry a model of the rows `fitted` over to another record. On a long one, two steps are enough."""
    if fitted is record or not can_polish(record, found.plant.order):
        return found
    steps = 2 if record.counts.sum() > _RETESTED else 10
    if found.trial is None:
        return polished(found, record, problem.direct, 2)
    trial = replace(found.trial, record=record if found.predictor is None else record.for_predictor())
    return found.following(trial.polished(steps, 0.5))


def _unstable(search: Search, likeliest: Trial, candidates: Sequence[int]) -> Estimate | None:
    record, rows = search.record, len(search.record)
    settles = search.feedback or likeliest.model.system.spectral_radius() < 1 - SETTLES / rows
    if settles and likeliest.misfit < POOR:
        return None
    view = record.delayed(search.delay)
    realisation = Realisation.of(Moments.of(view, 2 * horizon(view, candidates[0], True)), search.direct, "predictor")
    if not (offered := [order for order in candidates if 0 < order <= realisation.largest]):
        return None
    order = realisation.best_order(offered, rows)
    if not lingers(realisation.plant(order), rows):
        return None
    trials = (predictor_trial(realisation, each, record, search.delay) for each in offered if each <= order)
    trial = min(trials, key=lambda trial: trial.score).polished(20, search.tolerance / 50)
    found = classified(Estimate.of_predictor(trial, "prediction_error"))
    return (
        found
        if found.stability == "unstable" and lingers(found.plant, rows) and trial.score < likeliest.score
        else None
    )


def _simulator(
    problem: Problem, search: Search, likeliest: Trial, rungs: dict[int, Trial], candidates: Sequence[int]
) -> Estimate | None:
    """The model that simulates best, if it beats the likeliest by as much as the evidence for that calls for."""
    if problem.likelihood_only or not likeliest.noise.order:
        return None
    record, own, adequate = search.record, likeliest.model.order, _adequate(likeliest)
    if problem.feedback:
        if adequate:
            return None
        search = replace(search, direct=problem.direct, feedback=False)
    white, rungs = Noise.white(record.x.shape[1]), rungs | {own: likeliest}
    integrates, error = likeliest.model.layout.pinned.any(), likeliest.misfit
    richer = min(max(order for order in candidates if order <= 2 * own + 2), search.realisation.largest)
    rival = free_run(
        stabilised(search.realisation.plant(richer)), view := record.delayed(search.delay), refit_offset=True
    )
    outdone = (least := misfit(view.x - rival.outputs)) < error / 4
    if integrates and least > error:
        return None
    # A new slow mode could take up a drift, so none may be much slower than the likeliest model's.
    rate = (
        SETTLES / len(record)
        if integrates and outdone
        else np.inf
        if integrates
        else 0.7 * likeliest.model.slowest()[0]
    )
    radius = 1 - min(rate, SLOW / len(record))

    def starts(order: int) -> Iterator[Trial]:
        if order <= search.realisation.largest:
            model = Sections.of(search.realisation.plant(order), search.direct).within(radius)
            yield Trial(record, model, white, search.delay).projected()
        if order in rungs and not rungs[order].model.layout.pinned.any():
            model = Sections.of(rungs[order].model.system, search.direct).within(radius)
            yield replace(rungs[order], model=model, noise=white).projected()

    def risk(trial: Trial) -> float:
        """Akaike's final prediction error, for a simulation."""
        plant = trial.model.system
        price = 1 + 2 * (plant.B.size + plant.C.size) / record.counts.sum()
        return price * restart_misfit(plant.delayed(trial.delay), record)

    best, least, misses = None, min(error, POOR) if integrates else risk(likeliest) * (1 - _MARGIN * adequate), 0
    for order in (order for order in candidates if order >= max(own // 2, 1)):
        if order > own and ((adequate and not outdone) or (misses := misses + 1) > 2 + problem.feedback):
            break
        for start in starts(order):
            trial, variance = _tempered(start, search.tolerance)
            bar = min(least, error / 2) if adequate and order > own else least
            if (found := risk(trial)) < bar and driven(trial, variance):
                best, least, misses = (trial, variance), found, 0
    return None if best is None else Estimate.of(*best)


def _tempered(trial: Trial, tolerance: float) -> tuple[Trial, Array]:
    """Fit with a floor under the spectrum of the noise. Returns the variance of that noise's innovations too."""
    if not np.isfinite(trial.cost):
        return trial, trial.variance
    coloured = trial.with_noise(2)
    noise, variance = coloured.noise.floored(_FLOOR * trial.variance / coloured.variance)
    return replace(trial, noise=noise).polished(4, tolerance), variance * coloured.variance


def _adequate(trial: Trial) -> bool:
    """Whether a model passes the residual tests with few states. With many, it can pass them on any data."""
    coloured, explained = failures(examine(trial.innovations, trial.view))
    few = trial.model.order + trial.noise.order <= 2 * len(trial.variance) + 4
    return few and not (coloured.any() or explained.any())
