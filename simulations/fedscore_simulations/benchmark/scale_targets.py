"""What fedscore sets out to do at scale."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from fedscore_simulations.benchmark.scale import Load
from fedscore_simulations.benchmark.targets import Verdict
from fedscore_simulations.results_file import Measures

_GIGABYTES = 3
"""The target for the peak memory of any fit."""


@dataclass(frozen=True)
class ScaleTarget:
    """A line of the table."""

    row: str
    aim: str
    loads: tuple[Load, ...]
    judge: Callable[..., Verdict]
    """Given the measures of each of `loads`."""


def _within(seconds: float, cost: Measures, gigabytes: float = _GIGABYTES) -> Verdict:
    text = f"{cost['wall_s']:.1f} s ({cost['cpu_s']:.1f} CPU s)"
    if (peak := cost.get("peak_gb", 0)) > 0:
        text += f", {peak:.1f} GB, {cost['rounds']:.0f} rounds"
    return text, cost["wall_s"] <= seconds and not peak >= gigabytes


def _growth(large: Measures, small: Measures) -> Verdict:
    ratio = large["cpu_s"] / small["cpu_s"]
    return f"{ratio:.1f} times ({large['cpu_s']:.1f} CPU s against {small['cpu_s']:.1f})", ratio <= 12


def _of(form: str, seconds: float) -> list[ScaleTarget]:
    long, wide, many = Load(form, 1_000_000, 50, 20), Load(form, 20_000, 500, 10), Load(form, 100_000, 50, 200)
    timed = [
        ScaleTarget(
            row, f"A {form} from {load}: {seconds} s, under {_GIGABYTES} GB", (load,), partial(_within, seconds)
        )
        for row, load in (("million", long), ("wide", wide), ("sites", many))
    ]
    tenth = replace(long, rows=long.rows // 10)
    aim = f"A {form} from ten times the rows: at most 12 times the time"
    return [*timed, ScaleTarget("million", aim, (long, tenth), _growth)]


_SCORED = Load("predict", 1_000_000, 50, 1)
_PRIVATE = Load("private card", 1_000_000, 50, 20)

SCALE_TARGETS = (
    ScaleTarget(
        "million",
        f"A card with noise and imputation from {_PRIVATE}: 10 s, under 2 GB",
        (_PRIVATE,),
        partial(_within, 10, gigabytes=2),
    ),
    *_of("card", 30),
    *_of("formula", 120),
    ScaleTarget("scoring", f"`fedscore predict` on a CSV file of {_SCORED}: 5 s", (_SCORED,), partial(_within, 5)),
)
