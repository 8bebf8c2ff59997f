"""Links: how a score's linear predictor becomes a risk or a prediction."""

from typing import Annotated, Any

from pydantic import BeforeValidator, SerializeAsAny

from fedscore.scores.links.cause_hazards import CauseHazards
from fedscore.scores.links.grades import Grades
from fedscore.scores.links.hazards import Hazards
from fedscore.scores.links.link import Link
from fedscore.scores.links.logistic import Logistic
from fedscore.scores.links.totals import Identity, Points, Tabled
from fedscore.scores.links.transformed import Logarithmic, SquareRoot

LINKS: dict[str, type[Link]] = {
    "logistic": Logistic,
    "identity": Identity,
    "log": Logarithmic,
    "sqrt": SquareRoot,
    "points": Points,
    "table": Tabled,
    "hazards": Hazards,
    "cause-specific hazards": CauseHazards,
    "grades": Grades,
}
"""By the `kind` that a score file gives. A new link is a subclass of `Link`, and a line here."""


def _registered(given: Any) -> Link:
    if isinstance(given, Link):
        return given
    kind = given.get("kind") if isinstance(given, dict) else None
    if not isinstance(kind, str) or kind not in LINKS:
        raise ValueError(f"a link needs a `kind`, which is one of {', '.join(map(repr, LINKS))}")
    return LINKS[kind].model_validate(given)


AnyLink = Annotated[SerializeAsAny[Link], BeforeValidator(_registered)]
"""A record's field that holds any of the `LINKS`."""

__all__ = ["LINKS", "AnyLink", "CauseHazards", "Grades", "Hazards", "Identity", "Link", "Logistic", "Points", "Tabled"]
