"""From rules to a card, checked on every case."""

import itertools
from collections.abc import Iterator

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.errors import InputError
from fedscore.scores.conversion.cases import Cases
from fedscore.scores.conversion.compounds import LARGEST_COMPOUND, ItemSelection
from fedscore.scores.conversion.rows import rows_of
from fedscore.scores.conversion.rules import Rules
from fedscore.scores.links import Points
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score, Weighted
from fedscore.scores.structure.conditions import CONNECTIVES, joined, opposite, parts
from fedscore.terms import Term, TermError, parse

_MOST_CELLS = 10_000_000
"""Candidate items times cases. Past it, compounds of fewer tests are tried, and then only the rules' own."""
_MOST_SEARCHED = 4096
"""With more cases than this, no compounds are tried but the rules' own, since each try is a linear programme."""


def card_of(rules: Rules) -> Score:
    """A card whose thresholds give the rules' band in every case."""
    cases = Cases(rules)
    rows = rows_of(_points(cases), cases.predictors)
    try:
        rows = [Weighted(term=parse(str(row.term)), weight=row.weight) for row in rows]
    except TermError as error:
        raise InputError(f"the rules overlap too much to be written as a card: {error.problem}") from None
    used = {name for row in rows for name in row.term.variables}
    predictors = {name: each for name, each in cases.predictors.items() if name in used}
    card = Score(
        name=rules.name, outcome=rules.name, form="card", link=Points(), terms=tuple(rows), predictors=predictors
    )
    totals = card.totals(cases.columns, np.arange(len(cases.bands)))
    starts = (totals[cases.bands == place].min() if place else None for place in range(len(cases.names)))
    card = card.with_bands(
        [Band(name=name, from_points=start) for name, start in zip(cases.names, starts, strict=True)]
    )
    if (card.band_places(totals) != cases.bands).any():
        raise InputError("no card was found that agrees with these rules in every case")
    return card


def _points(cases: Cases) -> dict[Term, int]:
    """Items with their points. Of two cards with as many compounds, one that starts from 0 is preferred."""
    pooled = sorted([*cases.tests, *(_compounds(cases) if len(cases.bands) <= _MOST_SEARCHED else ())], key=_tests_in)
    terms = [*pooled, *cases.deciding()]
    truth = cases.truth(terms)
    # An item and its opposite are one candidate: whichever is false of the lowest-risk case.
    turned = truth[:, _lowest_risk_case(truth[: len(cases.tests)], cases.bands)].copy()
    truth ^= turned[:, None]
    keys = [row.tobytes() for row in np.packbits(truth, axis=1)]
    line = {key: place for place, key in reversed(list(enumerate(keys)))}
    pool = np.unique([line[key] for key in keys[: len(pooled)]])
    own = list(dict.fromkeys(line[key] for key in keys[len(pooled) :]))
    sizes = np.array([_tests_in(term) for term in terms])
    choices = (ItemSelection(truth, sizes, cases.bands, rising) for rising in (True, False))
    found = [(choice, chosen) for choice in choices if (chosen := choice.best(pool, own))]
    for choice, chosen in sorted(found, key=lambda each: each[0].cost(each[1])):
        if (points := choice.whole_points(chosen)) is not None:
            pairs = zip(chosen, points.tolist(), strict=True)
            return {terms[place]: -worth if turned[place] else worth for place, worth in pairs}
    raise InputError("no whole points were found for these rules")


def _lowest_risk_case(tests: Flags, bands: Integers) -> int:
    """The case in the lowest band whose answers go most with low bands."""
    lowest = np.flatnonzero(bands == 0)
    return int(lowest[((tests @ (bands - bands.mean())).round(6) @ tests[:, lowest]).argmin()])


def _compounds(cases: Cases) -> list[Term]:
    """Short parts of the rules, pairs of those and of single tests, and then triples, while there is room."""
    room = _MOST_CELLS // len(cases.bands)
    within = (part for each in cases.conditions for part in each.walk() if part.op in ("and", "or"))
    own = list(dict.fromkeys(part for part in within if _tests_in(part) <= LARGEST_COMPOUND))
    singles = cases.tests
    pairs = list(itertools.islice(_paired(cases, itertools.combinations(singles, 2)), room))
    mixed = itertools.product(own, [*singles, *own])
    triples = (each for each in itertools.product(singles, pairs) if not each[0].variables & each[1].variables)
    fitting = (each for each in itertools.chain(mixed, triples) if sum(map(_tests_in, each)) <= LARGEST_COMPOUND)
    return list(itertools.islice(itertools.chain(own, pairs, _paired(cases, fitting)), room))


def _paired(cases: Cases, pairs: Iterator[tuple[Term, Term]]) -> Iterator[Term]:
    for pair in pairs:
        for both in itertools.product(*((each, opposite(each, cases.predictors)) for each in pair)):
            yield joined("and", both)


def _tests_in(term: Term) -> int:
    return sum(1 for _ in parts(term, *CONNECTIVES))
