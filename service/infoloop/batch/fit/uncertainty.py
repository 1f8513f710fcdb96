"""The covariance of a model's parameters: the inverse of the information, with two things that it leaves out.

A plant's parameters can take up a slow disturbance, which then leaves no trace in the errors. So the covariance is
averaged over such disturbances, each weighted by its restricted likelihood (Patterson and Thompson, 1971). And the
outputs' innovations may be correlated, which the sandwich formula allows for.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack
from scipy.special import stdtrit

from infoloop.arrays import Array, Mask
from infoloop.batch.fit.estimate import Estimate
from infoloop.batch.fit.likelihood import Trial
from infoloop.batch.fit.problem import Problem
from infoloop.batch.fit.spread import Spread
from infoloop.batch.fit.subspace import cholesky
from infoloop.systems.state_space import StateSpace

_COSINES = 24
# The disturbances: the cycles in the record up to which each has power, and that power over the innovations'.
_DISTURBANCES = [(cycles, power) for cycles in (0.3, 1, 3) for power in (2, 8, 32, 128)]


def spread_of(problem: Problem, model: Estimate) -> Spread:
    """The plant in the user's units, with the directions of its error and of its dead times'."""
    assert model.trial is not None
    tangents, delay = tangents_of(model, problem.options.delay is None)
    spare = model.trial.view.counts.mean() - model.trial.parameters / len(model.plant.C)
    quantile = float(stdtrit(max(spare, 1), 0.975))
    return Spread(problem.in_units(model.plant), problem.in_units(tangents), problem.per_input(delay), quantile)


def tangents_of(model: Estimate, timed: bool) -> tuple[StateSpace, Array]:
    """Independent errors of one standard deviation: in the plant's matrices and, if `timed`, in its dead times."""
    trial = model.trial
    assert trial is not None
    sections, layout, inputs = trial.model, trial.model.layout, len(model.delay)
    found = ~layout.direct & (np.arange(len(trial.delay)) < inputs) & timed
    root = _root(trial, trial.variance if model.variance is None else model.variance, found)
    shared, (outputs, _) = int(layout.drive.sum()), sections.readout.shape
    drive, readout = np.zeros((len(root), *sections.drive.shape)), np.zeros((len(root), *sections.readout.shape))
    drive[:, layout.drive] = root[:, :shared]
    own = root[:, shared : -len(found)].reshape(len(root), outputs, -1)
    readout[:, :, layout.readout] = own[:, :, : layout.readout.sum()]
    A, B, C, D = sections.matrices(drive, readout)
    if (predictor := model.predictor) is not None:
        K, dK, D = predictor.B[:, inputs:], B[:, :, inputs:], D[:, :, :inputs]
        A, B = A + dK @ predictor.C + K @ C, B[:, :, :inputs] + dK @ model.plant.D + K @ D
    return replace(model.plant, A=A, B=B, C=C, D=D), root[:, -len(found) :][:, :inputs]


def _root(trial: Trial, variance: Array, timed: Mask) -> Array:
    """Rows whose Gram matrix is the covariance of the parameters, with the dead times last."""
    own, timing, view, order = trial.noise_slopes(), trial.timing() * timed, trial.view, trial.model.order
    places, eliminator = trial.places(own, timing), trial.products(own, timing)[1]
    innovations = np.nan_to_num(trial.innovations.T)
    innovations /= np.linalg.norm(innovations, axis=1, keepdims=True) + 1e-100
    correlation = innovations @ innovations.T - np.eye(len(variance))
    size, count, done = int(places.max()) + 1 - order, min(_COSINES, len(view) // 4), 0
    gram, crossed, slow = np.zeros((size, size)), np.zeros((size, size)), np.zeros((len(variance), count, size))
    for segment, table in trial.tables(own, timing):
        table /= np.sqrt(variance)[:, None, None]
        wide = np.zeros((*table.shape[:2], size + order))
        for output, place in enumerate(places):
            wide[output][:, place] = table[output]
        wide = np.delete(wide, np.s_[1 : 1 + order], axis=2) - wide[:, :, 1 : 1 + order] @ eliminator[segment]
        flat, times = wide.reshape(-1, size), (done + 0.5 + np.arange(table.shape[1])) / len(view)
        gram += flat.T @ flat
        if len(variance) > 1:
            crossed += flat.T @ np.tensordot(correlation, wide, 1).reshape(-1, size)
        slow += np.cos(np.pi * np.arange(count)[:, None] * times) @ wide
        done += table.shape[1]
    slow *= np.sqrt(np.where(np.arange(count), 2, 1) / len(view))[:, None]
    # A dead time is taken to be known to within about its own length, which keeps its error linear.
    gram[-len(timed) :, -len(timed) :] += np.diag(np.where(timed, 1 / (trial.delay + 1.0) ** 2, 1e12))
    # From here on the information is the identity, which keeps the digits that its near-null directions would cost.
    scale = np.where(gram.diagonal() > 0, gram.diagonal(), 1.0)[1:] ** -0.5
    basis = scale[:, None] * lapack.dtrtri(cholesky(gram[1:, 1:] * scale * scale[:, None]).T)[0]
    values = float(view.counts.sum())
    covariance = _averaged(slow[:, :, 1:] @ basis, slow[:, :, 0], values, max(values - trial.parameters, 1.0))
    powers, directions = np.linalg.eigh(covariance + basis.T @ crossed[1:, 1:] @ basis)
    return (basis @ directions * np.sqrt(np.abs(powers))).T


def _averaged(slopes: Array, errors: Array, values: float, spare: float) -> Array:
    """The mean square error over the disturbances, from the slowest cosines (Dx, cosines) of derivatives and errors."""
    costs, covariances, identity = [0.0], [np.eye(slopes.shape[2])], np.eye(slopes.shape[2])
    for cycles, power in _DISTURBANCES:
        added = power / (1 + (np.arange(errors.shape[1]) / (2 * cycles)) ** 2)
        share = np.sqrt(added / (1 + added))
        taken, heard = np.concatenate(slopes * share[:, None]), np.concatenate(errors * share)
        factor = cholesky(identity - taken.T @ taken)
        inverse = lapack.dpotrs(factor, identity, lower=True)[0]
        shift = inverse @ (pull := taken.T @ heard)
        left = max(1 - (heard @ heard + pull @ shift) / values, 1e-3)
        determinants = len(errors) * np.log1p(added).sum() + 2 * np.log(factor.diagonal()).sum()
        costs.append(spare * np.log(left) + determinants + 2 * np.log(len(_DISTURBANCES)))
        covariances.append(left * inverse + np.outer(shift, shift))
    weights = np.exp((min(costs) - np.array(costs)) / 2)
    return np.tensordot(weights / weights.sum(), covariances, 1) * values / spare
