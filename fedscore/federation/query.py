"""The base class of queries: questions whose answers add up over sites."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Literal, TypeAlias, TypeVar

from fedscore.records import Record
from fedscore.terms import Term

if TYPE_CHECKING:
    from fedscore.federation.site import Site

Total = TypeVar("Total", bound=tuple[Any, ...])

Stage: TypeAlias = Literal["census", "binned", "monitoring"]
"""When a query is asked: before the binning is agreed, on the agreed binning, or about a deployed score."""


@dataclass(frozen=True)
class Demands:
    """What a query asks of a site, for the site's policy to judge."""

    terms: tuple[Term, ...] = ()
    """Every term that the query names, wherever in it they stand."""
    scores: int = 0
    """How many models or scores it evaluates."""
    candidates: int = 0
    """How many new terms it screens."""
    site_level: bool = False
    """Whether the coordinator reads figures for single sites."""
    leaves_sites_out: bool = False


class Query(Record, Generic[Total]):
    """A question that every site answers from its own cohort and the agreed binning, and from nothing else.

    An answer is a named tuple, and answers add up field by field. A field is one of these:

    - an array, of the same shape at every site, with entries under 2,048 times the number of patients;
    - `NamedSums` of such arrays;
    - a tuple of texts, which cannot be masked, and which add up by being joined.

    A hospital answers only the queries that `fedscore.queries` registers.
    """

    name: ClassVar[str]
    """What policies, messages and audit logs call it. Those are stored, so a released name never changes."""
    Answer: ClassVar[type[Any]]
    stage: ClassVar[Stage] = "binned"
    reads_patients: ClassVar[bool] = True
    """One that reads none is answered from a site with no patients, so a private study may ask it without a charge."""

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
            first = [_added(mine, theirs) for mine, theirs in zip(first, other, strict=True)]
        total: Total = self.Answer(*first)
        return total


def _added(mine: Any, theirs: Any) -> Any:
    return {name: sums + theirs[name] for name, sums in mine.items()} if isinstance(mine, dict) else mine + theirs
