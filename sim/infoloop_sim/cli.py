"""`infoloop-sim`. Commands import what they need when they run, so that `--help` is quick."""

import contextlib
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from infoloop_sim.connection import pass_client, pass_running_client
from infoloop_sim.lti.command import lti

if TYPE_CHECKING:
    from infoloop_client import Client
    from infoloop_sim.plant import Plant

PLANTS = (
    *("motor", "resonant", "thermal", "cart", "dead-time", "nonlinear", "random", "reactor"),
    *("dead-band", "backlash", "stiction", "curved", "heat-cool", "saturating", "encoder"),
    *("friction", "stage", "spring", "tank", "coupled", "arx-ipa"),
)
SOURCES = ("3d-geom", "abc", "faces", "heavy-tailed")
DESIGNS = (
    *("parameters", "greedy", "paper", "noise"),
    *("random", "prbs", "binary_noise", "multisine", "chirp", "environments"),
)
PARTS = ("figure-2", "figure-3", "figure-4", "mcc")

_plant = click.argument("name", metavar="PLANT", type=click.Choice(PLANTS))
_seed = click.option("--seed", type=click.IntRange(0), default=0, help="Of the noise, and of a random plant.")
_limits = click.option("--limits/--no-limits", default=True, help="Whether the service is told the output limits.")


def _picture(default: str) -> Callable[[Any], Any]:
    def in_a_folder(_context: click.Context, _option: click.Parameter, path: Path) -> Path:
        if path.suffix not in (".png", ".svg", ".pdf") or not path.parent.is_dir():
            raise click.BadParameter("name a .png, .svg or .pdf file in a folder that exists")
        return path

    kind = click.Path(dir_okay=False, path_type=Path)
    return click.option(
        "--figure", "picture", type=kind, default=default, callback=in_a_folder, help="Where to save it."
    )


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        from infoloop_client import InfoloopError
        from infoloop_sim.server import exit_on_termination

        exit_on_termination()
        try:
            return super().invoke(ctx)
        except (InfoloopError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Group, context_settings={"show_default": True, "help_option_names": ["-h", "--help"]})
def main() -> None:
    """Simulated plants for infoloop, scored against their hidden truth."""


@main.command(epilog=f"PLANT is one of: {', '.join(PLANTS)}.")
@_plant
@click.option("--session", "session_id", metavar="ID", help="Drive this unused session, and make no new one.")
@click.option("--steps", type=click.IntRange(1), show_default="2000; arx-ipa 20000", help="The most steps to take.")
@click.option("--relative-error", type=float, help="Finish as soon as the model is this good.")
@click.option("--design", type=click.Choice(DESIGNS), show_default="parameters")
@_limits
@click.option("--real-time", is_flag=True, help="Keep to the sample time, so that the run can be watched.")
@click.option("--sources", type=click.Choice(SOURCES), show_default="3d-geom", help="What drives arx-ipa.")
@click.option("--image", "images", multiple=True, type=click.Path(path_type=Path), help="Or pictures: two or more.")
@_seed
@click.option("--dashboard", metavar="URL", help="The server's address in a browser, if that is not --url.")
@pass_running_client
def run(
    client: "Client",
    name: str,
    session_id: str | None,
    steps: int | None,
    relative_error: float | None,
    design: str | None,
    limits: bool,
    real_time: bool,
    sources: str | None,
    images: tuple[Path, ...],
    seed: int,
    dashboard: str | None,
) -> None:
    """Play a plant against a running server, and score the result."""
    from infoloop_sim.arx_ipa import ArxIpaPlant
    from infoloop_sim.compare import design_options
    from infoloop_sim.loop import open_session, play, progress_bar, separate
    from infoloop_sim.rigs import random_plant_for

    plant = _make_plant(name, seed, sources, images)
    if session_id is None:
        steps = steps or (20_000 if isinstance(plant, ArxIpaPlant) else 2000)
        options = design_options(design or "parameters", plant, steps)
        stop = {"max_steps": steps, "relative_error": relative_error}
        session = open_session(client, plant, limits=limits, design=options, stop=stop, seed=seed)
    elif steps or relative_error or design or not limits:
        raise click.UsageError("a session has its own stop, design and limits: leave these out with --session")
    else:
        session = client.attach(session_id)
        if session.t:
            raise click.UsageError("that session holds another plant's steps already; simulated ones would spoil them")
        if name == "random":
            plant = random_plant_for(session.status().spec, seed)
        has, needs = (f"{len(each.inputs)} in and {len(each.outputs)} out" for each in (plant, session))
        if has != needs:
            raise click.UsageError(f"the channels differ: {name} has {has}, and the session {needs}; random fits any")
    click.echo(f"Watch it at {dashboard or client.url}/sessions/{session.id}")
    with progress_bar(plant.name, session.status().spec["stop"]["max_steps"]) as bar:
        result = play(session, plant, real_time=real_time, on_step=bar.update)
    _report(plant.name, result.scores())
    for warning in result.model.warnings:
        click.echo(f"  warning: {warning.message}")
    if isinstance(plant, ArxIpaPlant):
        _report("its hidden sources", separate(client, session, plant).scores())


