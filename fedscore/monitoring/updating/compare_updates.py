"""Comparing candidate updates by their out-of-fold log likelihood."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.development.forms import SEARCHED_FORMS
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.scored import Scored
from fedscore.monitoring.updating.candidates import SUBSETS
from fedscore.monitoring.updating.queries import UpdateComparison
from fedscore.scores.score import Score
from fedscore.study.monitoring import UpdateStep

MARGIN = 2.5
"""The out-of-fold log likelihood by which a step must win. A needless parameter does so about once in fifty times."""

ERRORS: dict[UpdateStep, float] = {"weights": 1.0, "search": 1.5}
"""These steps must also win by so many standard errors: two unlike scores differ by much more by chance alone."""

SHARE = 0.02
"""And by this share of their gain over using no predictor, to be worth relearning the score for."""

RESHAPING_SHARE = 1 - min(form.kept_gain for form in SEARCHED_FORMS.values())
"""A search that finds no new predictor must win more than development gave up to keep the score short."""


@dataclass(frozen=True, eq=False)
class CandidateUpdate:
    """The scores that one step of updating gives."""

    step: UpdateStep
    local: tuple[str, ...]
    """The sites that fit their own intercept afresh."""
    scores: list[Score]
    """One for each of `SUBSETS`."""
    front_terms: tuple[str, ...] = ()

    def share(self, deployed: Score) -> float:
        if self.step == "search" and set(self.scores[0].variables) <= set(deployed.variables):
            return RESHAPING_SHARE
        return SHARE if self.step in ERRORS else 0


class Gain(NamedTuple):
    """A log likelihood ratio."""

    value: float
    variance: float


@dataclass(frozen=True)
class Results:
    """The candidates' gains over the deployed score."""

    candidates: list[CandidateUpdate]
    gains: Floats
    covariance: Floats

    def gain(self, candidate: CandidateUpdate, over: CandidateUpdate | None = None) -> Gain:
        contrast = np.array([(each is candidate) - (each is over) for each in self.candidates])
        return Gain(float(contrast @ self.gains), max(0, float(contrast @ self.covariance @ contrast)))

    def best(
        self, ranked: Sequence[CandidateUpdate], deployed: Score, null: CandidateUpdate | None = None
    ) -> CandidateUpdate | None:
        """Go from the smallest step to the largest, and take one only if it beats the best of those before it."""
        chosen = None
        for each in ranked:
            value, variance = self.gain(each, chosen)
            share = each.share(deployed) * self.gain(each, null).value
            # Each site that is singled out is a step of its own.
            singled_out = max(1, len(each.local) - len(chosen.local if chosen else ()))
            if value >= max(singled_out * MARGIN, ERRORS.get(each.step, 0) * math.sqrt(variance), share):
                chosen = each
        return chosen


def compare_updates(context: StudyContext, candidates: Sequence[CandidateUpdate]) -> Procedure[Results]:
    if not candidates:
        return Results([], np.zeros(0), np.zeros((0, 0)))
    predictions = tuple(
        Scored(subset=SUBSETS[fold].rest, scores=tuple(each.scores[fold] for each in candidates))
        for fold in range(1, len(SUBSETS))
    )
    sums = yield from ask(UpdateComparison(predictions=predictions, local=tuple(each.local for each in candidates)))
    patients = context.binning.patients
    dispersion = context.outcome.dispersion(sums.loss[0] - max(0, sums.gain.max()), patients)
    covariance = sums.products - np.outer(sums.gain, sums.gain) / patients
    return Results(list(candidates), sums.gain / dispersion, covariance / dispersion**2)
