"""`infoloop sessions`: a running server's sessions, from the command line."""

from __future__ import annotations

import csv
import json
import sys
from collections.abc import Iterator
from datetime import datetime
from itertools import islice, product
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

import click

from infoloop.cli.analysis import complex_numbers, grid, labelled
from infoloop.cli.remote import with_client

if TYPE_CHECKING:
    from infoloop.arrays import Array
    from infoloop_client import Client, Status

_LOG_FORMATS: tuple[Literal["csv", "json", "npz"], ...] = ("csv", "json", "npz")
_CURVE_ROWS = 11
_json_option = click.option("--json", "as_json", is_flag=True, help="Print what the API returns.")


@click.group()
def sessions() -> None:
    """Start, read, stop and delete the sessions of a running server."""


@sessions.command()
@click.argument("spec", type=click.File("rb"))
@click.option("--start-from", metavar="ID_OR_FILE", help="An earlier session, or a log with the channels' names.")
@with_client
def create(client: Client, spec: IO[bytes], start_from: str | None) -> None:
    """Start the session that the JSON file SPEC describes, and print its id."""
    try:
        fields = json.load(spec)
    except (ValueError, RecursionError) as error:
        raise click.ClickException(f"SPEC is not valid JSON ({error})") from error
    if not isinstance(fields, dict):
        raise click.ClickException("SPEC must hold one JSON object, with inputs and outputs")
    click.echo(client.create_session(fields, start_from=start_from).id)


@sessions.command("list")
@click.option("--limit", type=click.IntRange(1), default=50, help="How many to show.")
@with_client
def list_(client: Client, limit: int) -> None:
    """List sessions, the newest first."""
    click.echo(f"{'ID':16}  {'STATUS':10} {'STEPS':>9} {'ERROR':>7}  {'LAST STEP':19}  NAME")
    for each in islice(client.sessions(), limit):
        updated = f"{datetime.fromtimestamp(each.updated):%F %T}"
        error = _percent(each.relative_error)
        click.echo(f"{each.id}  {each.status:10} {each.t:9} {error:>7}  {updated}  {each.name or ''}")


@sessions.command()
@click.argument("id")
@_json_option
@with_client
def status(client: Client, id: str, as_json: bool) -> None:
    """Show where a session stands."""
    session = client.attach(id)
    if as_json:
        _print_json(client.request("GET", f"/v1/sessions/{session.id}").json())
    else:
        _print_status(session.status())


@sessions.command()
@click.argument("id")
@_json_option
@with_client
def model(client: Client, id: str, as_json: bool) -> None:
    """Show a session's model, as a difference equation with 95% intervals."""
    session = client.attach(id)
    if as_json:
        return _print_json(client.request("GET", f"/v1/sessions/{session.id}/model").json())
    found = session.model()
    click.echo(f"{found.samples} samples, impulse-response error {_percent(found.relative_error)}")
    for row, output in enumerate(session.outputs):
        click.echo(f"\n{output.name}[t+1] =")
        terms = [
            *_terms(found.F[:, row], found.F_interval[:, row], [channel.name for channel in session.outputs]),
            *_terms(found.B[:, row], found.B_interval[:, row], [channel.name for channel in session.inputs]),
        ]
        for value, (low, high), name in (*terms, (found.offset[row], found.offset_interval[row], "")):
            click.echo(f"  {value:+13.6g} +/- {(high - low) / 2:<8.2g} {name}".rstrip())
    for warning in found.warnings:
        click.echo(f"warning: {warning.code}: {warning.message}", err=True)
    return None


@sessions.command()
@click.argument("id")
@_json_option
@with_client
def responses(client: Client, id: str, as_json: bool) -> None:
    """Show the model's poles, and a table of each step and frequency response with 95% bands."""
    session = client.attach(id)
    found = session.responses()
    if as_json:
        return _print_json(found)
    lines = labelled({"Poles (z)": complex_numbers(found["poles"])})
    time, frequency = ("s", "Hz") if session.sample_time else ("samples", "cycles a sample")
    for (row, output), (column, input) in product(enumerate(session.outputs), enumerate(session.inputs)):
        lines += ["", f"From {input.name} to {output.name}, with 95% bands"]
        lines += _curves(found, row, column, {"time": f"Time ({time})", "step": "unit step response"})
        titles = {"frequency": f"Frequency ({frequency})", "magnitude": "gain", "phase": "phase (degrees)"}
        lines += _curves(found, row, column, titles)
    return click.echo("\n".join(lines))


