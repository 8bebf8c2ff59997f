"""`fedscore experiment` and `fedscore benchmark`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Delta, Epsilon, items
from fedscore.cli.terminal import note

commands = typer.Typer()

Out = Annotated[Path, typer.Option(metavar="DIR", help="The folder for the results. What it holds is not run again.")]

_tell = partial(typer.echo, err=True)


@commands.command()
def benchmark(
    data: Annotated[Path, typer.Argument(help="A folder of data sets, with its datasets.json.")],
    out: Out,
    privacy: Annotated[bool, typer.Option("--privacy", help="Measure what the privacy noise costs instead.")] = False,
    rows: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Only these rows, such as cards,speed.")] = None,
    datasets: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Only these data sets, taken together.")
    ] = None,
    fasterrisk: Annotated[Path | None, typer.Option(metavar="PYTHON", help="An interpreter that has it.")] = None,
    diffprivlib: Annotated[Path | None, typer.Option(metavar="PYTHON", help="The same, for --privacy.")] = None,
    peers: Annotated[bool, typer.Option(help="Run the peers, or use only their stored results.")] = True,
    fedscore: Annotated[bool, typer.Option(help="Run fedscore, or use only its stored results.")] = True,
    again: Annotated[bool, typer.Option("--again", help="Measure fedscore anew; the peers' results stay.")] = False,
) -> None:
    """Measure fedscore beside the best tools that pool the rows."""
    from fedscore_simulations.benchmark.running import run_benchmark

    if again and not fedscore:
        raise typer.BadParameter("it has no effect with --no-fedscore", param_hint="--again")
    for name, python, runs in (("--fasterrisk", fasterrisk, not privacy), ("--diffprivlib", diffprivlib, privacy)):
        if python and not (peers and runs):
            cause = "with --no-peers" if not peers else "with --privacy" if privacy else "without --privacy"
            raise typer.BadParameter(f"it has no effect {cause}", param_hint=name)
    tables = run_benchmark(
        data,
        out,
        privacy=privacy,
        rows=" ".join(items(rows)).split(),
        datasets=items(datasets),
        fasterrisk=fasterrisk,
        diffprivlib=diffprivlib,
        run_peers=peers,
        run_fedscore=fedscore,
        again=again,
        progress=_tell,
        note=note,
    )
    typer.echo(tables)


@commands.command()
def experiment(
    file: Annotated[Path, typer.Argument(help="The experiment file.")],
    out: Out,
    epsilon: Epsilon = None,
    delta: Delta = None,
) -> None:
    """Compare federated, pooled and single-site development, on simulated sites."""
    from fedscore_simulations.experiments.running import run_experiment
    from fedscore_simulations.experiments.summary import summary

    typer.echo(summary(run_experiment(file, out, epsilon=epsilon, delta=delta, progress=_tell)))
    _tell(f"The results and the plots are in {out}")
