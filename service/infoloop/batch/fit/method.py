"""From a record to one model.

The likeliest Box-Jenkins model is the answer if the plant is linear and can be simulated. Two tests look at that:

- An unstable plant has no simulation, so a predictor takes its place where it has the better score.
- A plant that is not quite linear may be simulated clearly better by another model, which is then delivered.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.quick import classified, lingers, polished, predictor_trial, quick_fit
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.residuals import examine, failures
from infoloop.batch.fit.search import POOR, SETTLES, Search
from infoloop.batch.fit.simulator import better_simulator
from infoloop.batch.fit.sizes import can_polish, horizon, orders, search_rows
from infoloop.batch.fit.subspace import Moments, Realisation

# Up to this many measurements, the structure that an excerpt gave is tested again on all of them.
_RETESTED = 200_000


def estimate(problem: Problem, excited: bool, progress: Callable[[float], None]) -> Estimate:
    """Search an excerpt, and refine the result on every row. One sine, which is not `excited`, shows no dead time."""
    record, options = problem.excerpt, problem.options
    if options.delay is None and not excited:
        problem = replace(problem, delay=0 * problem.delay)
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
    problem = replace(problem, delay=found.delay)
    excerpt = record.excerpt(search_rows(record))
    return _refined(quick_fit(problem, excerpt, [found.plant.order], plain=True), excerpt, record, problem)


def _refined(found: Estimate, fitted: Record, record: Record, problem: Problem) -> Estimate:
    """Carry a model of the rows `fitted` over to another record. On a long one, two steps are enough."""
    if fitted is record or not can_polish(record, found.plant.order):
        return found
    steps = 2 if record.counts.sum() > _RETESTED else 10
    if found.trial is None:
        return polished(found, record, problem.direct, 1)
    trial = replace(found.trial, record=record if found.predictor is None else record.for_predictor())
    return found.following(trial.polished(steps, 0.5 + 2e-4 * record.counts.sum()))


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
    """In a closed loop the best simulator is partly the controller, so it is a last resort."""
    if problem.likelihood_only or not likeliest.noise.order:
        return None
    adequate = _adequate(likeliest)
    if problem.feedback:
        if adequate:
            return None
        search = replace(search, direct=problem.direct, feedback=False)
    return better_simulator(search, likeliest, adequate, rungs, candidates)


def _adequate(trial: Trial) -> bool:
    """Whether a model passes the residual tests with few states. With many, it can pass them on any data."""
    coloured, explained = failures(examine(trial.innovations, trial.view))
    few = trial.model.order + trial.noise.order <= 2 * len(trial.variance) + 4
    return few and not (coloured.any() or explained.any())
