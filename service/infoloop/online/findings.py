"""Warnings about a model."""

from infoloop.notices import Notice
from infoloop.online.estimation.arx import ArxSnapshot
from infoloop.online.estimation.residuals import misfit
from infoloop.online.learner import Learner
from infoloop.online.spec import SessionSpec


def findings(spec: SessionSpec, learner: Learner, snapshot: ArxSnapshot, spectral_radius: float) -> tuple[Notice, ...]:
    """What a user should know before trusting the model."""
    model, found = learner.model, []
    assert model is not None
    if model.freedom < 10:
        found.append(Notice("too_few_samples", "there are few more steps than coefficients; let the experiment run on"))
    for channel, excited in zip(spec.inputs, model.live[-model.inputs :], strict=True):
        if not excited:
            message = f"input {channel.name!r} has not varied on its own, so its effect is unknown; let it move freely"
            found.append(Notice("poor_excitation", message))
    for output, energy in zip(spec.outputs, model.energy[model.size :], strict=True):
        if energy == 0:
            found.append(Notice("constant_channel", f"output {output.name!r} has never changed; check its sensor"))
    if (worst := misfit(model, snapshot, learner.history, spec.model.max_delay)) is not None:
        remedy = "raise the orders or leave them out" if learner.stated else "the plant may be nonlinear or drifting"
        message = (
            f"the model does not fit output {spec.outputs[worst].name!r}, so its intervals are too narrow; {remedy}"
        )
        found.append(Notice("correlated_residuals", message))
    if spectral_radius >= 1:
        cause = "the plant integrates, is unstable, or needs a longer run"
        message = f"the model has a pole of magnitude {spectral_radius:.4f}: {cause}"
        found.append(Notice("unstable_model", message))
    if wild := learner.monitor.wild + learner.restarts:
        found.append(
            Notice("wild_readings", f"wild readings were left out ({wild} so far); check the sensors if there are many")
        )
    if 2 * model.samples < learner.history.length - 4 * model.depth - 50 and learner.monitor.missing:
        message = (
            f"missing values cost over half of the {learner.history.length} steps; send every output at every step"
        )
        found.append(Notice("missing_values", message))
    return tuple(found)
