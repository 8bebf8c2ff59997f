"""Measuring a front on the held-out patients: the chosen score in full, and the leading figure of every other."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN
from fedscore.federation.rounds import Procedure, both, together
from fedscore.outcomes import Outcome
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Z95, Score
from fedscore.validation.evidence import Fields
from fedscore.validation.private.bands import Marks
from fedscore.validation.private.bootstrap import Figures, bounded, estimate, variance
from fedscore.validation.private.comparison import Existing, compared, paired_errors
from fedscore.validation.private.planning import relative_noise
from fedscore.validation.private.query import SiteAdjustment
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.score import ADJUSTED_SHARE, Measured, measure_tables
from fedscore.validation.private.smoothing import smooth
from fedscore.validation.private.splits import ByScore, standard_predictions
from fedscore.validation.private.table import Measuring, Table

_CHOSEN_SHARE = 0.75
"""The other scores' figures follow the chosen one's closely, so they need little of their own."""
_EXISTING_SHARE, _PAIRING_SHARE = 0.36, 0.3
"""For an existing score, whose table then has about the noise of the chosen one's; and of that, for pairing the two."""
_NOISY_CHOSEN_SHARE = 0.9
"""Where the others could not have even their fewest tables without being mostly noise."""
_MOST_NOISE_TO_ADJUST = 0.045
"""A table's `relative_noise`, at which its AUC errs by about 0.015: as much as adjusting for site may change it."""
_EVENTS_A_TABLE = 3.0
"""Times the noise's variance. With fewer, a table's figure is mostly noise, so fewer scores get a table."""
_FEWEST_TABLES = 2
"""For the weakest score and the strongest."""


def measure_front(
    context: StudyContext,
    allowance: Allowance,
    synthetic: Cohort,
    scores: Sequence[Score],
    chosen: int | None,
    *,
    adjusted: bool,
    existing: Existing | None = None,
) -> Procedure[tuple[list[Performance], Fields]]:
    """One round, for each score's figures and the chosen one's fields of a `Validation`.

    If `adjusted`, the sites have kept their levels under the score whose predictions vary most.
    The chosen score is set against any `existing` one, on the patients for whom that can be worked out.
    """
    existing = None if chosen is None else existing
    strata = ByScore(score=existing.measuring.score) if existing else ByScore()
    for_existing, allowance = allowance * _EXISTING_SHARE, allowance * (1 - _EXISTING_SHARE * bool(existing))
    outcome = context.outcome
    lines = np.nan_to_num([standard_predictions(outcome, score, synthetic) for score in scores])
    expected = np.array([_synthetic_figure(outcome, synthetic, *each) for each in zip(scores, lines, strict=True)])
    shares = lines.var(axis=1) / max(lines.var(axis=1).max(), 1e-12)
    adjustments = [SiteAdjustment(share=round(share, 3)) if adjusted else None for share in shares.tolist()]

    def measuring(place: int, adjustment: SiteAdjustment | None = None) -> Measuring:
        return Measuring(
            context, scores[place], Reference.of(outcome, scores[place], synthetic), "held-out", adjustment, strata
        )

    others = [place for place in np.argsort(expected).tolist() if place != chosen]
    is_noisy = _clear_tables(measuring(0), allowance * (1 - _CHOSEN_SHARE)) < _FEWEST_TABLES
    share = 0 if chosen is None else 1 if not others else _NOISY_CHOSEN_SHARE if is_noisy else _CHOSEN_SHARE
    own, rest = allowance * share, allowance * (1 - share)
    count = int(min(max(_clear_tables(measuring(0), rest), _FEWEST_TABLES), len(others)))
    tabled = [others[round(each)] for each in np.linspace(0, len(others) - 1, count)]
    measuring_front = both(
        together(
            measure_tables(measuring(each), own, Marks.of_predictions(outcome, scores[each]), adjustments[each])
            for each in ([] if chosen is None else [chosen])
        ),
        together(measuring(each, adjustments[each]).ranked(rest * (1 / count)) for each in tabled),
    )
    comparing = (
        [_measure_existing(measuring(chosen), existing, for_existing)] if existing and chosen is not None else []
    )
    (in_full, ranked), beside = yield from both(measuring_front, together(comparing))

    tables = {place: table for place, (table,) in zip(tabled, ranked, strict=True)}
    fields: Fields = {}
    if chosen is not None:
        tables[chosen], fields = in_full[0].within_site, in_full[0].fields()
    for rival, paired in beside:
        # The existing score is not adjusted for site, since no site has kept its level beside it.
        pooled = replace(in_full[0], within_site=in_full[0].pooled.table)
        fields |= compared(pooled, rival, paired, predict=bool(existing and existing.predicts))
    name = next(iter(tables.values())).headline[0]
    figures = _smoothed(name, tables, chosen, expected, lines, np.array([max(each.size, 1) for each in scores]))
    performances = [Performance(within_site={name: figure}, pooled={}) for figure in figures]
    if chosen is not None:
        performances[chosen] = fields["cross_validation"]
    return performances, fields


