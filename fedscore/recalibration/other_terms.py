"""Terms that a shared score lacks and a site may need: other predictors, and on a card other cuts."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from fedscore.arrays import Floats, Integers
from fedscore.binning.agreement import agree_binning
from fedscore.binning.bin_terms import BinTerms, plain_terms
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.recalibration.local_fit import LocalFit
from fedscore.recalibration.patients import Patients
from fedscore.scores.score import Score, Weighted
from fedscore.scores.structure.card_rows import band_tests, level_rows
from fedscore.scores.structure.enumeration import with_shifts_held
from fedscore.study.bins import Variable
from fedscore.study.study import Study
from fedscore.terms import Term, apply, level, missing

_QUANTILES = 0.25, 0.5, 0.75
"""A number that the score lacks is screened in these groups, which also find an effect that is not monotone."""

_CHANCE = 0.001
"""How often a site may find a predictor to be lacking by chance, among all that it screens."""


class Offer(NamedTuple):
    """A term on one predictor, with that predictor as the site's own patients define it."""

    term: Term
    name: str
    variable: Variable


def lacks_a_predictor(patients: Patients, fit: LocalFit, share: float) -> bool:
    """Whether some other predictor would gain this share of what the score does, by a score test on its groups."""
    lacking = {name: each for name, each in patients.study.predictors.items() if name not in patients.shared.variables}
    terms = fit.terms(fit.usual_line @ fit.line)
    least = share * terms.weight @ fit.line[1] ** 2
    for name in lacking.keys() & patients.cohort.columns.keys():
        groups = _groups(patients.cohort.columns[name], bool(lacking[name].levels))
        residuals, weights = (np.bincount(groups, each)[1:] for each in (terms.residual, terms.weight))
        # One more in each weight keeps a group of a few patients from counting for much.
        statistic = np.sum(residuals**2 / (weights + 1))
        if statistic > least and statistic > chdtri(np.count_nonzero(weights), _CHANCE / len(lacking)):
            return True
    return False


def _groups(values: Floats, are_levels: bool) -> Integers:
    """Each patient's level, or group between the `_QUANTILES`, counted from 1. Those with no value are in group 0."""
    if are_levels:
        return np.asarray(np.fmax(values + 1, 0), np.intp)
    known = ~np.isnan(values)
    cuts = np.sort(values)[np.multiply(_QUANTILES, np.count_nonzero(known) - 1).astype(int)]
    return np.asarray((values > cuts[:, None]).sum(axis=0, dtype=np.uint8) + known, np.intp)


def offers(score: Score, cohort: Cohort, study: Study) -> list[Offer]:
    """The terms that the site's own binning gives, of the kind that the score's form takes."""
    predictors = {name: each for name, each in study.predictors.items() if name in cohort.columns}
    alone = study.model_copy(update={"predictors": predictors, "privacy": None})
    try:
        binning = LocalConsortium(alone, {"site": cohort}, 0).run(agree_binning(alone), "Binning").binning
    except InputError:
        return []  # The site could not have searched by itself either.
    found = []
    for term in BinTerms(binning).terms if score.has_points else plain_terms(binning):
        (name,) = term.variables
        # A patient whom the shared score predicts must get a prediction from the own score too.
        variable = binning.variables[name].model_copy(update={"unscored": ()})
        if term.op != "missing" and (score.has_points or name not in score.variables):
            found.append(Offer(term, name, variable.model_copy(update={"fitted": None} if score.has_points else {})))
    return found


def with_term(score: Score, offer: Offer, study: Study) -> Score | None:
    """The same score, with room for the term and no weight on it. None if it has that, or the study forbids it."""
    name, search, used = offer.name, study.search, frozenset(score.variables)
    predictors = score.predictors if name in used else score.predictors | {name: offer.variable}
    if name not in used and (search.clash(used | {name}) or len(used) == search.max_variables):
        return None
    if not score.has_points:
        wider = {"terms": (*score.terms, Weighted(term=offer.term, weight=0)), "predictors": predictors}
        return score.model_copy(update=wider) if all(each.term != offer.term for each in score.terms) else None
    rows = _rows_on(score, name)
    split = _split(name, predictors[name], rows, offer.term) if rows or name not in used else None
    return _with_rows(score, name, split).model_copy(update={"predictors": predictors}) if split else None


