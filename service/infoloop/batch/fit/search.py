"""From a record to one model: which estimators run, and whose answer stands."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from infoloop.batch.fit.committee import Committee
from infoloop.batch.fit.drift import Drifting, under_drift
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import NOISE_FLOOR, Predictor, best_order, plant_of, uncorrected
from infoloop.batch.fit.problem import Plan
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.result import Stability
from infoloop.batch.fit.running import free_run, misfit
from infoloop.batch.fit.sizes import SEARCH_ROWS, can_polish, horizon, horizons, orders
from infoloop.batch.fit.stability import classify, persistence, slow_radius, stabilised
from infoloop.batch.fit.subspace import Moments, Realisation, extended
from infoloop.batch.fit.uncertainty import Spread
from infoloop.systems.state_space import StateSpace

# A stable model whose error is above this share of the output's spread is no evidence that the plant is stable.
_POOR = 0.6
_EXACT = 1e-5
# With fewer measurements to each parameter, the most likely model can fit the noise and still pass every test.
_AMPLE = 15
# Below this persistence, a plant is stable whatever its slowest pole.
_LINGERS = 0.2
# A mode lasts if the record holds fewer of its time constants than this.
_LASTING = 14


@dataclass(frozen=True)
class Estimate:
    """A model of a record, without the dead time, and the predictor, committee or drift that it came from, if any."""

    plant: StateSpace
    method: Literal["prediction_error", "averaged", "subspace"]
    stability: Stability = "stable"
    predictor: Predictor | None = None
    committee: Committee | None = None
    drifting: Drifting | None = None


def estimate(record: Record, plan: Plan, progress: Callable[[float], None]) -> Estimate:
    """Search for the model. A long record is searched in an excerpt, and then all its rows refine the result."""
    excerpt = record.excerpt(SEARCH_ROWS)
    found = _thorough(excerpt, plan, progress) if plan.polish else _quick(excerpt, plan)
    return found if excerpt is record else _refined(found, record)


def repeat(chosen: Estimate, record: Record, plan: Plan) -> Estimate:
    """Make a model of the same order by the same method, from these rows alone."""
    excerpt, order = record.excerpt(SEARCH_ROWS), chosen.plant.order
    if chosen.committee is not None:
        plant = chosen.committee.reduce(chosen.committee.members(excerpt), excerpt, [order], plan.structure.delay)
        found = replace(chosen, plant=plant)
    elif chosen.drifting is not None:
        found = _from_drifting(Drifting.search(chosen.plant, _causal(excerpt, plan), [order]))
    elif chosen.method == "prediction_error":
        found = _from_predictor(_most_likely(excerpt, plan, [order]), chosen.stability)
    else:
        moments = Moments.of(excerpt, 2 * horizon(excerpt, order, quick=True))
        if chosen.predictor is None:
            found = Estimate(_simulates_best(excerpt, moments, [order])[1], "subspace")
        else:
            predictor = _quick_predictor(_causal(excerpt, plan), moments, [order])
            found = _from_predictor(predictor, chosen.stability, "subspace")
    return found if excerpt is record else _refined(found, record)


def _thorough(record: Record, plan: Plan, progress: Callable[[float], None]) -> Estimate:
    """The model beside a drift, unless the usual one has no pole slow enough to have taken the drift into its gain.

    A disturbance that fades is better left in the errors: with it filtered out, the order chosen may lack a slow mode.
    """

    def lasting(plant: StateSpace) -> bool:
        return plant.spectral_radius() > slow_radius(len(record), _LASTING)

    candidates = orders(record, plan.order, quick=False)
    predictor = _most_likely(record, plan, candidates)
    progress(0.2)
    usual = None
    if not (plan.structure.feedback or plan.order or lasting(predictor.plant)):
        usual = _usual(record, plan, predictor, candidates, progress)
        if not lasting(usual.plant):
            return usual
    if drifting := under_drift(predictor, candidates, plan.structure.feedback):
        return _from_drifting(drifting)
    return usual or _usual(record, plan, predictor, candidates, progress)


def _usual(
    record: Record, plan: Plan, predictor: Predictor, candidates: Sequence[int], progress: Callable[[float], None]
) -> Estimate:
    """The most likely model stands where its assumptions hold or simulation would mislead; else the committee's."""
    likeliest = _from_predictor(predictor, _stability(predictor))
    alone = plan.likelihood_only or len(record.windows(2 * horizon(record, plan.order))) < 40
    ample = record.counts.sum() >= _AMPLE * (likeliest.plant.B.size + likeliest.plant.C.size)
    if likeliest.stability == "stable" and not plan.structure.feedback and predictor.adequate and (ample or alone):
        # With ample rows and noise in the sensors alone, no estimator does better than the least simulation error.
        simulator = Trial.start(likeliest.plant, record, floor=NOISE_FLOOR).polished(10, 0.2 / len(record))
        gained = len(record) * (replace(simulator, correlated=True).cost - predictor.trial.cost)
        if gained < np.log(len(record)) * predictor.plant.C.size + 1:
            return Estimate(simulator.model.system(), "prediction_error")
    if alone:
        return likeliest
    error = record.x - free_run(stabilised(likeliest.plant), record).outputs
    if misfit(error) < _EXACT and likeliest.stability == "stable":
        return likeliest
    if plan.structure.feedback and _plain(predictor):
        return likeliest
    # Members need states for the noise too, whatever order is asked of their middle.
    ladder = set(orders(record, None, quick=False)) - {0, 5, 10}
    fewer = sorted(ladder | {plan.order or 1})
    committee = Committee.elect(record, horizons(record, plan.order), fewer, lambda done: progress(0.2 + 0.7 * done))
    members = committee.members(record)
    if likeliest.stability == "stable" and predictor.adequate and misfit(error) < misfit(committee.error):
        members.append((likeliest.plant, sum(vote for _, vote in members) / 3))
    plant = committee.reduce(members, record, candidates, plan.structure.delay)
    if likeliest.stability != "stable" and _overrules(predictor, plant, misfit(committee.error)):
        return likeliest
    return Estimate(plant, "averaged", committee=committee)


