"""An existing score that a development is set against."""

from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.scores.score import Score
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study
from fedscore.terms.grammar import digits
from fedscore.validation.external.adapting import adapted, name_in
from fedscore.validation.external.external_models import check_measurable


def study_against(study: Study, score: Score, note: Note = ignore_note) -> Study:
    """The study with what it takes to measure the score, or an error before any site is asked.

    A predictor that only the score needs is read as the score declares it, and is forbidden to the search. A study that
    names no horizon, or no main grade, takes the score's.
    """
    if study.search.select == "best":
        raise InputError('a comparison needs patients whom the search has not seen, so `select` must be "validated"')
    check_measurable(score, study.outcome)
    own, declared = study.outcome, score.link.declaring(study.outcome)
    if own.horizon and own.horizon[0] != declared.horizon[0]:
        theirs, mine = digits(declared.horizon[0]), digits(own.horizon[0])
        raise InputError(f"{score.name!r} gives the risk by {theirs}, but the study's first `horizon` is {mine}")
    if own.main and own.main != declared.main:
        raise InputError(f"{score.name!r} gives the risk of grade {declared.main!r}, but `main` is {own.main!r}")
    if declared.horizon and not own.horizon:
        note(f"The horizon is that of {score.name!r}, {digits(declared.horizon[0])}.")
    added = {
        name: Predictor(**{key: getattr(score.predictors[name], key) for key in Predictor.model_fields})
        for name in score.variables
        if name_in(study.predictors, name) is None
    }
    for name in added:
        note(f"{name!r} is read for {score.name!r} alone. The search does not use it.")
    taken = {"horizon": own.horizon or declared.horizon[:1], "main": declared.main, "start": declared.start}
    changes = {
        "outcome": own.model_copy(update=taken),
        "predictors": study.predictors | added,
        "search": study.search.model_copy(update={"forbidden": (*study.search.forbidden, *added)}),
    }
    with explained(f"{score.name!r} and the study"):
        study = Study.model_validate(dict(study) | changes)
    adapted(score, study)
    return study
