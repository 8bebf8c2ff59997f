"""What a round would take of a site, and the limits on it that no policy can lift."""

from dataclasses import dataclass
from functools import lru_cache

from fedscore.errors import RefusalError
from fedscore.queries.bounds import most_candidates, on_grid
from fedscore.queries.census import Census
from fedscore.queries.screens import TermScreen
from fedscore.wire.messages import Question


@dataclass(frozen=True)
class Needs:
    """The most that any query of a round asks for."""

    site_level: bool = False
    leaves_sites_out: bool = False
    typed_terms: bool = False
    scores: int = 0
    nodes: int = 0


@lru_cache(maxsize=1)
def needs_of(question: Question) -> Needs:
    """Worked out once for all the simulated sites in a process."""
    grid, queries = question.grid, question.queries
    if any(isinstance(query, Census) != (grid is None) for query in queries):
        raise RefusalError("the census, and nothing else, comes before the grid is agreed")
    if grid is None:
        return Needs()
    most = most_candidates(grid.patients)
    if any(isinstance(query, TermScreen) and len(query.candidates) > most for query in queries):
        raise RefusalError(f"a query may screen at most {most} terms in a consortium of this size")
    demands = [query.demands() for query in queries]
    terms = {term for each in demands for term in each.terms}
    return Needs(
        site_level=any(each.site_level for each in demands),
        leaves_sites_out=any(each.leaves_sites_out for each in demands),
        typed_terms=not all(on_grid(term, grid) for term in terms),
        scores=max((each.scores for each in demands), default=0),
        nodes=max((sum(1 for _ in term.walk()) for term in terms), default=0),
    )
