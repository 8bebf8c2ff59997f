"""`fedscore plan`."""

from pathlib import Path
from typing import Annotated

import typer

from fedscore.cli.options import Delta

commands = typer.Typer()

_MOST_PATIENTS = 10**10


@commands.command()
def plan(
    study: Annotated[Path, typer.Argument(help="The study file.")],
    patients: Annotated[int, typer.Option(metavar="N", min=1, max=_MOST_PATIENTS, help="At all the sites together.")],
    events: Annotated[
        int | None, typer.Option(metavar="N", help="How many have the event, or reach an ordinal outcome's main grade.")
    ] = None,
    sites: Annotated[int | None, typer.Option(metavar="N", help="How many hospitals; by default 3.")] = None,
    auc: Annotated[
        float | None, typer.Option(metavar="X", help="The AUC or C-index that you expect; by default 0.75 or 0.7.")
    ] = None,
    r2: Annotated[
        float | None, typer.Option(metavar="X", help="The R² that you expect of a continuous outcome; by default 0.3.")
    ] = None,
    epsilon: Annotated[float | None, typer.Option(metavar="E", help="By default the study's, or 4.")] = None,
    delta: Delta = None,
) -> None:
    """Say beforehand whether the patients are enough, and what the privacy noise will cost."""
    from fedscore.planning.advice import advice
    from fedscore.planning.headlines import HEADLINES
    from fedscore.study.privacy import DEFAULT_EPSILON
    from fedscore.study.study import load_study, with_privacy

    declared = load_study(study)
    kind = declared.outcome.kind
    expected, unused, name = (auc, r2, "--r2") if HEADLINES[kind].has_events else (r2, auc, "--auc")
    if unused is not None:
        raise typer.BadParameter(f"it has no effect, since the outcome is {kind}", param_hint=name)
    proposed = declared if declared.privacy else with_privacy(declared, DEFAULT_EPSILON)
    typer.echo(advice(with_privacy(proposed, epsilon, delta), patients, events, sites, expected))
