"""The order, scale and sign of the controls: from what is known about them, and otherwise by convention."""

from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from infoloop.arrays import Array, Indices
from infoloop.batch.lti_ica.model import Fit, Model
from infoloop.batch.lti_ica.records import SILENT, Records


def by_convention(fit: Fit, rows: Array) -> Fit:
    """Give each control unit variance and a positive largest response, and sort them by where they are loudest."""
    model = fit.model
    responses = np.vstack(list(model.system.markov(2 * model.order + 1)))
    signs = np.where(responses.max(axis=0) >= -responses.min(axis=0), 1.0, -1.0)
    model = model.rescaled(signs / np.sqrt(np.average(model.variances, axis=0, weights=rows)))
    return _reordered(replace(fit, model=model), np.lexsort((-model.variances.max(0), model.variances.argmax(0))))


def by_knowledge(fit: Fit, means: Array, records: Records) -> tuple[Fit, Indices, Array]:
    """Match the controls, whose estimated `means` are given, with the known means and variances.

    Each pair of a control and an input gets its best factor and the squared error that remains, and linear assignment
    picks the pairs. What the known values leave open stays as it was. Returns the order and the factors too.
    """
    n_inputs, variances = fit.model.n_inputs, fit.model.variances
    errors = 1e-6 * np.abs(np.subtract.outer(np.arange(n_inputs), np.arange(n_inputs)))
    factors = np.ones((n_inputs, n_inputs))
    if (scaled := ~np.isnan(records.variances[:, 0])).any():
        gaps = np.log(records.variances[scaled, None, :] / _with_hiss(variances)[scaled, :, None])
        weights = np.broadcast_to(1 / (fit.relative_error[scaled, :, None] ** 2 + 1e-4), gaps.shape)
        shift = np.average(gaps, axis=0, weights=weights)
        errors += np.sum(weights * (gaps - shift) ** 2, axis=0)
        factors = np.exp(shift / 2)
    if (known := ~np.isnan(records.means[:, 0])).sum() > 1:
        found, given = _centred(means[known]), _centred(records.means[known])
        products, varies = found.T @ given, given.any(axis=0)
        if scaled.any():
            factors *= np.where(products < 0, -1, 1)
        else:
            np.divide(np.sum(given**2, axis=0), products, out=factors, where=varies & (products != 0))
        precision = 1 / (1 / records.rows.min() + 1e-4 * found.var(axis=0))
        errors += precision[:, None] * np.sum((given[:, None, :] / factors - found[:, :, None]) ** 2, axis=0)
    _, order = linear_sum_assignment(errors.T)
    fit, chosen = _reordered(fit, order), factors[order, np.arange(n_inputs)]
    return replace(fit, model=fit.model.rescaled(chosen)), order, chosen


def unmixed_by_means(model: Model, means: Array, records: Records) -> Model | None:
    """Unmix the controls by regressing their estimated means on the known ones, if those vary in every direction."""
    known = ~np.isnan(records.means[:, 0])
    if known.sum() <= model.n_inputs:
        return None
    found, given = _centred(means[known]), _centred(records.means[known])
    size = np.linalg.norm(given, axis=0)
    visible = np.linalg.svd(found * np.sqrt(records.rows.min() / model.variances.max(axis=0)), compute_uv=False)
    if not size.all() or np.linalg.matrix_rank(given / size, tol=1e-3) < model.n_inputs or visible[-1] < 10:
        return None
    mixing = (np.linalg.lstsq(given / size, found)[0] / size[:, None]).T
    return replace(model, B=model.B @ mixing, variances=model.variances @ np.linalg.inv(mixing).T ** 2)


def with_known_variances(model: Model, records: Records) -> Model:
    return replace(model, variances=np.where(records.stated, records.variances, model.variances))


def cost_of_knowledge(model: Model, means: Array, records: Records) -> float:
    """The nats that noise-free controls lose when the known means and variances replace their estimates."""
    found = _with_hiss(model.variances)
    given = np.where(np.isnan(records.variances), found, records.variances)
    gaps, weights = np.nan_to_num(records.means - means), records.rows[:, None] / given * ~np.isnan(records.means)
    if weights.any():
        gaps = gaps - np.average(gaps, axis=0, weights=weights)
    return float(np.sum(records.rows @ (found / given - np.log(found / given) - 1)) + np.sum(weights * gaps**2)) / 2


def _with_hiss(variances: Array) -> Array:
    """Raised a little, so that the stated and the estimated variance of a silent input agree."""
    return np.maximum(variances, SILENT * variances.max(axis=0))


def _centred(means: Array) -> Array:
    return np.where(np.ptp(means, axis=0) > 0, means - means.mean(axis=0), 0.0)


def _reordered(fit: Fit, order: Indices) -> Fit:
    model = replace(fit.model, B=fit.model.B[:, order], variances=fit.model.variances[:, order])
    return replace(fit, model=model, covariance=fit.covariance[:, order][..., order])
