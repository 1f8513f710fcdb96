"""Free runs of a fit's whole model, and its linearisation.

A run starts at rest under its first input. Measured rows move that start to the most probable state, under a wide
prior about rest.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import block_diag, qr

from infoloop.arrays import Array
from infoloop.batch.nonlinear.blocks import Integrator
from infoloop.batch.nonlinear.chain import TRUNK, Chain
from infoloop.batch.nonlinear.model import NonlinearModel
from infoloop.batch.nonlinear.result import Simulation
from infoloop.batch.nonlinear.trial import Stretch, Trial
from infoloop.batch.numerics.marquardt import minimise
from infoloop.notices import DataError, Notice
from infoloop.systems.state_space import StateSpace, powers

MAX_SIMULATED_VALUES = 20_000_000
MAX_START_ROWS = 2000
_OPENING_ROWS = 20
# A run may pass the log's range by this share of it without a warning.
_LEEWAY = 0.02


def simulate(
    linear: StateSpace,
    model: NonlinearModel | None,
    u: Any,
    x: Any,
    output_names: Sequence[str],
    input_names: Sequence[str],
) -> Simulation:
    """Outputs for inputs `u` (T, Du). `x` is None, or the first few measured rows, with NaN where one is missing.

    Raises:
        DataError: A table is malformed or too large, or an unstable plant's run overflows.
    """
    u = _table(u, "u", input_names)
    x = np.empty((0, len(output_names))) if x is None else _table(x, "x", output_names)
    if np.isnan(u).any():
        raise DataError("bad_value", f"u is missing in row {np.isnan(u).any(axis=1).argmax()}: a run needs every input")
    if not len(u) or len(x) > len(u):
        raise DataError("bad_shape", f"u has {len(u)} rows and x has {len(x)}: give u for every row of the run")
    if len(u) > (most := MAX_SIMULATED_VALUES // (len(input_names) + len(output_names))):
        raise DataError("too_large", f"u has {len(u)} rows, and a run of this model may have {most}")
    x = x[:MAX_START_ROWS]
    with np.errstate(all="ignore"):
        outputs = linear.simulate(u, _linear_start(linear, u[: max(len(x), 1)], x))
        for each in model.outputs if model else ():
            assert model is not None
            measured = (x[:, each.output] - each.level) / each.spread
            run = free_run(each.chain, model.standardise(u), measured, each.noise)
            outputs[:, each.output] = each.level + each.spread * run
    if not (finite := np.isfinite(outputs).all(axis=1)).all():
        raise DataError("diverged", f"the plant is unstable, and its free run overflows at row {finite.argmin()}")
    return Simulation(outputs, tuple(_excursions(model, u, outputs, output_names, input_names)) if model else ())


def free_run(chain: Chain, u: Array, x: Array, noise: float) -> Array:
    """A chain's output, from the start that the first rows `x` suggest."""
    return chain.run(u, initial_state(chain, u, x, noise))[-1][1]


def initial_state(chain: Chain, u: Array, x: Array, noise: float) -> Array:
    """The state is fitted to the opening rows first, over which the output is nearly linear in it."""
    state, known = chain.settled(u[0])[0], np.flatnonzero(np.isfinite(x[:MAX_START_ROWS]))
    if not (len(state) and len(known)):
        return state
    # Friction and saturation hide a state from its gradient, so the search starts to either side of rest too.
    shifts, precision = [np.full(len(state), shift) for shift in (0.0, -0.5, 0.5)], _precision(chain)
    for rows in sorted({known[:count][-1] + 1 for count in (_OPENING_ROWS, len(known))}):
        rest = Trial(chain, (Stretch(u[:rows], x[:rows]),), state[None])
        starts = (minimise(_Start(rest, precision, noise, shift), 30, 1e-3)[0] for shift in shifts)
        shifts = [min(starts, key=lambda each: each.cost).shift]
    return state + shifts[0]


def linearise(linear: StateSpace, model: NonlinearModel | None, u: Any, input_names: Sequence[str]) -> StateSpace:
    """The model for small changes about the steady state of inputs `u` (Du,), which its offsets hold.

    Backlash counts as taken up. A dead band, a saturation or friction that holds the plant there gives a gain of 0.
    """
    level = _table(np.reshape(u, (1, -1)), "u", input_names)[0]
    if np.isnan(level).any():
        raise DataError("bad_value", "an operating point needs every input")
    gain = linear.gain()
    steady = linear.output_offset + (0.0 if gain is None else gain @ (level - linear.input_offset))
    if model is None:
        return linear if gain is None else replace(linear, input_offset=level, output_offset=steady)
    bent = [each.output for each in model.outputs]
    straight = np.diag([float(output not in bent) for output in range(len(steady))])
    parts = [(linear.A, linear.B, straight @ linear.C, straight @ linear.D)] if straight.any() else []
    for each in model.outputs:
        chain = each.chain
        signals = chain.settled(model.standardise(level))[1]
        steady[each.output] = each.level + each.spread * signals[-1][1]
        A, B, C, D = _tangent(chain, signals)
        into = np.eye(len(level))[list(model.inputs)] / np.array(model.spread)[:, None]
        out = each.spread * np.eye(len(steady))[:, [each.output]]
        parts.append((A, B @ into, out @ C, out @ D @ into))
    As, Bs, Cs, Ds = zip(*parts, strict=True)
    return StateSpace(block_diag(*As), np.vstack(Bs), np.hstack(Cs), np.sum(Ds, axis=0), level, steady)


