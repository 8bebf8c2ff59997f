"""Turning points on yes/no terms into a card's rows: bands with points from a zero reference."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import TypeVar

from fedscore.scores.score import Weighted
from fedscore.study.bins import Variable
from fedscore.terms import Term, apply, level, missing, number, variable

Points = TypeVar("Points", int, float)


def bands(
    points: Mapping[Term, int], variables: Mapping[str, Variable]
) -> tuple[tuple[Weighted, ...], dict[str, Variable], int]:
    """A card's rows, the predictors that they use, and how far the rows' total falls below Σ points × term.

    The terms are `x >= cut`, level tests and `missing(x)`. Each predictor's rows exclude one another.
    """
    rows: list[Weighted] = []
    used, lowered = {}, 0
    for name, declared in variables.items():
        own = {
            term: worth
            for term, worth in points.items()
            if (worth or term.op == "missing") and term.variables == {name}
        }
        if not any(worth for term, worth in points.items() if name in term.variables) or not own:
            continue
        unmeasured = own.pop(missing(name), None)
        split, imputed = _levels(name, declared, own) if declared.levels else _intervals(name, declared, own)
        if unmeasured is not None:
            split[missing(name)] = imputed + unmeasured
        least = min(split.values())
        rows += [Weighted(term=term, weight=worth - least) for term, worth in split.items()]
        lowered += least
        # Bands need no range, and with nothing to impute a missing value falls into no band but its own.
        used[name] = declared.model_copy(update={"fitted": None} | ({} if unmeasured is None else {"typical": None}))
    for term, worth in points.items():
        if worth and len(term.variables) > 1:
            rows.append(Weighted(term=term if worth > 0 else apply("not", term), weight=abs(worth)))
            lowered += min(worth, 0)
            used |= {name: variables[name] for name in sorted(term.variables - used.keys())}
    return tuple(rows), used, lowered


def _intervals(name: str, declared: Variable, points: Mapping[Term, int]) -> tuple[dict[Term, int], int]:
    """Each band's points, and those of the imputed value."""
    steps = sorted((term.args[1].value, worth) for term, worth in points.items())
    if not steps:
        return {apply("not", missing(name)): 0}, 0
    tests = band_tests(name, [cut for cut, _ in steps])
    split = {test: sum(worth for _, worth in steps[:passed]) for passed, test in enumerate(tests)}
    return split, sum(worth for cut, worth in steps if float(declared.typical or 0) >= cut)


def band_tests(name: str, cuts: Sequence[float]) -> list[Term]:
    """The tests for the bands of a number, from the lowest up, between one or more rising cuts."""
    above = [apply(">=", variable(name), number(cut)) for cut in cuts]
    below = [apply("<", variable(name), number(cut)) for cut in cuts]
    return [below[0], *(apply("and", *ends) for ends in zip(above, below[1:], strict=False)), above[-1]]


def _levels(name: str, declared: Variable, points: Mapping[Term, int]) -> tuple[dict[Term, int], int]:
    """The points of each group of levels that score alike, and those of the imputed level."""
    worth = {each: sum(own for term, own in points.items() if each in term.levels) for each in declared.all_levels}
    return level_rows(name, declared, worth), worth[str(declared.typical)]


def level_rows(name: str, declared: Variable, worth: Mapping[str, Points]) -> dict[Term, Points]:
    """A row for each set of levels with the same points. Along an order, a row holds only neighbours."""
    rows = [(points, list(run)) for points, run in groupby(declared.ranked_levels, worth.__getitem__)]
    for each in sorted(declared.all_levels, key=worth.__getitem__):
        if not any(each in levels for _, levels in rows):
            alike = [levels for points, levels in rows if points == worth[each]]
            if alike:
                max(alike, key=lambda levels: declared.typical in levels).append(each)
            else:
                rows.append((worth[each], [each]))
    return {level(name, levels): points for points, levels in rows}
