"""The queries that screen many candidate terms against the current scores, by the score test."""

from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from fedscore.arrays import Floats
from fedscore.binning.bin_terms import bin_codes, bin_terms_of
from fedscore.federation.context import StudyContext, derived
from fedscore.federation.query import Demands, Query, Total
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.fitting.site_likelihood import likelihood_at
from fedscore.search.score_test import Screening, loadings, screen_terms, screening
from fedscore.terms import Program, TermField


class AtModel(Query[Total]):
    """A query about what could be added to the active terms, at a model made of them."""

    subset: Subset
    model: Model
    active_terms: tuple[TermField, ...]

    @model_validator(mode="after")
    def _active_terms_hold_the_model(self) -> Self:
        if not set(self.model.terms) <= set(self.active_terms):
            raise ValueError("the active terms must include the model's terms")
        return self

    def demands(self) -> Demands:
        return self.subset.demands(self.active_terms + self.model.imputed_terms, 1)


class BinScreen(AtModel[Screening]):
    """For every bin of the predictors: the sums of the residuals, the weights, and the weights × each term in use."""

    name = "bin screen"
    Answer = Screening

    predictors: tuple[str, ...]

    def answer(self, site: Site) -> Screening:
        likelihood, active_terms = likelihood_at(site, self.subset, self.model, self.active_terms)
        bins = bin_terms_of(site.context)
        strips = bins.strips(set(self.predictors))
        by_bin = bins.by_bin(
            bin_codes(site), site.rows(self.subset), loadings(likelihood, active_terms, np.float64), strips
        )
        products = bins.by_term(by_bin, strips)
        squares = products[:, 1]
        if not self.model.imputation and (lacking := bins.where_missing(by_bin, strips)).any():
            # The bins hold a missing value as the typical one, whereas a term takes its mean.
            typical, mean = _when_missing(site.context)[:, bins.asked(strips)]
            products, squares = (
                products + (mean - typical)[:, None] * lacking,
                squares + (mean**2 - typical) * lacking[:, 1],
            )
        return screening(likelihood, active_terms, products, squares, np.zeros((0, 4)))


@derived
def _when_missing(context: StudyContext) -> Floats:
    """For a patient who lacks everything: each of the bins' terms at the typical value, and as the search has it."""
    terms, variables = bin_terms_of(context).terms, context.binning.variables
    nothing = dict.fromkeys(variables, np.array([np.nan]))
    programs = (Program.of(terms, variables, each) for each in (None, designs_of(context).mean_imputation(terms)))
    return np.array([program.run(nothing, np.zeros(1, int))[:, 0] for program in programs])


class TermScreen(AtModel[Screening]):
    """For each candidate term: its summed products with the residuals and the model's terms, and four moments."""

    name = "term screen"
    Answer = Screening

    candidates: tuple[TermField, ...]

    def answer(self, site: Site) -> Screening:
        likelihood, active_terms = likelihood_at(site, self.subset, self.model, self.active_terms)
        design = designs_of(site.context).imputed(self.candidates, self.model.imputation)
        return screen_terms(likelihood, active_terms, design, site.cohort.columns, site.rows(self.subset))

    def demands(self) -> Demands:
        return replace(
            self.subset.demands(self.active_terms + self.model.imputed_terms + self.candidates, 1),
            candidates=len(self.candidates),
        )
