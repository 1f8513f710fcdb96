"""A chain's nonlinear blocks as an engineer reads them: named, in the user's units, with intervals and a graph."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from infoloop.arrays import Array
from infoloop.batch.nonlinear.blocks import (
    FAR,
    Backlash,
    Curve,
    DeadBand,
    Feedback,
    Friction,
    Integrator,
    Limit,
    Saturation,
)
from infoloop.batch.nonlinear.chain import TRUNK, Chain
from infoloop.batch.nonlinear.moves import BREAKAWAYS, breakaway_costs
from infoloop.batch.nonlinear.result import Element, ElementKind, Graph, Parameter
from infoloop.batch.nonlinear.trial import FOLDS, Trial

_POINTS = 101
# The folds' steps are shortened by this factor, to stay where the readings are linear in the parameters.
_SHORT = 1e-4
# A breakaway level is ruled out if it raises the squared error by this share.
_RULED_OUT = 0.04
_NO_STATE = np.empty(0)


@dataclass(frozen=True)
class Channel:
    """`value = level + spread * signal`, for the user's channel at `index`."""

    index: int
    name: str
    level: float
    spread: float

    def value(self, signal: Array) -> Array:
        return self.level + self.spread * signal


@dataclass(frozen=True)
class _Reading:
    kind: ElementKind
    labels: tuple[str, str]
    x: Array
    y: Array
    parameters: dict[str, float]

    @property
    def numbers(self) -> Array:
        return np.append(self.y, list(self.parameters.values()))


