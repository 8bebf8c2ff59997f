"""Notes and progress, which commands write to stderr."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import typer

_ROUNDS_A_LINE = 10
"""In a log, enough to show that a run is alive without filling it."""


def note(text: str) -> None:
    """Tell the user something that did not stop the command."""
    typer.echo(f"note: {text}", err=True)


@contextmanager
def progress() -> Iterator[Callable[[int, str], None]]:
    """Show rounds as they start: a live line at a terminal, and else a line for each stage and tenth round."""
    from rich.console import Console
    from rich.text import Text

    stages = set()
    with Console(stderr=True).status("Starting") as status:

        def show(number: int, stage: str) -> None:
            status.update(Text(line := f"{stage}: round {number}" if number else stage))
            if not sys.stderr.isatty() and (stage not in stages or number % _ROUNDS_A_LINE == 0):
                typer.echo(line, err=True)
            stages.add(stage)

        yield show
