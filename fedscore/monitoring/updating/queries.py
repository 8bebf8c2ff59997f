"""The queries that fit and compare updates, on the patients who came after an alarm."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from pydantic import NonNegativeInt

from fedscore.arrays import Columns, Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.context import derived
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.derivatives import Curvatures
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.outcomes.families import MONITORED_ETA_LIMIT
from fedscore.outcomes.likelihood_terms import SITE_PRECISION
from fedscore.outcomes.streams import Stream
from fedscore.scores.batch import Scores
from fedscore.scores.score import Score


@dataclass(frozen=True, eq=False, kw_only=True)
class Arrivals(Cohort):
    """A site's patients since an alarm, with the score that it has deployed and its own intercept under that score."""

    deployed: Score
    own: float


class UpdateDerivatives(Query[Curvatures]):
    """A score's loss, and its derivatives in the intercept and in a multiplier for each group of its terms."""

    name = "refit"
    Answer = Curvatures

    subset: Subset
    score: Score
    groups: tuple[tuple[NonNegativeInt, ...], ...]
    trial: tuple[float, ...]
    """What is added to the intercept, in standard units, and to each multiplier."""
    local: tuple[str, ...] = ()
    """The sites that solve for their own intercept afresh. It stays with them."""

    def answer(self, site: Site) -> Curvatures:
        rows, unit = site.rows(self.subset), site.context.outcome.unit
        stream = _stream(site, self.score)[rows]
        values = contributions(self.score, self.groups, site.cohort.columns, rows)
        columns = ((values - imputed_contributions(self.score, self.groups)[:, None]) / unit).clip(
            -MONITORED_ETA_LIMIT, MONITORED_ETA_LIMIT
        )
        stream = stream.shifted(self.trial[0] + np.array(self.trial[1:]) @ columns)
        likelihood = stream.likelihood(own_intercept=site.name in self.local)
        gradient, hessian = likelihood.derivatives(columns)
        return Curvatures(np.array([float(len(rows))]), np.array([likelihood.loss]), gradient[None], hessian[None])

    def demands(self) -> Demands:
        return self.subset.demands(tuple(each.term for each in self.score.terms), 1)


class Gains(NamedTuple):
    """For each candidate: the deployed score's loss less its own, and products of those, summed over patients."""

    gain: Floats
    products: Floats
    loss: Floats
    """The deployed score's."""


class UpdateComparison(Query[Gains]):
    """For each candidate update: how much lower its loss is than the deployed score's, out of fold."""

    name = "contest"
    Answer = Gains

    predictions: Predictions
    local: tuple[tuple[str, ...], ...]
    """For each candidate update, the sites that solve for their own intercept on the other folds."""

    def answer(self, site: Site) -> Gains:
        deployed, gains = _stream(site).losses, np.zeros((len(self.local), len(site.cohort)))
        for scored in self.predictions:
            rows = site.rows(scored.subset)
            for line, (score, local) in enumerate(zip(scored.scores, self.local, strict=True)):
                stream = _stream(site, score)
                if site.name in local:
                    stream = stream.shifted(stream[site.rows(scored.subset.rest)].own_intercept(0, SITE_PRECISION)[0])
                gains[line, rows] = (deployed[rows] - stream[rows].losses).clip(
                    -MONITORED_ETA_LIMIT, MONITORED_ETA_LIMIT
                )
        return Gains(gains.sum(axis=1), gains @ gains.T, np.array([deployed.sum()]))

    def demands(self) -> Demands:
        return demands_of(self.predictions)


def contributions(score: Score, groups: tuple[tuple[int, ...], ...], columns: Columns, rows: Integers) -> Floats:
    """What each group of terms adds to the linear predictor."""
    if not groups:
        return np.zeros((0, len(rows)))
    parts = [score.model_copy(update={"terms": tuple(score.terms[index] for index in group)}) for group in groups]
    return score.scale * Scores(parts).totals(columns, rows)


def imputed_contributions(score: Score, groups: tuple[tuple[int, ...], ...]) -> Floats:
    """The same for a patient whose every value is imputed."""
    all_missing = {name: np.array([np.nan]) for name in score.predictors}
    return np.nan_to_num(contributions(score, groups, all_missing, np.arange(1))[:, 0])


def _stream(site: Site, score: Score | None = None) -> Stream:
    """The site's arrivals against a score, or the deployed one, with the site's own intercept and in standard units."""
    outcome, stream = site.context.outcome, _deployed_stream(site)
    if score:
        stream = replace(stream, eta=outcome.monitored_eta(score, site.cohort) + _arrivals(site).own)
    return stream.standardised(outcome.unit)


@derived
def _deployed_stream(site: Site) -> Stream:
    arrivals = _arrivals(site)
    return site.context.outcome.stream(arrivals.deployed, arrivals).shifted(arrivals.own)


def _arrivals(site: Site) -> Arrivals:
    if not isinstance(site.cohort, Arrivals):
        raise RefusalError("an update is tested only on the patients who came after an alarm")
    return site.cohort