@dataclass(frozen=True)
class Reader:
    """The channels at the two ends of a chain."""

    inputs: tuple[Channel, ...]
    output: Channel
    sample_time: float | None

    def elements(self, trial: Trial) -> Iterator[Element]:
        """Intervals are those of the block jackknife, so they hold for coloured noise."""
        chain, steps = trial.chain, trial.folds[1]
        others = [chain.with_theta(chain.theta + _SHORT * step) for step in steps]
        for index, (block, lane) in enumerate(zip(chain.blocks, chain.lanes, strict=True)):
            if not block.nonlinear:
                continue
            signal = trial.entering(index + isinstance(block, Feedback | Friction | Limit))
            grid = np.linspace(signal.min(), signal.max(), _POINTS)
            reading = self._read(chain, index, grid)
            scatter = np.std([self._read(other, index, grid).numbers for other in others], axis=0) / _SHORT
            margins = stdtrit(FOLDS - 1, 0.975) * np.sqrt(FOLDS - 1) * scatter
            band, margins = margins[: len(reading.y)], margins[len(reading.y) :]
            parameters = [
                Parameter(name, float(value), float(value - margin), float(value + margin))
                for (name, value), margin in zip(reading.parameters.items(), margins, strict=True)
            ]
            if isinstance(block, Friction):
                parameters.insert(1, _breakaway(trial, index, block, parameters[0]))
            graph = Graph(*reading.labels, reading.x, reading.y, reading.y - band, reading.y + band)
            acts_on = None if lane == TRUNK else self.inputs[lane].index
            yield Element(reading.kind, self.output.index, acts_on, tuple(parameters), graph)

    def _read(self, chain: Chain, index: int, grid: Array) -> _Reading:
        block, on_input = chain.blocks[index], chain.lanes[index] != TRUNK
        if isinstance(block, Feedback | Friction):
            return self._balance(chain, index, grid, block)
        if isinstance(block, Limit):
            return self._limit(chain, index, grid, block)
        channel = self._on_branch(chain, index) if on_input else self._on_trunk(chain, index)
        inner = not on_input and any(each.states for each in chain.blocks[index:])
        labels = channel.name, f"effective {channel.name}"
        if not on_input:
            labels = ("signal in", "signal out") if inner else (f"{channel.name} before the sensor", channel.name)
        if isinstance(block, Backlash):
            loop = np.append(grid, grid[::-1])
            y = channel.value(block.run(loop, grid[-1:]))
            return _Reading("backlash", labels, channel.value(loop), y, {"width": 2 * block.theta[0] * channel.spread})
        x, y = channel.value(grid), channel.value(block.run(grid, _NO_STATE))
        if isinstance(block, DeadBand | Saturation):
            edges = _edges(channel, block.theta)
            if isinstance(block, DeadBand):
                return _Reading("dead_band", labels, x, y - channel.level, edges)
            return _Reading("saturation", labels, x, y, edges)
        assert isinstance(block, Curve)
        return _Reading(
            "input_curve" if on_input else "inner_curve" if inner else "sensor_curve", labels, x, y, _slopes(x, y)
        )

    def _limit(self, chain: Chain, index: int, grid: Array, block: Limit) -> _Reading:
        channel, limits = self._on_trunk(chain, index), block.theta[1:]
        grid = grid.mean() + 1.2 * (grid - grid.mean())
        name = "signal" if any(each.states for each in chain.blocks[index + 1 :]) else channel.name
        x, y = channel.value(grid), channel.value(grid.clip(*limits))
        return _Reading("state_limit", (f"{name} without the limit", name), x, y, _edges(channel, limits))

    def _balance(self, chain: Chain, index: int, y: Array, block: Feedback | Friction) -> _Reading:
        """The steady input that holds each y: a spring's force, a tank's outflow, or a motor's friction."""
        channel, drive, bias = self._on_trunk(chain, index), Channel(0, "signal in", 0.0, 1.0), 0.0
        if not any(each.states for each in chain.blocks[chain.core : index]):
            gains = {end: chain.blocks[end].theta.sum() for end in chain.ends()}
            end = max(gains, key=lambda end: abs(gains[end]))
            source = self._on_branch(chain, end)
            drive = Channel(0, f"steady {source.name}", source.level, source.spread / gains[end])
            bias = sum(each.theta[0] for each in chain.blocks[chain.core : index])
        x, labels = channel.value(y), (channel.name, drive.name)
        if isinstance(block, Feedback):
            held = drive.value((1 + block.a.sum()) * y - block.g.sum() * block.curve.bend(y)[0] - bias)
            return _Reading("feedback_curve", labels, x, held, _slopes(x, held))
        (pole, level), held = block.theta[:2], drive.value(block.drag(y)[0] - bias)
        bias -= block.drag(np.zeros(1))[0][0]
        parameters = {
            "coulomb": abs(level * drive.spread),
            "viscous": abs((1 - pole) * drive.spread / channel.spread),
            "offset": drive.level - drive.spread * bias,
        }
        return _Reading("friction", labels, x, held, parameters)

    def _on_branch(self, chain: Chain, index: int) -> Channel:
        """The signal that enters a block, in its input's units. After a dead band, it counts from the band's edge."""
        channel, first = self.inputs[chain.lanes[index]], chain.lanes.index(chain.lanes[index])
        shifted = any(isinstance(block, DeadBand) for block in chain.blocks[first:index])
        return Channel(channel.index, channel.name, 0.0, channel.spread) if shifted else channel

    def _on_trunk(self, chain: Chain, index: int) -> Channel:
        """The signal that leaves a block, in the units of the output that it leads to, or of that output's rate."""
        output, gain, later = self.output, 1.0, chain.blocks[index + 1 :]
        for block in later:
            if not isinstance(block, Integrator | Curve | Saturation):
                b, a = block.tangent(0.0, 0.0)
                gain *= (1.0 if block.nonlinear else b.sum()) / a.sum()
        if any(isinstance(block, Integrator) for block in later):
            return Channel(output.index, f"rate of {output.name}", 0.0, gain * output.spread / (self.sample_time or 1))
        return Channel(output.index, output.name, output.value(later[-1].theta)[0], gain * output.spread)


def _edges(channel: Channel, edges: Array) -> dict[str, float]:
    """Those that the data show."""
    sides = sorted(zip(channel.value(edges), np.abs(edges) < FAR / 2, strict=True))
    return {name: edge for name, (edge, reached) in zip(("low", "high"), sides, strict=True) if reached}


def _slopes(x: Array, y: Array) -> dict[str, float]:
    """Over the lowest tenth of the range, the middle one and the highest."""
    x, y = (x, y) if x[0] < x[-1] else (x[::-1], y[::-1])
    firsts = {"slope_low": 0, "slope_middle": 45, "slope_high": 90}
    return {name: (y[k + 10] - y[k]) / (x[k + 10] - x[k]) for name, k in firsts.items()}


def _breakaway(trial: Trial, index: int, block: Friction, coulomb: Parameter) -> Parameter:
    allowed = np.append(BREAKAWAYS[breakaway_costs(trial, index, block) <= trial.cost + _RULED_OUT], block.breakaway)
    step = BREAKAWAYS[1] - BREAKAWAYS[0]
    lower, upper = max(allowed.min() - step, 1.0) * coulomb.lower, (allowed.max() + step) * coulomb.upper
    return Parameter("breakaway", block.breakaway * coulomb.value, float(lower), float(upper))
