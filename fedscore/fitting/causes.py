"""The competing events' hazard of a cause-specific score: a second weight for each of its terms."""

from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.derivatives import Curvatures, Tried, curvatures
from fedscore.fitting.design import designs_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.newton import Problem, newton
from fedscore.outcomes.follow_up import COMPETING
from fedscore.scores.score import Score, Weighted
from fedscore.terms import Term
from fedscore.terms.grammar import significant

_ROUNDS = 20
"""Newton's method stops as soon as it has converged. Only separation takes so long."""
_RIDGE, _LEAST_RIDGE = 0.5, 1e-7
"""A card's or a formula's, which steadies the weight of a term with few competing events; and a regression's."""
_TOLERANCE, _EXACT_TOLERANCE = 0.02, 1e-5
"""The last step is taken too, which leaves an error of about its square."""
_POINT_WORTHS = np.geomspace(0.15, 4, 30)
"""The log hazard ratios that one competing point is tried at. A smaller one would hardly move a risk."""
_WIDEST_TOTALS = 8
"""From the lowest competing total to the highest, since each is a column of the card's table of risks."""
_FEWEST_EVENTS = 10
"""Competing events among the unmeasured, from which they get competing points of their own."""
_ROW_COST = 1.0
"""The log likelihood that a row must gain to have competing points, as by Akaike's criterion."""


class CompetingDerivatives(Query[Curvatures]):
    """For each score: the loss of the competing events, and its gradient and Hessian in a second weight a term."""

    name = "competing derivatives"
    Answer = Curvatures

    subset: Subset
    scores: tuple[Score, ...]
    weights: tuple[tuple[float, ...], ...]
    """Of each score's standardised terms."""

    def answer(self, site: Site) -> Curvatures:
        rows, outcome = site.rows(self.subset), site.context.outcome.of_cause(COMPETING)

        def tried(line: int, score: Score, weights: tuple[float, ...]) -> Tried:
            centre, scale = standardising(site.context, score)
            values = (score.program(weighed_terms(score)).run(site.cohort.columns, rows) - centre) / scale
            return Tried(
                line, outcome.likelihood(site.cohort, rows, "site")(weights @ values, outcome.start), values, rows
            )

        pairs = enumerate(zip(self.scores, self.weights, strict=True))
        likelihoods = (tried(line, *pair) for line, pair in pairs if len(rows))
        return curvatures(site, likelihoods, list(map(len, self.weights)), len(rows), outcome.robust)

    def demands(self) -> Demands:
        return self.subset.demands(tuple(term for score in self.scores for term in score.all_terms), len(self.scores))


def weighed_terms(score: Score) -> tuple[Term, ...]:
    """The terms that get a competing weight."""
    return tuple(each.term for each in score.terms if each.weight)


def standardising(context: StudyContext, score: Score) -> tuple[Floats, Floats]:
    """The centres and scales of the `weighed_terms`, as columns. A card's rows stay as they are."""
    terms = weighed_terms(score)
    if score.has_points:
        return np.zeros((len(terms), 1)), np.ones((len(terms), 1))
    design = designs_of(context).of(terms, any(each.fitted for each in score.predictors.values()))
    return design.centre[:, None], design.scale[:, None]


def fit_competing(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Score]]:
    """Each score's competing part, which is yet to get its baseline."""
    fitting = [score for score in scores if weighed_terms(score)]
    is_exact = [FORMS[score.form].has_standard_errors for score in fitting]
    problems = [
        Problem(np.zeros(len(weighed_terms(score))), _LEAST_RIDGE if exact else _RIDGE, context.outcome.longest_step)
        for score, exact in zip(fitting, is_exact, strict=True)
    ]

    def question(trials: dict[int, tuple[float, ...]]) -> CompetingDerivatives:
        asked = tuple(fitting[place] for place in trials)
        return CompetingDerivatives(subset=subset, scores=asked, weights=tuple(trials.values()))

    tolerance = _EXACT_TOLERANCE if any(is_exact) and subset.fold is None else _TOLERANCE
    parts = {}
    for score, exact, fit in zip(
        fitting, is_exact, (yield from newton(question, problems, _ROUNDS, tolerance)), strict=True
    ):
        centre, scale = (each[:, 0] for each in standardising(context, score))
        errors = np.sqrt(np.abs(fit.covariance(1, _LEAST_RIDGE).diagonal())) / scale if exact else None
        parts[id(score)] = competing_part(score, fit.parameters / scale, centre, fit.hessian, errors)
    return [
        parts.get(id(score)) or competing_part(score, np.zeros(0), np.zeros(0), np.zeros((0, 0))) for score in scores
    ]


def competing_part(
    score: Score, weights: Floats, means: Floats, hessian: Floats, errors: Floats | None = None
) -> Score:
    """A score of the `weighed_terms` with these weights, about 0 at their means. A card's become whole points."""
    terms, scale = weighed_terms(score), 1.0
    if score.has_points and terms:
        weights, scale = _whole_points(terms, weights, hessian)
        weights = _with_unseen_gaps(score, weights, hessian)
    given = dict(
        zip(
            terms,
            zip(weights.tolist(), [None] * len(terms) if errors is None else errors.tolist(), strict=True),
            strict=True,
        )
    )
    rows = tuple(
        Weighted(term=each.term, weight=weight + 0.0, error=error)
        for each in score.terms
        for weight, error in [given.get(each.term, (0.0, None))]
    )
    changes = {"terms": rows, "scale": scale, "intercept": -scale * float(weights @ means)}
    # A formula's form would round its constants again.
    return score.with_shifts({}).model_copy(update=changes | {"form": "card" if score.has_points else "linear"})


def _with_unseen_gaps(card: Score, points: Floats, hessian: Floats) -> Floats:
    """A row for "not measured" that too few patients had lies among its item's rows as it does for the event."""
    found = dict(zip(weighed_terms(card), points.tolist(), strict=True))
    for row, information in zip([each for each in card.terms if each.weight], hessian.diagonal(), strict=True):
        item = [each for each in card.terms if each.term.variables == row.term.variables and each is not row]
        if row.term.op == "missing" and information < _FEWEST_EVENTS and item:
            own, competing = zip(*sorted((each.weight, found.get(each.term, 0.0)) for each in item), strict=True)
            found[row.term] = float(np.round(np.interp(row.weight, own, competing)))
    return np.array(list(found.values()))


def _whole_points(terms: tuple[Term, ...], weights: Floats, hessian: Floats) -> tuple[Floats, float]:
    """The points, and what one is worth, that lose least likelihood and keep the table of risks narrow."""
    items = [[term.variables == names for term in terms] for names in {term.variables for term in terms}]
    best, least = (0 * weights, 1.0), float(weights @ hessian @ weights) / 2
    for worth in _POINT_WORTHS:
        points = np.round(weights / worth)
        points *= weights**2 * hessian.diagonal() / 2 > _ROW_COST
        information = float(points @ hessian @ points)
        if information > 0 and sum(np.ptp([0, *points[item]]) for item in items) <= _WIDEST_TOTALS:
            scale = significant(float(points @ hessian @ weights) / information, 3)
            apart = weights - scale * points
            loss = float(apart @ hessian @ apart) / 2 + _ROW_COST * np.count_nonzero(points)
            if scale > 0 and loss < least:
                best, least = (points, scale), loss
    return best
