"""The `fedscore` command. Each module holds some `commands`, and imports what they need only when they run."""

import atexit
import gc
import importlib
import signal
import sys
import threading
from typing import Annotated

import typer
import typer.core

from fedscore.cli.options import make_strict
from fedscore.cli.terminal import status_line
from fedscore.errors import FedscoreError
from fedscore.version import __version__

_MODULES = (
    "studies",
    "planning",
    "development",
    "scores",
    "validation",
    "recalibration",
    "review",
    "server",
    "client",
    "monitoring",
    "operation",
    "research",
    "audit",
)
"""In the order in which a user meets them."""
_COLLECTION_THRESHOLDS = 20_000, 100


def build() -> typer.Typer:
    """The command, with every module's commands."""
    # With rich installed, typer escapes the brackets of "[required]" even in plain help.
    typer.core.HAS_RICH = False
    app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback()(_overview)
    for module in _MODULES:
        app.add_typer(importlib.import_module(f"{__name__}.{module}").commands)
    make_strict(app)
    return app


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"fedscore {__version__}")
        raise typer.Exit


def _overview(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Develop a clinical risk score across hospitals without sharing a patient's row. Start with `fedscore demo`."""


def interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Python drops a Ctrl-C that comes during a finaliser or a fork, so it is repeated a moment later."""
    if ignored.exc_type is KeyboardInterrupt:
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)


def main() -> None:
    """Run the command. Bad input ends it with a message and exit code 2."""
    # The garbage collector's passes over the libraries, as they load and at exit, are a third of a short command.
    gc.set_threshold(*_COLLECTION_THRESHOLDS)
    atexit.register(gc.freeze)
    sys.unraisablehook = interrupt_again
    try:
        with status_line.shown():
            build()(prog_name="fedscore")
    except FedscoreError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
