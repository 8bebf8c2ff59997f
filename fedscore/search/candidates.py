"""What the search needs from a form: its candidate terms, screened."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from fedscore.arrays import Flags
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import Model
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
    """Where one form's candidate terms come from."""

    steps: int
    ridge: float
    """The precision of a normal prior on each standardised weight."""
    newcomers: int
    """How many terms join the working set at each step."""

    def __init__(self, context: StudyContext, subset: Subset) -> None:
        self.context, self.subset = context, subset

    @abstractmethod
    def size(self, term: Term) -> int:
        """What the term adds to a score's size."""

    def selection_penalty(self, term: Term) -> float:
        """The log likelihood that the term must gain, beyond what a plainer one would, to be preferred."""
        return 0.0

    def sign(self, term: Term) -> int:
        """The sign that the term's weight must have, or 0."""
        return constraints_of(self.context).sign(term) or 0

    @abstractmethod
    def start(self) -> list[Term]:
        """The terms that the study wants the search to begin with."""

    @abstractmethod
    def screen(
        self, step: int, model: Model, active_terms: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        """One round in which candidates are set against the anchors."""