def _measure_existing(
    chosen: Measuring, existing: Existing, allowance: Allowance
) -> Procedure[tuple[Measured, Figures | None]]:
    own = replace(existing.measuring, part=chosen.part)
    pairing = (
        [] if chosen.context.outcome.link_type.has_scatter else [paired_errors(chosen, own, allowance * _PAIRING_SHARE)]
    )
    tabling = measure_tables(own, allowance * (1 - _PAIRING_SHARE * len(pairing)), existing.marks, None, brief=True)
    measured, paired = yield from both(tabling, together(pairing))
    return measured, next(iter(paired), None)


def is_worth_adjusting(context: StudyContext, allowance: Allowance) -> bool:
    """Whether a table that is adjusted for site would differ from the pooled one by more than their noise.

    If not, the pooled table gets the share of both.
    """
    each = allowance * (_CHOSEN_SHARE * ADJUSTED_SHARE)
    return relative_noise(context, 1 / HELD_OUT_ONE_IN, each.sd) <= _MOST_NOISE_TO_ADJUST


def _clear_tables(measuring: Measuring, allowance: Allowance) -> float:
    """How many tables an allowance pays for."""
    return measuring.clarity(allowance) / max(allowance.sd, 1e-6) / _EVENTS_A_TABLE


def _synthetic_figure(outcome: Outcome, synthetic: Cohort, score: Score, eta: Floats) -> float:
    rows, values = np.arange(len(eta)), outcome.predicted(score.link, eta)
    performance = outcome.performance(outcome.metric_sums(synthetic, Predicted(rows, eta, values, 0 * rows, 1)))
    return performance.pooled.get(outcome.figure("rmse"), performance.headline[1]).value or 0.5


def _smoothed(
    name: str, tables: dict[int, Table], chosen: int | None, expected: Floats, lines: Floats, sizes: Floats
) -> list[Estimate]:
    """Each score's figure. They are set against the chosen score's as it was measured, so that the two agree."""
    noise = {place: variance(table.only(noise=True).headline[1]) for place, table in tables.items()}
    sampling = {place: variance(table.only(sampling=True).headline[1]) for place, table in tables.items()}
    usable = sorted((place for place in tables if noise[place] + sampling[place] < math.inf), key=expected.item)
    if not usable:
        return [Estimate()] * len(expected)
    values = {place: tables[place].headline[1][0] for place in usable}
    centred = lines - lines.mean(axis=1, keepdims=True)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-9)
    measured = (np.array([own[place] for place in usable]) for own in (values, noise))
    means, covariance = smooth(expected, centred @ centred.T, sizes, np.array(usable), *measured)
    variances = covariance.diagonal() + np.interp(expected, expected[usable], [sampling[place] for place in usable])
    if chosen in values:
        moved = values[chosen] - means[chosen]
        means, variances = means + moved, variances + max(noise[chosen] - covariance[chosen, chosen], moved**2)
    widths = 2 * Z95 * np.sqrt(variances.clip(0))
    lows = means - widths * _share_below(tables[chosen if chosen in values else usable[-1]])
    return [
        bounded(mean, low, low + width, name).coarsened() for mean, low, width in zip(means, lows, widths, strict=True)
    ]


def _share_below(table: Table) -> float:
    """How much of the leading figure's interval lies below it. The smoothed intervals lean the same way."""
    figure = estimate(table.headline[1])
    if figure.value is None or figure.low is None or figure.high is None or figure.low == figure.high:
        return 0.5
    return (figure.value - figure.low) / (figure.high - figure.low)
