"""Exporting a score: as a document for people to read, or as a program."""

from collections.abc import Callable, Sequence

from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.scores.exports.documents import fragment, markdown
from fedscore.scores.exports.latex import latex
from fedscore.scores.exports.programs import calculator, python, r
from fedscore.scores.printing.document import score_text
from fedscore.scores.score import Score

__all__ = ["TARGETS", "export", "fragment"]


def _sql(score: Score, keep: Sequence[str] = (), dialect: str | None = None) -> str:
    from fedscore.scores.exports.sql.query import score_query  # sqlglot is slow to import

    return score_query(score, keep, dialect)


TARGETS: dict[str, Callable[[Score], str]] = {
    "text": score_text,
    "markdown": markdown,
    "latex": latex,
    "sql": _sql,
    "python": python,
    "r": r,
    "html": calculator,
}


def export(score: Score, to: str, keep: Sequence[str] = (), dialect: str | None = None) -> str:
    """The text of a file. SQL may have a `dialect`, and the columns to `keep` are repeated beside the result."""
    if to not in TARGETS:
        raise InputError(f"cannot export to {to!r}{suggestion(to, list(TARGETS))}; choose from {', '.join(TARGETS)}")
    if keep and to != "sql":
        raise InputError("only an SQL export can keep columns")
    if dialect and to != "sql":
        raise InputError("only an SQL export has a dialect")
    return (_sql(score, keep, dialect) if to == "sql" else TARGETS[to](score)).rstrip("\n") + "\n"
