"""Gather the commands, and turn errors into messages."""

import signal
import sys
from importlib.metadata import entry_points, version
from typing import Annotated

import typer

from demur.cli.doctor import doctor
from demur.cli.predict import predict
from demur.cli.replay import replay
from demur.cli.serve import serve
from demur.errors import DemurError


def _print_version(asked: bool) -> None:
    if asked:
        print(version("demur"))
        raise typer.Exit


def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Train and serve models that say how unsure they are."""


def main() -> None:
    app = typer.Typer(
        callback=_options,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    # Training registers its commands, since serving never imports it.
    for entry in entry_points(group="demur.commands"):
        app.command(entry.name)(entry.load())
    app.command()(serve)
    app.command()(predict)
    app.command()(replay)
    app.command()(doctor)
    # By default SIGTERM skips the `finally` blocks that remove half-written files.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="demur")
    except DemurError as error:
        sys.exit(f"Error: {error}")
