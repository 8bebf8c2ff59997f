"""External validation, from top to bottom."""

from collections.abc import Sequence
from functools import reduce

from fedscore.errors import InputError
from fedscore.fitting.baseline import projecting
from fedscore.fitting.proportionality import proportional_hazards
from fedscore.outcomes.concordance import share_of_pairs
from fedscore.outcomes.means import mean
from fedscore.queries.external import CONTRAST_UNIT, Applicability, Contrast
from fedscore.queries.rounds import Consortium, Procedure, ask, both, together
from fedscore.queries.setting import Setting, setting_of
from fedscore.queries.strata import has_events
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.search.agreeing import agree_grid
from fedscore.study.cells import Note
from fedscore.study.grid import SMALL_CELL, Grid
from fedscore.study.outcome import Declaration
from fedscore.study.study import Study
from fedscore.terms.grammar import digits
from fedscore.validation.adapting import adapted
from fedscore.validation.calibration import net_benefit, thresholds
from fedscore.validation.distribution import distribute, on_everyone
from fedscore.validation.entrants import Entrant, enter
from fedscore.validation.evidence import Fields, by_stratum, describe, examine, gathered
from fedscore.validation.findings import Calibration, Rival, Validation
from fedscore.validation.sites import Roster, size_up

_SLOPE_ROUNDS = 12
"""A score from elsewhere may be far from calibrated. Fits that settle sooner stop sooner."""


def validate_externally(consortium: Consortium, study: Study, scores: Sequence[Score], site_level: bool) -> Validation:
    """Measure the first score in full, and any second beside it. Nothing is fitted that changes either."""
    notes: list[str] = []
    scores = [adapted(score, study, notes.append) for score in scores]
    study = study.model_copy(update={"outcome": _declared(study.outcome, scores, notes.append)})
    grid = _with_both_outcomes(study, consortium.run(agree_grid(study), "Agreeing on cut points").grid)
    if grid.patients < SMALL_CELL:
        raise InputError(f"a validation needs at least {SMALL_CELL} patients")
    setting = setting_of(study, grid)
    first, *others = (enter(setting, score) for score in scores)

    checking = ask(Applicability(predictions=on_everyone(*scores)))
    sizing = together([size_up(consortium.sites)] if site_level else [])
    _, rosters = consortium.run(both(checking, sizing), "Checking the sites", grid)
    roster, predictions = next(iter(rosters), Roster(consortium.sites)), on_everyone(first.score)

    procedures = [
        _measure(setting, first),
        by_stratum(setting, roster, predictions, predictions, _SLOPE_ROUNDS),
        describe(setting, roster, first.score),
        *(_compare(setting, first, other) for other in others),
    ]
    fields = consortium.run(gathered(procedures), "Measuring", grid)
    counts = {"patients": grid.patients, "sites": len(consortium.sites), "rounds": consortium.rounds}
    validation = Validation(**counts, **fields, horizon=setting.outcome.horizon, notes=tuple(dict.fromkeys(notes)))
    return first.trimmed(validation) if validation.overall else _not_estimable(validation)


def _declared(outcome: Declaration, scores: Sequence[Score], note: Note) -> Declaration:
    """The outcome at the horizon, or from the grade, for which the scores give their risks."""
    declared = reduce(lambda so_far, score: score.link.declaring(so_far), scores, outcome)
    for own in (score.link.declaring(declared) for score in scores):
        if (own.horizon[:1], own.main) != (declared.horizon[:1], declared.main):
            raise InputError("the two scores give risks for different horizons or grades, so they cannot be compared")
    if outcome.horizon[:1] == declared.horizon[:1]:
        return declared.model_copy(update={"horizon": outcome.horizon})
    if outcome.horizon:
        note(f"The horizon is the score's, {digits(declared.horizon[0])}, and not the study's.")
    return declared


def _with_both_outcomes(study: Study, grid: Grid) -> Grid:
    """A cohort with no events cannot be fitted to, but validating on it is no error: it gives "not estimable"."""
    counts = grid.outcome.counts
    if not study.outcome.codes or (counts[1] if study.outcome.time else sum(map(bool, counts)) > 1):
        return grid
    return grid.model_copy(
        update={"outcome": grid.outcome.model_copy(update={"counts": tuple(count or 1 for count in counts)})}
    )


def _measure(setting: Setting, entrant: Entrant) -> Procedure[Fields]:
    score, card = entrant.score, entrant.card
    spreading = both(distribute(setting, score, card), proportional_hazards(setting, card or score))
    (performance, calibration), (spread, hazards) = yield from both(
        examine(setting, on_everyone(score), _SLOPE_ROUNDS), spreading
    )
    # Every table is of the same groups, so that no two differ by a few patients.
    shown: Fields = {"groups": spread.groups}
    if card and has_events(setting.outcome):
        labels, risks = zip(*map(entrant.threshold, spread.lowest[1:]), strict=True) if spread.lowest[1:] else ((), ())
        shown["thresholds"] = thresholds(spread.tally, labels, risks)
        # A table's risks may fall as the total rises, and then a threshold of risk is no threshold of totals.
        rising = entrant.predicts and list(risks) == sorted(set(risks))
        shown["net_benefit"] = net_benefit(
            spread.tally, [(risk, start) for start, risk in enumerate(risks, 1) if rising]
        )
    return {
        "external": performance,
        "calibration": calibration and calibration.model_copy(update=shown),
        "distribution": spread.groups,
        "incidence": spread.incidence,
        "proportional_hazards": hazards,
    }


def _compare(setting: Setting, first: Entrant, second: Entrant) -> Procedure[Fields]:
    projected = yield from projecting(setting, on_everyone(first.score, second.score))
    contrasting = ask(Contrast(predictions=projected))
    (performance, calibration), lines = yield from both(
        examine(setting, on_everyone(second.score), _SLOPE_ROUNDS), contrasting
    )
    (weighed, errors, squares), pairs, difference = lines.sums[:3], lines.sums[3:], {}
    if pairs[1] > 1e-8:
        value, error = share_of_pairs(pairs)
        difference[performance.headline[0]] = Estimate.around(value, error**2)
    if first.predicts and second.predicts:
        unit = CONTRAST_UNIT * setting.outcome.unit**2
        name = "brier" if has_events(setting.outcome) else "mean_squared_error"
        difference[name] = mean(unit * errors, unit**2 * squares, weighed)
    curves = (
        Calibration(curve=calibration.curve, net_benefit=calibration.net_benefit)
        if calibration and second.predicts
        else None
    )
    return {
        "rival": Rival(
            name=second.score.name, external=second.figures(performance), calibration=curves, difference=difference
        )
    }


def _not_estimable(validation: Validation) -> Validation:
    """With under ten events, or under ten others, nearly any figure would give their number away."""
    assert validation.external
    blank = Performance(**{side: dict.fromkeys(figures, Estimate()) for side, figures in validation.external})
    kept = validation.model_dump(include={"patients", "sites", "rounds", "horizon"})
    why = f"Nothing is estimable: fewer than {SMALL_CELL} patients had the event, or fewer than {SMALL_CELL} did not."
    return Validation(**kept, external=blank, notes=(*validation.notes, why))
