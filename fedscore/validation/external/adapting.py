"""A score that was developed elsewhere, put into a study's own names and levels."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

import numpy as np

from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import InputError
from fedscore.records import explained, suggestion
from fedscore.scores.printing.layout import imputed_text
from fedscore.scores.score import Score
from fedscore.scores.shapes import is_test
from fedscore.scores.structure.rare_levels import no_prediction
from fedscore.study.bins import Variable
from fedscore.study.predictor import Predictor
from fedscore.study.search import Search
from fedscore.study.spelling import ANSWERS, MISSING, fold, fold_name, listed
from fedscore.study.study import Study
from fedscore.study.time_units import plain_unit
from fedscore.terms import Program, Term, apply, level, missing, number, variable

Rewrite = Callable[[Term], Term]
"""Turns a leaf that names one predictor into a term on the study's column."""


class MismatchError(InputError):
    """The study reads a column in a way that the score cannot use."""


def name_in(names: Iterable[str], name: str) -> str | None:
    """The one of `names` that is spelt like this, if any is."""
    alike = [each for each in names if fold_name(each) == fold_name(name)]
    return name if name in alike else alike[0] if len(alike) == 1 else None


def adapted(score: Score, study: Study, note: Note = ignore_note) -> Score:
    """The same score, to be worked out on the study's cohorts."""
    variables, rewrites = {}, {}
    for name in score.variables:
        if (column := name_in(study.predictors, name)) is None:
            hint = suggestion(name, list(study.predictors))
            raise InputError(f"{score.name!r} needs {name!r}, which is not among the study's predictors{hint}")
        variables[column], rewrites[name] = adapt(column, score.predictors[name], study.predictors[column], note)

    def rewritten(term: Term) -> Term:
        if len(term.variables) == 1 and is_test(term):
            (name,) = term.variables
            column = name_in(variables, name) or name
            if variables[column].levels and not score.predictors[name].levels:
                return _as_level_test(term, score.predictors[name], column, variables[column])
        return (
            apply(term.op, *map(rewritten, term.args))
            if term.args
            else rewrites[term.name](term)
            if term.name
            else term
        )

    terms = tuple(each.model_copy(update={"term": rewritten(each.term)}) for each in score.terms)
    imputation = score.used_imputation
    imputation = imputation and imputation.rewritten(rewritten, lambda name: name_in(variables, name) or name)
    return score.model_copy(update={"terms": terms, "predictors": variables, "imputation": imputation})


def study_for(study: Study, scores: Sequence[Score]) -> Study:
    """The study cut down to what these scores need, for a user who can read the tables afresh.

    A predictor that the study lacks, or declares in a way that a score cannot use, is read as the score declares it.
    """
    predictors = {name: study.predictors[name] for name in study.subgroups}
    for score in scores:
        for name in score.variables:
            column, own = (
                name_in([*study.predictors], name) or name_in(predictors, name) or name,
                score.predictors[name],
            )
            as_scored = Predictor(**{key: getattr(own, key) for key in Predictor.model_fields})
            declared = predictors.get(column) or study.predictors.get(column, as_scored)
            try:
                adapt(column, own, declared)
            except MismatchError:
                declared = predictors.get(column) or as_scored.with_missing(declared.missing)
            predictors[column] = declared if declared.levels else declared.with_missing(own.missing)
    kept = {"predictors": predictors or study.predictors, "search": Search()}
    with explained("the score and the study"):
        return Study.model_validate(dict(study) | kept)


def adapt(name: str, own: Variable, declared: Predictor, note: Note = ignore_note) -> tuple[Variable, Rewrite]:
    """One of a score's predictors as the study codes it, and how its terms change."""
    for key in ("unit", "formula", "summary", "window"):
        mine, theirs = getattr(own, key), getattr(declared, key)
        plain = plain_unit if key == "unit" else fold
        if mine and theirs and plain(str(mine)) != plain(str(theirs)):
            raise InputError(f"{name!r} has the `{key}` {mine!r} in the score, but {theirs!r} in the study")
    if own.levels and not declared.levels:
        raise MismatchError(f"{name!r} is a number in the study, but has the levels {listed(own.levels)} in the score")
    if not declared.levels:
        return own, lambda leaf: missing(name) if leaf.op == "missing" else variable(name)
    return _category(name, own, declared, note) if own.levels else _coded_number(name, own, declared)


