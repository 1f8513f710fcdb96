"""Run the benchmarks: every module here that defines `rows(quick)`."""

import importlib
import os
from pathlib import Path

import click

from tests.bench.harness import hardware, markdown

NAMES = sorted(path.stem for path in Path(__file__).parent.glob("*.py") if "\ndef rows(" in path.read_text("utf-8"))


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(NAMES))
@click.option("--quick", is_flag=True, help="Small sizes and few rounds.")
def main(names, quick):
    """Print the named benchmarks, or all of them, as Markdown."""
    # One thread for everyone, peers included. NumPy reads these when it is first imported.
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
    # An installation has its bytecode, so the commands that are timed must be able to keep theirs.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    click.echo(hardware())
    for name in names or NAMES:
        module = importlib.import_module(f"tests.bench.{name}")
        click.echo(f"\n## {name}\n\n{module.__doc__.strip()}")
        for line in markdown(module.rows(quick)):
            click.echo(line)


if __name__ == "__main__":
    main()
