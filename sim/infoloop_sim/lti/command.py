"""`infoloop-sim lti`."""

from typing import TYPE_CHECKING

import click

from infoloop_sim.connection import pass_client

if TYPE_CHECKING:
    from infoloop_client import Client


@click.command()
@click.argument("system", type=click.Choice(("random", "motor")))
@click.option("--inputs", type=click.IntRange(1, 24), show_default="3", help="Of a random system.")
@click.option("--noise", type=click.FloatRange(0, 1e6), default=0.0, help="The variance of the sensor noise.")
@click.option("--rows", type=click.IntRange(200, 1_000_000), default=12_000, help="In each environment.")
@click.option("--zero-means", is_flag=True, help="Otherwise the controls' means are random.")
@click.option("--planned", is_flag=True, help="Let the service plan the variances. Otherwise they are random.")
@click.option("--told", is_flag=True, help="Tell the service the means and variances, as SGD is told them.")
@click.option("--epochs", type=click.IntRange(0), default=200, help="Of the slides' SGD; 0 leaves it out.")
@click.option("--seed", type=click.IntRange(0), default=0)
@pass_client
def lti(
    client: "Client",
    system: str,
    inputs: int | None,
    noise: float,
    rows: int,
    zero_means: bool,
    planned: bool,
    told: bool,
    epochs: int,
    seed: int,
) -> None:
    """Recover the hidden controls of a system from its outputs, and score them by MCC (1 is perfect)."""
    import numpy as np

    from infoloop_sim.lti.scores import markov_error, mcc
    from infoloop_sim.lti.sgd import sgd_controls
    from infoloop_sim.lti.tables import Trial, identify

    if system == "motor" and inputs not in (None, 1):
        raise click.UsageError("the motor has one input")
    trial = Trial("motor" if system == "motor" else inputs or 3, noise, zero_means, planned, rows)
    recording = trial.record(client, seed)
    result = identify(client, recording, told=told)
    estimates = {"infoloop": result.controls, "a smoother that knows the system": recording.best_controls()}
    if epochs:
        estimates[f"the slides' SGD, {epochs:,} epochs"] = sgd_controls(recording, np.random.default_rng(seed), epochs)
    click.secho(f"{system} system, {len(recording.outputs)} environments of {rows:,} rows", bold=True)
    for method, controls in estimates.items():
        click.echo(f"  {'MCC of ' + method:<42}{mcc(recording.controls, controls):.4f}")
    error = markov_error(recording.system.markov(len(result.markov_parameters)), result.markov_parameters)
    click.echo(f"  {'error of the Markov parameters':<42}{error:.2%}")
    for warning in result.warnings:
        click.echo(f"  warning: {warning.message}")
