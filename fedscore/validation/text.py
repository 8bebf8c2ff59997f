"""A score's performance as a plain-text table."""

from collections.abc import Container

from fedscore.scores.performance import TRANSFORMED, Performance, metric_title
from fedscore.scores.printing.text import aligned

_MAIN = {"auc", "c_index", "rmse", "r2", "calibration_slope", "brier", "observed_to_expected", "mean_error"}
_MAIN |= {"uno_c", "scaled_brier"}
"""The rest are for the report."""


def performance_table(figures: Performance, within_title: str = "within sites") -> str:
    """The main figures: within sites and pooled, or in one column where those agree, as they do at one site."""
    within, pooled = (
        {name: each.text() for name, each in side.items() if name in _MAIN or _stands_in(name, side)}
        for side in (figures.within_site, figures.pooled)
    )
    if all(pooled.get(name, text) == text for name, text in within.items()):
        return aligned([(metric_title(name), text) for name, text in (within | pooled).items()], "<<")
    rows = [(metric_title(name), within.get(name, ""), pooled.get(name, "")) for name in within | pooled]
    return aligned([("", within_title, "pooled"), *rows], "<<<")


def _stands_in(name: str, figures: Container[str]) -> bool:
    """Whether a figure on the fitted scale takes the place of a main one, as in a private study."""
    plain = name.removeprefix(TRANSFORMED)
    return plain in _MAIN and plain not in figures
