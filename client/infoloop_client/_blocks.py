"""A fit's nonlinear model as difference equations, one step at a time, for python-control."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from infoloop_client._values import Array

Numbers = Mapping[str, Any]
Step = Callable[[float, Array], tuple[float, Array]]
"""From a block's input and memory (the newest value first) to its output and its next memory."""


class Equations:
    """The whole model. Its state is that of `state_space` if an output needs it, then each block's memory."""

    def __init__(self, linear: Any, model: Any) -> None:
        self._linear, self._model, self._outputs = linear, model, model.outputs if model else ()
        self._chains = [
            [(block.branch, *_block(block.kind, _numbers(block))) for block in output.blocks]
            for output in self._outputs
        ]
        self._order = len(linear.A) if len(self._outputs) < len(linear.C) else 0
        self.size = self._order + sum(size for chain in self._chains for _, size, _ in chain)

    def step(self, state: Array, u: Array) -> tuple[Array, Array]:
        """The next state, and the outputs of this row."""
        linear, model, at = self._linear, self._model, self._order
        change, following = u - linear.input_offset, np.empty(self.size)
        x = linear.C[:, :at] @ state[:at] + linear.D @ change + linear.output_offset
        following[:at] = linear.A[:at, :at] @ state[:at] + linear.B[:at] @ change
        for output, chain in zip(self._outputs, self._chains, strict=True):
            branches, trunk = (u[list(model.inputs)] - model.level) / model.spread, None
            for branch, size, advance in chain:
                memory, at = slice(at, at + size), at + size
                if branch is None:
                    trunk, following[memory] = advance(branches.sum() if trunk is None else trunk, state[memory])
                else:
                    branches[branch], following[memory] = advance(branches[branch], state[memory])
            x[output.output] = output.level + output.spread * trunk
        return following, x


def _numbers(block: Any) -> Numbers:
    return {name: np.array(values) for name, values in getattr(block.numbers, "__dict__", block.numbers).items()}


def _block(kind: str, n: Numbers) -> tuple[int, Step]:
    """The size of a block's memory, and its step."""
    if kind == "numerator":
        taps = np.pad(n["b"], (int(n["delay"][0]), 0))
        return len(taps) - 1, lambda v, past: (taps @ (seen := np.append(v, past)), seen[:-1])
    rules: dict[str, Callable[[float, Array], float]] = {
        "offset": lambda v, _: v + n["offset"][0],
        "curve": lambda v, _: v + _spline(n, v)[0],
        "dead_band": lambda v, _: v - np.clip(v, *n["edges"]),
        "saturation": lambda v, _: np.clip(v, *n["edges"]),
        "backlash": lambda v, y: np.clip(y[0], v - n["slack"][0], v + n["slack"][0]),
        "integrator": lambda v, y: y[0] + v,
        "denominator": lambda v, y: v - n["a"] @ y,
        "limit": lambda v, y: np.clip(n["pole"][0] * y[0] + v, *n["edges"]),
        "feedback": lambda v, y: _feedback(n, v, y),
        "friction": lambda v, y: _friction(n, v, y[0]),
    }
    size = max(len(n.get("a", ())), len(n.get("g", ())) - 1, kind in ("backlash", "integrator", "limit", "friction"))
    return int(size), lambda v, past: (y := rules[kind](v, past), np.append(y, past)[:-1])


def _spline(n: Numbers, z: float) -> tuple[float, float]:
    """A cubic B-spline and its slope. Past half a piece beyond its span it goes straight for a span, and then flat."""
    points, (low, high) = n["points"], n["span"]
    pieces = len(points) - 3
    free = (z - low) * pieces / (high - low)
    place = np.clip(free, -0.5, pieces + 0.5)
    index = int(np.clip(place, 0, pieces - 1))
    cubic = np.array([[-1, 3, -3, 1], [3, -6, 3, 0], [-3, 0, 3, 0], [1, 4, 1, 0]]) @ points[index : index + 4] / 6
    value, slope = np.polyval(cubic, place - index), np.polyval(np.polyder(cubic), place - index)
    beyond = np.clip(free - place, -pieces, pieces)
    return value + slope * beyond, slope * pieces / (high - low) * (abs(beyond) < pieces)


def _feedback(n: Numbers, v: float, past: Array) -> float:
    a, g = n["a"], n["g"]
    y = known = v - a @ past[: len(a)] + sum(tap * _spline(n, old)[0] for tap, old in zip(g[1:], past, strict=False))
    for _ in range(2):
        f, slope = _spline(n, y)
        y -= (y - known - g[0] * f) / max(1 - g[0] * slope, 0.5)
    return y


def _friction(n: Numbers, v: float, speed: float) -> float:
    drive, level = v + (_spline(n, speed)[0] if "points" in n else 0.0), n["coulomb"][0]
    free = n["pole"][0] * speed + drive - level * np.sign(speed)
    if free * speed > 0:
        return free
    return 0.0 if abs(drive) <= n["breakaway"][0] else free / (free - speed) * (drive - level * np.sign(drive))
