"""The query by which each site runs genetic programming and proposes its best new terms."""

from collections.abc import Sequence
from random import Random
from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.federation.privacy.limits import most_candidates
from fedscore.federation.site import Site
from fedscore.fitting.design import designs_of
from fedscore.fitting.site_likelihood import likelihood_at
from fedscore.outcomes.likelihood_terms import LikelihoodTerms
from fedscore.scores.shapes import nodes
from fedscore.search.constraints import constraints_of
from fedscore.search.formulas.genetic_programming import evolve
from fedscore.search.formulas.variation import variation_of
from fedscore.search.formulas.vocabulary import vocabulary_of
from fedscore.search.penalties import RIDGE
from fedscore.search.score_test import offers, screen_terms
from fedscore.search.screening import AtModel
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Term

BRED = 800
"""Terms that the consortium breeds in a cycle, shared among the sites by their size."""

_FEWEST_BRED = 60
"""At any one site, so that each generation has a few terms to choose from."""

_MOST_FITNESS_ROWS = 20_000
"""A larger site judges fitness on a sample. Its proposals are then screened on every patient."""

_PLAIN_SEEDS = 4
"""Predictors drawn at random to join the first parents, so that breeding can reach those not yet in use."""

_FEWEST_PROPOSALS, _MOST_PROPOSALS = 2, 60
"""Every site that evolves has a say, and none sends more than about a working set."""

FEWEST_TO_EVOLVE = 50
"""A site with fewer patients only evaluates: its proposals would say too much about them."""


class Proposals(NamedTuple):
    """The proposed terms, as text."""

    terms: tuple[str, ...]


class Evolve(AtModel[Proposals]):
    """A site's best few new terms, with no weights or losses. They are not masked. A small site sends none."""

    name = "evolve"
    Answer = Proposals

    cycle: int = Field(ge=0)
    price: float = Field(ge=0)
    """The fall in the consortium's loss that a node must earn."""

    def answer(self, site: Site) -> Proposals:
        context, rows = site.context, site.rows(self.subset)
        if len(rows) < FEWEST_TO_EVOLVE:
            return Proposals(())
        likelihood, active_terms = likelihood_at(site, self.subset, self.model, self.active_terms)
        dispersion = context.outcome.dispersion(likelihood.loss, len(rows))
        share = len(rows) / context.binning.patients
        if len(rows) > _MOST_FITNESS_ROWS:
            some = slice(None, None, -(-len(rows) // _MOST_FITNESS_ROWS))
            likelihood = LikelihoodTerms(0, likelihood.residual[some], likelihood.weight[some], 0)
            active_terms = active_terms[:, some]
            rows = rows[some]
        price = self.price * len(rows) / context.binning.patients
        weights = self.model.weights_on(self.active_terms)
        support = [self.active_terms.index(term) for term in self.model.terms]

        def charges(terms: Sequence[Term]) -> Floats:
            return np.array(
                [
                    price * nodes(term) + share * dispersion * constraints_of(context).selection_penalty(term)
                    for term in terms
                ]
            )

        def fitness(terms: list[Term]) -> Floats:
            sums = screen_terms(
                likelihood, active_terms, designs_of(context).make(tuple(terms)), site.cohort.columns, rows
            )
            worth = offers(sums, weights, support, charges(self.active_terms), charges(terms), RIDGE * dispersion).worth
            # A term that a few patients dominate says something about those patients.
            return np.where(sums.effective_patients(len(rows)) >= SMALL_CELL, worth, -np.inf)

        random = Random(site.key(f"evolve {self.cycle} {self.subset.fold} {self.subset.sites}"))
        plain = vocabulary_of(context).plain
        seeds = [*self.active_terms, *random.sample(plain, min(len(plain), _PLAIN_SEEDS))]
        ranked = evolve(variation_of(context), seeds, fitness, max(_FEWEST_BRED, round(BRED * share)), random)
        return Proposals(
            tuple(sorted(map(str, ranked[: most_proposals(share, most_candidates(context.binning.patients))])))
        )


def most_proposals(share: float, candidates: int) -> int:
    """How many terms a site with this share of the patients sends in a cycle."""
    return max(_FEWEST_PROPOSALS, min(_MOST_PROPOSALS, round(share * candidates / 2)))
