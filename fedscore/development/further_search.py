"""Searching again in a private study, on the binning and the synthetic patients that it has paid for already."""

from fedscore.binning.agreement import Agreement
from fedscore.development.editing.refitting import with_directions
from fedscore.development.private_steps import PrivateSteps
from fedscore.development.result import Result
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Consortium
from fedscore.study.study import Study
from fedscore.synthesis.patients import SyntheticModel, SyntheticPatients

_FRONT, _REFIT, _CALIBRATION, _DESCRIPTION = 0.5, 0.15, 0.2, 0.15
"""Shares of the allowance. The front takes most, since only the few held-out patients measure it."""


class FurtherSteps(PrivateSteps):
    """A search under the constraints of `study`, which pays only for measuring, refitting and calibrating."""

    def __init__(
        self, consortium: Consortium, study: Study, first: Result, model: SyntheticModel, allowance: Allowance
    ) -> None:
        super().__init__(consortium, study, first.seed, True, allowance)
        self._first, self._model, self._calibrated = first, model, first.score
        self._adjusted = bool(first.validation.site_adjusted)
        self._for_front, self._for_refit = allowance * _FRONT, allowance * (_REFIT + _FRONT * (not self._validated))
        self._for_calibration, self._for_description = allowance * _CALIBRATION, allowance * _DESCRIPTION

    def agree_binning(self) -> Agreement:
        binning = self._first.binning
        allowed = {
            name: each for name, each in self.study.predictors.items() if name not in self.study.search.forbidden
        }
        kept = binning.with_predictors({name: each for name, each in binning.predictors.items() if name in allowed})
        notes = (
            "This further search reuses the first one's cut points and synthetic patients. It had far less of the "
            "privacy budget, so its figures are less sure.",
            *(
                f"{name!r} is left out, as it was in the first search."
                for name in allowed
                if name not in kept.predictors
            ),
        )
        return Agreement(with_directions(kept, {name: each.direction for name, each in allowed.items()}), notes, {})

    def synthetic_patients(self, context: StudyContext) -> SyntheticPatients:
        return SyntheticPatients(context, self._model, self.seed, drawn_on=self._first.binning)
