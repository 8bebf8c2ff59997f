"""What the search asks of a form: its budgets, its rules for terms, and its candidate terms, screened."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Flags
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import Model
from fedscore.search.budgets import Budget
from fedscore.search.constraints import constraints_of
from fedscore.search.score_test import Screening
from fedscore.terms import Term


@dataclass(frozen=True)
class Screened:
    """Candidate terms with their sums, and which of them may be used."""

    candidates: Sequence[Term]
    sums: Screening
    usable: Flags | bool = True


class Candidates(ABC):
    """One form's part in a stepwise search on one subset of the patients."""

    steps: int
    """The rounds of screening."""
    empty_size: int
    """The size of a score with no terms."""
    finalist_rounds: int
    """The Newton steps that are planned for the exact fits."""
    ridge: float
    """The precision of a normal prior on each standardised weight."""
    newcomers: int
    """How many terms join the working set at each step."""

    def __init__(self, context: StudyContext, subset: Subset) -> None:
        self.context, self.subset, self.search = context, subset, context.study.search

    @abstractmethod
    def budgets(self, cost_weight: float) -> list[Budget]:
        """The form's places on the front. The last has the study's own limits."""

    @abstractmethod
    def size(self, term: Term) -> int:
        """What the term adds to a score's size."""

    def selection_penalty(self, term: Term) -> float:
        """The log likelihood that the term must gain, beyond what a plainer one would, to be preferred."""
        return 0.0

    def sign(self, term: Term) -> int:
        """The sign that the term's weight must have, or 0."""
        return constraints_of(self.context).sign(term) or 0

    def clashes(self, terms: tuple[Term, ...]) -> Flags:
        """The pairs of these terms that the form does not allow in one score."""
        return np.zeros((len(terms), len(terms)), bool)

    def is_step(self, term: Term) -> bool:
        """Whether the term is one of a predictor's steps, whose weights may change sign only once along it."""
        return False

    def as_fitted(self, model: Model) -> Model:
        """A finalist's model, with any terms that come free with those that were chosen."""
        return model

    @abstractmethod
    def start(self) -> list[Term]:
        """The terms that the study wants the search to begin with."""

    @abstractmethod
    def screen(
        self, step: int, model: Model, active_terms: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        """One round in which candidates are set against the active terms. A unit of size must gain `price`."""
