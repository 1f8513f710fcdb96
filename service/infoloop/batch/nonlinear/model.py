"""The nonlinear model as plain data, as results and exported files hold it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.nonlinear import blocks
from infoloop.batch.nonlinear.blocks import Block, Curve
from infoloop.batch.nonlinear.chain import TRUNK, Chain

Numbers = tuple[float, ...]

_MOST_BLOCKS, _MOST_NUMBERS, _LONGEST_DELAY = 100, 50, 2000


@dataclass(frozen=True)
class StoredBlock:
    """A block of a chain."""

    kind: str
    branch: int | None
    """Its input's place in `NonlinearModel.inputs`, or None after the branches have been summed."""
    numbers: dict[str, Numbers]


@dataclass(frozen=True)
class OutputModel:
    """The chain of blocks that gives `(x - level) / spread` for one output."""

    output: int
    level: float
    spread: float
    low: float
    high: float
    """With `low`, the range of the log."""
    noise: float
    """The deviation of the sensor's noise, over `spread`."""
    blocks: tuple[StoredBlock, ...]

    @property
    def chain(self) -> Chain:
        lanes = tuple(TRUNK if each.branch is None else each.branch for each in self.blocks)
        return Chain(tuple(_built(each.kind, each.numbers) for each in self.blocks), lanes)


@dataclass(frozen=True)
class NonlinearModel:
    """The outputs that have nonlinear elements. Their branches take `(u[inputs] - level) / spread`."""

    inputs: tuple[int, ...]
    level: Numbers
    spread: Numbers
    low: Numbers
    high: Numbers
    """With `low`, the range of those inputs in the log."""
    outputs: tuple[OutputModel, ...]

    def standardise(self, u: Array) -> Array:
        return (u[..., self.inputs] - self.level) / self.spread

    def is_well_formed(self, outputs: int, inputs: int) -> bool:
        """Whether a model that a user hands in can be run, for a plant with so many channels."""
        count, places = len(self.inputs), [each.output for each in self.outputs]
        if not (count and places) or {*map(len, (self.level, self.spread, self.low, self.high))} != {count}:
            return False
        if not (_distinct(self.inputs, inputs) and _distinct(places, outputs) and min(self.spread) > 0):
            return False
        return all(_is_well_formed(each, count) for each in self.outputs)


def stored(chain: Chain) -> tuple[StoredBlock, ...]:
    parts = ((*_named(block), lane) for block, lane in zip(chain.blocks, chain.lanes, strict=True))
    return tuple(
        StoredBlock(
            kind,
            None if lane == TRUNK else lane,
            {name: tuple(map(float, np.atleast_1d(values))) for name, values in numbers.items()},
        )
        for kind, numbers, lane in parts
    )


def _named(block: Block) -> tuple[str, dict[str, Any]]:
    def spline(curve: Curve | None, gain: float = 1.0) -> dict[str, Any]:
        return {"points": gain * curve.points, "span": (curve.low, curve.high)} if curve else {}

    theta = block.theta
    match block:
        case blocks.Offset():
            return "offset", {"offset": theta}
        case blocks.Numerator():
            return "numerator", {"b": theta, "delay": block.delay}
        case blocks.Denominator():
            return "denominator", {"a": theta}
        case blocks.Curve():
            return "curve", spline(block)
        case blocks.Feedback():
            return "feedback", {"a": block.a, "g": block.g} | spline(block.curve)
        case blocks.DeadBand():
            return "dead_band", {"edges": theta}
        case blocks.Saturation():
            return "saturation", {"edges": theta}
        case blocks.Limit():
            return "limit", {"pole": theta[0], "edges": theta[1:]}
        case blocks.Backlash():
            return "backlash", {"slack": theta}
        case blocks.Friction():
            levels = {"pole": theta[0], "coulomb": theta[1], "breakaway": theta[1] * block.breakaway}
            return "friction", levels | spline(block.curve, block.tap)
    assert isinstance(block, blocks.Integrator)
    return "integrator", {}


def _built(kind: str, numbers: Mapping[str, Numbers]) -> Block:
    """Raises `KeyError` or `ValueError` where the numbers are not those of the kind."""

    def get(name: str, size: int = -1) -> Array:
        return np.array(numbers[name], dtype=np.float64).reshape(size)

    def spline() -> Curve:
        return Curve.through(get("points"), *get("span", 2))

    match kind:
        case "offset":
            return blocks.Offset(get("offset", 1))
        case "numerator" if 0 <= get("delay", 1)[0] <= _LONGEST_DELAY and len(get("b")):
            return blocks.Numerator(get("b"), int(get("delay")[0]))
        case "denominator":
            return blocks.Denominator(get("a"))
        case "integrator":
            return blocks.Integrator()
        case "curve":
            return spline()
        case "feedback" if len(get("a")) and len(get("g")) > 1:
            return blocks.Feedback.of(get("a"), spline(), get("g"))
        case "dead_band":
            return blocks.DeadBand(get("edges", 2))
        case "saturation":
            return blocks.Saturation(get("edges", 2))
        case "limit":
            return blocks.Limit(np.append(get("pole", 1), get("edges", 2)))
        case "backlash":
            return blocks.Backlash(get("slack", 1))
        case "friction" if get("coulomb", 1)[0] > 0:
            theta, ratio = np.append(get("pole", 1), get("coulomb")), get("breakaway", 1)[0] / get("coulomb")[0]
            if "points" not in numbers:
                return blocks.Friction(theta, ratio)
            curve = spline()
            return blocks.Friction(np.append(theta, curve.theta), ratio, curve.low, curve.high)
    raise ValueError(f"not a block: {kind}")


def _is_well_formed(model: OutputModel, inputs: int) -> bool:
    lists = [values for block in model.blocks for values in block.numbers.values()]
    if not 1 < len(model.blocks) <= _MOST_BLOCKS or not (model.noise > 0 and model.spread > 0):
        return False
    if any(len(values) > _MOST_NUMBERS or not np.all(np.abs(values) < 1e100) for values in lists):
        return False
    try:
        chain = model.chain
    except (KeyError, ValueError):
        return False
    places = [inputs if lane == TRUNK else lane for lane in chain.lanes]
    ordered = places == sorted(places) and {*chain.lanes} == {*range(inputs), TRUNK}
    return ordered and all(block.admissible for block in chain.blocks)


def _distinct(places: Any, count: int) -> bool:
    return len({*places} & {*range(count)}) == len(places)
