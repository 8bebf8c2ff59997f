"""What every query has in common."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from fedscore.records import Record
from fedscore.terms import Term

if TYPE_CHECKING:
    from fedscore.queries.site import Site

Total = TypeVar("Total", bound=tuple[Any, ...])


@dataclass(frozen=True)
class Demands:
    """What a query asks of a site, for the site's policy to judge."""

    terms: tuple[Term, ...] = ()
    scores: int = 0
    """How many models or scores it has evaluated."""
    site_level: bool = False
    """Whether its total shows figures for single sites."""
    leaves_sites_out: bool = False


class Query(Record, Generic[Total]):
    """A question that every site answers from its own cohort and the agreed grid, and from nothing else.

    An answer is a named tuple, and answers add up field by field. A field is an array, of the same shape at every
    site and with entries no larger than about a thousand times the number of patients, or else a tuple of texts,
    which cannot be masked.
    """

    Answer: ClassVar[type[Any]]

    @abstractmethod
    def answer(self, site: "Site") -> Total:
        """One site's share of the total."""

    @abstractmethod
    def demands(self) -> Demands:
        """What answering would take."""

    def total(self, answers: Iterable[Iterable[Any]]) -> Total:
        """Add up the sites' answers, in the order given."""
        first, *others = (list(answer) for answer in answers)
        for other in others:
            first = [mine + theirs for mine, theirs in zip(first, other, strict=True)]
        total: Total = self.Answer(*first)
        return total
