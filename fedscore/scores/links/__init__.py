"""Links: how a score's linear predictor becomes a risk or a prediction."""

from typing import Annotated

from pydantic import Field

from fedscore.scores.links.grades import Grades
from fedscore.scores.links.hazards import Hazards
from fedscore.scores.links.link import Link
from fedscore.scores.links.logistic import Logistic
from fedscore.scores.links.totals import Identity, Points, Tabled

AnyLink = Annotated[Logistic | Identity | Points | Tabled | Hazards | Grades, Field(discriminator="kind")]

__all__ = ["AnyLink", "Grades", "Hazards", "Identity", "Link", "Logistic", "Points", "Tabled"]
