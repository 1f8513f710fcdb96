"""Testing an ARX model for omitted curves, after Ramsey's RESET (J. R. Stat. Soc. B 31, 1969).

Each output's equation is fitted again with further terms: curves of each input, passed through that input's own lags,
and the square of the output's last value,

    x_{t+1} = Theta r + sum_k a_k sum_j B_j curve_k(u_{t+1-j}) + c x_t^2.

With c, the feedback of x on itself grows by 2 c x. The static gain is then infinite at x = 1 / (2 c g), where g is the
output's static gain from its own innovation: there the plant runs away.
"""

import numpy as np
from scipy.linalg import lstsq

from infoloop.arrays import Array
from infoloop.online.estimation.factor import TINY


def omitted_terms(regressors: Array, targets: Array, u: Array, B: Array, latest: Array) -> tuple[Array, Array, Array]:
    """Returns t statistics, (outputs, terms), with c's last; each c; and Theta, (outputs, regressors), beside them.

    `u` holds the inputs' lags, (rows, lags, inputs), and `B` their coefficients, (outputs, lags, inputs). `latest`,
    (rows, outputs), is x_t. Each curve is tested alone, since they are much alike; c is tested beside all of them.
    """
    (rows, size), outputs, u = regressors.shape, len(B), u.transpose(2, 1, 0)
    curves = B.transpose(2, 0, 1) @ np.array([np.sign(u), np.abs(u), u * u, u * u * u])
    columns = np.concatenate([curves.reshape(-1, outputs, rows), latest.T[None] ** 2, targets.T[None]]).swapaxes(0, 1)
    scale = np.linalg.norm(regressors, axis=0) + TINY
    solution = lstsq(regressors / scale, columns.reshape(-1, rows).T, 1e-10, False, False, False, "gelsy")[0].T
    explained = (solution / scale).reshape(outputs, -1, size)
    sizes = np.linalg.norm(columns, axis=2) + TINY
    left = (columns - explained @ regressors.T) / sizes[..., None]
    # The ridge stands for rounding: a term that the regressors explain, or an exact fit, then shows nothing.
    gram = left @ left.swapaxes(1, 2) + 1e-10 * np.eye(left.shape[1])
    alone = gram[:, -1, :-2] / np.sqrt(np.einsum("ikk->ik", gram)[:, :-2] * gram[:, -1:, -1])
    precision = np.linalg.inv(gram)
    beside = -precision[:, -1, -2] / np.sqrt(precision[:, -1, -1] * precision[:, -2, -2])
    weights = precision[:, -1] / precision[:, -1, -1:] * sizes[:, -1:] / sizes
    theta = (weights[..., None] * explained).sum(axis=1)
    return np.sqrt(rows - size) * np.column_stack([alone, beside]), -weights[:, -2], theta
