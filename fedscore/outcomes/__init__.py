"""The kinds of outcome, one module each, with their likelihoods and metrics. Other code asks an `Outcome` to act."""

from pkgutil import resolve_name

from fedscore.outcomes.outcome import Outcome
from fedscore.study.outcome import Declaration

__all__ = ["Outcome", "outcome_class"]


def outcome_class(declared: Declaration) -> type[Outcome]:
    """The class that is registered for a study's kind of outcome."""
    found: type[Outcome] = resolve_name(declared.implementation)
    return found
