"""Whittle's likelihood of a model, with its gradient and Fisher information.

In environment e the filtered outputs have the spectrum `S = L (B V_e B' + Q) L* + F R F*`, where F is the prefilter
and `L = F C (z - A)^-1`. With P the averaged periodogram, the cost is `sum counts (log det S + tr S^-1 P)`.

The derivative of S by any one parameter is `l r* + r l*` for two columns l and r of a small dictionary, so the
information needs only the dictionary's Gram matrix, and never a Jacobian.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import linalg

from infoloop.arrays import Array, Indices, Mask, kernel
from infoloop.batch.lti_ica.model import Model
from infoloop.batch.lti_ica.spectra import Complex, Spectra, adjoint

# A weak prior on the spread of each input's log variances, so that one lost in the noise stays finite.
_VARIANCE_SPREAD = 2.5


@dataclass(frozen=True)
class KnownMeans:
    """The evidence `levels[e] = F(1) G(1) means[e] + offset`, where the offset is free."""

    means: Array
    """(known environments, inputs)."""
    levels: Array
    weights: Array
    """Turns the stacked errors of the levels into independent unit errors that no offset changes."""


@dataclass(frozen=True)
class Likelihood:
    """The cost of a model. Its parameters are A, C, B, the process root, log sensor noise and log variances."""

    spectra: Spectra
    model: Model
    fixed: Mask | None = None
    """Marks the variances that are known, and so are held."""
    known: KnownMeans | None = None
    hold_dynamics: bool = False
    """Whether A and C are held."""

    def moved(self, step: Array) -> "Likelihood":
        """The likelihood of the model after a step in the parameters."""
        model = self.model
        parts = (model.A, model.C, model.B, model.process_root, model.sensor_noise, model.variances)
        pieces = np.split(step, np.cumsum([part.size for part in parts[:-1]]))
        A, C, B, root, noise, variances = (piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True))
        model = replace(
            model,
            A=model.A + A,
            B=model.B + B,
            C=model.C + C,
            process_root=model.process_root + root,
            sensor_noise=model.sensor_noise * np.exp(np.clip(noise, -3, 3)),
            variances=model.variances * np.exp(np.clip(variances, -3, 3)),
        )
        return replace(self, model=model)

    def with_means(self, means: Array) -> "Likelihood":
        """Add the evidence of the means (environments, inputs), where they are known in two environments or more."""
        known = ~np.isnan(means[:, 0])
        if known.sum() < 2:
            return self
        rows = 2 * self.spectra.counts.sum(axis=1)[known]
        roots = np.linalg.inv(np.linalg.cholesky(self._spectrum[known, 0].real / rows[:, None, None]))
        weights = linalg.null_space(np.concatenate(roots).T).T @ linalg.block_diag(*roots)
        centred = means[known] - means[known].mean(axis=0)
        return replace(self, known=KnownMeans(centred, self.spectra.levels[known], weights))

    @cached_property
    def cost(self) -> float:
        """Minus the log-likelihood, less a constant; infinite where the spectrum is singular."""
        try:
            volume = 2 * np.log(np.einsum("ekii->eki", np.linalg.cholesky(self._spectrum)).real).sum(axis=2)
            misfit = np.einsum("ekii->ek", self._ratio).real
            cost = np.sum(self.spectra.counts * (volume + misfit)) + np.sum(self._spread**2) / 2
            if self.known:
                cost += np.sum(self._level_errors(self.known)[0] ** 2) / 2
        except np.linalg.LinAlgError:
            return np.inf
        return float(cost) if np.isfinite(cost) else np.inf

    @property
    def freedom(self) -> int:
        """The number of parameters that the data determine."""
        (n_outputs, order), n_inputs = self.model.C.shape, self.model.n_inputs
        process = min(order * (order + 1) // 2, order * n_outputs) - n_inputs if self.model.process_root.size else 0
        sensors = n_outputs if self.model.sensor_noise.any() else 0
        return order * (n_outputs + n_inputs) + self.model.variances.size - n_inputs + sensors + process

    @property
    def misfit(self) -> float:
        """Pearson's statistic of the periodograms about the model, in standard deviations above its mean."""
        size, counts = self._ratio.shape[-1], self.spectra.counts
        excess = self._ratio - np.eye(size)
        statistic = np.sum(counts * np.einsum("ekij,ekji->ek", excess, excess).real)
        cells = counts > 0
        spread = np.sqrt(np.sum(size**2 * (2 + 6 * size / counts[cells])))
        return float((statistic - cells.sum() * size**2 + self.freedom) / spread)

    @cached_property
    def derivatives(self) -> tuple[Array, Array]:
        """The gradient of the cost and the Fisher information."""
        model, (left, right) = self.model, self._pairs
        n_environments, n_inputs = model.variances.shape
        shared = len(left) - n_inputs
        size = shared + model.variances.size
        gradient, information = np.zeros(size), np.zeros((size, size))
        for e, dictionary in enumerate(self._dictionaries()):
            counts, variances = self.spectra.counts[e], model.variances[e]
            weighted = counts[:, None, None] * (self._precision[e] @ dictionary)
            surprise = weighted - self._ratio[e] @ weighted
            slopes = np.tensordot(dictionary.conj(), surprise, ((0, 1), (0, 1))).real
            gram = (adjoint(dictionary) @ weighted).transpose(1, 2, 0) / np.sqrt(np.where(counts > 0, counts, 1))
            block = _information(np.ascontiguousarray(gram.real), np.ascontiguousarray(gram.imag), left, right)
            chain = np.concatenate([np.ones(shared - len(model.C)), model.sensor_noise / 2, 0.5 / variances])
            block *= chain * chain[:, None]
            own = slice(shared + e * n_inputs, shared + (e + 1) * n_inputs)
            gradient[np.r_[:shared, own]] += 2 * chain * slopes[right, left]
            information[:shared, :shared] += block[:shared, :shared]
            information[own, :shared], information[:shared, own] = block[shared:, :shared], block[:shared, shared:]
            information[own, own] = block[shared:, shared:]
        gradient[shared:] += self._spread.ravel() / _VARIANCE_SPREAD
        centring = np.eye(n_environments) - 1 / n_environments
        information[shared:, shared:] += np.kron(centring, np.eye(n_inputs)) / _VARIANCE_SPREAD**2
        if self.known:
            errors, jacobian = self._level_errors(self.known)
            used = jacobian.shape[1]
            gradient[:used] += errors @ jacobian
            information[:used, :used] += jacobian.T @ jacobian
        held = np.arange(size) < (model.A.size + model.C.size) * self.hold_dynamics
        if self.fixed is not None:
            held[shared:] = self.fixed.ravel()
        gradient[held] = information[held] = information[:, held] = 0.0
        return gradient, information

    @property
    def _spread(self) -> Array:
        logs = np.log(self.model.variances)
        return (logs - logs.mean(axis=0)) / _VARIANCE_SPREAD

    @cached_property
    def _resolvent(self) -> Complex:
        points = np.exp(1j * self.spectra.angles)[:, None, None]
        return np.linalg.inv(points * np.eye(self.model.order) - self.model.A)

    @cached_property
    def _response(self) -> Complex:
        """L, from the state's forcing to the filtered outputs."""
        return self.spectra.prefilter @ self.model.C @ self._resolvent

    @cached_property
    def _spectrum(self) -> Complex:
        model = self.model
        gains = self._response @ model.B
        sensors = self.spectra.prefilter * np.sqrt(model.sensor_noise + model.floor)
        noise = np.concatenate([self._response @ model.process_root, sensors], axis=2)
        return np.tensordot(model.variances, np.einsum("kim,kjm->mkij", gains, gains.conj()), 1) + noise @ adjoint(
            noise
        )

    @cached_property
    def _precision(self) -> Complex:
        return np.linalg.inv(self._spectrum)

    @cached_property
    def _ratio(self) -> Complex:
        return self._precision @ self.spectra.power

    def _dictionaries(self) -> Complex:
        """The columns `[L, F, L W (z - A)^-*, L B V, L root]` for each environment and band, where W = B V B' + Q."""
        model = self.model
        driven, disturbed = self._response @ model.B, self._response @ model.process_root
        loud = driven * model.variances[:, None, None, :]
        memory = loud @ adjoint(self._resolvent @ model.B) + disturbed @ adjoint(self._resolvent @ model.process_root)
        columns = (self._response, self.spectra.prefilter, memory, loud, disturbed)
        return np.concatenate([np.broadcast_to(part, (*loud.shape[:3], part.shape[-1])) for part in columns], axis=3)

    @property
    def _pairs(self) -> Indices:
        """The columns l and r for each parameter of one environment, as two rows."""
        model = self.model
        sizes = (model.order, len(model.C), model.order, model.n_inputs, model.process_root.shape[1])
        states, sensors, memory, loud, disturbed = np.split(np.arange(sum(sizes)), np.cumsum(sizes[:-1]))
        matrices = ((states, memory), (sensors, memory), (states, loud), (states, disturbed))
        grids = [np.reshape(np.meshgrid(rows, columns, indexing="ij"), (2, -1)) for rows, columns in matrices]
        return np.hstack([*grids, [sensors, sensors], [loud, loud]])

    def _level_errors(self, known: KnownMeans) -> tuple[Array, Array]:
        """The weighted errors of the predicted levels, and their Jacobian by A, C and B."""
        model, prefilter = self.model, self.spectra.static_prefilter
        resolvent = np.linalg.inv(np.eye(model.order) - model.A)
        response, states = prefilter @ model.C @ resolvent, known.means @ (resolvent @ model.B).T
        factors = ((response, states), (prefilter, states), (response, known.means))
        jacobian = np.hstack([np.einsum("oi,ej->eoij", *pair).reshape(known.levels.size, -1) for pair in factors])
        errors = states @ (prefilter @ model.C).T - known.levels
        return known.weights @ errors.ravel(), known.weights @ jacobian


@kernel
def _information(real: Array, imaginary: Array, left: Indices, right: Indices) -> Array:
    """`2 Re sum_k (H[r_a, l_b] H[r_b, l_a] + H[r_a, r_b] H[l_b, l_a])` for Gram matrices H, with the band k last."""
    information = np.empty((len(left), len(left)))
    for a in range(len(left)):
        la, ra = left[a], right[a]
        for b in range(a + 1):
            lb, rb = left[b], right[b]
            total = 0.0
            for k in range(real.shape[2]):
                total += real[ra, lb, k] * real[la, rb, k] + imaginary[ra, lb, k] * imaginary[la, rb, k]
                total += real[ra, rb, k] * real[la, lb, k] + imaginary[ra, rb, k] * imaginary[la, lb, k]
            information[a, b] = information[b, a] = 2 * total
    return information