@main.command(epilog=f"PLANT is one of: {', '.join(PLANTS)}.")
@_plant
@click.option("--design", "designs", multiple=True, type=click.Choice(DESIGNS), show_default="all", help="Repeatable.")
@click.option("--steps", type=click.IntRange(100), default=2000)
@click.option("--runs", type=click.IntRange(1), default=3, help="For each design; the curve is their median.")
@click.option("--target", type=click.FloatRange(0, 1), default=0.02, help="Count the steps to this error.")
@_limits
@_seed
@_picture("compare.png")
@pass_client
def compare(
    client: "Client",
    name: str,
    designs: tuple[str, ...],
    steps: int,
    runs: int,
    target: float,
    limits: bool,
    seed: int,
    picture: Path,
) -> None:
    """Plot error against steps for each design on one plant."""
    from infoloop_sim.compare import compare
    from infoloop_sim.figures import draw_convergence, page
    from infoloop_sim.loop import percent

    plant = _make_plant(name, seed)
    curves = compare(client, plant, designs or DESIGNS, steps=steps, runs=runs, limits=limits)
    row = "{:<14}{:>13}{:>16}{:>24}".format
    click.echo(row("design", "final error", f"steps to {percent(target)}", "steps outside a limit"))
    for design, curve in curves.items():
        click.echo(row(design, percent(curve.median[-1]), curve.steps_to(target) or "-", curve.violations))
    figure = page(8, 5)
    axes = figure.subplots()
    draw_convergence(axes, curves)
    axes.set_title(f"{plant.name}, {'under' if limits and plant.limited else 'with no'} output limits")
    figure.savefig(picture)
    click.echo(f"Saved {picture}")


@main.command(epilog=f"PARTS are among: {', '.join(PARTS)}. The default is all.")
@click.argument("parts", nargs=-1, metavar="[PARTS]...", type=click.Choice(PARTS))
@click.option("--quick/--full", default=True, help="Few short runs (minutes), or the papers' whole range (hours).")
@click.option("--runs", type=click.IntRange(1), show_default="1; full 20", help="For each point.")
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), default="reproduced", help="The folder.")
@click.option("--workers", type=click.IntRange(1), show_default="one a core", help="Local processes.")
@click.option("--dask", metavar="ADDRESS", help="Run on this scheduler's cluster instead.")
def reproduce(
    parts: tuple[str, ...], quick: bool, runs: int | None, out: Path, workers: int | None, dask: str | None
) -> None:
    """Regenerate the papers' figures and tables, with their method beside ours.

    Runs are kept in the folder as they finish, so the same command goes on after an interruption.
    """
    from infoloop_sim.reproduce import reproduce
    from infoloop_sim.sweep import parallel

    if dask and not find_spec("distributed"):
        raise click.UsageError("--dask needs Dask: install infoloop with its cluster extra")
    out.mkdir(parents=True, exist_ok=True)
    with parallel(workers, dask) as spread:
        for part in parts or PARTS:
            click.echo(f"Saved {reproduce(part, out, spread, quick=quick, runs=runs or (1 if quick else 20))}")


@main.command()
@click.option("--open", "stay", is_flag=True, help="Then open the dashboard, and keep it running.")
@_picture("infoloop-demo.png")
def demo(stay: bool, picture: Path) -> None:
    """Start a server, run two simulated plants against it, and save a figure."""
    import webbrowser

    from infoloop_client import Client
    from infoloop_sim.server import local_server

    click.echo("Starting a server. The first start compiles its kernels.")
    with local_server() as server, Client(server.url) as client:
        from infoloop_sim.demo import demo

        click.echo(f"The dashboard is at {server.url}")
        demo(client, picture, _report)
        click.echo(f"\nSaved {picture}")
        if stay:
            click.echo(f"The dashboard stays at {server.url} until Ctrl-C, which also deletes its sessions.")
            with contextlib.suppress(KeyboardInterrupt):
                webbrowser.open(server.url)
                server.process.wait()


main.add_command(lti)


def _make_plant(name: str, seed: int, sources: str | None = None, images: tuple[Path, ...] = ()) -> "Plant":
    from infoloop_sim import sources as databases
    from infoloop_sim.arx_ipa import arx_ipa
    from infoloop_sim.rigs import RIGS

    if name in RIGS:
        if sources or images:
            raise click.UsageError("only arx-ipa has hidden sources")
        return RIGS[name](seed)
    if not images:
        return arx_ipa(seed, sources=databases.DATABASES[sources or "3d-geom"]())
    if sources or len(images) < 2:
        raise click.UsageError("give either --sources, or --image twice or more: each picture is one source")
    try:
        return arx_ipa(seed, sources=databases.images(images))
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--image") from error


def _report(title: str, scores: Mapping[str, str]) -> None:
    click.secho(f"\n{title}", bold=True)
    for name, value in scores.items():
        click.echo(f"  {name:<28}{value}")
