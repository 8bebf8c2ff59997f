"""A score for the time to an event."""

from collections.abc import Mapping, Sequence
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length

from fedscore.arrays import Floats
from fedscore.data.checking import read_outcome
from fedscore.data.readers.data_frames import as_pandas
from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Reading
from fedscore.errors import InputError
from fedscore.estimators.estimator import ScoreEstimator
from fedscore.outcomes.concordance import concordance, concordance_sums
from fedscore.outcomes.follow_up import FollowUp
from fedscore.records import explained
from fedscore.scores.links import Hazards
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import listed
from fedscore.study.time_units import known_unit


class ScoreSurvival(ScoreEstimator):
    """A score in the place of Cox's linear predictor, stratified by site.

    Parameters
    ----------
    horizon : the time by which risks are given, or several; if None, a round time that a third of the patients reach
    unit : the unit of `y["time"]` and of `horizon`, such as "days" or "years", which the score then names
    competing : the codes in `y["event"]` of events that forestall the one of interest; they ask for Fine-Gray

    The others are those of `ScoreEstimator`.
    """

    def __init__(
        self,
        form: str = "formula",
        *,
        horizon: float | Sequence[float] | None = None,
        unit: str | None = None,
        competing: Sequence[int | str] | None = None,
        max_size: int | None = None,
        max_variables: int | None = None,
        max_points: int = 5,
        missing: str = "typical",
        baseline: str = "site",
        select: str = "validated",
        random_state: int | np.random.RandomState | None = 0,
        predictors: Mapping[str, Mapping[str, Any]] | None = None,
        search: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            form,
            max_size=max_size,
            max_variables=max_variables,
            max_points=max_points,
            missing=missing,
            baseline=baseline,
            select=select,
            random_state=random_state,
            predictors=predictors,
            search=search,
        )
        self.horizon = horizon
        self.unit = unit
        self.competing = competing

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Develop the score. `y` has the columns "time" and "event", which is 0 if censored and 1 for the event."""
        declared = self._declared()
        return self._fit(X, sites, declared.model_dump(exclude_defaults=True), *_read(y, declared))

    def predict(self, X: Any) -> Floats:
        """Each patient's log hazard ratio, which rises with risk."""
        return self._linear_predictor(X)

    def predict_risk(self, X: Any, horizon: float | None = None) -> Floats:
        """The probability of the event by one of the fitted horizons: the first, unless another is named."""
        eta = self._linear_predictor(X)
        columns = self.model_.link.columns(eta)
        by_horizon = dict(zip(self.horizons_, columns.values(), strict=True))
        if horizon is not None and horizon not in by_horizon:
            raise InputError(f"the score was fitted for the horizons {list(by_horizon)}, not for {horizon}")
        return by_horizon[self.horizons_[0] if horizon is None else horizon]

    def score(self, X: Any, y: Any) -> float:
        """Harrell's C over all pairs of these patients."""
        status, time = _read(y, self._declared())
        eta = self.predict(X)
        check_consistent_length(eta, time)
        value = concordance(concordance_sums(*FollowUp(time, status).placements(eta), 1)).value
        return np.nan if value is None else value

    @property
    def horizons_(self) -> tuple[float, ...]:
        """The times by which the score gives risks."""
        return cast(Hazards, self.model_.link).horizons

    def _declared(self) -> Declaration:
        competing, horizon = _listed(self.competing), _listed(self.horizon)
        given: dict[str, Any] = {"column": "event", "time": "time", "event": 1, "non_event": 0, "horizon": horizon}
        given["unit"] = None if self.unit is None else known_unit(str(self.unit))
        with explained(type(self).__name__):
            return Declaration.model_validate(
                given | {"kind": "competing" if competing else "survival", "competing": competing}
            )


def _read(y: Any, declared: Declaration) -> tuple[Floats, Floats]:
    """Each patient's status and time."""
    y = as_pandas(y, "y")
    if not (isinstance(y, pd.DataFrame | Mapping) or getattr(getattr(y, "dtype", None), "names", None)):
        raise InputError('y should be a data frame with the columns "time" and "event"')
    reading = Reading(read_table(pd.DataFrame(y), name="y"))
    status, time = read_outcome(reading, declared)
    if unread := [name for place, name in enumerate(reading.table.header) if place not in reading.taken]:
        reading.faults.append(
            f"y: cannot use {listed(unread)}; give only 'time' and 'event', as there is no delayed entry or weighting"
        )
    reading.finish()
    return status, cast(Floats, time)


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(np.ravel(given).tolist())
