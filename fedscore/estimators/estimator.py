"""What the estimators share: from a data frame to a study, and back to predictions."""

import inspect
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.data.drafting.column_types import describe_columns, with_plain_order
from fedscore.data.readers.data_frames import as_pandas
from fedscore.data.values.cells import Reading
from fedscore.development.procedure import develop
from fedscore.errors import FedscoreWarning, InputError
from fedscore.estimators.columns import notes_on_codes, read_frame, reading_of
from fedscore.estimators.parameters import search_of, unused_parameters
from fedscore.estimators.public_levels import note_on_levels, with_common_levels, without_other_levels
from fedscore.estimators.sample_weights import read_sample_weight, with_copies_as_weights
from fedscore.federation.local import LocalConsortium, each_site
from fedscore.recalibration.own_score import own_scores
from fedscore.records import explained, suggestion
from fedscore.scores.batch import Scores
from fedscore.scores.files import load
from fedscore.scores.links import Identity, Link
from fedscore.scores.links.link import LARGEST_EXPONENT
from fedscore.scores.predicting.table import count_missing, read_patients, tabulate
from fedscore.scores.score import NOTHING_KNOWN, Score
from fedscore.scores.structure.rare_levels import unscored_as_missing, without_unscored
from fedscore.study.level_order import FEWEST_RANKED
from fedscore.study.predictor import Predictor
from fedscore.study.privacy import DEFAULT_DELTA
from fedscore.study.spelling import listed
from fedscore.study.study import Study
from fedscore.study.weight_bounds import row_bounds
from fedscore.terms import Term
from fedscore.validation.external.existing import study_against

_FLOATS = [np.float64, np.float32, np.float16]
_OUTCOME_KEYS = "label", "unit", "thresholds", "scale"


