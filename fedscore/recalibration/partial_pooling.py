"""Partial pooling: a site's weights move from the shared ones as far as its data and the spread between sites allow."""

import numpy as np
import scipy
from scipy.special import logsumexp, softmax

from fedscore.arrays import Flags, Floats
from fedscore.fitting.forms import FORMS
from fedscore.recalibration.departures import Departures
from fedscore.recalibration.local_fit import LocalFit
from fedscore.recalibration.other_terms import lacks_a_predictor, offers, tidied, with_term
from fedscore.recalibration.patients import Patients
from fedscore.recalibration.steps import Steps
from fedscore.scores.score import Score
from fedscore.scores.shapes import is_test
from fedscore.search.cards.points import nearest_points
from fedscore.terms import Program

_UNKNOWN_SPREADS = np.array([0.1, 0.2, 0.4, 0.8])
"""With no spread from a consortium: standard deviations of weights that differ, all equally likely."""

_SPREAD_FACTORS = np.array([1, 1.4, 2])
"""Multiples of a known spread, equally likely. It is estimated near the shared weights, and so comes out low."""

_OWN_EVIDENCE = np.log(10)
"""The Bayes factor that a site needs where no consortium has shown that weights differ: strong evidence."""

_FEWEST_EVENTS = 20
"""With fewer in the rarer class, two or three patients can sway a Bayes factor, and no weight moves."""

_TERM_ODDS = 0.1
"""The Bayes factor that another term needs, for each term on offer: a few of them are expected to matter."""

_MOST_OTHER_TERMS = 4
"""With more, the score would be the site's alone, and it had better search by itself."""

_LEAST_GAIN = 0.02
"""New weights must promise this share of what the shared ones gain over no predictor: about 0.003 of AUC."""

_LEAST_GAIN_BY_EXCHANGE = 0.15
"""The share that is needed where only a predictor outside the score tells. At 0.05, every site might gain as much."""

_SPREAD_OF_EXCHANGE = 0.4
"""The spread that is assumed then: enough for a new term to take the weight that the site's data give it."""


def pooled_weights(patients: Patients, lead: LocalFit) -> Score | None:
    """The score with the site's own weights, and its intercept yet to be fitted. None if the shared ones serve."""
    shared, search = patients.shared, patients.study.search
    if lead.events < _FEWEST_EVENTS or not patients.steps.items:
        return None
    departures, is_the_studys = Departures(patients, lead), shared.name == patients.study.name
    spread, least_gain = _own_spread(departures), _LEAST_GAIN
    growth = (search.max_terms if shared.has_points else search.max_nodes) - patients.steps.most_size
    if not spread and is_the_studys and lacks_a_predictor(patients, lead, _LEAST_GAIN_BY_EXCHANGE):
        # Nothing shows that the sites differ, and a small score may be what was wanted, so it must not grow.
        spread, least_gain, growth = _SPREAD_OF_EXCHANGE, _LEAST_GAIN_BY_EXCHANGE, 0
    if not spread:
        return None
    if is_the_studys:
        departures = _with_other_terms(departures, spread)
    score, steps = departures.score, departures.steps
    best, curvature = departures.posterior(spread)
    required = _required(departures)
    kept = _pruned(best, curvature, steps, required, patients.steps.costs.sum() + max(growth, 0))
    weights = _nearest(best, curvature, steps.signs, kept)
    if score.has_points:
        scale, sizes = _as_points(departures, weights, best, curvature, kept, required)
    else:
        scale, sizes = score.scale, np.where(required & (weights == 0), steps.sizes, weights * lead.unit / score.scale)
    if _gain(sizes * scale, best, curvature) <= (1 + least_gain) * _gain(departures.shared, best, curvature):
        return None
    moved = tidied(score.model_copy(update={"terms": steps.terms(sizes), "scale": scale}))
    return FORMS[score.form].with_round_weights(moved)


