"""`fedscore review` and `fedscore tree`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.terminal import note

commands = typer.Typer()

Directory = Annotated[Path, typer.Argument(metavar="DIR", help="A result folder, or a coordinator's.")]
Tables = Annotated[list[Path] | None, typer.Argument(help="A simulated study's tables, if they have moved.")]
Coordinator = Annotated[Path | None, typer.Option(metavar="DIR", help="The coordinator that developed the result.")]


@commands.command()
def review(
    folder: Directory,
    tables: Tables = None,
    coordinator: Coordinator = None,
    port: Annotated[int, typer.Option(min=0, max=65535, help="By default, any that is free.")] = 0,
) -> None:
    """Serve the pages on which clinicians explore, reshape and choose a score, and decide on its updates."""
    typer.echo("Opening the review", err=True)
    from fedscore_server.review.app import listen, server_of
    from fedscore_simulations.reviewing import open_review

    with listen(port) as listener:
        server, address = server_of(*open_review(folder, tables or (), coordinator, note), listener)
        typer.echo("Open this address in a browser on this computer. Ctrl+C ends the review.", err=True)
        typer.echo(address)
        server.run([listener])


@commands.command()
def tree(
    folder: Directory,
    tables: Tables = None,
    coordinator: Coordinator = None,
    out: Annotated[Path | None, typer.Option(metavar="SCORE", help="Also write it as an equivalent card.")] = None,
) -> None:
    """Grow a shallow risk tree across the sites of a result."""
    from fedscore_simulations.reviewing import open_review

    reviewed, _ = open_review(folder, tables or (), coordinator, lambda text: None)
    if reviewed is None:
        raise typer.BadParameter("it holds no result", param_hint="DIR")
    typer.echo(grown := reviewed.tree())
    if budget := reviewed.budget():
        note(f"The study's privacy budget has {budget}.")
    if out:
        (card := grown.card()).save(out)
        typer.echo(f"\n{card}")
