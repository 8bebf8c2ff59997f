"""`fedscore simulate` and `fedscore demo`."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Against, Delta, Epsilon
from fedscore.cli.terminal import note, progress

commands = typer.Typer()

Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same result.")]


@commands.command()
def simulate(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    tables: Annotated[list[Path], typer.Argument(help="A table a site, or one with the site column.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the result.")],
    form: Annotated[str | None, typer.Option(metavar="card|formula|linear", help="Search only this form.")] = None,
    seed: Seed = 0,
    start: Annotated[Path | None, typer.Option(metavar="SCORE", help="A score to begin the search from.")] = None,
    against: Against = None,
    policy: Annotated[Path | None, typer.Option(metavar="FILE", help="A policy file for every site.")] = None,
    network: Annotated[bool, typer.Option("--network", help="Use real processes, over TLS on loopback.")] = False,
    epsilon: Epsilon = None,
    delta: Delta = None,
    transcript: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write every total that the coordinator saw, as JSON lines.")
    ] = None,
) -> None:
    """Run a whole federated study on this machine."""
    from fedscore.cores import using_cores
    from fedscore.storage import check_folder

    check_folder(out)
    with progress() as show:
        from fedscore_simulations.development import develop

        result = develop(
            study,
            tables,
            form=form,
            seed=seed,
            start=start,
            against=against,
            policy=policy,
            network=network,
            epsilon=epsilon,
            delta=delta,
            transcript=transcript,
            progress=show,
            note=note,
        )
        show(0, "Writing the report")
        with using_cores():
            result.save(out)
    typer.echo(result)
    typer.echo(f"Saved in {out}; the report is {out / 'report.html'}", err=True)


@commands.command()
def demo(
    name: Annotated[str, typer.Argument(help="Which demo to run.")] = "simulated",
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for its files.")] = Path("fedscore-demo"),
    seed: Seed = 0,
) -> None:
    """Develop a score on a built-in consortium."""
    from fedscore.cores import in_background, using_cores

    with progress() as show, using_cores(), ExitStack() as stack:
        from fedscore_simulations.precompiling import precompile

        stack.enter_context(in_background(precompile))
        from fedscore_simulations.demos import run_demo

        text = run_demo(name, out, seed, show, note)
    typer.echo(text)
