"""Screening many candidate terms against the current scores."""

from typing import Self

import numpy as np
from pydantic import model_validator

from fedscore.evolution.screening import Screening, loadings, screen_terms, screening
from fedscore.queries.parts import Model, Part
from fedscore.queries.query import Demands, Query, Total
from fedscore.queries.site import Site
from fedscore.terms import TermField


class AtModel(Query[Total]):
    """A query about what could be added to some anchor terms, at a model made of them."""

    part: Part
    model: Model
    anchors: tuple[TermField, ...]

    @model_validator(mode="after")
    def _anchors_hold_the_model(self) -> Self:
        if not set(self.model.terms) <= set(self.anchors):
            raise ValueError("the anchors must include the model's terms")
        return self

    def demands(self) -> Demands:
        return self.part.demands(self.anchors, 1)


class BinScreen(AtModel[Screening]):
    """For every bin of the predictors: its patients' summed residuals and weights, and weights on each anchor."""

    Answer = Screening

    predictors: tuple[str, ...]

    def answer(self, site: Site) -> Screening:
        point, anchors = site.anchored(self.part, self.model, self.anchors)
        bins = site.setting.bins
        strips = bins.strips(set(self.predictors))
        by_bin = bins.by_bin(site.codes, site.rows(self.part), loadings(point, anchors, np.float64), strips)
        products = bins.by_term(by_bin, strips)
        return screening(point, anchors, products, products[:, 1], np.zeros((0, 4)))


class TermScreen(AtModel[Screening]):
    """For each candidate: sums of its products with the residuals and the anchors, and of its first four powers."""

    Answer = Screening

    candidates: tuple[TermField, ...]

    def answer(self, site: Site) -> Screening:
        point, anchors = site.anchored(self.part, self.model, self.anchors)
        design = site.setting.designs.of(self.candidates)
        return screen_terms(point, anchors, design, site.cohort.columns, site.rows(self.part))

    def demands(self) -> Demands:
        return self.part.demands(self.anchors + self.candidates, 1)