def _from_drifting(model: Drifting) -> Estimate:
    return Estimate(free_run(model.plant, model.record, refit_offset=True).system, "prediction_error", drifting=model)


def _quick(record: Record, plan: Plan) -> Estimate:
    """One subspace model of each order, judged on the record itself."""
    candidates = orders(record, plan.order, quick=True)
    moments = Moments.of(record, 2 * horizon(record, plan.order, quick=True))
    error, plant = _simulates_best(record, moments, candidates)
    if plan.likelihood_only or error > _POOR / 2 or persistence(plant, len(record)) > _LINGERS:
        causal = _causal(record, plan)
        realisation = Realisation.of(moments, causal.direct, "predictor")
        order = realisation.best_order(candidates, moments.count)
        if plan.likelihood_only or persistence(realisation.plant(order), len(record)) > _LINGERS:
            predictor = _quick_predictor(causal, moments, [order])
            stability = _stability(predictor)
            if plan.likelihood_only or (stability != "stable" and _overrules(predictor, plant, error)):
                return _from_predictor(predictor, stability, "subspace")
    return Estimate(plant, "subspace")


def _simulates_best(record: Record, moments: Moments, candidates: Sequence[int]) -> tuple[float, StateSpace]:
    realisation, tried = Realisation.of(moments, record.direct, "n4sid"), []
    for order in sorted({min(order, realisation.largest) for order in candidates}):
        run = free_run(stabilised(realisation.plant(order)), record, refit_offset=True)
        price = 1 + 2 * order * (record.u.shape[1] + record.x.shape[1]) / record.counts.sum()
        tried.append((price * (misfit(record.x - run.outputs) + _EXACT), run.system))
    error, plant = min(tried, key=lambda entry: entry[0])
    if record.counts.min() < len(record) and can_polish(record, plant.order):
        # The subspace step saw interpolated outputs; the polish sees only the measured ones.
        plant = Trial.start(plant, record).polished(15, 1e-3).model.system()
    return error, plant


