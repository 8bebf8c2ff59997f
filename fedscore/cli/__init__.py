"""The `fedscore` command. Each module holds some `commands`, and imports what they need only when they run."""

import importlib
import pkgutil
import sys

import typer

from fedscore.errors import FedscoreError


def build() -> typer.Typer:
    """The command, with the commands of every module in this package."""
    app = typer.Typer(
        help="Develop a clinical risk score across hospitals without sharing a patient's row.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    for module in pkgutil.iter_modules(__path__):
        if commands := getattr(importlib.import_module(f"{__name__}.{module.name}"), "commands", None):
            app.add_typer(commands)
    return app


def main() -> None:
    """Run the command. Bad input ends it with a message and exit code 2."""
    try:
        build()(prog_name="fedscore")
    except FedscoreError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
