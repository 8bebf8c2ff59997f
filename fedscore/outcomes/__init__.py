"""One module for each kind of outcome. No other code asks which kind it has."""

from fedscore.outcomes.binary import Binary
from fedscore.outcomes.competing import Competing
from fedscore.outcomes.continuous import Continuous
from fedscore.outcomes.ordinal import Ordinal
from fedscore.outcomes.outcome import Outcome
from fedscore.outcomes.survival import Survival

OUTCOMES: dict[str, type[Outcome]] = {
    "binary": Binary,
    "continuous": Continuous,
    "ordinal": Ordinal,
    "survival": Survival,
    "competing": Competing,
}

__all__ = ["OUTCOMES", "Outcome"]
