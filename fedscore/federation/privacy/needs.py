"""What a round's queries demand of a site in all, and the limits on that which no policy can lift."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fedscore.errors import RefusalError
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.privacy.limits import joins_few, most_candidates, within_binning
from fedscore.federation.query import Demands, Query
from fedscore.study.bins import Binning
from fedscore.terms import Term


@dataclass(frozen=True)
class Needs:
    """The most that any query of a round demands."""

    site_level: bool
    leaves_sites_out: bool
    terms: frozenset[Term]
    binning: Binning | None
    scores: int
    nodes: int
    charges: dict[str, float]
    """By the name of each query that reads patients: its least charge, which is 0 for one that is not bounded."""
    noised: bool
    """Whether any query asks for noise."""

    @cached_property
    def typed_terms(self) -> frozenset[Term]:
        """The terms that split patients where the agreed binning does not, or that join too many tests."""
        if not (binning := self.binning):
            return self.terms
        return frozenset(
            term for term in self.terms if not (within_binning(term, binning) and joins_few(term, binning))
        )


def needs_of(queries: Sequence[Query[Any]], binning: Binning | None) -> Needs:
    """The needs of a round, or a refusal if no policy could allow it. A bounded query may come on any binning."""
    demands, charges = [query.demands() for query in queries], dict[str, float]()
    for query, demanded in zip(queries, demands, strict=True):
        if isinstance(query, BoundedQuery):
            charges[query.name] = min(query.rho, charges.get(query.name, query.rho))
        elif query.reads_patients:
            charges[query.name] = 0.0
            _check_stage(query, demanded, binning)
    terms = frozenset(term for each in demands for term in each.terms)
    return Needs(
        site_level=any(each.site_level for each in demands),
        leaves_sites_out=any(each.leaves_sites_out for each in demands),
        terms=terms,
        binning=binning,
        scores=max((each.scores for each in demands), default=0),
        nodes=max((sum(1 for _ in term.walk()) for term in terms), default=0),
        charges=charges,
        noised=any(isinstance(query, BoundedQuery) and query.rho for query in queries),
    )


def _check_stage(query: Query[Any], demands: Demands, binning: Binning | None) -> None:
    if (query.stage == "binned") != (binning is not None):
        raise RefusalError("only the census comes before the binning is agreed, and it does not come after")
    if binning and demands.candidates > (most := most_candidates(binning.patients)):
        raise RefusalError(f"a query may screen at most {most} terms in a consortium of this size")