def _quick_predictor(record: Record, moments: Moments, candidates: Sequence[int]) -> Predictor:
    realisation = Realisation.of(moments, record.direct, "predictor")
    predictor = Predictor.start(realisation.predictor(realisation.best_order(candidates, moments.count)), record)
    return predictor.polished(8, 1e-3) if can_polish(record, predictor.order) else predictor


def _most_likely(record: Record, plan: Plan, candidates: Sequence[int]) -> Predictor:
    record = _causal(record, plan)
    pasts = horizons(record, plan.order if len(candidates) > 1 else candidates[0])
    moments = [Moments.of(record, 2 * past) for past in pasts]
    realisations = [Realisation.of(each, record.direct, "predictor") for each in moments]
    open_loop = Realisation.of(moments[-1], record.direct, "n4sid")

    def starts() -> Iterator[list[StateSpace]]:
        """For each order: from the longest and the shortest past that show it, and from the least simulation error."""
        simpler: list[StateSpace] = []
        rungs = [order for order in (1, 2, 3, 4, 6) if order < candidates[0]]
        for order in (order for order in (*rungs, *candidates) if order <= realisations[-1].largest):
            guesses = [stabilised(open_loop.plant(order)), *(extended(system, order) for system in simpler)]
            trials = (Trial.start(guess, record).polished(5, 3e-3) for guess in guesses)
            simpler = [min(trials, key=lambda trial: trial.cost).polished(25, 3e-3).model.system()]
            if order not in rungs:
                systems = [each.predictor(order) for each in realisations if order <= each.largest]
                yield [*systems[:-1][:1], systems[-1], uncorrected(simpler[0])]

    return best_order(starts(), record, 60)


def _causal(record: Record, plan: Plan) -> Record:
    """Under feedback, a tie between an input and the same row's outputs is the controller's, not feedthrough."""
    return replace(record, direct=plan.structure.direct)


def _stability(predictor: Predictor) -> Stability:
    rows = len(predictor.record)
    if persistence(predictor.plant, rows) < _LINGERS:
        return "stable"
    if not can_polish(predictor.record, predictor.order):
        return classify(predictor.plant, 2 / rows, rows)
    spread = Spread.of(predictor.trial, np.random.default_rng(0), draws=40).mapped(plant_of)
    return classify(predictor.plant, float(spread.errors(StateSpace.spectral_radius).std()), rows)


def _plain(predictor: Predictor) -> bool:
    """Whether a model passes the residual tests with few states. With many, it can pass them on any data."""
    return predictor.adequate and predictor.order <= 2 * predictor.record.x.shape[1] + 2


def _overrules(predictor: Predictor, stable: StateSpace, error: float) -> bool:
    """Whether a model that does not settle stands against a stable one, which simulates with this error."""
    rows = len(predictor.record)
    kept = persistence(predictor.plant, rows)
    return (
        (kept > 0.5 and error > _POOR)
        or (kept > 0.75 and _plain(predictor))
        or min(kept, persistence(stable, rows)) > 0.9
    )


def _from_predictor(
    predictor: Predictor, stability: Stability, method: Literal["prediction_error", "subspace"] = "prediction_error"
) -> Estimate:
    plant = predictor.plant
    if stability == "stable" and plant.spectral_radius() >= 1:
        plant = free_run(stabilised(plant), predictor.record, refit_offset=True).system
    return Estimate(plant, method, stability, predictor)


def _refined(found: Estimate, record: Record) -> Estimate:
    """A few steps on all the rows, from the model of an excerpt."""
    if not can_polish(record, found.plant.order):
        return found
    if found.drifting is not None:
        return _from_drifting(Drifting(found.plant, replace(record, direct=found.drifting.record.direct)).refined())
    if found.predictor is None:
        return replace(found, plant=Trial.start(found.plant, record).polished(2, 1 / len(record)).model.system())
    record = replace(record, direct=found.predictor.record.direct)
    predictor = Predictor.start(found.predictor.trial.model.system(), record).polished(2, 1 / len(record))
    return replace(_from_predictor(predictor, found.stability), method=found.method)