def tidied(score: Score) -> Score:
    """The same score but for its intercept: with neighbours of equal points joined, and nothing that has no weight."""
    for name in score.variables if score.has_points else ():
        rows, declared = _rows_on(score, name), score.predictors[name]
        if worth := _by_level(declared, rows):
            score = _with_rows(score, name, level_rows(name, declared, worth))
        elif cuts := _cuts(name, rows):
            weights = list(rows.values())
            steps = {cut: new for cut, old, new in zip(cuts, weights, weights[1:], strict=False) if old != new}
            if steps:
                joined = zip(band_tests(name, list(steps)), [weights[0], *steps.values()], strict=True)
                score = _with_rows(score, name, dict(joined))
    if score.has_points:
        score = score.model_copy(update={"terms": tuple(map(_adding_points, score.terms))})
    weighted = {each.term.variables for each in score.terms if each.weight}
    terms = tuple(each for each in score.terms if each.weight or (score.has_points and each.term.variables in weighted))
    used = frozenset().union(*weighted)
    predictors = {name: each for name, each in score.predictors.items() if name in used}
    score = score.model_copy(update={"terms": terms, "predictors": predictors})
    score = score.model_copy(update={"imputation": score.used_imputation})
    return with_shifts_held(score) if score.has_points else score


def _adding_points(row: Weighted) -> Weighted:
    """A row on several predictors, turned round if it takes points away."""
    if row.weight >= 0 or len(row.term.variables) < 2:
        return row
    return Weighted(term=row.term.args[0] if row.term.op == "not" else apply("not", row.term), weight=-row.weight)


def _split(name: str, declared: Variable, rows: dict[Term, float], test: Term) -> dict[Term, float] | None:
    """A predictor's rows, with one or more split by the test. None unless they are bands as a search makes them."""
    if declared.levels:
        rows = rows or {level(name, declared.all_levels): 0}
        if not _by_level(declared, rows):
            return None
        parts = {
            level(name, own): points
            for row, points in rows.items()
            for inside in (False, True)
            if (own := [each for each in row.levels if (each in test.levels) == inside])
        }
        return parts if len(parts) == len(rows) + 1 else None
    cuts, cut, weights = _cuts(name, rows), test.args[1].value, list(rows.values()) or [0]
    if cut in cuts or (rows and not cuts):
        return None
    place = sum(each < cut for each in cuts)
    return dict(zip(band_tests(name, sorted([*cuts, cut])), weights[: place + 1] + weights[place:], strict=True))


def _rows_on(card: Score, name: str) -> dict[Term, float]:
    """The points of the rows that test only this predictor's value."""
    return {each.term: each.weight for each in card.terms if _is_on(each.term, name)}


def _is_on(term: Term, name: str) -> bool:
    return term.variables == {name} and term != missing(name)


def _with_rows(card: Score, name: str, rows: dict[Term, float]) -> Score:
    """The card with these rows where the predictor's were, or else last."""
    first = next((place for place, each in enumerate(card.terms) if _is_on(each.term, name)), len(card.terms))
    others = [each for each in card.terms if not _is_on(each.term, name)]
    new = (Weighted(term=term, weight=points) for term, points in rows.items())
    return card.model_copy(update={"terms": (*others[:first], *new, *others[first:])})


def _cuts(name: str, rows: Iterable[Term]) -> list[float]:
    """The cuts between a number's bands. There are none if its rows are of another shape."""
    cuts = sorted({part.value for row in rows for part in row.walk() if part.op == "number"})
    return cuts if cuts and list(rows) == band_tests(name, cuts) else []


def _by_level(declared: Variable, rows: dict[Term, float]) -> dict[str, float]:
    """Each level's points. There are none unless each level is in just one row."""
    listed = [each for row in rows for each in row.levels]
    whole = all(row.levels for row in rows) and sorted(listed) == sorted(declared.all_levels)
    return {each: points for row, points in rows.items() for each in row.levels} if whole else {}