class ScoreEstimator(BaseEstimator):  # type: ignore[misc]
    """The base of the four estimators, which turns their parameters and a data frame into a study, and runs it."""

    def __init__(
        self,
        form: str = "card",
        *,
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
        self.form = form
        self.max_size = max_size
        self.max_variables = max_variables
        self.max_points = max_points
        self.missing = missing
        self.baseline = baseline
        self.select = select
        self.epsilon = epsilon
        self.delta = delta
        self.random_state = random_state
        self.predictors = predictors
        self.search = search
        self.outcome = outcome
        self.against = against
        self.evidence = evidence
        self.max_weight = max_weight

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @property
    def coef_(self) -> "pd.Series[float]":
        """A regression's weights in the columns' own units, by column name, or by "column=level"."""
        return self._by_term("weight")

    @property
    def standard_errors_(self) -> "pd.Series[float]":
        """The standard errors of `coef_`."""
        return self._by_term("error")

    @property
    def intercept_(self) -> float:
        """The score's intercept."""
        return self.model_.intercept

    def _fit(
        self,
        X: Any,
        sites: Any,
        declared: dict[str, Any],
        outcome: Floats,
        time: Floats | None = None,
        *,
        entry: Floats | None = None,
        sample_weight: Any = None,
    ) -> Self:
        """Fit to an outcome that is declared as in a study file, and coded as in a cohort."""
        frame = self._frame(X, fitting=True)
        check_consistent_length(frame, outcome)
        site_of, names = _read_sites(np.zeros(len(frame)) if sites is None else sites, frame)
        weight = None if sample_weight is None else read_sample_weight(sample_weight, len(frame))
        if self.epsilon is None:
            # Under privacy no row's part may rest on another row.
            others = [each for each in (outcome, time, entry, site_of.astype(float)) if each is not None]
            weight = with_copies_as_weights(frame, others, weight)
        cohort = Cohort({}, outcome, time, weight=weight, entry=entry)
        if weight is not None and not weight.all():
            frame, cohort, site_of = frame[weight > 0], cohort.take(weight > 0), site_of[weight > 0]
            present, site_of = np.unique(site_of, return_inverse=True)
            names = [names[place] for place in present]
        reading = reading_of(frame)
        study, read = self._study(
            reading, declared | _outcome_keys(self.outcome or {}, declared), len(names), weight is not None
        )
        against = self.against if self.against is None or isinstance(self.against, Score) else load(self.against)
        on_against: list[str] = []
        if against:
            study = study_against(study, against, on_against.append)
        self._common_levels = {name: study.predictors[name] for name in read}
        frame, masked = without_other_levels(frame, self._common_levels)
        reading = reading_of(frame) if masked else reading
        from_zero, is_regression = None if study.outcome.entry else cohort.time, study.search.regression_only
        columns = read_frame(reading, study.predictors, self.predictors or {}, from_zero, is_regression=is_regression)
        cohort = _checked(study, replace(cohort, columns=columns))
        cohorts = dict(zip(map(str, names), _of_each_site(cohort, site_of, len(names)), strict=True))
        del columns, cohort  # The sites hold copies.
        given = self.random_state
        seed = int(given if isinstance(given, int | np.integer) else check_random_state(given).randint(2**31))
        result = develop(
            LocalConsortium(study, cohorts, seed),
            study,
            seed,
            compare=bool(self.evidence or against),
            pooled=True,
            against=against,
        )
        self.result_ = result
        self.model_: Score = result.score
        self._average = result.without_predictors or result.score
        own = {} if sites is None else own_scores(result.score, cohorts, study)
        self.own_scores_ = dict(zip(names, own.values(), strict=False))
        self._is_private = study.is_private
        self.front_, self.validation_, self.n_rounds_ = result.front, result.validation, result.validation.rounds
        why = " The privacy noise may hide one: more rows, a larger epsilon or fewer columns would help."
        same = "There is no useful score, so every patient gets the same prediction." + why * study.is_private
        useless = () if result.useful else (same,)
        unused = unused_parameters(self.get_params(deep=False), study, len(names))
        on_levels = [note_on_levels(read)] * bool(read) + list(notes_on_codes(study.predictors, self.predictors or {}))
        for note in (*unused, *on_levels, *on_against, *result.validation.notes, *useless):
            warnings.warn(note, FedscoreWarning, stacklevel=3)
        return self

    def _study(self, reading: Reading, declared: dict[str, Any], sites: int, weighted: bool) -> tuple[Study, list[str]]:
        """The study that the parameters and the columns amount to, and the columns whose rare levels it leaves out."""
        described, given = describe_columns(reading, self.predictors or {}), self.predictors or {}
        for name in given:
            if name not in described:
                raise InputError(f"predictors: X has no column {name!r}{suggestion(name, list(described))}")
        privacy, read = None, list[str]()
        if self.epsilon is not None:
            privacy = {"epsilon": self.epsilon, "delta": self.delta, "edits": 0}
            described, read = with_common_levels(reading, described, given)
        predictors = {name: self._predictor(name, each, given.get(name, {})) for name, each in described.items()}
        defaults = {name: each.default for name, each in inspect.signature(type(self)).parameters.items()}
        with explained(type(self).__name__):
            search = search_of(self.get_params(deep=False), defaults, sites)
        for key in ("column", "time", "entry"):
            while declared.get(key) in predictors:
                declared = declared | {key: declared[key] + "_"}
        keys = {"name": "score", "outcome": declared, "predictors": predictors, "search": search, "privacy": privacy}
        if weighted:
            weight = "sample_weight"
            while weight in (*predictors, declared["column"]):
                weight += "_"
            keys |= {"weight": weight, "max_weight": self.max_weight}
        with explained(type(self).__name__):
            study = Study.model_validate(keys)
        return study, read

    def _predictor(self, name: str, found: Predictor, declared: Mapping[str, Any]) -> dict[str, Any]:
        """A column as a study would declare it: from its type and its levels' spelling, and then from `predictors`."""
        wanted = declared.get("ordered") or declared.get("direction")
        # A regression fits every level by itself, so an order would only move its reference.
        if "levels" not in declared and (wanted or (self.form != "linear" and "ordered" not in declared)):
            found = with_plain_order(name, found)
            levels = list(found.levels or ())
            if wanted and not found.ordered and len(levels) >= FEWEST_RANKED and levels == sorted(levels):
                note = f"{name!r} is taken in the order {listed(levels)}; for another, give its `levels`."
                warnings.warn(note, FedscoreWarning, stacklevel=2)
        keys = found.model_dump(exclude_defaults=True)
        # What was found in a column of text already holds the missing codes that are declared.
        return keys | dict(declared) | ({"missing": found.missing} if found.missing else {})

    def _frame(self, X: Any, *, fitting: bool = False) -> pd.DataFrame:
        """The predictors under the names that the score knows: a data frame's own, or else by position."""
        if not fitting:
            check_is_fitted(self)
        X = as_pandas(X, "X")
        if isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 2 and str in map(type, X.flat):
            # An earlier step of a pipeline passes text on as a bare array.
            X = pd.DataFrame(X).infer_objects()
        named = isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns)
        if named and not fitting and hasattr(self, "feature_names_in_"):
            return pd.DataFrame(X)
        least = 2 if fitting else 1
        if not isinstance(X, pd.DataFrame) or len(X) < least or X.empty:
            # Narrow floats stay as they are, for the reader of tables to widen to the decimals that they stand for.
            X = check_array(X, dtype=_FLOATS, ensure_all_finite="allow-nan", ensure_min_samples=least, estimator=self)
        validate_data(self, X, reset=fitting, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(self.n_features_in_)])
        # Before pandas 3, `set_axis` would copy the table.
        frame = pd.DataFrame(X).copy(deep=False)
        frame.columns = list(names)
        return frame

    def _predict(self, X: Any, sites: Any) -> Floats:
        return self._by_site(X, sites, lambda link, eta: link.predict(eta))

    def _by_site(
        self,
        X: Any,
        sites: Any,
        predict: Callable[[Link, Floats], Floats],
        view: Callable[[Score], Score] = lambda score: score,
    ) -> Floats:
        """What `predict` makes of each row's link and linear predictor, from its site's own score if it has one."""
        frame = self._frame(X)
        frame, unknown_levels = without_other_levels(frame, self._common_levels)
        eta, notes = _linear_predictor(view(self.model_), frame, view(self._average))
        predicted = predict(self.model_.link, eta)
        if unknown_levels:
            notes.append(f"Some levels of {listed(unknown_levels)} are not the score's, and count as missing values.")
        if sites is not None:
            if not self.own_scores_:
                raise InputError(
                    "sites: the estimator has no own scores. It was fitted without `sites`, or it is a copy of a "
                    "private one, which leaves them out"
                )
            site_of, names = _read_sites(sites, frame)
            for code, name in enumerate(names):
                if own := self.own_scores_.get(name):
                    own_eta, _ = _linear_predictor(view(own), frame[site_of == code], view(self._average))
                    predicted[site_of == code] = predict(own.link, own_eta)
            if unknown := [str(name) for name in names if name not in self.own_scores_]:
                notes.append(f"No patient in training was from {listed(unknown)}, so the shared score is used there.")
        for note in notes:
            warnings.warn(note, FedscoreWarning, stacklevel=4)
        return predicted

    def __getstate__(self) -> dict[str, Any]:
        # Own scores are exact, so they must not travel in the pickle of a private estimator.
        state: dict[str, Any] = super().__getstate__()
        return state | {"own_scores_": {}} if state.get("_is_private") else state

    def _by_term(self, field: str) -> "pd.Series[float]":
        if self.model_.form != "linear":
            raise AttributeError('only form="linear" has coefficients; see model_ for a card or a formula')
        if field.startswith("competing") and not self.model_.link.needs_competing:
            raise AttributeError('only hazards="cause-specific" has coefficients for competing events')
        shown = {without_unscored(each.term, self.model_.predictors): each for each in self.model_.terms}
        return pd.Series({_label(term): getattr(each, field) for term, each in shown.items()}, dtype=float)


