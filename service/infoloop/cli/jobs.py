"""`infoloop jobs`: a running server's jobs, from the command line."""

from __future__ import annotations

from itertools import islice
from typing import TYPE_CHECKING

import click

from infoloop.cli.remote import with_client

if TYPE_CHECKING:
    from infoloop_client import Client, Job


@click.group()
def jobs() -> None:
    """List, read, cancel and delete the jobs of a running server."""


@jobs.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, help="How many to show.")
@with_client
def list_(client: Client, limit: int) -> None:
    """List jobs, the newest first."""
    click.echo(f"{'ID':32}  {'KIND':8} STATE")
    for job in islice(client.jobs(), limit):
        _print(job)


@jobs.command()
@click.argument("id")
@with_client
def result(client: Client, id: str) -> None:
    """Wait for a job, and print its result as JSON."""
    job = client.job(id)
    job.wait()
    click.echo(client.request("GET", f"/v1/jobs/{job.id}/result").content)


@jobs.command()
@click.argument("id")
@with_client
def cancel(client: Client, id: str) -> None:
    """Stop a job, unless it has ended."""
    job = client.job(id)
    job.cancel()
    _print(job)


@jobs.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.confirmation_option(prompt="Delete with all results?")
@with_client
def delete(client: Client, ids: tuple[str, ...]) -> None:
    """Stop jobs, and remove them with their arrays and results."""
    for job in [client.job(id) for id in dict.fromkeys(ids)]:
        job.delete()


def _print(job: Job) -> None:
    detail = f" ({job.error.code})" if job.error else f" ({job.progress:.0%})" if job.state == "running" else ""
    click.echo(f"{job.id}  {job.kind:8} {job.state}{detail}")
