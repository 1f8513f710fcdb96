"""Models whose zeros are reflected in the unit circle.

A reflection keeps the spectrum of the pooled outputs, so a subspace estimate always has its zeros inside the circle.
Only the differences between environments show the right side, and only for a zero that involves several inputs.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from infoloop.arrays import Array
from infoloop.batch.lti_ica.model import Model
from infoloop.systems.state_space import StateSpace

_NEAR = 0.05  # a zero this close to a pole cancels it, and one this close to the origin is a delay


def reflections(model: Model) -> Iterator[Model]:
    """The model with each of its zeros in turn reflected. The controls come out mixed."""
    level = model.variances.mean(axis=0)
    system = _square(model.A, model.B * np.sqrt(level), model.C)
    for zero in _zeros(system):
        yield replace(model, B=_reflected(system, zero), variances=model.variances / level)


def own_reflections(model: Model, index: int) -> Iterator[Model]:
    """The model with each zero of one input's response reflected, leaving the other inputs alone."""
    system = _square(model.A, model.B[:, [index]], model.C)
    for zero in _zeros(system):
        if _NEAR < abs(zero) < 1 / _NEAR and np.abs(np.linalg.eigvals(model.A) - zero).min() > _NEAR:
            yield replace(model, B=np.where(np.arange(model.n_inputs) == index, _reflected(system, zero), model.B))


def _square(A: Array, B: Array, C: Array) -> StateSpace:
    """With spare outputs there are no exact zeros, so keep as many principal combinations of them as inputs."""
    responses = np.hstack(list(StateSpace.linear(A, B, C).markov(len(A) + 1)))
    return StateSpace.linear(A, B, np.linalg.svd(responses)[0][:, : B.shape[1]].T @ C)


def _zeros(system: StateSpace) -> list[complex]:
    return [complex(real, imaginary) for real, imaginary in system.zeros() if imaginary >= 0]


def _reflected(system: StateSpace, zero: complex) -> Array:
    """With `(z - A) s = B u`, `C s = 0` and `|u| = 1`, the reflection replaces `B u` by `(1 - conj(z) A) s`."""
    A, size = system.A, np.linalg.norm(system.B)
    B = system.B.astype(complex) / size
    for z in (zero, zero.conjugate()) if zero.imag else (zero,):
        pencil = np.block([[A - z * np.eye(len(A)), B], [system.C, system.D]])
        state, control = np.split(np.linalg.svd(pencil)[2][-1].conj(), [len(A)])
        change = state - z.conjugate() * A @ state - B @ control
        B += np.outer(change, control.conj()) / max(np.vdot(control, control).real, 1e-12)
    left, values, _ = np.linalg.svd(np.hstack([B.real, B.imag]), full_matrices=False)
    return size * (left * values)[:, : B.shape[1]]
