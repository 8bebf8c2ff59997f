"""Asking the sites to evolve terms."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.evolution.evolving import evolve
from fedscore.evolution.screening import RIDGE, offers, screen_terms
from fedscore.outcomes.point import Point
from fedscore.queries.bounds import FEWEST_TO_EVOLVE, most_candidates, most_proposals
from fedscore.queries.screens import AtModel
from fedscore.queries.site import Site
from fedscore.scores.shapes import nodes
from fedscore.terms import Term

BRED = 1600
"""Terms that the consortium breeds in a cycle, shared among the sites by their size."""

_FEWEST_BRED = 60
_MOST_ROWS = 20_000


class Proposals(NamedTuple):
    """Terms as text."""

    terms: tuple[str, ...]


class Evolve(AtModel[Proposals]):
    """A site's best few new terms, with no weights or losses. They are not masked. A small site sends none."""

    Answer = Proposals

    cycle: int = Field(ge=0)
    price: float = Field(ge=0)
    """The fall in the consortium's loss that a node must earn."""

    def answer(self, site: Site) -> Proposals:
        setting, rows = site.setting, site.rows(self.part)
        if len(rows) < FEWEST_TO_EVOLVE:
            return Proposals(())
        point, anchors = site.anchored(self.part, self.model, self.anchors)
        dispersion = setting.outcome.dispersion(point.loss, len(rows))
        share = len(rows) / setting.grid.patients
        if len(rows) > _MOST_ROWS:
            some = slice(None, None, -(-len(rows) // _MOST_ROWS))
            point, anchors, rows = Point(0, point.residual[some], point.weight[some], 0), anchors[:, some], rows[some]
        price, weights = self.price * len(rows) / setting.grid.patients, self.model.weights_on(self.anchors)
        support = [self.anchors.index(term) for term in self.model.terms]

        def charges(terms: Sequence[Term]) -> Floats:
            return np.array([price * nodes(term) + share * dispersion * setting.sense.luck(term) for term in terms])

        def fitness(terms: list[Term]) -> Floats:
            sums = screen_terms(point, anchors, setting.designs.make(tuple(terms)), site.cohort.columns, rows)
            worth = offers(sums, weights, support, charges(self.anchors), charges(terms), RIDGE * dispersion).worth
            # A term that a few patients dominate says something about those patients.
            return np.where(sums.effective_patients(len(rows)) >= 10, worth, -np.inf)

        random = Random(site.key(f"evolve {self.cycle} {self.part.fold} {self.part.sites}"))
        plain = setting.vocabulary.plain
        seeds = [*self.anchors, *random.sample(plain, min(len(plain), 4))]
        ranked = evolve(setting.variation, seeds, fitness, max(_FEWEST_BRED, round(BRED * share)), random)
        return Proposals(
            tuple(sorted(map(str, ranked[: most_proposals(share, most_candidates(setting.grid.patients))])))
        )
