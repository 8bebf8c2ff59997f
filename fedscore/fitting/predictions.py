"""A site's predictions from finished scores, and the base class of the queries about them."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, stacked, unstacked
from fedscore.federation.query import Demands, Query, Total
from fedscore.federation.site import Site
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.outcomes.hazard_projection import HazardShape
from fedscore.outcomes.outcome import Outcome, Predicted
from fedscore.scores.batch import Scores

_LARGEST_PREDICTION = 40.0
"""No prediction counts as further out than this, in standard units, so that one wild value cannot overflow a sum."""


def linear_predictors(site: Site, predictions: Predictions, *, as_fitted: bool = False) -> tuple[Integers, Floats]:
    """The rows that are predicted, and their linear predictors in standard units.

    A likelihood needs them `as_fitted`, which differs only for cause-specific hazards.
    """
    outcome = site.context.outcome
    lines = [
        scored.batch.linear_predictors(site.cohort.columns, site.rows(scored.subset), as_fitted=as_fitted)
        for scored in predictions
    ]
    for scored, values in zip(predictions, lines, strict=True):
        for line, score in enumerate(scored.scores):
            values[line] = outcome.eta_of(score.link, score.link.within_range(values[line]))
    eta = lines[0] if len(lines) == 1 else np.hstack(lines)
    np.clip(eta, -_LARGEST_PREDICTION, _LARGEST_PREDICTION, out=eta)
    return site.rows(*(scored.subset for scored in predictions)), eta


class Placed(NamedTuple):
    """One score's predictions for a site's patients: linear predictor, predicted value, and place on the histogram."""

    rows: Integers
    eta: Floats
    value: Floats
    height: Floats
    """Where the prediction lies on the scale of `HISTOGRAM_EDGES`."""
    shape: HazardShape | None = None
    among: tuple[Predicted, Integers] | None = None
    by_cause: Floats | None = None

    def take(self, places: Integers) -> "Placed":
        """Some of the patients."""
        own = self.rows[places], self.eta[places], self.value[places], self.height[places]
        return Placed(
            *own, self.shape, (self.grouped(), places), None if self.by_cause is None else self.by_cause[:, places]
        )

    def grouped(self, edges: tuple[float, ...] = ()) -> Predicted:
        """The patients in groups that start at these heights."""
        group = np.searchsorted(edges, self.height, side="right")
        return Predicted(self.rows, self.eta, self.value, group, len(edges) + 1, self.shape, self.among, self.by_cause)


def placed(site: Site, predictions: Predictions) -> Iterator[Placed]:
    """Each score's predictions at one site."""
    outcome = site.context.outcome
    rows, lines = linear_predictors(site, predictions)
    ends = np.cumsum([len(site.rows(scored.subset)) for scored in predictions])
    for line, eta in enumerate(lines):
        pieces = zip(predictions, np.split(eta, ends[:-1]), strict=True)
        value = np.concatenate([outcome.predicted(scored.scores[line].link, piece) for scored, piece in pieces])
        height = outcome.scale.heights(value, eta)
        shape = predictions[0].shapes[line] if predictions[0].shapes else None
        yield Placed(rows, eta, value, height, shape, by_cause=_by_cause(site, predictions, line))


def _by_cause(site: Site, predictions: Predictions, line: int) -> Floats | None:
    """Both log hazard ratios of one line, where observed risks rest on them."""
    if not (site.context.outcome.is_standardised and predictions[0].scores[line].link.needs_competing):
        return None
    sums = [(Scores([each.scores[line], each.scores[line].competing_sum]), each.subset) for each in predictions]
    return np.hstack(
        [own.linear_predictors(site.cohort.columns, site.rows(rows), as_fitted=True) for own, rows in sums]
    )


class OutcomeTotals(NamedTuple):
    """Sums that the outcome names and reads."""

    sums: NamedSums
    """Each has a line for each score, or for each stratum."""

    @classmethod
    def of(cls, lines: Iterable[NamedSums]) -> "OutcomeTotals":
        """From each score's or stratum's sums."""
        return cls(stacked(list(lines)))

    def lines(self) -> list[NamedSums]:
        """Each score's or stratum's sums."""
        return unstacked(self.sums)


class AboutPredictions(Query[Total]):
    """A query about what some finished scores predict."""

    predictions: Predictions

    def outcome(self, site: Site) -> Outcome:
        """The study's outcome, or the one cause of it that the query is about."""
        return site.context.outcome.of_cause(self.predictions[0].subset.cause)

    def demands(self) -> Demands:
        return demands_of(self.predictions)
