"""Whether the hidden states of each group can be taken out of the outputs, judged by their cross-spectra.

Innovations say little about where a predictable source reaches the sensors. Mains hum adds nothing new to a sample, so
its innovation is sensor noise, and the demixing that suits the innovations leaves hum in the other states r. Those then
hold a copy of the group's states b that has no delay, which shows in their cross-spectra as

    S_rb(f) = C S_bb(f)

with one real matrix C at every frequency. Least squares over f finds C, as second-order separation does from lagged
covariances (Belouchrani and others, IEEE Trans. Signal Process. 1997). A cross-spectrum that no real C explains is a
delay or a dynamic coupling, which no projection of single rows can undo.
"""

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Array
from infoloop.batch.isa.grouping import Groups

Transforms = NDArray[np.complex128]
"""(frequencies, signals, segments)."""

_SEGMENTS = 64
_LONGEST_SEGMENT = 256
_STANDARD_ERRORS = 4.5
_DEVIATIONS = 10.0  # a spectral line leaves few terms in a sum of squares, whose tail is then exponential
_UNEXPLAINED = 0.25  # a copy leaves less of the squared cross-spectra than this share of what it explains
_DRIVEN = 0.1  # states that owe this share to the inputs move with the others for that reason


class Coupling:
    """Welch's cross-spectra of the states `demixing @ x`, over the complete rows of x (T, Dx).

    `mixing` (Dx, d) takes the states back to the outputs, each of which counts in units of its own deviation. The
    inputs u (T, Du) are centred.
    """

    def __init__(self, x: Array, u: Array, demixing: Array, mixing: Array) -> None:
        rows = np.flatnonzero(~np.isnan(x @ np.ones(x.shape[1])))
        length = min(len(rows) // 16, _LONGEST_SEGMENT)
        starts = np.linspace(0, len(rows) - length, min(_SEGMENTS, 2 * len(rows) // length - 1)).astype(int)
        segments = rows[starts[:, None] + np.arange(length)]
        self._rows = len(rows)
        self._states = _transforms(demixing @ x[segments].mT)
        self._inputs = _transforms(np.nan_to_num(u[segments]).mT)
        spread = np.linalg.norm(mixing * np.sqrt(_power(self._states).sum(0)), axis=1, keepdims=True)
        self._mixing = np.divide(mixing, spread, out=np.zeros_like(mixing), where=spread > 0)

    def remove_copies(self, groups: Groups) -> Array:
        """Take each group's undelayed copy out of the other states, where that ends most of their coupling to it.

        Returns the crosstalk K (d, d): the states as they were are `I + K` times the states as they now are. The most
        predictable group goes first, since it is the one that the others may hold.
        """
        states, variances = self._states, _power(self._states).sum(0)
        blend = np.eye(len(variances))
        for group in sorted(groups, key=lambda group: -variances[group].max()):
            own = states[:, group]
            copy, error = _regress(states, own)
            copy[group] = 0
            evident = np.abs(copy) > _STANDARD_ERRORS * error
            if not evident.any() or self._is_driven(own):
                continue
            # The innovations put each entry at zero, give or take 1 / sqrt(T). A vaguer estimate must prove them wrong.
            copy *= evident | (error < self._rows**-0.5)
            cleared = states - copy @ own
            left = np.delete(_squared_spectra(cleared, own), group, axis=1).sum()
            if left < _UNEXPLAINED * np.linalg.norm(copy @ (own @ own.conj().mT)) ** 2:
                states = cleared
                blend[:, group] += blend @ copy
        self._states, self._mixing = states, self._mixing @ blend
        return blend - np.eye(len(blend))

    def left_behind(self, groups: Groups) -> Array:
        """For each group, the size of what moves with it in the other states, over its own, as the sensors see both."""
        reach, shares = (self._mixing**2).sum(0), []
        for group in groups:
            seen = _squared_spectra(self._states, self._states[:, group]).sum(0) * reach
            own = seen[group].sum()
            shares.append(np.sqrt(max(seen.sum() / own - 1, 0)) if own > 0 else 0.0)
        return np.array(shares)

    def _is_driven(self, own: Transforms) -> bool:
        power, inputs = _power(own).sum(1), _power(self._inputs)
        coherent = np.divide(_squared_spectra(self._inputs, own), inputs, out=np.zeros_like(inputs), where=inputs > 0)
        return bool(coherent.sum(1) @ power > _DRIVEN * power @ power)


def _transforms(segments: Array) -> Transforms:
    """From (segments, signals, times). Each segment loses its trend, which independent drifts share by chance."""
    length = segments.shape[2]
    lines = np.linalg.qr(np.vander(np.arange(length), 2))[0]
    return np.fft.rfft((segments - segments @ lines @ lines.T) * np.hanning(length)).T.copy()


def _power(signals: Transforms) -> Array:
    return (np.abs(signals) ** 2).sum(2)


def _regress(signals: Transforms, group: Transforms) -> tuple[Array, Array]:
    """C of `S_rb = C S_bb`, and its standard errors by the jackknife over segments.

    Directions of b with a hundredth of the strongest one's spectrum are left out: beside a waveform, they are noise.
    """
    instruments = (group.conj().mT @ (group @ group.conj().mT)).transpose(1, 0, 2)
    products, own = ((each.T @ instruments).real for each in (signals, group))
    all_but_one = (products.sum(0) - products) @ np.linalg.pinv(own.sum(0) - own, rtol=1e-4)
    return all_but_one.mean(0), np.sqrt(len(own) - 1) * all_but_one.std(0)


def _squared_spectra(signals: Transforms, group: Transforms) -> Array:
    """`|S_rb(f)|^2` (frequencies, signals), summed over the group b. It is zero for a signal that shows only chance.

    Only products of different segments count, so that there is no bias, and no one burst is evidence.
    """
    squares = (np.abs(signals @ group.conj().mT) ** 2).sum(2)
    chance = (np.abs(signals) ** 2 @ (np.abs(group) ** 2).sum(1)[:, :, None])[:, :, 0]
    excess = squares - chance
    # The first sum shows a line soonest, and the second a coupling that is spread over all frequencies.
    peaked = excess.sum(0) > _DEVIATIONS * np.linalg.norm(chance, axis=0)
    broad = (excess / np.where(chance > 0, chance, 1)).sum(0) > _DEVIATIONS * np.sqrt(len(excess))
    return excess * (peaked | (broad & (excess.sum(0) > 0)))
