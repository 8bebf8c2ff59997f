"""What `fedscore check` says of tables that fit the study."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.study.spelling import listed
from fedscore.study.study import Study

_SKEWED = 1.0
"""From about this skewness, another scale lowers a card's mean absolute error by 3% or more."""


def summarise_site(study: Study, name: str, cohort: Cohort) -> str:
    """A site's size and events, and the predictors that it lacks. It is for the site's own eyes."""
    counts = [f"{len(cohort):,} rows"]
    if study.outcome.event:
        counts.append(f"{np.sum(cohort.outcome == 1):,} events")
    if study.outcome.competing:
        counts.append(f"{np.sum(cohort.outcome == 2):,} competing events")
    if cohort.time is not None and cohort.entry is not None:
        counts.append(f"entries from {cohort.entry.min():g} to {cohort.entry.max():g}, last exit {cohort.time.max():g}")
    elif cohort.time is not None:
        counts.append(f"longest follow-up {cohort.time.max():g}")
    lines = [f"{name}: {', '.join(counts)}"]
    if cohort.weight is not None:
        weights = cohort.weight / cohort.weight.max()
        events = f"; {np.average(cohort.outcome == 1, weights=weights):.2%} by weight have the event" * bool(
            study.outcome.event
        )
        effective = f"as precise as {weights.sum() ** 2 / (weights @ weights):,.0f} equal ones (Kish)"
        lines.append(f"  weights: {cohort.weight.min():g} to {cohort.weight.max():g}, {effective}{events}")
    if not (study.outcome.codes or study.outcome.scale) and (skewness := _skewness(cohort.outcome)) > _SKEWED:
        scales = '"sqrt" or "log"' if cohort.outcome.min() > 0 else '"sqrt"'
        lines.append(f"  the outcome is skewed ({skewness:.1f}); to predict its median, set `scale` to {scales}")
    shares = {column: np.isnan(values).mean() for column, values in cohort.columns.items()}
    if empty := [column for column, share in shares.items() if share == 1]:
        lines.append(f"  never recorded: {listed(empty, len(empty))}")
    if partly_missing := [f"{column} {max(share, 0.01):.0%}" for column, share in shares.items() if 0 < share < 1]:
        lines.append(f"  missing: {', '.join(partly_missing)}")
    return "\n".join(lines)


def _skewness(values: Floats) -> float:
    """It is 0 for values that no other scale can take."""
    spread = values.std()
    return float(np.mean(((values - values.mean()) / spread) ** 3)) if spread and values.min() >= 0 else 0.0
