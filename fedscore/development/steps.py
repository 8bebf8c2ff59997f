"""The steps of developing a score, which an exact study and a private one each take in their own way."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from fedscore.binning.agreement import Agreement
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Consortium
from fedscore.scores.front import Member
from fedscore.search.budgets import Budget
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore.synthesis.patients import SyntheticModel
from fedscore.validation.evidence import Fields
from fedscore.validation.external.external_models import ExternalModel


class Finished(NamedTuple):
    """The front as it is published, the fields of its `Validation`, and notes on the run."""

    members: dict[Budget, Member]
    evidence: Fields
    notes: tuple[str, ...]


class Steps(ABC):
    """One development. With `compare`, the report's evidence is gathered too."""

    synthetic_model: SyntheticModel | None = None
    """What a private study keeps for later edits and searches."""

    rival: ExternalModel | None = None
    """An existing score, once it has been taken up."""

    def __init__(self, consortium: Consortium, study: Study, seed: int, compare: bool) -> None:
        self.consortium, self.study, self.seed, self.compare = consortium, study, seed, compare

    @abstractmethod
    def agree_binning(self) -> Agreement:
        """Cut points, ranges and imputed values."""

    @abstractmethod
    def take_up(self, context: StudyContext, rival: ExternalModel) -> list[str]:
        """Make an existing score the `rival`, or refuse it before the search has begun. Gives any notes on it."""

    @abstractmethod
    def search(self, context: StudyContext, forms: tuple[Form, ...]) -> dict[Budget, Member]:
        """The front's members, each with its gain on unseen patients unless the best fit is wanted."""

    @abstractmethod
    def recommend(self, context: StudyContext, searched: Mapping[Budget, Member]) -> Budget | None:
        """The score to recommend by its gain; None if none is useful."""

    @abstractmethod
    def finish(self, context: StudyContext, members: Mapping[Budget, Member], final: Budget) -> Finished:
        """Calibrate every score, and gather the evidence on the final one."""