def _outcome_keys(given: Mapping[str, Any], declared: Mapping[str, Any]) -> dict[str, Any]:
    """What `outcome` adds to a declaration. It may not say how `y` is read."""
    for key, value in given.items():
        if key not in _OUTCOME_KEYS:
            raise InputError(f"outcome: {key!r} is none of {listed(_OUTCOME_KEYS)}")
        if declared.get(key) not in (None, value):
            raise InputError(f"{key}={declared[key]!r} contradicts {key!r} in `outcome`; give one of them")
    return dict(given)


def _checked(study: Study, cohort: Cohort) -> Cohort:
    """The cohort with its weights trimmed, if its outcomes suit the study's scale."""
    if (scale := study.outcome.scale) and (least := cohort.outcome.min()) <= 0 and (least < 0 or scale == "log"):
        raise InputError(f"y is {least:g} at its lowest, which has no place on the scale {scale!r}")
    if cohort.weight is None or study.max_weight is None:
        return cohort
    bounds = row_bounds(study.max_weight, cohort.outcome)
    if trimmed := np.count_nonzero(cohort.weight > bounds):
        warnings.warn(f"`max_weight` trims {trimmed:,} of the weights.", FedscoreWarning, stacklevel=4)
    return replace(cohort, weight=np.minimum(cohort.weight, bounds))


