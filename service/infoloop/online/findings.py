"""Warnings about a model, and the test of its residuals."""

import numpy as np

from infoloop.notices import Notice
from infoloop.online.belief import Belief
from infoloop.online.learner import RECENT_ROWS, Learner
from infoloop.online.spec import SessionSpec

_OWN_LAGS = 8
# A correlation counts when it is this many standard errors from zero: rarely by chance, even among thousands.
_SIGNIFICANT = 5.0


def misfit(learner: Learner, belief: Belief) -> int | None:
    """The output, if any, whose recent residuals follow their own past or a past input."""
    history, model = learner.history, learner.model
    assert model is not None
    rows = history.complete(RECENT_ROWS, model.depth)
    if len(rows) < 40:
        return None
    table = history.table(rows, model.columns)
    residuals = np.zeros((rows[-1] + 1 - rows[0], model.outputs))
    residuals[rows - rows[0]] = table[:, model.size :] - table[:, : model.size] @ belief.mean.T
    inputs = history.rows[rows[0] : rows[-1] + 1, model.outputs : -1]
    size = np.linalg.norm(residuals, axis=0)
    # What is left of an exact fit is rounding, which need not be white.
    e = residuals * np.divide(
        1, size, out=np.zeros_like(size), where=size > 1e-8 * np.linalg.norm(table[:, model.size :], axis=0)
    )
    u = inputs - inputs.mean(axis=0)
    scores = np.zeros(model.outputs)
    for lag in range(1, _OWN_LAGS + 1):
        products = e[lag:] * e[:-lag]
        scores = np.maximum(scores, np.abs(products.sum(axis=0)) / np.sqrt((products**2).sum(axis=0) + 1e-300))
    for lag in range(min(learner.spec.model.max_delay + 1, len(e) // 2)):
        late, early = e[lag:].T, u[: len(u) - lag]
        scores = np.maximum(scores, (np.abs(late @ early) / np.sqrt(late**2 @ early**2 + 1e-300)).max(axis=1))
    return int(scores.argmax()) if scores.max() > _SIGNIFICANT else None


def findings(spec: SessionSpec, learner: Learner, belief: Belief, spectral_radius: float) -> tuple[Notice, ...]:
    """What a user should know before trusting the model."""
    model, found = learner.model, []
    assert model is not None
    if model.freedom < 10:
        found.append(Notice("too_few_samples", "there are few more steps than coefficients; let the experiment run on"))
    for channel, unexcited in zip(spec.inputs, model.unexcited(), strict=True):
        if unexcited:
            message = f"input {channel.name!r} has not varied on its own, so its effect is unknown; let it move freely"
            found.append(Notice("poor_excitation", message))
    for output, energy in zip(spec.outputs, model.energy[model.size :], strict=True):
        if energy == 0:
            found.append(Notice("constant_channel", f"output {output.name!r} has never changed; check its sensor"))
    if (worst := misfit(learner, belief)) is not None:
        remedy = "raise the orders or leave them out" if learner.stated else "the plant may be nonlinear or drifting"
        message = (
            f"the model does not fit output {spec.outputs[worst].name!r}, so its intervals are too narrow; {remedy}"
        )
        found.append(Notice("correlated_residuals", message))
    if spectral_radius >= 1:
        message = f"the model has a pole of magnitude {spectral_radius:.4f}: the plant integrates, is unstable, or needs a longer run"
        found.append(Notice("unstable_model", message))
    if wild := learner.wild + learner.restarts:
        found.append(Notice("wild_readings", f"{wild} isolated readings fitted nothing around them, and were left out"))
    if 2 * model.samples < learner.history.length - 4 * model.depth - 50 and learner.missing:
        message = (
            f"missing values cost over half of the {learner.history.length} steps; send every output at every step"
        )
        found.append(Notice("missing_values", message))
    return tuple(found)