def _own_spread(departures: Departures) -> float:
    """The posterior mean of the spread, in the fit's unit. 0 unless one has been shown, and matters at this site."""
    spread = departures.score.spread
    known = spread.weights / departures.fit.unit if spread else 0
    spreads = known * _SPREAD_FACTORS if known else _UNKNOWN_SPREADS
    evidence = departures.evidence(spreads)
    if not known and logsumexp(evidence, b=1 / len(evidence)) < _OWN_EVIDENCE:
        return 0.0
    mean = float(softmax(evidence) @ spreads)
    # A large site can detect the mere rounding of the shared weights, which is no reason to leave them.
    best, curvature = departures.posterior(mean)
    matters = _gain(best, best, curvature) > (1 + _LEAST_GAIN) * _gain(departures.shared, best, curvature)
    return mean if matters else 0.0


def _gain(weights: Floats, best: Floats, curvature: Floats) -> float:
    """Twice the log likelihood that these weights promise over no predictor, at their best slope."""
    agreement = max(float(weights @ curvature @ best), 0)
    return agreement and agreement**2 / float(weights @ curvature @ weights)


def _with_other_terms(departures: Departures, spread: float) -> Departures:
    """Forward selection among the study's other terms, by their Bayes factors."""
    cohort, study = departures.patients.cohort, departures.patients.study
    offered = offers(departures.score, cohort, study)
    if not offered:
        return departures
    program = Program([(each.term, {each.name: each.variable}) for each in offered])
    values, tests = program.run(cohort.columns, np.arange(len(cohort))), np.array([is_test(t) for t, _, _ in offered])
    for _ in range(_MOST_OTHER_TERMS):
        evidence = departures.evidence_for(values, tests, spread)
        earned = [place for place in np.argsort(-evidence) if evidence[place] > np.log1p(_TERM_ODDS * len(offered))]
        score = next(filter(None, (with_term(departures.score, offered[place], study) for place in earned)), None)
        if score is None:
            break
        departures = Departures(Patients(score, cohort, study), departures.fit)
    return departures


def _required(departures: Departures) -> Flags:
    """The steps that must stay: the largest of each item that holds a required predictor."""
    steps, names = departures.steps, departures.patients.study.search.required
    required = np.zeros(len(steps.sizes), bool)
    for item, span in zip(steps.items, steps.spans, strict=True):
        if item.steps.any() and departures.score.terms[item.places[0]].term.variables.intersection(names):
            required[span[np.abs(item.steps).argmax()]] = True
    return required


def _pruned(best: Floats, curvature: Floats, steps: Steps, required: Flags, room: float) -> Flags:
    """The steps that backward elimination keeps, once their costs fit the room."""
    kept = np.ones(len(best), bool)
    while steps.costs @ kept > room:
        weights = _nearest(best, curvature, steps.signs, kept)[kept]
        worths = weights**2 / np.diag(np.linalg.inv(curvature[np.ix_(kept, kept)])) / steps.costs[kept]
        kept[np.flatnonzero(kept)[np.where(required[kept], np.inf, worths).argmin()]] = False
    return kept


def _as_points(
    departures: Departures, weights: Floats, best: Floats, curvature: Floats, kept: Flags, required: Flags
) -> tuple[float, Floats]:
    """The worth of a point, and each step's whole points. A published card may keep its larger steps."""
    steps, link, unit = departures.steps, departures.score.link, departures.fit.unit
    most = max(departures.patients.study.search.max_points, int(np.abs(steps.sizes).max()))
    ends = np.array([np.where(steps.signs > 0, 0, -most), np.where(steps.signs < 0, 0, most)]) * kept
    ends[:, required] = np.sort(np.outer([1, most], np.sign(steps.sizes[required])), axis=0)
    _, worth, points = nearest_points(
        curvature, curvature @ best, weights, ends, most, lambda worth: link.step(unit * worth) / unit
    )
    return link.step(unit * worth), points.astype(float)


def _nearest(best: Floats, curvature: Floats, signs: Floats, kept: Flags) -> Floats:
    """The nearest steps that keep the declared directions, and are 0 unless `kept`."""
    scales = np.sqrt(np.diag(curvature))
    root = np.linalg.cholesky(curvature / np.outer(scales, scales)).T
    bounds = np.where(signs > 0, 0, -np.inf)[kept], np.where(signs < 0, 0, np.inf)[kept]
    nearest = np.zeros(len(best))
    if kept.any():
        nearest[kept] = (
            scipy.optimize.lsq_linear(root[:, kept], root @ (best * scales), bounds, "bvls").x / scales[kept]
        )
    return nearest
