"""What a cause-specific score prints beside an ordinary one: its competing weights, and risks by both totals."""

from typing import TypeAlias

import numpy as np

from fedscore.scores.links import CauseHazards
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore.terms.grammar import digits

Rows: TypeAlias = list[tuple[str, ...]]

PERIODS_LEGEND = (
    "x is the log hazard ratio of the event, and z that of competing events. S is the chance of reaching a period with "
    "no event of either kind: exp(-sum of h + g over earlier periods). The sum runs up to the horizon."
)


def risk_tables(card: Score, link: CauseHazards) -> dict[str, Rows]:
    """For each horizon, under a sentence that names it: a row for each total, a column for each competing total."""
    totals, competing = attainable(card), attainable(card.competing_sum)
    risks = link.risks(card.intercept + card.scale * totals[:, None], competing[None])
    return {
        f"The {link.heading(name)}, by total (rows) and competing total (columns):": [
            ("total", *map(digits, competing.tolist())),
            *((digits(total), *map(link.shown, row)) for total, row in zip(totals.tolist(), values, strict=True)),
        ]
        for name, values in risks.items()
    }


def period_rows(link: CauseHazards) -> Rows:
    """The two baseline hazards in each period."""
    periods = np.column_stack([link.ends, link.hazards, link.competing_hazards]).tolist()
    return [("period up to", "a", "b"), *(tuple(map(digits, each)) for each in periods)]
