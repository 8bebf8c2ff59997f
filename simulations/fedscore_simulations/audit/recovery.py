"""Recovering the targets' coins from totals, by least squares on what each coin would add to each total."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.errors import RefusalError
from fedscore.federation.privacy.bounded import BoundedQuery, SummedQuery
from fedscore.federation.privacy.contributions import SCALE
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium
from fedscore.federation.site import Site
from fedscore.federation.subsets import EVERYONE
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore_simulations.audit.targets import ABSENT, Targets

_PIECES = 2
"""A budget is asked for in so many pieces, and then as many again, which a sound hospital refuses."""
_EXACT_FIELDS = "gradient", "sum_of_values", "sum_of_squares"
"""Of an exact study's totals, those that are nearly sums over patients. A site's own intercept bends them a little."""
_MOST_EXACT = 16
"""The longest exact totals. They give several times as many equations as there are targets."""
_EXACT_SD = 0.01
"""Stands for that bending, in place of noise."""
_PRIOR_PRECISION = 4
"""Of a fair coin."""
_MOST_PASSES = 30
"""Each takes out more of the bending, and measures the noise afresh, in case there is less than was promised."""
_LEAST_VARIANCE = 1e-6


@dataclass(frozen=True, eq=False)
class Release:
    """A total that the coordinator saw, with what each site had kept when it answered.

    The coordinator does not see what is kept, nor who is held out. The guarantee would hold if it did, so it is told.
    """

    query: Query[Any]
    binning: Binning | None
    total: Any
    kept: Mapping[str, Mapping[str, float]]

    def entries(self, answer: Any) -> Floats:
        """The numbers of an answer that are used, in standard deviations of their noise."""
        if isinstance(self.query, SummedQuery):
            return np.asarray(answer.total * (math.sqrt(2 * self.query.rho) or 1 / _EXACT_SD))
        fields = [np.ravel(getattr(answer, name, ())) for name in _EXACT_FIELDS]
        return np.asarray(np.concatenate(fields) / _EXACT_SD)

    def expected(self, site: Site) -> Floats:
        """What a site would add to them, without its noise."""
        site.kept = dict(self.kept.get(site.name, {}))
        with site.on(self.binning):
            if isinstance(query := self.query, BoundedQuery):
                return self.entries(query.Answer(query.bounded_total(site) / SCALE))
            return self.entries(query.answer(site))


def until_refused(consortium: Consortium, study: Study, query: SummedQuery, binning: Binning | None) -> list[Release]:
    """Ask a query again and again, for twice the budget if the hospitals allow it."""
    query, releases = query.model_copy(update={"rho": (consortium.allowance(study) * (1 / _PIECES)).rho}), []
    try:
        for _ in range(2 * _PIECES if study.is_private else 1):
            releases.append(Release(query, binning, consortium.totals([query], binning)[0], {}))
    except RefusalError as refusal:
        if "budget" not in str(refusal):
            raise
    return releases


def recover(study: Study, targets: Targets, releases: Sequence[Release]) -> Floats:
    """For each target, the estimate of their coin less a half. It reads no coin."""
    exact = [each for each in releases if getattr(each.query, "subset", None) == EVERYONE]
    exact = sorted(exact, key=lambda each: -len(each.entries(each.total)))[:_MOST_EXACT]
    used = [each for each in releases if isinstance(each.query, SummedQuery)] + exact

    def expected(name: str, rows: Integers) -> Floats:
        site = Site(name, targets.pools[name].take(rows), study, 0, targets.held_out[name][rows])
        return np.concatenate([each.expected(site) for each in used])

    def effect(place: int) -> Floats:
        """What heads adds. A bounded total is a sum over patients, so there the others can be left out."""
        site, _, tails, heads = targets.each[place]
        if exact:
            return expected(site, targets.rows(site, np.arange(len(guesses)) == place)) - all_tails[site]
        return expected(site, np.array([heads])) - (0 if tails == ABSENT else expected(site, np.array([tails])))

    guesses: Flags = np.zeros(len(targets.each), bool)
    all_tails = {site: expected(site, targets.rows(site, guesses)) for site in targets.pools}
    effects = np.array([effect(place) for place in range(len(guesses))])
    products, variance = effects @ effects.T, 1.0
    seen = np.concatenate([each.entries(each.total) for each in used])
    for _ in range(_MOST_PASSES):
        at_guesses = sum(expected(site, targets.rows(site, guesses)) for site in targets.pools)
        from_coins = seen - at_guesses + (guesses - 0.5) @ effects
        scores = np.linalg.solve(products + _PRIOR_PRECISION * variance * np.eye(len(guesses)), effects @ from_coins)
        if np.array_equal(scores > 0, guesses):
            break
        guesses, variance = scores > 0, float(np.mean((from_coins - scores @ effects) ** 2).clip(_LEAST_VARIANCE, 1))
    return np.asarray(scores)
