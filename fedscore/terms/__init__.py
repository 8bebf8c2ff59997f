"""Terms, the expressions that a score weights: their grammar, parsing, evaluation and bounds."""

from fedscore.terms.domain import Domain
from fedscore.terms.grammar import Term, apply, level, missing, number, variable
from fedscore.terms.imputation import Imputation
from fedscore.terms.parser import TermError, TermField, parse
from fedscore.terms.program import Program

__all__ = [
    "Domain",
    "Imputation",
    "Program",
    "Term",
    "TermError",
    "TermField",
    "apply",
    "level",
    "missing",
    "number",
    "parse",
    "variable",
]
