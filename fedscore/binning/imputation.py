"""A predictor's typical value, agreed from counts: a number's median, or a category's commonest level.

It is what a missing value counts as with `missing = "typical"`. With "informative", a predictor may also have a
missing-value indicator as a term of its own. By default a score has more: see `fedscore.imputation`.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.study.bins import PredictorBins, Variable
from fedscore.study.search import Search
from fedscore.study.spelling import UNKNOWN, fold
from fedscore.terms import Term, missing

_LACKING_SHARE = 0.5
"""A site lacks a column if more than this share is missing, since the imputed value then stands for most patients."""


def imputed_number(median: float, fitted: tuple[float, float]) -> float:
    """A number's imputed value: its median, held within the range that scores are fitted on."""
    return min(max(median, fitted[0]), fitted[1])


def imputed_level(patients: Mapping[str, float]) -> str:
    """A category's imputed value: the level with the most patients, or the first of those that tie."""
    return max(patients, key=patients.__getitem__)


def means_missing(level: str) -> bool:
    """Whether a level, such as "unknown", stands for a missing value. If too rare for a bin, it is imputed."""
    return fold(level) in UNKNOWN


def impute(variable: Variable, values: Floats) -> Floats:
    """A column, of numbers or of a category's codes, with each missing value filled in; by 0 if none was agreed."""
    levels, imputed = variable.all_levels, variable.typical
    filling = levels.index(str(imputed)) if levels and imputed is not None else float(imputed or 0)
    return np.where(np.isnan(values), filling, values)


def allows_indicator(search: Search, missing_values: int, patients: int, fewest: int) -> bool:
    """Whether a predictor gets a missing-value indicator: if the study asks, with `fewest` patients on each side."""
    return search.missing == "informative" and fewest <= missing_values <= patients - fewest


def indicator_terms(name: str, binned: PredictorBins) -> list[Term]:
    """A predictor's missing-value indicator, in a list that is empty if it has none."""
    return [missing(name)] if binned.informative else []


def lacks_column(is_missing: Flags) -> bool:
    """Whether most of a site's values of a column are missing."""
    return bool(is_missing.mean() > _LACKING_SHARE)


def notes_on_lacking_sites(
    name: str, binned: PredictorBins, search: Search, sites_lacking: int, sites: int
) -> Iterator[str]:
    """A note for the run, if some sites lack a column that others have, and it counts as the typical value there."""
    if 0 < sites_lacking < sites and not search.imputes:
        effect = (
            "points for a missing value may only mark the site"
            if binned.informative
            else "a missing value counts as the typical value"
        )
        yield f"{name!r} is mostly missing at {sites_lacking} of {sites} sites; {effect}."
