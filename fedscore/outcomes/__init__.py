"""One module for each kind of outcome. No other code asks which kind it has."""

from fedscore.outcomes.binary import Binary
from fedscore.outcomes.continuous import Continuous
from fedscore.outcomes.outcome import Outcome

OUTCOMES: dict[str, type[Outcome]] = {"binary": Binary, "continuous": Continuous}

__all__ = ["OUTCOMES", "Outcome"]
