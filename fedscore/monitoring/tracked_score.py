"""A deployed score with its shadow, as a river classifier."""

import math
from collections.abc import Iterator
from datetime import date
from numbers import Real
from typing import Any, get_args

import numpy as np
import pandas as pd
from river.base import Classifier

from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.shadow.learning import learn
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.shadow.updates import ready_update
from fedscore.records import explained
from fedscore.scores.links import Logistic
from fedscore.scores.predicting.table import read_patients
from fedscore.scores.score import Score
from fedscore.scores.structure.rare_levels import unscored_patients
from fedscore.study.bins import Variable
from fedscore.study.monitoring import UpdateStep
from fedscore.study.study import Study


class TrackedScore(Classifier):
    """A risk score that follows drift, as a river classifier.

    It is the monitoring of a consortium, on one stream and with every update approved. A shadow learns from each batch
    of patients, and the score changes when the shadow has led it for long enough. So it is always a score that can be
    printed, and a card keeps whole points.

    Parameters
    ----------
    score : Score
        The score to start from, which gives the risk of a yes/no outcome.
    batch_size : int, default=250
        The patients in a batch. Give about a week's, since a batch counts as a week.
    highest : {"intercept", "slope", "weights"}, default="weights"
        The most that an update may change.
    false_alarm_every : int, default=100_000
        While the score is right, at least so many patients pass before an update, on average.

    Attributes
    ----------
    score_ : Score
        The score that is in use.
    n_updates_ : int
        How often it has changed.

    Examples
    --------
    >>> import numpy as np
    >>> import fedscore
    >>> from river import evaluate, metrics
    >>> card = fedscore.Score(
    ...     outcome="death",
    ...     form="card",
    ...     intercept=-3,
    ...     terms=[{"term": "age >= 65", "weight": 1}],
    ...     predictors={"age": {"typical": 60}},
    ... )
    >>> random = np.random.default_rng(0)
    >>> ages = random.uniform(40, 90, 3000)
    >>> stream = [({"age": age}, random.random() < (0.27 if age >= 65 else 0.12)) for age in ages]
    >>> model = fedscore.TrackedScore(card)
    >>> evaluate.progressive_val_score(stream, model, metrics.LogLoss()).get() < 0.5
    True
    >>> round(model.score_.intercept)
    -2
    """

    def __init__(
        self, score: Score, batch_size: int = 250, highest: str = "weights", false_alarm_every: int = 100_000
    ) -> None:
        if not (isinstance(score, Score) and isinstance(score.link, Logistic) and score.terms):
            raise InputError("`score` is a Score with some terms, which gives the risk of a yes/no outcome")
        if not (isinstance(batch_size, int) and batch_size >= 1):
            raise InputError(f"batch_size is a whole number from 1 up, not {batch_size!r}")
        if highest not in (steps := get_args(UpdateStep)[1:-1]):
            raise InputError(f"highest is one of {', '.join(steps)}, not {highest!r}")
        self.score: Score = score
        self.batch_size: int = batch_size
        self.highest: str = highest
        self.false_alarm_every: int = false_alarm_every
        self._shadow, self._names = Shadow.of(score), score.variables
        with explained("TrackedScore"):
            self._study = Study.model_validate(
                {
                    "name": "tracked score",
                    "outcome": {"kind": "binary", "column": score.outcome, "event": 1, "non_event": 0},
                    "predictors": {name: {} for name in self._names},
                    "monitoring": {"highest": highest, "false_alarm_every": false_alarm_every},
                }
            )
        self._batch, self._count, self._number = np.zeros((1 + len(self._names), batch_size)), 0, 0
        self.n_updates_ = 0
        self._use(score)

    def learn_one(self, x: dict[Any, Any], y: Any) -> None:
        """Take in a patient whose outcome is final.

        Parameters
        ----------
        x : dict
            The patient's values by name. One that is left out is missing, and other keys are passed over.
        y : bool or {0, 1}
            Whether they had the event.

        Examples
        --------
        >>> model.learn_one({"age": 71}, True)
        """
        if y not in (0, 1):
            raise InputError("an outcome is true or false, or 1 or 0")
        self._batch[:, self._count] = y, *self._values(x)
        self._count += 1
        if self._count == self.batch_size:
            self._count = 0
            self._learn(Cohort(dict(zip(self._names, self._batch[1:], strict=True)), self._batch[0]))

    def predict_proba_one(self, x: dict[Any, Any], **kwargs: Any) -> dict[Any, float]:
        """Give a patient's risk under the score that is in use.

        Parameters
        ----------
        x : dict
            The patient's values by name. One that is left out is missing, and other keys are passed over.
        **kwargs : any
            Not used.

        Returns
        -------
        dict
            The probabilities of False and of True.

        Examples
        --------
        >>> 0.2 < model.predict_proba_one({"age": 71})[True] < 0.35
        True
        """
        columns = dict(zip(self._names, np.array(self._values(x))[:, None], strict=True))
        total = self._weights @ self._program.run(columns, np.zeros(1, int))
        if not np.isfinite(total).all():
            raise InputError("the score has no finite value for this patient")
        risk = float(self.score_.link.predict(self.score_.linear_predictor(total))[0])
        return {False: 1 - risk, True: risk}

    def _use(self, score: Score) -> None:
        self.score_, self._weights = score, np.array([each.weight for each in score.weighted_terms])
        self._program = score.program(each.term for each in score.weighted_terms)

    def _values(self, x: dict[Any, Any]) -> list[float]:
        """As a cohort holds them. Any that is not plain, such as a code for a missing value, is read as in a table."""
        values = [_plain(x.get(name), self.score.predictors[name]) for name in self._names]
        if None not in values:
            return [float(each or 0) for each in values]
        row = pd.DataFrame([{name: None for name in self._names if not self.score.predictors[name].formula} | x])
        columns = read_patients(self.score, row).columns
        if any(unscored_patients(self.score.predictors, columns)):
            raise InputError(f"the score gives no {self.score.link.quantity} for one of this patient's levels")
        return [float(columns[name][0]) for name in self._names]

    def _learn(self, patients: Cohort) -> None:
        self._number += 1
        stream = LocalConsortium(self._study, {"stream": patients}, seed=0)
        procedure = learn(
            self._shadow, Batch(number=self._number, until=date.min), 1, self._study, stream.allowance(self._study)
        )
        shadow = stream.run(procedure, "").model_copy(update={"history": ()})
        if (update := ready_update(shadow, self._study, ahead=1)) and (
            after := shadow.following(update.score, is_update=True)
        ):
            shadow, self.n_updates_ = after, self.n_updates_ + 1
            self._use(update.score)
        self._shadow = shadow

    @classmethod
    def _unit_test_params(cls) -> Iterator[dict[str, Any]]:
        """For river's checks, which run on its Phishing data."""
        terms = [{"term": f"{name} < 0.5", "weight": 1} for name in ("popup_window", "https")]
        predictors = {name: {"typical": 1} for name in ("popup_window", "https")}
        card = {"outcome": "phishing", "form": "card", "intercept": -1, "terms": terms, "predictors": predictors}
        yield {"score": Score.model_validate(card), "batch_size": 50}


def _plain(value: object, declared: Variable) -> float | None:
    """A value's number or its level's code, if it takes no rule of reading to tell; NaN for none."""
    if declared.formula or declared.missing:
        return None
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return math.nan if declared.typical is not None else None
    if declared.levels:
        is_scored = value in declared.all_levels and value not in declared.unscored
        return float(declared.all_levels.index(str(value))) if is_scored else None
    low, high = declared.range or (-math.inf, math.inf)
    return float(value) if isinstance(value, Real) and math.isfinite(value) and low <= float(value) <= high else None
