"""One output's model: a branch of blocks for each input, whose sum runs through a trunk of blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

import numpy as np

from infoloop.arrays import Array, Indices
from infoloop.batch.nonlinear.blocks import Block, Feedback, Integrator

TRUNK = -1
_SETTLING_ROWS, _SETTLING_RUNS = 4000, 100


class _Held(Integrator):
    def run(self, v: Array, before: Array) -> Array:
        return np.zeros(len(v))


_HELD = _Held()

Signals = list[tuple[Array, Array]]
"""The input and output of each block."""


@dataclass(frozen=True, eq=False)
class Chain:
    """The blocks in the order in which they run, and for each the input whose branch it is on, or `TRUNK`.

    Each branch ends in a `Numerator`, and the trunk in an `Offset`.
    """

    blocks: tuple[Block, ...]
    lanes: tuple[int, ...]

    @classmethod
    def of(cls, branches: Sequence[Sequence[Block]], trunk: Sequence[Block]) -> "Chain":
        lanes = [lane for lane, branch in enumerate(branches) for _ in branch] + [TRUNK] * len(trunk)
        return cls((*(block for branch in branches for block in branch), *trunk), tuple(lanes))

    @cached_property
    def theta(self) -> Array:
        return np.concatenate([block.theta for block in self.blocks])

    @cached_property
    def parameters(self) -> list[slice]:
        """Each block's part of `theta`."""
        return _slices([len(block.theta) for block in self.blocks])

    @cached_property
    def states(self) -> list[slice]:
        """Each block's part of a state."""
        return _slices([block.states for block in self.blocks])

    @cached_property
    def columns(self) -> tuple[Indices, Indices]:
        """Where the Jacobian holds `theta`, and where the state."""
        counts = [count for block in self.blocks for count in (len(block.theta), block.states)]
        is_state = np.repeat(np.arange(len(counts)) % 2, counts)
        return np.flatnonzero(is_state == 0), np.flatnonzero(is_state)

    @property
    def elements(self) -> int:
        return sum(block.nonlinear for block in self.blocks)

    @property
    def freedom(self) -> int:
        """The number of parameters in nonlinear elements."""
        return sum(
            each.size if isinstance(each, Feedback) else each.nonlinear * len(each.theta) for each in self.blocks
        )

    @property
    def integrates(self) -> bool:
        return any(isinstance(block, Integrator) for block in self.blocks)

    @property
    def core(self) -> int:
        """The place of the trunk's first block."""
        return self.lanes.index(TRUNK)

    def with_theta(self, theta: Array) -> "Chain":
        blocks = (block.with_theta(theta[part]) for block, part in zip(self.blocks, self.parameters, strict=True))
        return Chain(tuple(blocks), self.lanes)

    def spliced(self, start: int, stop: int, *blocks: Block) -> "Chain":
        """The chain with other blocks for those at `start:stop`, in the lane of the one at `start`."""
        lanes = (*self.lanes[:start], *[self.lanes[start]] * len(blocks), *self.lanes[stop:])
        return Chain((*self.blocks[:start], *blocks, *self.blocks[stop:]), lanes)

    def run(self, u: Array, state: Array) -> Signals:
        """The signals that inputs (T, Du) give. The last of them is the output."""
        signals: Signals = []
        for index, (block, lane) in enumerate(zip(self.blocks, self.lanes, strict=True)):
            if index and lane == self.lanes[index - 1]:
                v = signals[-1][1]
            elif lane == TRUNK:
                v = sum((signals[end][1] for end in self.ends()), np.zeros(len(u)))
            else:
                v = np.ascontiguousarray(u[:, lane])
            signals.append((v, block.run(v, state[self.states[index]])))
        return signals

    def jacobian(self, signals: Signals, state: Array) -> Array:
        """The output's slopes (T, parameters + states), by forward sensitivities."""
        jacobian, first, at = np.zeros((len(signals[0][0]), len(self.theta) + len(state))), 0, 0
        for index, (block, lane) in enumerate(zip(self.blocks, self.lanes, strict=True)):
            if lane != self.lanes[index - 1]:
                first = 0 if lane == TRUNK else at
            block.differentiate(*signals[index], state[self.states[index]], jacobian, first, at)
            at += len(block.theta) + block.states
        return jacobian

    def settled(self, u: Array) -> tuple[Array, list[tuple[float, float]]]:
        """The state, and each block's input and output, once inputs (Du,) have been held for long.

        An integrator is left at 0, and backlash in the middle of its slack.
        """
        state = np.repeat(np.append(u, 0.0)[list(self.lanes)], [block.states for block in self.blocks])
        held = np.tile(u, (_SETTLING_ROWS, 1))
        chain = Chain(tuple(_HELD if isinstance(each, Integrator) else each for each in self.blocks), self.lanes)
        for _ in range(_SETTLING_RUNS):
            signals, earlier = chain.run(held, state), state
            ends = (y[len(y) - block.states :] for block, (_, y) in zip(self.blocks, signals, strict=True))
            if np.allclose(state := np.concatenate([*ends]), earlier, rtol=0, atol=1e-10):
                break
        return state, [(v[-1], y[-1]) for v, y in signals]

    def ends(self) -> Iterator[int]:
        """The place of each branch's last block."""
        return (index for index in range(self.core) if self.lanes[index] != self.lanes[index + 1])


def _slices(sizes: list[int]) -> list[slice]:
    return [slice(stop - size, stop) for size, stop in zip(sizes, accumulate(sizes), strict=True)]
