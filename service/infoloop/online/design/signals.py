"""Test signals that do not depend on the plant. Each is a function of the seed and the step alone."""

from functools import cache

import numpy as np

from infoloop.arrays import Array
from infoloop.online.spec import SessionSpec

# Gaussian signals reach 1 at this many standard deviations, and are cut there.
GAUSSIAN_PEAK = 3.5
_BLOCK = 256


class Signals:
    """Signals between -1 and 1, with a column for each input. They are computed a block of steps at a time."""

    def __init__(self, spec: SessionSpec) -> None:
        self._seed, self._inputs, self._period = spec.seed, len(spec.inputs), spec.design.period
        self._blocks: dict[str, tuple[int, Array]] = {}

    def at(self, kind: str, t: int) -> Array:
        """One row of `uniform`, `binary`, `probe`, `gaussian`, `prbs`, `multisine` or `chirp`."""
        number, row = divmod(t, _BLOCK)
        held = self._blocks.get(kind)
        if held is None or held[0] != number:
            held = self._blocks[kind] = number, self._block(kind, number)
        return held[1][row]

    def _block(self, kind: str, number: int) -> Array:
        rng, shape = np.random.default_rng([self._seed, number, *kind.encode()]), (_BLOCK, self._inputs)
        t, channel = number * _BLOCK + np.arange(_BLOCK)[:, None], np.arange(self._inputs)
        match kind:
            case "uniform":
                return rng.uniform(-1, 1, shape)
            case "binary":
                return rng.choice([-1.0, 1.0], shape)
            case "probe":
                # Each side is held for 10 to 25 steps, which shows slow modes. Lone flips show the fast ones.
                turns = rng.integers(10, 26, shape).cumsum(axis=0) - rng.integers(10, size=self._inputs)
                flips = (turns[:, None] <= t % _BLOCK).sum(axis=0) + (rng.random(shape) < 0.15)
                return rng.choice([-1.0, 1.0], self._inputs) * (-1.0) ** flips
            case "gaussian":
                return np.clip(rng.standard_normal(shape) / GAUSSIAN_PEAK, -1, 1)
            case "prbs":
                sequence = _maximum_length_sequence()
                start = np.random.default_rng(self._seed).integers(len(sequence))
                return sequence[(start + t + channel * (len(sequence) // self._inputs)) % len(sequence)]
            case "multisine":
                return _multisine(self._period, self._inputs)[t[:, 0] % self._period]
            case _:
                phase = (t / self._period + channel / self._inputs) % 1
                return np.sin(np.pi * self._period * phase**2 / 2)


@cache
def _maximum_length_sequence() -> Array:
    """x^15 + x^14 + 1 is primitive, so its shift register runs through every state but zero."""
    bits = [1] * 15
    while len(bits) < 2**15 - 1:
        bits.append(bits[-15] ^ bits[-14])
    return 2.0 * np.array(bits) - 1


@cache
def _multisine(period: int, inputs: int) -> Array:
    """One period of equal harmonics, dealt to the inputs in turn, with Schroeder's phases for a low peak."""
    harmonics = np.arange(1, (period + 1) // 2)
    spectrum = np.zeros((period // 2 + 1, inputs), complex)
    for channel in range(inputs):
        own = harmonics[channel::inputs]
        spectrum[own, channel] = np.exp(-1j * np.pi * np.arange(len(own)) * np.arange(1, len(own) + 1) / len(own))
    signal = np.fft.irfft(spectrum, period, axis=0)
    return signal / np.abs(signal).max(axis=0)