def _of_each_site(cohort: Cohort, site_of: Integers, sites: int) -> Iterable[Cohort]:
    """Each site's rows, in the order of the sites' places."""
    if sites == 1:
        return [cohort]
    return each_site(lambda place: cohort.take(site_of == place), range(sites), len(cohort) / sites)


def _read_sites(sites: Any, frame: pd.DataFrame) -> tuple[Integers, list[Any]]:
    """Each row's place among the sites, and their sorted labels."""
    if isinstance(sites, str):
        raise InputError(f"sites should name each row's site: take the column {sites!r} out of X, and give that")
    labels = np.ravel(np.asarray(one_column(sites, "sites")))
    check_consistent_length(frame, labels)
    site_of, names = pd.factorize(labels, sort=True)
    if (site_of < 0).any():
        raise InputError(f"sites: row {int(site_of.argmin())} names no site")
    return site_of, list(names.tolist())


def _linear_predictor(score: Score, frame: pd.DataFrame, average: Score) -> tuple[Floats, list[str]]:
    """A number for every row, as scikit-learn expects, and notes on unscored levels, which count as missing.

    A row in which every variable is missing gets the prediction of `average`, which uses no predictor.
    """
    plain = score.model_copy(update={"link": Identity(), "bands": ()})
    tabulated = tabulate(plain, frame)
    eta = tabulated.frame[Identity.quantity].to_numpy(copy=True)
    causes = [cause for cause in tabulated.unscored if not cause.endswith(NOTHING_KNOWN)]
    if causes or score.link.needs_competing:
        columns = unscored_as_missing(score.predictors, read_patients(score, frame).columns)
        (eta,) = Scores([score]).linear_predictors(columns, np.arange(len(frame)))
        eta[score.needs_a_value & (count_missing(columns, len(frame)) == len(columns))] = np.nan
    if (empty := np.isnan(eta)).any():
        eta[empty] = _predicting_as(score.link, average)
    return eta, [f"{cause} The estimator counts it as a missing value." for cause in causes]


def _predicting_as(link: Link, average: Score) -> float:
    """The linear predictor at which a link gives what a score with no terms does."""
    if link.quantity != "risk":
        return average.intercept
    (risk,) = average.link.predict(average.linear_predictor(np.zeros(1)))
    return float(brentq(lambda eta: link.predict(np.array([eta]))[0] - risk, -LARGEST_EXPONENT, LARGEST_EXPONENT))


def one_column(given: Any, name: str) -> Any:
    """A column of any library, or a data frame of one column, as a pandas Series. An array stays as it is."""
    held = as_pandas(given, name)
    if not isinstance(held, pd.DataFrame):
        return held
    if held.shape[1] != 1:
        raise InputError(f"{name} should be one column, but has {held.shape[1]}: {listed(map(str, held.columns))}")
    return held.iloc[:, 0]


def column_name(y: Any) -> str:
    """What to call the outcome."""
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name.strip() else "outcome"


def _label(term: Term) -> str:
    if term.op == "missing":
        return str(term)
    return f"{term.name}={'|'.join(term.levels)}" if term.levels not in ((), ("true",)) else term.name
