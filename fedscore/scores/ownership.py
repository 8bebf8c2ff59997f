"""What a shared score records of the spread between sites, and what a site's own score records of its origin."""

from typing import Literal, TypeAlias

from pydantic import Field, NonNegativeFloat, NonNegativeInt

from fedscore.records import Record

Change: TypeAlias = Literal["nothing", "intercept", "slope", "weights"]
"""How far an own score has moved from the shared one. Each includes those before it."""


class Spread(Record):
    """Standard deviations between sites, in the units of the linear predictor."""

    intercept: NonNegativeFloat
    weights: NonNegativeFloat = 0
    """Of a predictor's effect, for each standard deviation of the predictor. 0 if the sites showed no difference."""


class Own(Record):
    """The site whose own score this is."""

    site: str = Field(min_length=1)
    patients: NonNegativeInt
    """How many of its patients it was fitted on."""
    changed: Change

    def in_words(self, weights: str) -> str:
        """Whose score it is, and what is shared. `weights` is what the score's weights are called."""
        fitted = f"fitted to {self.patients:,} of its patients"
        how = {
            "nothing": "It is still the shared score, since the site has too few known outcomes to fit its own.",
            "intercept": f"The {weights} are the shared ones, and the baseline is {fitted}.",
            "slope": f"The {weights} keep their shared proportions, and the baseline and the slope are {fitted}.",
            "weights": f"The {weights} have moved from the shared ones, and like the baseline are {fitted}.",
        }[self.changed]
        return f"This is the own score of {self.site}, for use there only. {how}"
