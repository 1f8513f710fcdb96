"""The environments' periodograms, averaged in bands: all that the likelihood needs of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from infoloop.arrays import Array
from infoloop.batch.lti_ica.diagonalise import diagonalise
from infoloop.batch.lti_ica.model import Model

Complex = NDArray[np.inexact[Any]]


def adjoint(matrices: Complex) -> Complex:
    return matrices.conj().mT


@dataclass(frozen=True)
class Spectra:
    """Spectra of the outputs after a common whitening filter F, which leaves nothing to leak between frequencies."""

    angles: Array
    """(bands,), in radians a sample."""
    prefilter: Complex
    """F in each band, (bands, outputs, outputs)."""
    power: Complex
    """(environments, bands, outputs, outputs)."""
    counts: Array
    """(environments, bands): how many Fourier frequencies are behind each average."""
    static_prefilter: Array
    """F at frequency 0."""
    levels: Array
    """The means of the filtered outputs, (environments, outputs)."""

    @classmethod
    def of(cls, outputs: Sequence[Array], prefilter: Array, poles: Complex, floor: float) -> "Spectra":
        """Filter the outputs by `sum_k prefilter[k] x_{t-k}`, and average in bands that narrow toward the poles."""
        edges = _band_edges(poles, max(map(len, outputs)))
        size, lags = prefilter.shape[1], len(prefilter) - 1
        power = np.zeros((len(outputs), len(edges) - 1, size, size), complex)
        counts, levels = np.zeros(power.shape[:2]), np.zeros((len(outputs), size))
        angle_sums = np.zeros(len(edges) - 1)
        for index, x in enumerate(outputs):
            filtered = np.zeros((len(x) - lags, size))
            for lag, tap in enumerate(prefilter):
                filtered += x[lags - lag : len(x) - lag] @ tap.T
            present = ~np.isnan(filtered[:, 0])
            levels[index], share = filtered[present].mean(axis=0), present.mean()
            fourier = np.fft.rfft(np.where(present[:, None], filtered - levels[index], 0.0), axis=0)
            angles = 2 * np.pi * np.arange((len(filtered) + 1) // 2) / len(filtered)
            bounds = np.searchsorted(angles, edges, side="right")
            for band in np.flatnonzero(np.diff(bounds)):
                inside = slice(bounds[band], bounds[band + 1])
                count = len(angles[inside])
                power[index, band] = fourier[inside].T @ fourier[inside].conj() / (count * present.sum())
                counts[index, band] = share * count
                angle_sums[band] += share * angles[inside].sum()
        used = counts.any(axis=0)
        angles = angle_sums[used] / counts.sum(axis=0)[used]
        response = np.tensordot(np.exp(-1j * np.outer(angles, np.arange(lags + 1))), prefilter, 1)
        power = power[:, used] + floor * response @ adjoint(response)
        return cls(angles, response, power, counts[:, used], prefilter.sum(axis=0), levels)

    def separate(self, model: Model) -> Model:
        """Unmix the controls of a model whose B is right only up to a mixing."""
        inverse = np.linalg.pinv(self.prefilter @ model.system.frequency_response(self.angles))
        weights = self.counts / np.sum(np.abs(inverse) ** 2, axis=(1, 2))
        weights /= weights.sum(axis=1, keepdims=True)
        covariances = np.einsum("ek,ekij->eij", weights, (inverse @ self.power @ adjoint(inverse)).real)
        demixing, covariances = diagonalise(covariances, self.counts.sum(axis=1))
        return replace(model, B=model.B @ np.linalg.inv(demixing), variances=np.einsum("eii->ei", covariances))


def _band_edges(poles: Complex, rows: int) -> Array:
    """Half of the bands are even; the rest are spaced geometrically about the poles."""
    grid = np.union1d(np.linspace(0, np.pi, 2049), np.geomspace(np.pi / rows, 0.1, 256))
    distance = np.abs(np.exp(1j * grid)[:, None] - poles).min(axis=1)
    length = np.append(0, np.cumsum(np.diff(grid) / np.maximum(distance[1:], 10 / rows)))
    count = max(32, 3 * len(poles))
    return np.interp(np.linspace(0, 2, count + 1), grid / np.pi + length / length[-1], grid)
