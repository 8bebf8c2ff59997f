"""Which terms can be a card's rows, and how many nodes a term adds to a formula's size."""

from fedscore.terms import Term
from fedscore.terms.grammar import TEST


def is_test(term: Term) -> bool:
    """Whether the term is true or false, and not a number."""
    return term.binding <= TEST or term.op == "missing"


def reads_a_value(term: Term) -> bool:
    """Whether the term asks more of its predictors than whether they are missing."""
    return any(part.op in ("variable", "level") for part in term.walk())


def nodes(term: Term) -> int:
    """What a term adds to a formula's size, with its sign and weight. The weight takes the place of the 1 in `1/x`."""
    return term.size + (1 if is_reciprocal(term) else 3)


def is_reciprocal(term: Term) -> bool:
    """Whether the term has the shape `1/x`."""
    return term.op == "/" and term.args[0] == "1"
