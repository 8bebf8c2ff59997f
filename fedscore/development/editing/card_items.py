"""A card as a clinician edits it: for each predictor, its bands with their points."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from fedscore.binning.assignment import imputed_bin, value_in_each_bin
from fedscore.binning.bin_terms import ordered_level_tests
from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import is_cut, sum_of
from fedscore.study.bins import Binning, PredictorBins
from fedscore.terms import Term, apply, level, missing, number, variable
from fedscore.terms.grammar import digits


@dataclass(frozen=True)
class CardItem:
    """One predictor's bands on a card: between a number's cuts, or the agreed groups of a category's levels."""

    name: str
    binned: PredictorBins
    cuts: tuple[float, ...]
    points: tuple[int, ...]
    unmeasured: int | None = None
    """The points of a missing value, where it is not imputed."""

    @classmethod
    def new(cls, name: str, binned: PredictorBins) -> Self:
        """A predictor that has no points yet. A number starts with the middle one of its agreed cuts."""
        cuts = binned.cuts[len(binned.cuts) // 2 :][:1]
        return cls(name, binned, cuts, (0,) * (len(binned.groups) or 2))

    def with_cut(self, cut: float, worth: int) -> Self:
        """With one band split in two, of which the upper has so many points."""
        place = int(np.searchsorted(self.cuts, cut))
        cuts = (*self.cuts[:place], cut, *self.cuts[place:])
        return replace(self, cuts=cuts, points=(*self.points[: place + 1], worth, *self.points[place + 1 :]))

    def steps(self, direction: str | None) -> dict[Term, int]:
        """The yes/no terms that give these points but for a constant, as the search for cards has them."""
        groups = self.binned.groups
        rises = np.diff(self.points).tolist()
        imputed = imputed_bin(self.binned, self.cuts)
        if not groups:
            self._check_cuts()
            terms = [apply(">=", variable(self.name), number(cut)) for cut in self.cuts]
        else:
            ranked = self._ranked
            terms = ordered_level_tests(self.name, groups, ranked)
            rises[ranked - 1 :] = [worth - self.points[0] for worth in self.points[ranked:]]
        steps = dict(zip(terms, rises, strict=True))
        if groups and not direction:
            steps = {
                level(self.name, group): worth - self.points[imputed]
                for place, (group, worth) in enumerate(zip(groups, self.points, strict=True))
                if place != imputed
            }
        return (
            steps if self.unmeasured is None else steps | {missing(self.name): self.unmeasured - self.points[imputed]}
        )

    def check_direction(self, direction: str | None) -> None:
        """Refuse points that go against a declared direction."""
        if direction and (np.diff(self.points[: self._ranked]) * (1 if direction == "increasing" else -1) < 0).any():
            raise InputError(
                f"the points of {self.name!r} are not {direction}; change them or the direction, or refit the points"
            )

    @property
    def _ranked(self) -> int:
        """How many bands a direction applies to. A catch-all's comes after them."""
        return self.binned.ranked_bins or len(self.points)

    def _check_cuts(self) -> None:
        if off := [cut for cut in self.cuts if cut not in self.binned.cuts]:
            raise InputError(f"{digits(off[0])} is not one of the agreed cut points of {self.name!r}")
        if any(low >= high for low, high in pairwise(self.cuts)):
            raise InputError(f"the cut points of {self.name!r} must rise from first to last, with none given twice")


def card_items(card: Score, binning: Binning) -> list[CardItem]:
    """The card's rows that each ask about one predictor."""
    found = []
    for name in card.variables:
        if rows := [row for row in card.terms if row.term.variables == {name}]:
            binned = binning.predictors[name]
            parts = [part for row in rows for part in row.term.walk()]
            cuts = sorted({part.args[1].value for part in parts if is_cut(part)})
            codes = value_in_each_bin(binned, cuts)
            *points, unmeasured = sum_of(rows, card, {name: np.array([*codes, math.nan])}).round().astype(int).tolist()
            scored = any(part.op == "missing" for part in parts)
            found.append(CardItem(name, binned, tuple(cuts), tuple(points), unmeasured if scored else None))
    return found


def addable_items(card: Score, binning: Binning) -> list[CardItem]:
    """The predictors that have no rows of their own on the card, and enough patients on both sides of some cut."""
    on_card = {name for row in card.terms if len(row.term.variables) == 1 for name in row.term.variables}
    return [
        CardItem.new(name, binned)
        for name, binned in binning.predictors.items()
        if name not in on_card and (binned.cuts or len(binned.groups) > 1)
    ]


def compounds(card: Score) -> dict[Term, int]:
    """The card's rows that ask about several predictors."""
    return {row.term: round(row.weight) for row in card.terms if len(row.term.variables) > 1}
