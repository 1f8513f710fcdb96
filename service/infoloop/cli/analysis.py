"""What `isa`, `fit` and `lti-ica` share: their files and columns, the run itself, and what they write."""

import atexit
import csv
import functools
import gc
import io
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

if TYPE_CHECKING:
    from infoloop.runtime.jobs.requests import Data, Request
    from infoloop.runtime.jobs.results import Outcome
    from infoloop.tables.records import Record
    from infoloop.tables.table import Table

Decorator = Callable[[Any], Any]
EXISTING_FILE = click.Path(exists=True, dir_okay=False)


class Target(click.Path):
    """A file to write, whose suffix is its format. It is checked before the work, so that none is wasted."""

    def __init__(self, *formats: str) -> None:
        super().__init__(dir_okay=False, writable=True, path_type=Path)
        self._formats = formats

    def get_metavar(self, *_: Any, **__: Any) -> str:
        return "FILE." + "|".join(self._formats)

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Path:
        path = Path(os.fsdecode(super().convert(value, param, ctx)))
        if form(path) not in self._formats:
            self.fail(f"the name must end in {' or '.join('.' + each for each in self._formats)}", param, ctx)
        if not path.parent.is_dir():
            self.fail(f"there is no folder {path.parent}", param, ctx)
        return path


def form(path: Path) -> Any:
    return path.suffix.lower().removeprefix(".")


def numbers(kind: Callable[[str], float]) -> Callable[[str], list[float]]:
    """The type of an option that takes numbers parted by commas."""

    def parse(text: str) -> list[float]:
        return [*map(kind, text.split(","))]

    return parse


def _columns(_: click.Context, __: click.Parameter, given: tuple[str, ...]) -> list[str] | None:
    return [name.strip() for row in csv.reader(given, skipinitialspace=True) for name in row] or None


def columns_option(flag: str, help: str) -> Decorator:
    return click.option(flag, multiple=True, callback=_columns, metavar="COLUMNS", help=help)


def _short_lived(command: Callable[..., None]) -> Callable[..., None]:
    """On a small file, a quarter of the time would go to searching numba's modules for garbage, and again at exit."""

    @functools.wraps(command)
    def hurried(**fields: Any) -> None:
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        command(**fields)

    return hurried


def common_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        columns_option("--outputs", "Names, or numbers from 1, as in T1,T2 or 2-9. Default: all other columns."),
        click.option("--time", metavar="COLUMN", help="The time column, as in t or 't (ms)', or 'none'."),
        click.option("--sheet", help="For a workbook with several tables."),
        click.option("--decimal", type=click.Choice([".", ","]), help="Where no number in the file shows it."),
        click.option("--seed", type=int, default=0),
        click.option("--save", type=Target("json", "npz"), help="Write the whole result."),
        click.option("--report", type=Target("html"), help="Write a report with plots."),
        click.option("--json", "as_json", is_flag=True, help="Print the whole result instead of a summary."),
    )
    command = _short_lived(command)
    for option in reversed(options):
        command = option(command)
    return command


model_option = click.option("--model", type=Target("json", "npz", "mat"), help="Write the state-space model.")


@dataclass(frozen=True)
class Files:
    """Stands in for a server's uploads: here an upload is a path."""

    sheet: str | None
    decimal: Literal[".", ","] | None

    def __call__(self, part: "Data") -> "Table":
        from infoloop.tables.files import read_table

        with Path(part.upload or "").open("rb") as file:
            stream = file if file.seekable() else io.BytesIO(file.read())
            return read_table(stream, name=part.upload or "", sheet=self.sheet, decimal=self.decimal)


@dataclass(frozen=True)
class Analysis:
    outcome: "Outcome"
    records: "list[Record]"
    files: Files


def sources(files: Sequence[str], several: str) -> dict[str, Any]:
    """The fields of a request that name its files; `several` is the field for more than one."""
    return {"upload": files[0]} if len(files) == 1 else {several: [{"upload": file} for file in files]}


def run(model: "type[Request]", fields: dict[str, Any], summary: Callable[["Outcome"], Iterable[str]]) -> Analysis:
    """Do the analysis and show it. `fields` are the request's own, and those of `common_options`."""
    from tqdm import tqdm

    from infoloop.runtime.jobs.analyses import analyse, load_records
    from infoloop.runtime.jobs.requests import InvalidRequest

    files = Files(fields.pop("sheet"), fields.pop("decimal"))
    save, report, as_json = fields.pop("save"), fields.pop("report"), fields.pop("as_json")
    _protect_data()
    try:
        request = model.checked(fields)
    except InvalidRequest as error:
        field = next((part for part in error.findings[0]["loc"] if part in click.get_current_context().params), None)
        message = error.message.removeprefix("Value error, ")
        raise click.UsageError(f"--{field.replace('_', '-')}: {message}" if field else message) from None
    records = load_records(request, files)
    with tqdm(total=1, delay=1, leave=False, disable=None, bar_format="{l_bar}{bar}| {elapsed}") as bar:

        def show(fraction: float) -> None:
            bar.update(fraction - bar.n)

        outcome = analyse(request, records, show)
    if save:
        save.write_bytes(outcome.to_json() if form(save) == "json" else outcome.to_archive())
    if report:
        from infoloop.web import job_view, pages

        source = ", ".join(Path(part.upload or "").name for part in request.parts())
        report.write_bytes(pages.report("job", job_view.view(outcome, lambda: records, source)))
    if as_json:
        click.echo(outcome.to_json())
    else:
        text = "\n".join([*_data_summary(records), "", *summary(outcome)])
        click.echo(text.encode(sys.stdout.encoding or "utf-8", "replace"))
    for warning in outcome.result.warnings:
        click.echo(f"Warning: {warning.code}: {warning.message}", err=True)
    return Analysis(outcome, records, files)


def _protect_data() -> None:
    """No file that is written may be one that is read, or be written twice."""
    context = click.get_current_context()
    read = [context.params[each.name] for each in context.command.params if each.type is EXISTING_FILE and each.name]
    taken = {Path(file).resolve() for files in read for file in ([files] if isinstance(files, str) else files or ())}
    for path in context.params.values():
        if isinstance(path, Path):
            if path.resolve() in taken:
                raise click.UsageError(f"{path} would be overwritten; write to another file")
            taken.add(path.resolve())


def _data_summary(records: Sequence["Record"]) -> list[str]:
    readings = [record.reading() for record in records]
    first = next((each for each in readings if each.sample_time), readings[0])
    pace = f", one every {first.sample_time:.4g} s (from {first.sample_time_source})" if first.sample_time else ""
    facts = {
        "Rows": f"{sum(each.rows for each in readings):,}{pace}",
        "Inputs": ", ".join(first.inputs),
        "Outputs": ", ".join(first.outputs),
    }
    notes = [f"{each.name}: " * (len(readings) > 1) + note for each in readings for note in each.notes]
    return labelled(facts) + [line for note in notes for line in labelled({"Note": note})]


def labelled(facts: Mapping[str, object]) -> list[str]:
    """A line for each fact that is known."""
    return [f"{label + ':':<14}{fact}" for label, fact in facts.items() if fact not in (None, "")]


def grid(rows: Sequence[Sequence[object]]) -> list[str]:
    """A table with aligned columns, under a blank line."""
    cells = [["-" if cell is None else str(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)]


def complex_numbers(rows: Iterable[Sequence[float]]) -> str:
    """Rows of [real, imaginary], with each conjugate pair written once."""
    return ", ".join(f"{real:.4g}" + (f" +- {imag:.4g}i" if imag else "") for real, imag in rows if imag >= 0)
