"""What a round's queries demand of a site in all, and the limits on that which no policy can lift."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from fedscore.errors import RefusalError
from fedscore.federation.privacy.limits import most_candidates, within_binning
from fedscore.federation.query import Query
from fedscore.study.bins import Binning
from fedscore.terms import Term


@dataclass(frozen=True)
class Needs:
    """The most that any query of a round demands."""

    site_level: bool
    leaves_sites_out: bool
    typed_terms: frozenset[Term]
    """The terms that split patients where the agreed binning does not."""
    scores: int
    nodes: int


def needs_of(queries: Sequence[Query[Any]], binning: Binning | None) -> Needs:
    """The needs of a round, or a refusal if no policy could allow it."""
    if any((query.stage == "binned") != (binning is not None) for query in queries):
        raise RefusalError("only the census comes before the binning is agreed, and it does not come after")
    demands = [query.demands() for query in queries]
    if binning and any(each.candidates > (most := most_candidates(binning.patients)) for each in demands):
        raise RefusalError(f"a query may screen at most {most} terms in a consortium of this size")
    terms = {term for each in demands for term in each.terms}
    return Needs(
        site_level=any(each.site_level for each in demands),
        leaves_sites_out=any(each.leaves_sites_out for each in demands),
        typed_terms=frozenset(term for term in terms if not (binning and within_binning(term, binning))),
        scores=max((each.scores for each in demands), default=0),
        nodes=max((sum(1 for _ in term.walk()) for term in terms), default=0),
    )
