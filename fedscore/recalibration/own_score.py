"""A site's own score, from a shared score and the site's patients. It serves that site's bedside, and is never sent."""

from collections.abc import Mapping

import numpy as np
from scipy.special import expit, logit

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.local import each_site
from fedscore.federation.site import one_thread
from fedscore.fitting.forms import FORMS
from fedscore.outcomes.cause_parts import joined, seen_for
from fedscore.outcomes.follow_up import COMPETING, EVENT
from fedscore.recalibration.baseline import line_uncertainty, own_shifts, own_slope
from fedscore.recalibration.local_fit import LocalFit, leading
from fedscore.recalibration.partial_pooling import pooled_weights
from fedscore.recalibration.patients import Patients
from fedscore.scores.links import CauseHazards, Logistic, Tabled
from fedscore.scores.ownership import Change, Own
from fedscore.scores.same_event import check_same_event
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.terms.grammar import significant

_LEAST_TABLED_RISK = 0.001
"""A published risk of 0 or 1 counts as this far from it, so that it can move."""

_TABLED_DECIMALS = 4
"""A risk is printed to a tenth of a percent, so one decimal more is kept."""

_INTERCEPT_FIGURES = 4
"""The intercept is rounded where the fit's unit has so many figures: far finer than its standard error."""


def own_score(shared: Score, cohort: Cohort, study: Study, site: str, *, move_points: bool = True) -> Score:
    """The shared score as it suits one site, given that site's patients as the study reads them.

    The intercept is the site's, shrunk by the spread between sites that the score records. The slope and the weights
    move only where the data show that they differ. Nothing that leaves the site may rest on the result.
    """
    check_same_event(shared, study.outcome)
    if isinstance(shared.link, CauseHazards):
        event, competing = (
            own_score(*seen_for(shared, cohort, study, cause), site, move_points=False) for cause in (EVENT, COMPETING)
        )
        return joined(event, competing, shared.link.horizons)
    patients = Patients(shared, cohort, study)
    if isinstance(shared.link, Tabled):
        score, changed = _own_table(shared, shared.link, patients)
    else:
        score, changed = _own_regression(shared, patients, move_points)
    own = Own(site=site, patients=len(patients.cohort), changed=changed)
    return score.model_copy(update={"own": own, "spread": None})


def own_scores(shared: Score, cohorts: Mapping[str, Cohort], study: Study) -> dict[str, Score]:
    """The `own_score` of each of some sites whose patients are all in this process."""
    mean_patients = sum(map(len, cohorts.values())) / max(len(cohorts), 1)
    with one_thread():
        scores = each_site(lambda site: own_score(shared, cohorts[site], study, site), list(cohorts), mean_patients)
        return dict(zip(cohorts, scores, strict=True))


def _own_regression(shared: Score, patients: Patients, move_points: bool) -> tuple[Score, Change]:
    lead = leading(patients.fits(shared))
    if lead is None:
        return shared, "nothing"
    # A band that starts at a total would call for its action in other patients, were the points to change.
    keeps_totals = shared.thresholds[0] == "points"
    score: Score | None = None
    changed: Change = "weights"
    if move_points and not keeps_totals:
        score = pooled_weights(patients, lead)
    if score:
        patients = Patients(score, patients.cohort, patients.study)
    else:
        slope = 1.0 if keeps_totals and shared.link.additive else own_slope(lead)
        score = shared if slope == 1 else _with_slope(shared, slope)
        changed = "intercept" if score == shared else "slope"
    score = score.model_copy(update={"intercept": score.intercept + lead.centre - lead.weights @ patients.eta(score)})
    return _with_own_baseline(score, patients), changed


def _with_slope(score: Score, slope: float) -> Score:
    form = FORMS[score.form]
    return form.with_round_weights(form.scaled(score, slope)[0])


def _with_own_baseline(score: Score, patients: Patients) -> Score:
    """The score with the site's intercept for each horizon or grade, and the site's own errors."""
    fits = patients.fits(score)
    lead = leading(fits) or fits[0]
    shifts = own_shifts(fits, lead, score.spread)
    # Where points add up to the prediction, the intercept is added by hand too.
    worth, figures = (score.scale, 2) if score.has_points and score.link.additive else (lead.unit, _INTERCEPT_FIGURES)
    decimals = figures - 1 - int(np.floor(np.log10(abs(worth) or 1)))
    intercept = round(float(score.intercept + shifts[0]), decimals)
    link = score.link.shifted(shifts - shifts[0])
    score = score.model_copy(update={"intercept": intercept, "intercept_error": None, "link": link})
    fits = patients.fits(score)
    link = link.fitted_to(patients.eta(score), patients.cohort.outcome, patients.cohort.weight)
    has_line = score.terms and fits[0].is_informative and not FORMS[score.form].has_standard_errors
    return score.model_copy(update={"link": link, "uncertainty": line_uncertainty(fits[0]) if has_line else None})


def _own_table(shared: Score, table: Tabled, patients: Patients) -> tuple[Score, Change]:
    """A published table of risks, recalibrated on its log odds. Its points stay."""

    def log_odds(risks: Floats) -> Floats:
        return np.asarray(logit(risks.clip(_LEAST_TABLED_RISK, 1 - _LEAST_TABLED_RISK)))

    (fit,) = patients.fits(shared.model_copy(update={"link": Logistic()}))
    fit = LocalFit(fit.stream_at, log_odds(table.predict(fit.eta)))
    if not fit.is_informative:
        return shared, "nothing"
    slope, centre = significant(own_slope(fit), 3), fit.centre
    turned = LocalFit(fit.stream_at, centre + slope * (fit.eta - centre))
    (shift,) = own_shifts([turned], turned, shared.spread)
    risks = expit(centre + shift + slope * (log_odds(np.array(list(table.risks.values()))) - centre))
    link = Tabled(risks=dict(zip(table.risks, risks.round(_TABLED_DECIMALS).tolist(), strict=True)))
    return shared.model_copy(update={"link": link}), "intercept" if slope == 1 else "slope"
