"""A site's patients, as a shared score sees them."""

from functools import cached_property, lru_cache

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes import outcome_class
from fedscore.recalibration.local_fit import LocalFit, local_fits
from fedscore.recalibration.steps import Steps
from fedscore.scores.score import Score
from fedscore.study.bins import Variable
from fedscore.study.study import Study
from fedscore.terms import Program
from fedscore.validation.external.adapting import adapted, name_in


class _Prepared:
    """What rests on a score and a study alone. Two are equal if they are for the very same objects."""

    def __init__(self, shared: Score, study: Study) -> None:
        self.shared, self.study = shared, study

    def __hash__(self) -> int:
        return hash((id(self.shared), id(self.study)))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Prepared) and self.shared is other.shared and self.study is other.study

    @cached_property
    def program(self) -> Program:
        coded = adapted(self.shared, self.study)
        return coded.program(each.term for each in coded.terms)

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.shared, {name: self._directed(name, each) for name, each in self.shared.predictors.items()})

    def _directed(self, name: str, own: Variable) -> Variable:
        """A predictor of the score, with the study's direction if the score gives none."""
        declared = self.study.predictors.get(name_in(self.study.predictors, name) or name)
        usable = declared and not own.direction and declared.levels == own.levels
        return own.model_copy(update={"direction": declared.direction}) if declared and usable else own


@lru_cache(maxsize=16)
def _shared_by_sites(prepared: _Prepared) -> _Prepared:
    """The first that was equal to this one, so that the sites in a process do its work once."""
    return prepared


class Patients:
    """The patients whom a score can be worked out for, with its terms' values. A `score` below has those terms."""

    def __init__(self, shared: Score, cohort: Cohort, study: Study) -> None:
        self._prepared = _shared_by_sites(_Prepared(shared, study))
        values: Floats = np.zeros((0, len(cohort)))
        if shared.terms:
            values = self._prepared.program.run(cohort.columns, np.arange(len(cohort)))
        scored = np.asarray(np.isfinite(values).all(axis=0))
        self.shared, self.study = shared, study
        self.values, self.cohort = values[:, scored], cohort if scored.all() else cohort.take(scored)

    def eta(self, score: Score) -> Floats:
        """Their linear predictors."""
        totals = np.array([each.weight for each in score.terms]) @ self.values
        for name, shift in score.shifts.items():
            totals = totals + shift * np.isnan(self.cohort.columns[name_in(self.study.predictors, name) or name])
        return score.linear_predictor(totals)

    def fits(self, score: Score) -> list[LocalFit]:
        """Their outcomes against each column that the score predicts."""
        declared = self.study.outcome
        if not outcome_class(declared).is_predicted_by(score.link):
            raise InputError(
                f"{score.name!r} cannot be recalibrated on a {declared.kind} outcome: it gives {score.gives!r}"
            )
        return local_fits(score.link.declaring(declared), score.link, self.cohort, self.eta(score))

    @property
    def steps(self) -> Steps:
        """The steps that the shared score's weights are made of."""
        return self._prepared.steps
