"""A kind of outcome that fedscore lacks, with its link: a yes/no event, by Poisson regression for relative risks."""

import math
from typing import Literal

import numpy as np

from fedscore.outcomes.binary_metrics import binary_performance, binary_sums
from fedscore.outcomes.concordance import auc_placements
from fedscore.outcomes.families import POISSON
from fedscore.outcomes.outcome import Observed, Outcome
from fedscore.scores.links import Link
from fedscore.terms import parse


class Log(Link):
    kind: Literal["relative"] = "relative"

    def predict(self, eta):
        return np.exp(np.minimum(eta, 0))

    def terms(self):
        return {"risk": parse("exp(min(x, 0))")}

    def equation(self):
        return "risk = exp(min(x, 0))"


class RelativeRisk(Outcome):
    link_type = Log
    family = POISSON

    def __init__(self, declared, binning):
        super().__init__(declared, binning)
        self.start = np.array([math.log(binning.outcome.counts[1] / binning.patients)])

    def likelihood(self, cohort, rows, baseline):
        events = cohort.outcome[rows]
        return lambda eta, nuisance: POISSON.terms(
            POISSON.bounded(eta + nuisance[0]), events, own_intercept=baseline == "site"
        )

    def link(self, nuisance):
        return Log()

    def intercept_sums(self, cohort, rows, eta):
        return {"events": cohort.outcome[rows].sum(), "expected": np.exp(np.minimum(eta, 5)).sum()}

    def fit_intercept(self, sums):
        return math.log(sums["events"] / sums["expected"]), Log()

    def observed(self, cohort, rows):
        return Observed(cohort.outcome[rows], np.ones(len(rows)))

    def placements(self, cohort, rows, eta):
        return auc_placements(cohort.outcome[rows], eta)

    def metric_sums(self, cohort, predicted):
        weights = self.weights(cohort, predicted.rows)
        return binary_sums(cohort.outcome[predicted.rows], predicted, self.binning.patients, weights, weights)

    def performance(self, sums):
        return binary_performance(sums, self.is_weighted)
