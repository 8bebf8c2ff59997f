"""The study context: what the coordinator and each site derive from the study and its binning, and from no patient."""

from collections.abc import Callable, Container
from copy import copy
from functools import lru_cache, wraps
from typing import Any, Protocol, TypeVar
from weakref import finalize

from fedscore.outcomes import outcome_class
from fedscore.study.bins import Binning, RiskCurve
from fedscore.study.study import Study


class StudyContext:
    """A study, its agreed binning, and the outcome model on that binning."""

    def __init__(self, study: Study, binning: Binning) -> None:
        self.study, self.binning = study, binning
        self.outcome = outcome_class(study.outcome)(study.outcome, binning)
        self.cache: dict[object, Any] = {}

    def of_cause(self, cause: int) -> "StudyContext":
        """The context whose outcome is one cause of this one's."""
        context = copy(self)
        context.outcome = self.outcome.of_cause(cause)
        return context

    def with_curve(self, curve: RiskCurve) -> "StudyContext":
        """The context of a private study in which this is the curve of the event that is modelled."""
        return StudyContext(self.study, self.binning.model_copy(update={"curves": (curve,)}))

    def within(self, names: Container[str]) -> "StudyContext":
        """The context with only some of the predictors. Their terms are standardised just as before."""
        kept = {name: binned for name, binned in self.binning.predictors.items() if name in names}
        return StudyContext(self.study, self.binning.with_predictors(kept))


class _Caching(Protocol):
    cache: dict[object, Any]


Owner = TypeVar("Owner", bound=_Caching)
Asked = TypeVar("Asked")
Derived = TypeVar("Derived")


def derived(make: Callable[[Owner], Derived]) -> Callable[[Owner], Derived]:
    """Cache a function of a context, or of a site, until the binning changes.

    This is how a method keeps its own tables, such as a site's bin codes, without the federation knowing of them.
    """

    @wraps(make)
    def cached(owner: Owner) -> Derived:
        if make not in owner.cache:
            owner.cache[make] = make(owner)
        found: Derived = owner.cache[make]
        return found

    return cached


def once_for_all_sites(make: Callable[[Asked, StudyContext], Derived]) -> Callable[[Asked, StudyContext], Derived]:
    """Cache a function of a query and a context for as long as the query lasts. Sites in one process share both."""
    made: dict[int, tuple[StudyContext, Derived]] = {}

    @wraps(make)
    def cached(query: Asked, context: StudyContext) -> Derived:
        known = made.get(id(query))
        if known is None:
            finalize(query, made.pop, id(query), None)
        if known is None or known[0] is not context:
            known = made[id(query)] = context, make(query, context)
        return known[1]

    return cached


def study_context(study: Study, binning: Binning) -> StudyContext:
    """The context, shared by all in one process who have the same study and binning, so that terms compile once."""
    return _study_context(study.model_dump_json(), binning.model_dump_json())


@lru_cache(maxsize=2)
def _study_context(study: str, binning: str) -> StudyContext:
    return StudyContext(Study.model_validate_json(study), Binning.model_validate_json(binning))
