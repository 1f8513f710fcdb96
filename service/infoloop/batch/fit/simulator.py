"""The model that simulates a record best, for a plant that is not quite linear.

The likelihood spends a model's freedom where the noise is least, and may explain a response away as a disturbance.
Here each model is fitted with a floor under the noise's spectrum instead: a drift still counts for little, but no band
of frequencies counts for very much (Ljung, System Identification, 1999, section 8.5).
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.noise import Noise
from infoloop.batch.fit.running import free_run, misfit, restart_misfit
from infoloop.batch.fit.search import POOR, SETTLES, SLOW, Search, driven
from infoloop.batch.fit.sections import Sections, stabilised

# The floor, as a share of the simulation error's variance.
_FLOOR = 0.1
# A model that passes the residual tests gives way only to one with this share of its error, or less.
_CLEARLY = 0.8
# A model with this share of the error shows that a response was taken for a disturbance. Friction can make an
# integrator's simulation drift, so there it takes much less.
_OUTDONE, _INTEGRATOR_OUTDONE = 0.5, 0.125
# Where simulations miss by more than this, to compare them is to compare disturbances.
_USELESS = 0.75


def better_simulator(
    search: Search, likeliest: Trial, adequate: bool, rungs: dict[int, Trial], candidates: Sequence[int]
) -> Estimate | None:
    """The best simulator, if it beats the likeliest model, which is `adequate` if it passes the residual tests."""
    record, own, integrates = search.record, likeliest.model.order, likeliest.model.layout.pinned.any()
    richer = min(max(order for order in candidates if order <= 2 * own + 2), search.realisation.largest)
    view = record.delayed(search.delay)
    rival = misfit(view.x - free_run(stabilised(search.realisation.plant(richer)), view, refit_offset=True).outputs)
    far_less = likeliest.misfit * (_INTEGRATOR_OUTDONE if integrates else _OUTDONE)
    outdone = rival < far_less
    if likeliest.rest and record.calm and not outdone:
        return None  # A few steps from rest say too little of other starts to compare the models by.
    if integrates and rival > min(likeliest.misfit, POOR):
        return None
    values = record.counts.sum() / np.clip(likeliest.misfit**2 / likeliest.variance.mean(), 1, 3)
    # A new slow mode could take up a drift, so none may be much slower than the likeliest model's. An integrator
    # gives way only to a model that settles soon, unless it is outdone.
    if integrates:
        rate, least = (SETTLES if outdone else SLOW) / len(record), min(_risk(likeliest, values), POOR)
    else:
        rate = min(0.7 * likeliest.model.slowest()[0], SLOW / len(record))
        least = min(_risk(likeliest, values) * (_CLEARLY if adequate else 1.0), _USELESS)
    if adequate and rival > least:
        return None  # Not even a richer model, from its best initial state, comes near.
    best, misses = None, 0
    for order in (order for order in candidates if order >= max(own // 2, 1)):
        if order > own and ((adequate and not outdone) or (misses := misses + 1) > 2):
            break
        for start in _starts(search, order, likeliest if order == own else rungs.get(order), 1 - rate):
            trial, variance = _floored(start, search.tolerance)
            if outdone and (integrates or (adequate and order > own)) and trial.misfit > far_less:
                continue
            if (risk := _risk(trial, values)) < least and driven(trial, variance):
                best, least, misses = (trial, variance), risk, 0
    return None if best is None else Estimate.of(*best)


def _starts(search: Search, order: int, likeliest: Trial | None, radius: float) -> Iterator[Trial]:
    white = Noise.white(search.record.x.shape[1])
    if order <= search.realisation.largest:
        model = Sections.of(search.realisation.plant(order), search.direct).within(radius)
        yield Trial(search.record, model, white, search.delay).projected()
    if likeliest is not None:
        model = Sections.of(likeliest.model.system, search.direct).within(radius)
        yield replace(likeliest, model=model, noise=white).projected()


def _floored(trial: Trial, tolerance: float) -> tuple[Trial, Array]:
    """Fit with the floor. Returns the variance of that noise's innovations too."""
    if not np.isfinite(trial.cost):
        return trial, trial.variance
    coloured = trial.with_noise(2)
    noise, variance = coloured.noise.floored(_FLOOR * trial.variance / coloured.variance)
    return replace(trial, noise=noise).polished(4, tolerance), variance * coloured.variance


def _risk(trial: Trial, values: float) -> float:
    """Akaike's final prediction error, for a simulation whose errors amount to so many independent values."""
    plant, record = trial.model.system, trial.record
    price = 1 + 2 * (plant.B.size + plant.C.size) / values
    return price * restart_misfit(plant.delayed(trial.delay), record)
