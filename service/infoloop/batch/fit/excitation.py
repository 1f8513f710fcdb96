"""Inputs that cannot determine a model, however long the record."""

from collections.abc import Iterator, Sequence
from itertools import compress

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.sizes import SEARCH_ROWS
from infoloop.batch.fit.subspace import Moments, regress
from infoloop.notices import Notice

_LAGS = 3
_COPIED = 1e-3
# A quiet plant with feedthrough also ties an input to the same row's outputs, so there the tie must be almost exact.
_COPIED_WITHIN_A_ROW = 1e-6
# The share of an input's power that may lie beside its one, two or three strongest frequencies.
_BESIDE_TONES = (5e-3, 5e-4, 1e-4)


def excitation_notices(problem: Problem, order: int) -> tuple[Notice, ...]:
    """Name inputs that are a few sines, that follow the other inputs, or that follow the outputs."""
    record, names = (
        problem.undelayed.excerpt(SEARCH_ROWS),
        list(compress(problem.series.input_names, problem.inputs.kept)),
    )
    messages = [*_few_tones(record, names, order), *_dependent(record, names, problem.options.feedthrough)]
    return tuple(Notice("poor_excitation", message) for message in messages)


def _few_tones(record: Record, names: Sequence[str], order: int) -> Iterator[str]:
    """A sine fixes two numbers of a model, so n states need n sines; and one sine cannot show that n is 1."""
    if len(record) < 64:
        return
    taper = np.hanning(len(record))
    power = np.abs(np.fft.rfft((record.u - taper @ record.u / taper.sum()).T * taper)) ** 2
    for name, spectrum in zip(names, power, strict=True):
        total = spectrum.sum()
        for tones in range(1, int(np.clip(order, 1, len(_BESIDE_TONES))) + 1):
            peak = int(spectrum.argmax())
            spectrum[max(peak - 2, 0) : peak + 3] = 0.0  # the taper's main lobe
            if spectrum.sum() < total * _BESIDE_TONES[tones - 1]:
                what = "one frequency" if tones == 1 else f"{tones} frequencies"
                yield (
                    f"input {name!r} has only {what}, and the model is a guess at every other: "
                    "use steps, a sweep or a random binary signal"
                )
                break


def _dependent(record: Record, names: Sequence[str], feedthrough: bool | None) -> Iterator[str]:
    inputs, channels = record.u.shape[1], record.u.shape[1] + record.x.shape[1]
    length = 4 * _LAGS + 1
    if len(record.windows(length)) < 4 * length * inputs + 4 * _LAGS * channels:
        length = 2
    if len(record.windows(length)) < 4 * channels:
        return
    covariance = Moments.of(record, length).covariance
    lag, channel = length - 1 - np.arange(len(covariance)) // channels, np.arange(len(covariance)) % channels
    for index, name in enumerate(names):
        target = np.flatnonzero((lag == 0) & (channel == index))
        others = (channel < inputs) & (channel != index) & (lag <= _LAGS)
        if _unexplained(covariance, others, target) < _COPIED * covariance[target, target]:
            yield (
                f"input {name!r} follows from the other inputs, so their effects cannot be told apart: "
                "vary each on its own, or leave one out"
            )
            continue
        past, outputs = (channel < inputs) & (lag > 0), (channel >= inputs) & (lag <= _LAGS)
        fresh = _unexplained(covariance, past, target)
        earlier, now = (
            _unexplained(covariance, past | chosen, target) / fresh for chosen in (outputs & (lag > 0), outputs)
        )
        limit = {None: _COPIED_WITHIN_A_ROW, False: _COPIED, True: 0.0}[feedthrough]
        if earlier < _COPIED or now < limit:
            hint = " (if this is a noise-free plant with feedthrough, say so)" if feedthrough is None else ""
            yield (
                f"input {name!r} follows from the outputs, so the record shows the controller and not the plant: "
                f"add a signal of its own to the input or to the set point{hint}"
            )


def _unexplained(covariance: Array, regressors: Mask, target: Indices) -> float:
    columns = np.flatnonzero(regressors)
    left = covariance[target, target] - regress(covariance, columns, target)[0] @ covariance[columns, target]
    return max(float(left[0]), 1e-10)
