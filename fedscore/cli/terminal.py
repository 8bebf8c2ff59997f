"""Notes and progress, which commands write to stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

from fedscore.cli.status import StatusLine

_ROUNDS_A_LINE = 10
"""In a log, enough to show that a run is alive without filling it."""

status_line = StatusLine()
"""Every command runs under it."""


def note(text: str) -> None:
    """Tell the user something that did not stop the command."""
    typer.echo(f"note: {text}", err=True)


@contextmanager
def progress() -> Iterator[Callable[[int, str], None]]:
    """Show rounds as they start: on the status line at a terminal, and else a line for each stage and tenth round."""
    stages = set()

    def show(number: int, stage: str) -> None:
        status_line.text = f"{stage}: round {number}" if number else stage
        if not sys.stderr.isatty() and (stage not in stages or number % _ROUNDS_A_LINE == 0):
            typer.echo(status_line.text, err=True)
        stages.add(stage)

    yield show
