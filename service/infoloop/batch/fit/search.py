"""From a record to one model: which estimators run, and whose answer stands."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from infoloop.batch.fit.committee import Consensus, consensus, stabilised
from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import Predictor, best_order, plant_of, uncorrected
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.result import Stability
from infoloop.batch.fit.running import free_run, mean_square
from infoloop.batch.fit.sections import Sections
from infoloop.batch.fit.structure import Structure
from infoloop.batch.fit.subspace import Moments, Realisation
from infoloop.batch.fit.uncertainty import Spread
from infoloop.systems.state_space import StateSpace

SEARCH_ROWS = 12_000
_LADDER = (0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20, 24, 32, 40, 48, 56, 64)
_MOST_PARAMETERS = 900
# Dickey and Fuller's 1% point: nearer to 1 than this many standard errors, a pole cannot be told from an integrator.
_UNIT_ROOT = 3.43
LOG = []


@dataclass(frozen=True)
class Plan:
    """What is settled before any model is made."""

    structure: Structure
    order: int | None
    polish: bool
    likelihood_only: bool


@dataclass(frozen=True)
class Estimate:
    """A model of a record, without the dead time. `predictor` is its innovation form, if it was found as one."""

    plant: StateSpace
    method: Literal["prediction_error", "averaged", "subspace"]
    stability: Stability = "stable"
    predictor: Predictor | None = None


def estimate(record: Record, plan: Plan, progress: Callable[[float], None]) -> Estimate:
    """Search an excerpt of a long record for the model, then let every row refine it."""
    excerpt = record.excerpt(SEARCH_ROWS)
    found = _thorough(excerpt, plan, progress) if plan.polish else _quick(excerpt, plan)
    if excerpt is record:
        return found
    if found.predictor is not None and found.method == "prediction_error":
        predictor = Predictor.start(
            found.predictor.trial.model.system(), replace(record, direct=found.predictor.record.direct)
        )
        return _from_predictor(predictor.polished(3, 1 / len(record)), found.stability)
    if found.method == "averaged":
        trial = Trial(Sections.of(found.plant, record), record).settled().polished(3, 1 / len(record))
        return replace(found, plant=trial.model.system())
    return found


def can_polish(record: Record, order: int | None) -> bool:
    """Whether a Gauss-Newton step, whose cost grows as the cube of the parameters, is still affordable."""
    return _parameters(record, order or 2 * record.x.shape[1]) <= _MOST_PARAMETERS


def _parameters(record: Record, order: int) -> int:
    return order * (record.u.shape[1] + 2 * record.x.shape[1] + 2)


def _horizon(record: Record, order: int | None, longest: int) -> int:
    """The longest past for which there are about three windows to each regressor."""
    channels = record.u.shape[1] + record.x.shape[1]
    least = max(1, -(-(order or 0) // record.x.shape[1]))
    for horizon in range(min(longest, 400 // channels), least, -1):
        if 0.75 * np.count_nonzero(record.age >= 2 * horizon - 1) >= horizon * (3 * channels + 2):
            return horizon
    return least


def _orders(record: Record, plan: Plan) -> list[int]:
    if plan.order is not None:
        return [plan.order]
    outputs = record.x.shape[1]
    orders = [n for n in _LADDER if n <= max(12 if plan.polish else 10, 3 * outputs)]
    orders = [n for n in orders if not plan.polish or _parameters(record, n) <= _MOST_PARAMETERS]
    return [n for n in orders if n <= 1 or 2 * n * (record.u.shape[1] + outputs) <= record.counts.sum()]


def _quick(record: Record, plan: Plan) -> Estimate:
    """One subspace model of each order, judged on the record itself."""
    moments = Moments.of(record, 2 * _horizon(record, plan.order, 15))
    orders = _orders(record, plan)
    realisation = Realisation.of(moments, record.direct, "predictor")
    order = realisation.best_order(orders, moments.count)
    closed = plan.structure.feedback
    if plan.likelihood_only or _lingers(realisation.plant(order), len(record)):
        predictor = Predictor.start(realisation.predictor(order), record)
        predictor = predictor.polished(8, 1e-3) if can_polish(record, order) else predictor
        stability = _stability(predictor)
        if stability != "stable" or closed:
            return replace(_from_predictor(predictor, stability), method="subspace")
    realisation, best, idle = Realisation.of(moments, record.direct, "n4sid"), (np.inf, realisation.plant(order)), 0
    for order in orders:
        if order > realisation.largest or idle == 3:
            break
        run = free_run(stabilised(realisation.plant(order)), record, refit_offset=True)
        price = 1 + 2 * order * (record.u.shape[1] + record.x.shape[1]) / record.counts.sum()
        loss = price * (np.sqrt(mean_square(record.x - run.outputs)).mean() + 1e-5)
        best, idle = ((loss, run.system), 0) if loss < best[0] else (best, idle + 1)
    return Estimate(best[1], "subspace")


def _thorough(record: Record, plan: Plan, progress: Callable[[float], None]) -> Estimate:
    longest = _horizon(record, plan.order, 30)
    least = _horizon(record, plan.order, 1)
    horizons = sorted({max(longest // 6, least), max(2 * longest // 5, least), longest})
    orders = _orders(record, plan)
    agreed = None
    if (
        not plan.likelihood_only
        and len(record) >= 16 * longest
        and len(record.without(slice(0, 0)).windows(2 * longest)) > 20
    ):
        agreed = consensus(record, horizons, orders, plan.structure.delay, progress)
    # Under feedback, a tie between an input and the same row's outputs is the controller's.
    causal = replace(record, direct=record.direct & False) if plan.structure.feedback else record
    realisations = [Realisation.of(Moments.of(causal, 2 * horizon), causal.direct, "predictor") for horizon in horizons]

    def starts(order: int) -> list[StateSpace]:
        systems = [realisation.predictor(order) for realisation in realisations if order <= realisation.largest]
        simulated = Trial(Sections.of(plant_of(systems[-1]), causal), causal).settled().polished(6, 1e-3)
        return [*systems, uncorrected(simulated.model.system())]

    predictor = best_order((starts(n) for n in orders if n <= realisations[-1].largest), causal, 20)
    stability = _stability(predictor)
    if agreed is None or _trusted(predictor, stability, agreed, plan):
        return _from_predictor(predictor, stability)
    return Estimate(agreed.plant, "averaged")


def _trusted(predictor: Predictor, stability: Stability, agreed: Consensus, plan: Plan) -> bool:
    """Whether the likelihood's model stands, against the committee's."""
    record, held_out = predictor.record, np.sqrt(agreed.held_out).mean()
    error = np.sqrt(mean_square(record.x - free_run(stabilised(predictor.plant), record).outputs)).mean()
    LOG.append((predictor, stability, agreed, error, held_out))
    if stability != "stable":
        settles = (1 - agreed.plant.spectral_radius()) * len(record) > 1
        return predictor.adequate or held_out > 0.6 or not settles or stability == "unstable"
    if not predictor.adequate or predictor.plant.spectral_radius() >= 1:
        return False
    return plan.structure.feedback or (predictor.order <= agreed.needed and error <= held_out + 1e-6)


def _from_predictor(predictor: Predictor, stability: Stability) -> Estimate:
    plant = predictor.plant
    if stability == "stable" and plant.spectral_radius() >= 1:
        plant = free_run(stabilised(plant), predictor.record, refit_offset=True).system
    return Estimate(plant, "prediction_error", stability, predictor)


def _lingers(plant: StateSpace, rows: int) -> bool:
    """Whether a pulse still shows after a tenth of the record. A drifting disturbance alone does not do that."""
    if plant.spectral_radius() < 1 - 20 / rows:
        return False
    with np.errstate(all="ignore"):
        size = np.linalg.norm(plant.markov(max(rows // 8, 8)), axis=(1, 2))
    return not size[3 * len(size) // 4 :].max() < 0.2 * size[: len(size) // 4].max()


def _stability(predictor: Predictor) -> Stability:
    plant, rows = predictor.plant, len(predictor.record)
    if not _lingers(plant, rows):
        return "stable"
    growth = plant.spectral_radius() - 1
    deviation = 5 / rows
    if can_polish(predictor.record, predictor.order):
        spread = Spread.of(predictor.trial, np.random.default_rng(0)).mapped(plant_of)
        deviation = max(float(spread.errors(StateSpace.spectral_radius).std()), 1e-7)
    if growth > max(_UNIT_ROOT * deviation, 1 / rows):
        return "unstable"
    return "stable" if growth < -_UNIT_ROOT * deviation else "integrating"