def _category(name: str, own: Variable, declared: Predictor, note: Note) -> tuple[Variable, Rewrite]:
    meaning = {each: _same_level(each, own, len(declared.all_levels)) for each in declared.all_levels}
    unmatched = [each for each, found in meaning.items() if found is None]
    unused = [each for each in own.all_levels if each not in meaning.values()]
    if declared.other and (hidden := [each for each in unused if each != own.other]):
        raise MismatchError(f"{name!r}: the study's catch-all may hide the score's levels {listed(hidden)}")
    for each in unmatched:
        is_missing = fold(each) in {*MISSING, *map(fold, own.missing)}
        meaning[each] = imputed_text(own) if is_missing else own.other
        if meaning[each] is None or len(unmatched) == len(meaning):
            raise MismatchError(f"{name!r}: the study's level {each!r} is none of the score's {listed(own.all_levels)}")
        note(f"{name!r}: the study's level {each!r} counts as the score's {meaning[each]!r}.")
    if unscored := [each for each, found in meaning.items() if found in own.unscored]:
        counted = "Any such patients stay in these figures, with the typical level's points."
        note(f"{no_prediction(repr(name), unscored)} {counted}")
    # Levels that no patient can have come last, so that the others keep the study's codes.
    meaning |= {each: each for each in own.all_levels if each not in meaning.values()}
    typical = next((each for each, found in meaning.items() if found == str(own.typical)), None)

    def rewrite(leaf: Term) -> Term:
        held = (each for each, found in meaning.items() if found in leaf.levels)
        return missing(name) if leaf.op == "missing" else level(name, held)

    return Variable(levels=tuple(meaning), typical=typical, label=own.label, unit=own.unit), rewrite


def _same_level(text: str, own: Variable, count: int) -> str | None:
    if text in own.all_levels:
        return text
    alike = [each for each in own.all_levels if fold(each) == fold(text)]
    if not alike and fold(text) in ANSWERS:
        # Among more levels than a yes and a no, 0 and 1 might be any of them.
        paired = count <= len(own.all_levels) == 2
        plain = [each for each in own.all_levels if paired or not (each.isdigit() or text.isdigit())]
        alike = [each for each in plain if ANSWERS.get(fold(each)) == ANSWERS[fold(text)]]
    return alike[0] if len(alike) == 1 else None


def _coded_number(name: str, own: Variable, declared: Predictor) -> tuple[Variable, Rewrite]:
    """A number in the score, such as a grade or a yes/no input, that is a category in the study."""
    try:
        values = _level_values(declared)
    except ValueError:
        levels = listed(declared.all_levels)
        raise MismatchError(f"{name!r} is a number in the score, but has the levels {levels} in the study") from None
    typical = next((each for each, value in values.items() if value == own.typical), None)
    worth = {level(name, [each]): value for each, value in values.items()}
    worth |= {} if own.typical is None or typical else {missing(name): float(own.typical)}
    held = np.clip(list(worth.values()), *own.fitted or (None, None)).tolist()
    parts = [
        test if value == 1 else apply("*", number(value), test)
        for test, value in zip(worth, held, strict=True)
        if value
    ]
    total = reduce(lambda left, right: apply("+", left, right), parts or [number(0)])
    coded = Variable(levels=declared.all_levels, typical=typical, label=own.label)
    return coded, lambda leaf: missing(name) if leaf.op == "missing" else total


def _level_values(declared: Predictor) -> dict[str, float]:
    return {each: float(ANSWERS.get(fold(each), each)) for each in declared.all_levels}


def _as_level_test(test: Term, own: Variable, column: str, coded: Variable) -> Term:
    """A test of a number that the study reads as a category, such as `grade >= 2`, as the levels that pass it."""
    (name,), values = test.variables, np.array([*_level_values(coded).values(), np.nan])
    *passes, when_missing = Program.of([test], {name: own}).run({name: values}, np.arange(len(values)))[0] == 1
    levels = [each for each, passed in zip(coded.all_levels, passes, strict=True) if passed]
    if own.typical is None and all(part.op != "missing" for part in test.walk()):
        # The score has no answer for a missing value, and must not be given one here.
        when_missing = False
    if not levels:
        return missing(column) if when_missing else apply(">=", number(0), number(1))
    if when_missing == (coded.typical in levels):
        return level(column, levels)
    if when_missing:
        return apply("or", level(column, levels), missing(column))
    return apply("and", level(column, levels), apply("not", missing(column)))
