"""Inputs that cannot determine a model, however long the record."""

from collections.abc import Iterator
from itertools import compress

import numpy as np

from infoloop.arrays import Array, Indices, Mask
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.record import Record
from infoloop.batch.fit.subspace import Moments, regress
from infoloop.notices import Notice

_LAGS = 3
_COPIED = 1e-3
# A quiet plant with feedthrough also ties an input to the same row's outputs, so there the tie must be almost exact.
_COPIED_WITHIN_A_ROW = 1e-6
# The share of an input's power that may lie beside its one, two or three strongest frequencies.
_BESIDE_TONES = (5e-3, 5e-4, 1e-4)


def few_tones(problem: Problem, order: int) -> Iterator[Notice]:
    """A sine fixes two numbers of a model, so n states need n sines; and one sine cannot show that n is 1."""
    record, names = problem.excerpt, _names(problem)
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
                yield Notice(
                    "poor_excitation",
                    f"input {name!r} has only {what}, and the model is a guess at every other: "
                    "use steps, a sweep or a random binary signal",
                )
                break


def dependent_inputs(problem: Problem) -> Iterator[Notice]:
    """Name the inputs that follow from the other inputs, or from the outputs."""
    record, names, feedthrough = problem.excerpt, _names(problem), problem.options.feedthrough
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
            yield Notice(
                "poor_excitation",
                f"input {name!r} follows from the other inputs, so their effects cannot be told apart: "
                "vary each on its own, or leave one out",
            )
            continue
        past, outputs = (channel < inputs) & (lag > 0), (channel >= inputs) & (lag <= _LAGS)
        fresh = _unexplained(covariance, past, target)
        earlier, now = (
            _unexplained(covariance, past | chosen, target) / fresh for chosen in (outputs & (lag > 0), outputs)
        )
        limit = {None: _COPIED_WITHIN_A_ROW, False: _COPIED, True: 0.0}[feedthrough]
        if (
            earlier < _COPIED
            or now < limit
            or (problem.feedback and now < 0.7 and _only_rounding(record, covariance, index))
        ):
            hint = " (if this is a noise-free plant with feedthrough, say so)" if feedthrough is None else ""
            yield Notice(
                "poor_excitation",
                f"input {name!r} follows from the outputs, so the record shows the controller and not the plant: "
                f"add a signal of its own to the input or to the set point{hint}",
            )


def _names(problem: Problem) -> list[str]:
    return list(compress(problem.series.input_names, problem.inputs.kept))


def _only_rounding(record: Record, covariance: Array, index: int) -> bool:
    """Whether the log's own rounding is all that an input ever has of its own, beside its past and the outputs."""
    table = np.hstack([record.u, record.filled])
    channels, inputs, length = table.shape[1], record.u.shape[1], len(covariance) // table.shape[1]
    digits = np.array([np.diff(np.unique(column), append=np.inf).min() for column in table.T])
    if not 10 * digits[index] < np.ptp(table[:, index]):  # A relay is no linear controller.
        return False
    now = (length - 1) * channels
    given = np.r_[:now, now + inputs : now + channels]
    weights = np.zeros(len(covariance))
    weights[given], weights[now + index] = -regress(covariance, given, np.array([now + index]))[0], 1.0
    firsts, taps = record.windows(length), weights.reshape(length, channels)
    own = sum(table[firsts + lag] @ row for lag, row in enumerate(taps))
    rounding = np.sqrt(np.sum((taps * digits) ** 2) / 12)
    return bool(np.abs(own - np.mean(own)).max() < 5 * rounding and np.std(own) < 1.5 * rounding)


def _unexplained(covariance: Array, regressors: Mask, target: Indices) -> float:
    columns = np.flatnonzero(regressors)
    left = covariance[target, target] - regress(covariance, columns, target)[0] @ covariance[columns, target]
    return max(float(left[0]), 1e-10)
