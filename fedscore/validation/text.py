"""Figures as plain text."""

from fedscore.scores.performance import Performance, metric_title
from fedscore.scores.printing.text import aligned

_FOR_THE_REPORT = {"dxy", "e_max", "e_avg", "spiegelhalter_z", "nagelkerke_r2", "calibration_intercept"}


def performance_table(figures: Performance) -> str:
    """The main figures, within sites and pooled."""
    sides = figures.within_site, figures.pooled
    rows = [
        (metric_title(name), *(side[name].text() if name in side else "" for side in sides))
        for name in figures.within_site | figures.pooled
        if name not in _FOR_THE_REPORT
    ]
    return aligned([("", "within sites", "pooled"), *rows], "<<<")