@sessions.command()
@click.argument("id")
@click.option("--output", "-o", type=click.File("wb"), default="-", help="The file to write.")
@click.option("--format", type=click.Choice(_LOG_FORMATS), help="Default: by the file's ending, or else csv.")
@with_client
def log(client: Client, id: str, output: IO[bytes], format: Literal["csv", "json", "npz"] | None) -> None:
    """Write a session's log."""
    ending = Path(str(getattr(output, "name", ""))).suffix.lower().removeprefix(".")
    client.attach(id).write_log(output, format or next((each for each in _LOG_FORMATS if each == ending), "csv"))


@sessions.command()
@click.argument("id")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--input", "inputs", multiple=True, help="The next input's column, if it has another name.")
@with_client
def predict(client: Client, id: str, file: Path, inputs: tuple[str, ...]) -> None:
    """Print, as CSV, what the plant would do under the inputs in FILE, which has a column for each."""
    from infoloop.tables.files import naming, read_table
    from infoloop.tables.names import escape

    session = client.attach(id)
    with file.open("rb") as stream, naming(str(file)):
        table = read_table(stream)
        columns = [table.columns[k].checked() for k in table.find(inputs or [each.name for each in session.inputs])]
    found = session.predict(list(zip(*columns, strict=True)))
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(escape(output.name + end) for end in ("", " lower", " upper") for output in session.outputs)
    writer.writerows(
        [*mean, *lower, *upper] for mean, lower, upper in zip(found.mean, found.lower, found.upper, strict=True)
    )


@sessions.command()
@click.argument("id")
@with_client
def stop(client: Client, id: str) -> None:
    """Bring a session's input to rest, and finish it."""
    _print_status(client.attach(id).stop())


@sessions.command()
@click.argument("ids", metavar="ID...", nargs=-1, required=True)
@click.confirmation_option(prompt="Delete with all data?")
@with_client
def delete(client: Client, ids: tuple[str, ...]) -> None:
    """Remove sessions with all their data."""
    for session in [client.attach(id) for id in dict.fromkeys(ids)]:
        session.delete()


def _terms(values: Array, intervals: Array, names: list[str]) -> Iterator[tuple[float, Array, str]]:
    """As in the log, an input is dated by the measurement after which it was applied."""
    for lag in range(len(values)):
        for column, name in enumerate(names):
            yield values[lag, column], intervals[lag, column], f"{name}[t-{lag}]" if lag else f"{name}[t]"


def _curves(found: dict[str, Any], row: int, column: int, titles: dict[str, str]) -> list[str]:
    """A few evenly spaced points of one pair's curves. The first of the titles is that of their axis."""
    axis, *curves = titles

    def cell(band: dict[str, Any], k: int) -> str:
        value, lower, upper = (band[end][k][row][column] for end in ("value", "lower", "upper"))
        return f"{value:.4g} ({lower:.4g} to {upper:.4g})"

    points = sorted({round(k * (len(found[axis]) - 1) / (_CURVE_ROWS - 1)) for k in range(_CURVE_ROWS)})
    rows = [[f"{found[axis][k]:.4g}", *(cell(found[name], k) for name in curves)] for k in points]
    return grid([list(titles.values()), *rows])


def _print_status(status: Status) -> None:
    travel = zip(status.spec["inputs"], status.travel or (), strict=False)
    lines = {
        "id": status.id,
        "name": status.name,
        "status": status.status,
        "reason": status.notice and status.notice.message,
        "steps": status.t,
        "relative error": _percent(status.relative_error),
        "information": None if status.information is None else f"{status.information:.4g}",
        "limit crossings": status.crossings,
        "warning": "; ".join(warning.message for warning in status.warnings) or None,
        "travel": ", ".join(f"{channel['name']} {distance:.4g}" for channel, distance in travel) or None,
    }
    for label, value in lines.items():
        if value is not None:
            click.echo(f"{label:16} {value}")


def _print_json(body: Any) -> None:
    click.echo(json.dumps(body, ensure_ascii=False))


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.3g}%"
