"""The `infoloop` command. Each module here holds one command, and imports what is heavy only when that runs."""

from importlib import import_module
from typing import Any

import click

from infoloop.notices import DataError

COMMANDS = (
    "serve",
    "demo",
    "sessions",
    "jobs",
    "uploads",
    "fit",
    "check",
    "simulate",
    "linearise",
    "isa",
    "lti_ica",
    "plan_environments",
    "report",
    "backup",
    "restore",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name.replace("_", "-") for name in COMMANDS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = cmd_name.replace("-", "_")
        return getattr(import_module(f"{__name__}.{name}"), name) if name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (DataError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
)
@click.version_option(package_name="infoloop")
def main() -> None:
    """Identify a plant while it runs."""
