"""A score for the time to an event."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.estimators.docstrings import with_shared_passages
from fedscore.estimators.estimator import ScoreEstimator
from fedscore.estimators.sample_weights import read_sample_weight
from fedscore.estimators.survival_outcomes import read_follow_up
from fedscore.outcomes.concordance import concordance, concordance_sums
from fedscore.outcomes.delayed_follow_up import DelayedFollowUp
from fedscore.outcomes.time_intervals import entry_times, follow_up_times
from fedscore.records import explained
from fedscore.scores.links import CauseHazards, Hazards
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration
from fedscore.study.privacy import DEFAULT_DELTA
from fedscore.study.time_units import known_unit


@with_shared_passages
class ScoreSurvival(ScoreEstimator):
    """A score for the time to an event, as a scikit-learn estimator.

    The score is the linear predictor of a Cox model that is stratified by site, or of a Fine–Gray model where events
    compete. It searches for short formulas or points cards of every size, and recommends one by cross-validation.

    $notes

    Parameters
    ----------
    form : {"card", "formula", "linear"}, default="formula"
        A points card, a formula, or a Cox regression on every column.
    horizon : float or sequence of float, optional
        The time by which risks are given, or several. By default, a round time that a third of the patients reach.
    unit : str, optional
        The unit of `y["time"]` and of `horizon`, such as "days" or "years", which the score then names.
    competing : sequence of int or str, optional
        The codes in `y["event"]` of competing events.
    hazards : {"fine-gray", "cause-specific"}, optional
        How competing events are modelled; by default as by Fine and Gray. With cause-specific hazards each term has a
        second weight, for the competing events, and a risk rests on both totals.
    start : float, optional
        The time from which risks count, for a patient who has had no event by then. By default it is 0, or with
        delayed entry about when the first patients enter.
    $parameters

    Attributes
    ----------
    horizons_ : tuple of float
        The times by which the score gives risks.
    competing_coef_, competing_standard_errors_ : pandas.Series
        With cause-specific hazards and `form="linear"`: as `coef_` and `standard_errors_`, for the competing events.
    $attributes

    Examples
    --------
    >>> from lifelines.datasets import load_gbsg2
    >>> import fedscore
    >>> table = load_gbsg2().rename(columns={"cens": "event"})
    >>> X, y = table[["pnodes", "progrec", "horTh"]], table[["time", "event"]]
    >>> model = fedscore.ScoreSurvival("card", horizon=[730, 1825], unit="days", max_size=3).fit(X, y)
    >>> print(model.model_)
    Risk of event by 730 days: a card of ...
    """

    def __init__(
        self,
        form: str = "formula",
        *,
        horizon: float | Sequence[float] | None = None,
        unit: str | None = None,
        competing: Sequence[int | str] | None = None,
        hazards: str | None = None,
        start: float | None = None,
        max_size: int | None = None,
        max_variables: int | None = None,
        max_points: int = 5,
        missing: str = "imputed",
        baseline: str = "site",
        select: str = "validated",
        epsilon: float | None = None,
        delta: float = DEFAULT_DELTA,
        random_state: int | np.random.RandomState | None = 0,
        predictors: Mapping[str, Mapping[str, Any]] | None = None,
        search: Mapping[str, Any] | None = None,
        outcome: Mapping[str, Any] | None = None,
        against: Score | str | Path | None = None,
        evidence: bool = False,
        max_weight: float | Mapping[str, float] | None = None,
    ) -> None:
        super().__init__(
            form,
            max_size=max_size,
            max_variables=max_variables,
            max_points=max_points,
            missing=missing,
            baseline=baseline,
            select=select,
            epsilon=epsilon,
            delta=delta,
            random_state=random_state,
            predictors=predictors,
            search=search,
            outcome=outcome,
            against=against,
            evidence=evidence,
            max_weight=max_weight,
        )
        self.horizon = horizon
        self.unit = unit
        self.competing = competing
        self.hazards = hazards
        self.start = start

    def fit(self, X: Any, y: Any, sites: Any = None, sample_weight: Any = None) -> Self:
        """Develop the score.

        Parameters
        ----------
        $X
        $follow_up
        $sites
        $sample_weight

        Returns
        -------
        ScoreSurvival
            The estimator itself, fitted.

        Examples
        --------
        >>> fedscore.ScoreSurvival("linear", horizon=730).fit(X, y).coef_.round(3).to_dict()
        {'pnodes': 0.056, 'progrec': -0.003, 'horTh=yes': -0.338}
        """
        declared, rows = read_follow_up(y, self._declared())
        keys = declared.model_dump(exclude_defaults=True)
        return self._fit(X, sites, keys, rows.outcome, rows.time, entry=rows.entry, sample_weight=sample_weight)

    def predict(self, X: Any, sites: Any = None) -> Floats:
        """Predict the log hazard ratio, which rises with risk.

        Parameters
        ----------
        $X
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients,)
            The score's linear predictor. With cause-specific hazards, which have two, the complementary log-log of the
            risk by the first horizon.

        Examples
        --------
        >>> few_nodes, many_nodes = model.predict(X[:2].assign(pnodes=[1, 20]))
        >>> bool(few_nodes < many_nodes)
        True
        """
        return self._by_site(X, sites, lambda link, eta: eta)

    def predict_risk(self, X: Any, horizon: float | None = None, sites: Any = None) -> Floats:
        """Predict the probability of the event by a horizon.

        Parameters
        ----------
        $X
        horizon : float, optional
            One of `horizons_`; by default the first.
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients,)
            The risks.

        Examples
        --------
        >>> model.predict_risk(X[:2], horizon=1825).round(1)
        array([0.3, 0.5])
        """
        check_is_fitted(self)
        if horizon is not None and horizon not in self.horizons_:
            raise InputError(f"the score was fitted for the horizons {list(self.horizons_)}, not for {horizon}")
        place = 0 if horizon is None else self.horizons_.index(horizon)
        if isinstance(self.model_.link, CauseHazards):
            return self._by_site(X, sites, lambda link, eta: link.predict(eta), partial(_by_one_horizon, place))
        return self._by_site(X, sites, lambda link, eta: list(link.columns(eta).values())[place])

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Compute Harrell's concordance index over all pairs of these patients.

        Parameters
        ----------
        $X
        $follow_up
        sample_weight : column of shape (n_patients,), optional
            Sampling weights. A pair counts for the product of its two.

        Returns
        -------
        float
            C, or NaN if no pair can be compared.

        Examples
        --------
        >>> round(model.score(X, y), 1)
        0.7
        """
        rows = read_follow_up(y, self._declared())[1]
        eta = self.predict(X)
        check_consistent_length(eta, rows.outcome)
        weights = None
        if sample_weight is not None:
            given = read_sample_weight(sample_weight, len(eta))
            rows, eta, weights = rows.take(given > 0), eta[given > 0], given[given > 0] / given.mean()
        follow_up = DelayedFollowUp(follow_up_times(rows), rows.outcome, weights, entry_times(rows))
        value = concordance(concordance_sums(*follow_up.placements(eta), 1)).value
        return np.nan if value is None else value

    @property
    def horizons_(self) -> tuple[float, ...]:
        """The times by which the score gives risks."""
        return cast(Hazards, self.model_.link).horizons

    @property
    def competing_coef_(self) -> "pd.Series[float]":
        """As `coef_`, for the competing events of a regression with cause-specific hazards."""
        return self._by_term("competing")

    @property
    def competing_standard_errors_(self) -> "pd.Series[float]":
        """The standard errors of `competing_coef_`."""
        return self._by_term("competing_error")

    def _declared(self) -> Declaration:
        competing, horizon = _listed(self.competing), _listed(self.horizon)
        given: dict[str, Any] = {"column": "event", "time": "time", "event": 1, "non_event": 0, "horizon": horizon}
        given["unit"] = None if self.unit is None else known_unit(str(self.unit))
        given |= {"hazards": self.hazards, "start": self.start}
        with explained(type(self).__name__):
            return Declaration.model_validate(
                given | {"kind": "competing" if competing else "survival", "competing": competing}
            )


def _by_one_horizon(place: int, score: Score) -> Score:
    horizons = cast(CauseHazards, score.link).horizons[place : place + 1]
    return score.model_copy(update={"link": score.link.model_copy(update={"horizons": horizons})})


def _listed(given: Any) -> list[Any]:
    return [] if given is None else list(np.ravel(given).tolist())
