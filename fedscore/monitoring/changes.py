"""What differs between two versions of a score, in words."""

import numpy as np

from fedscore.scores.score import Score
from fedscore.terms.grammar import digits, significant


def changes(old: Score, new: Score) -> list[str]:
    """A phrase for each predictor whose points or weights differ, and one for the table of risks."""
    found = [f"no longer asks for {name}" for name in old.variables if name not in new.variables]
    for name in new.variables:
        before, after = _rows(old, name), _rows(new, name)
        if not before:
            found.append(f"now asks for {name} ({_listed(after)})")
        elif before.keys() != after.keys():
            found.append(f"{_listed(before)} becomes {_listed(after)}")
        else:
            found += [
                f"{term}: {digits(before[term])} → {digits(after[term])}"
                for term in after
                if before[term] != after[term]
            ]
    found = list(dict.fromkeys(found))
    if old.scale != new.scale:
        found.append(
            f"{'a point' if new.has_points else 'the total'} is worth {digits(old.scale)} → {digits(new.scale)}"
        )
    if not np.isclose(old.intercept, new.intercept):
        found.append(f"intercept {digits(significant(old.intercept, 4))} → {digits(significant(new.intercept, 4))}")
    return found or ["nothing in its predictions"]


def _rows(score: Score, name: str) -> dict[str, float]:
    return {str(each.term): each.weight for each in score.terms if name in each.term.variables and each.weight}


def _listed(rows: dict[str, float]) -> str:
    return ", ".join(f"{term}: {digits(weight)}" for term, weight in rows.items())