@dataclass(frozen=True)
class _Start:
    """A state, as its shift from rest, and twice the negative logarithm of its posterior density."""

    rest: Trial
    precision: Array
    noise: float
    shift: Array

    @cached_property
    def trial(self) -> Trial:
        return replace(self.rest, starts=self.rest.starts + self.shift)

    @cached_property
    def cost(self) -> float:
        errors = self.trial.errors[0] / self.noise
        return float(errors @ errors + self.shift @ self.precision @ self.shift)

    @property
    def derivatives(self) -> tuple[Array, Array]:
        slopes = self.trial.jacobian(0)[:, self.rest.chain.columns[1]] / self.noise
        gradient = self.trial.errors[0] @ slopes / self.noise + self.precision @ self.shift
        return 2 * gradient, 2 * (slopes.T @ slopes + self.precision)

    def moved(self, step: Array) -> "_Start":
        return replace(self, shift=self.shift + step)


def _precision(chain: Chain) -> Array:
    """A block's past outputs may share any level, but differ among themselves only as fast as the block can move."""
    parts = []
    for block in (block for block in chain.blocks if block.states):
        pace = np.clip(abs(block.tangent(0.0, 0.0)[1].sum()), 1e-8, 1.0)
        parts.append(np.linalg.inv((1e8 if isinstance(block, Integrator) else 1.0) + pace * np.eye(block.states)))
    return block_diag(*parts)


def _tangent(chain: Chain, signals: list[tuple[float, float]]) -> tuple[Array, Array, Array, Array]:
    """The observer form of the chain's transfer functions."""
    numerators, a = {lane: np.ones(1) for lane in chain.lanes}, np.ones(1)
    for block, lane, steady in zip(chain.blocks, chain.lanes, signals, strict=True):
        top, bottom = block.tangent(*steady)
        numerators[lane], a = np.convolve(numerators[lane], top), np.convolve(a, bottom)
    shared = numerators.pop(TRUNK) / a[0]
    rows = [a / a[0], *(np.convolve(top, shared) for top in numerators.values())]
    order = max(2, *map(len, rows)) - 1
    table = np.column_stack([np.pad(row, (0, order + 1 - len(row))) for row in rows])
    A = np.eye(order, k=1)
    A[:, 0] = -table[1:, 0]
    return A, table[1:, 1:] - table[1:, :1] * table[:1, 1:], np.eye(1, order), table[:1, 1:]


def _linear_start(system: StateSpace, u: Array, x: Array) -> Array:
    """The prior is the spread of the states under white inputs, and each output's noise is a small share of its own."""
    push = system.B @ (u[0] - system.input_offset)
    rest = np.linalg.lstsq(np.eye(system.order) - system.A, push, 1e-10)[0] if system.order else push
    known = ~np.isnan(x)
    if not (system.order and known.any()):
        return rest
    reach = powers(system.A, system.B, 2 * system.order + 50)
    reach = reach / np.abs(reach).max(axis=(0, 1)).clip(1e-300)
    if not np.isfinite(reach).all():
        return rest
    root = qr(reach.mT.reshape(-1, system.order), mode="r")[0][: system.order].T
    scale = np.linalg.norm(system.C @ root, axis=1).clip(1e-300)
    seen = (powers(system.A.T, system.C.T, len(x)).mT @ root / scale[:, None])[known]
    left = ((x - system.simulate(u, rest)) / scale)[known]
    if not (np.isfinite(seen).all() and np.isfinite(left).all()):
        return rest
    return rest + root @ _ridge(seen, left)


def _ridge(matrix: Array, target: Array) -> Array:
    """Ridge regression, with the weight of the greatest marginal likelihood."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    if not values[0] > 0:
        return np.zeros(matrix.shape[1])
    along = target @ left
    across = np.sum((target - left @ along) ** 2)
    ridges = values[0] ** 2 * np.logspace(-18, 0 if len(target) > 2 * len(values) else -6, 37)[:, None]
    shrink = ridges / (values**2 + ridges)
    cost = len(target) * np.log(across + shrink @ along**2 + 1e-300) - np.log(shrink).sum(axis=1)
    return (along * values / (values**2 + ridges[cost.argmin()])) @ right


def _table(values: Any, letter: str, names: Sequence[str]) -> Array:
    try:
        table = np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError):
        raise DataError("bad_value", f"{letter} must be rows of numbers, all of one length") from None
    if table.ndim == 1 and (len(names) == 1 or not table.size):
        table = table.reshape(-1, len(names))
    if table.ndim != 2 or table.shape[1] != len(names):
        raise DataError(
            "bad_shape", f"{letter} has the shape {table.shape}, and needs a column for each of {', '.join(names)}"
        )
    if (np.abs(table) > 1e100).any():
        raise DataError("bad_value", f"{letter} has a value that is infinite, or beyond 1e100")
    return table


def _excursions(
    model: NonlinearModel, u: Array, x: Array, output_names: Sequence[str], input_names: Sequence[str]
) -> Iterator[Notice]:
    ranges = [
        (input_names[j], u[:, j], low, high) for j, low, high in zip(model.inputs, model.low, model.high, strict=True)
    ]
    ranges += [
        (output_names[each.output], x[:, each.output], each.low, each.high)
        for each in model.outputs
        if not each.chain.integrates
    ]
    for name, values, low, high in ranges:
        if (outside := np.abs(values - (low + high) / 2) > (0.5 + _LEEWAY) * (high - low)).any():
            yield Notice(
                "extrapolation",
                f"{name!r} leaves the range of the log, {low:.6g} to {high:.6g}, first at row {outside.argmax()}: "
                "the nonlinear elements are not known there",
            )
