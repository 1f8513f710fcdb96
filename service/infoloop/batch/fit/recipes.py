"""The ways to make a stable candidate model from a record."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from infoloop.batch.fit.polish import Trial
from infoloop.batch.fit.prediction_error import Predictor
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.running import free_run
from infoloop.batch.fit.stability import stabilised
from infoloop.batch.fit.subspace import Moments, Realisation, Route
from infoloop.systems.state_space import StateSpace

Finish = Literal["offset", "centred", "ridge", "simulation", "prediction"]
"""What follows the subspace step.

The offset is fitted; or the model passes through the means, which a drift disturbs less; or the regressions are
shrunk, for short records; or a few steps lower the simulation error, or the prediction error.
"""

# The ridge is worth this many rows of data.
_RIDGE_ROWS = 3.0


@dataclass(frozen=True)
class Recipe:
    """A subspace route over `horizon` rows of past, a finish, and an order."""

    route: Route
    horizon: int
    finish: Finish
    order: int = 0


def scouts(horizons: Sequence[int]) -> tuple[list[Recipe], list[Recipe]]:
    """Of the `kinds`, those to try first: one for each subspace route, and one for each way to polish."""
    middling, long = horizons[-2:][0], horizons[-1]
    plain = [Recipe("n4sid", middling, "offset"), Recipe("predictor", long, "ridge"), Recipe("cva", long, "offset")]
    return plain, [Recipe("n4sid", middling, "simulation"), Recipe("predictor", long, "prediction")]


def kinds(horizons: Sequence[int]) -> Iterator[Recipe]:
    """The recipes to try, each still without its order. `horizons` rise."""
    for horizon in horizons:
        yield Recipe("n4sid", horizon, "offset")
        yield Recipe("predictor", horizon, "ridge")
    for horizon in horizons[-2:]:
        yield Recipe("n4sid", horizon, "centred")
        yield Recipe("cva", horizon, "offset")
        yield Recipe("n4sid", horizon, "simulation")
        yield Recipe("predictor", horizon, "prediction")


class Maker:
    """Follows recipes on one record, and shares the work that they have in common."""

    def __init__(self, record: Record, moments: Mapping[int, Moments]) -> None:
        self._record, self._moments = record, moments
        self._realisations: dict[tuple[Route, int, bool], Realisation] = {}

    def make(self, recipe: Recipe) -> StateSpace | None:
        """The recipe's model, or None if its horizon is too short for its order."""
        record, realisation = self._record, self._realisation(recipe)
        if recipe.order > realisation.largest:
            return None
        if recipe.finish == "simulation":
            return Trial.start(realisation.plant(recipe.order), record).polished(10, 1e-3).model.system()
        if recipe.finish == "prediction":
            system = Predictor.start(realisation.predictor(recipe.order), record).polished(4, 1e-3).plant
        else:
            system = realisation.plant(recipe.order)
        system = replace(stabilised(system), input_offset=record.u.mean(0), output_offset=record.filled.mean(0))
        return system if recipe.finish == "centred" else free_run(system, record, refit_offset=True).system

    def _realisation(self, recipe: Recipe) -> Realisation:
        key = recipe.route, recipe.horizon, recipe.finish == "ridge"
        if key not in self._realisations:
            moments = self._moments[recipe.horizon]
            moments = moments.blurred(_RIDGE_ROWS / max(moments.count, 1)) if recipe.finish == "ridge" else moments
            self._realisations[key] = Realisation.of(moments, self._record.direct, recipe.route)
        return self._realisations[key]
