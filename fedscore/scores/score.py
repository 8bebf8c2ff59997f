"""A score: `intercept + scale × Σ weight × term`, through a link."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import model_validator

from fedscore.arrays import Columns, Floats, Integers
from fedscore.errors import FedscoreWarning, InputError
from fedscore.notebook import ShownAsText
from fedscore.records import Record, explained
from fedscore.scores.links import AnyLink, CauseHazards, Logistic
from fedscore.scores.links.cause_hazards import TWO_TOTALS
from fedscore.scores.ownership import Own, Spread
from fedscore.scores.risk_bands import Band, check_bands
from fedscore.scores.shapes import is_test, nodes, reads_a_value
from fedscore.scores.short_json import short_json
from fedscore.scores.weighted_sums import WeightedSum, WeightedSums
from fedscore.storage import write_files
from fedscore.study.bins import Variable
from fedscore.study.events import event_in_words
from fedscore.study.predictor import Label, check_labels
from fedscore.study.search import Form
from fedscore.study.spelling import Codes
from fedscore.terms import Imputation, Program, Term, TermField, missing

if TYPE_CHECKING:
    import pandas as pd

    from fedscore.data.readers.data_frames import Frame
    from fedscore.data.readers.tables import Source
    from fedscore.scores.bedside.explanation import Explanation

Z95 = 1.959963984540054
"""Standard errors on each side of a 95% interval."""

BAND_TOLERANCE = 1e-10
"""A value this near below a band's start has reached it: 0.7 + 0.1 falls short of 0.8 only in binary."""

_VARIANCE_A_TERM = 0.2
"""What each term's own error adds, as a share of the line's variance. Most of it averages out within a total."""

_LACK_OF_FIT = 0.04
"""What no number of patients removes, such as the rounding of points, as a share of the linear predictor's spread."""

_LEAST_SLOPE_ERROR = 1e-4
"""A perfect fit has none, and would be widened without end."""

NOTHING_KNOWN = "There is no prediction where every one of the score's variables is missing."

_CALIBRATION = {"link", "intercept", "scale"}


class Weighted(Record):
    """A term with its weight. On a card it is a row with its points."""

    term: TermField
    weight: float
    error: float | None = None
    """The weight's standard error."""
    competing: float | None = None
    """With cause-specific hazards, the term's weight or points for the competing events."""
    competing_error: float | None = None


class Uncertainty(Record):
    """The sampling error of a score's calibration line, and how far the true risks lie off that line."""

    centre: float
    """The linear predictor at which the error is least."""
    at_centre: float
    of_slope: float
    widening: float | None = None
    """The factor on the line's error that makes it the error of one total's risk."""

    def widened(self, terms: int) -> Self:
        """With the widening for a score of so many terms."""
        variance = 1 + _VARIANCE_A_TERM * terms + (_LACK_OF_FIT / max(self.of_slope, _LEAST_SLOPE_ERROR)) ** 2
        return self.model_copy(update={"widening": round(variance**0.5, 2)})


class Score(Record, ShownAsText):
    """A points card, a formula or an ordinary regression, with everything that is needed to use it.

    A score is `intercept + scale × Σ weight × term`, passed through a link. It usually comes from an estimator's
    `model_`, from `develop` or from `load`. Its parameters are the keys of the score file, and can be read back as
    attributes. It is immutable, and prints as a clinician would read it.

    Parameters
    ----------
    format : int, default=1
        The version of the score file.
    name : str, default="score"
        What reports call it.
    outcome : str
        The outcome's name.
    label : str, optional
        What readers are shown in place of that: the event in words, or what is measured or graded.
    event, non_event : sequence of str, optional
        The outcome's values whose probability the score gives, and its other values.
    form : {"card", "formula", "linear"}
        On a card every term is true or false, and its weight is its points.
    link : dict, optional
        How the linear predictor becomes a risk or a prediction, such as `{"kind": "identity"}`. It is logistic by
        default; a card with no link, intercept or scale gives only points.
    intercept : float, default=0
        The linear predictor at a total of 0.
    intercept_error : float, optional
        The intercept's standard error.
    scale : float, default=1
        What one unit of the total adds to the linear predictor.
    terms : sequence of dict
        Each has a `term` as text, its `weight` and perhaps its standard `error`. With cause-specific hazards it also
        has a `competing` weight.
    predictors : dict
        By name, how each is read: such as its `label`, `unit` and `levels`, and the `typical` value that is imputed
        where it is missing.
    imputation : dict, optional
        In `terms`, the equations that estimate a missing term from the others, in place of `typical`. In `shifts`, what
        the total gains where each predictor is missing. With it, a card's size leaves out "not measured".
    untested : dict, optional
        For predictors that the score does not ask for, the levels that too few patients had to test it on.
    bands : sequence of Band or dict, optional
        Risk bands, the lowest first.
    uncertainty : dict, optional
        The sampling error of the calibration line, from which a risk's confidence interval comes.
    patient : str, optional
        A column of ids to repeat beside predictions.
    spread : dict, optional
        Of a shared score: the standard deviations between sites of its `intercept` and of its `weights`.
    own : dict, optional
        Of a hospital's own score: its `site`, the `patients` that it was fitted on, and what has `changed`.

    Attributes
    ----------
    size : int
        A card's rows that carry points, or the nodes of a formula or a regression.
    variables : list of str
        The predictors that the score asks for.

    Examples
    --------
    >>> import pandas as pd
    >>> import fedscore
    >>> score = fedscore.Score(
    ...     outcome="death",
    ...     form="card",
    ...     intercept=-3,
    ...     scale=0.8,
    ...     terms=[{"term": "age >= 65", "weight": 1}, {"term": "lactate >= 4", "weight": 3}],
    ...     predictors={"age": {"typical": 60}, "lactate": {"typical": 1.5}},
    ... )
    >>> score.size, score.variables
    (2, ['age', 'lactate'])
    >>> patients = pd.DataFrame({"age": [50, 70, 80], "lactate": [1.0, None, 6.2]})
    >>> score.predict(patients).round(2)
    array([0.05, 0.1 , 0.55])
    """

    format: Literal[1] = 1
    name: str = "score"
    outcome: str
    label: Label | None = None
    event: Codes = ()
    non_event: Codes = ()
    form: Form
    link: AnyLink = Logistic()
    intercept: float = 0.0
    intercept_error: float | None = None
    scale: float = 1.0
    terms: tuple[Weighted, ...] = ()
    predictors: dict[str, Variable] = {}  # noqa: RUF012
    imputation: Imputation | None = None
    untested: dict[str, Codes] = {}  # noqa: RUF012
    bands: tuple[Band, ...] = ()
    uncertainty: Uncertainty | None = None
    patient: str | None = None
    spread: Spread | None = None
    own: Own | None = None

    @model_validator(mode="before")
    @classmethod
    def _default_to_points(cls, given: Any) -> Any:
        """A card that states no calibration gives only points, and no risk that nobody asked for."""
        bare = isinstance(given, dict) and given.get("form") == "card" and not given.keys() & _CALIBRATION
        return given | {"link": {"kind": "points"}} if bare else given

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, each in self.predictors.items():
            if each.typical is not None and not (each.typical in each.all_levels or _is_number(each)):
                wanted = "one of its levels, in quotes" if each.levels else "a number"
                raise ValueError(f"the `typical` value of {name!r} must be {wanted}")
            if each.fitted and (each.levels or each.fitted[0] > each.fitted[1]):
                raise ValueError(f"`fitted` of {name!r} is for a number, and is [lowest, highest]")
        check_labels(self.predictors)
        imputed = self.used_imputation or Imputation()
        Program.check((*(each.term for each in self.terms), *imputed.terms), self.predictors)
        if self.has_points and imputed.terms:
            raise ValueError("a card is added up by hand, so its `imputation` may have `shifts` but no `terms`")
        if self.has_points and (others := [each.term for each in self.terms if not is_test(each.term)]):
            raise ValueError(f"a card's terms are true or false, as `age >= 75` is, but {others[0]} is a number")
        if bare := [name for name in imputed.variables if self.predictors[name].typical is None]:
            raise ValueError(f"{min(bare)!r} is in `imputation`, so it needs a `typical` value too")
        if not self.link.needs_competing and any(each.competing for each in self.terms):
            raise ValueError('a `competing` weight needs a link of the kind "cause-specific hazards"')
        if self.bands:
            check_bands(self.bands, [self.link.quantity, *(["points"] if self.has_points else [])])
        return self

    @property
    def named_event(self) -> str | None:
        """The predicted class, such as "death = survived", unless it is a plain yes or the label says it."""
        return None if self.label else event_in_words(self.outcome, self.event, self.non_event)

    @property
    def gives(self) -> str:
        """What the score predicts, in words, and where if it is a site's own."""
        return self.link.title(self.label or self.outcome, self.named_event) + (
            f" at {self.own.site}" if self.own else ""
        )

    @property
    def whose(self) -> tuple[str, ...]:
        """A note on whose own score this is. A shared score has none."""
        return (self.own.in_words("points" if self.has_points else "weights"),) if self.own else ()

    @property
    def has_points(self) -> bool:
        """Whether a patient's total is a number of points, as on a card."""
        return self.form == "card"

    @property
    def size(self) -> int:
        """A card's rows that carry points; the nodes of a formula or a regression as it is printed."""
        if self.has_points:
            return self._rows_above_reference if self.imputation else self.term_count
        return 1 + sum(nodes(each.term) for each in self.terms)

    @property
    def term_count(self) -> int:
        """The terms that carry weight."""
        return sum(each.weight != 0 for each in self.terms)

    @property
    def _rows_above_reference(self) -> int:
        """The rows that would carry points if no row for "not measured" lay below them."""
        items: dict[frozenset[str], list[float]] = {}
        for each in self.terms:
            if each.term.op != "missing":
                items.setdefault(each.term.variables, []).append(each.weight)
        return sum(weight != (min(own) if len(names) == 1 else 0) for names, own in items.items() for weight in own)

    @property
    def variables(self) -> list[str]:
        """The predictors that the score asks for."""
        used = {name for each in self.terms for name in each.term.variables}
        return [name for name in self.predictors if name in used]

    @property
    def scored_when_missing(self) -> set[str]:
        """The predictors for which "not measured" is an answer of its own."""
        return {term.name for each in self.terms for term in each.term.walk() if term.op == "missing"}

    @property
    def needs_a_value(self) -> bool:
        """Whether a patient who lacks every variable gets no result, as on any score that reads a value."""
        return any(reads_a_value(each.term) for each in self.terms)

    @property
    def used_imputation(self) -> Imputation | None:
        """The imputation, in which a predictor that the score does not ask for is always missing."""
        return self.imputation and self.imputation.within(self.variables)

    @property
    def shifts(self) -> dict[str, float]:
        """What the total gains where each variable is missing, beside its imputed terms."""
        return imputation.shifts if (imputation := self.used_imputation) else {}

    def with_shifts(self, shifts: dict[str, float]) -> Self:
        """A copy with these shifts. A score that has no imputation stays as it is."""
        return self.model_copy(update={"imputation": self.imputation.with_shifts(shifts)}) if self.imputation else self

    @property
    def weighted_terms(self) -> tuple[Weighted, ...]:
        """All that the total is the sum of: the terms, and then each shift as the weight of `missing(x)`."""
        return (*self.terms, *(Weighted(term=missing(name), weight=shift) for name, shift in self.shifts.items()))

    @property
    def all_terms(self) -> tuple[Term, ...]:
        """Every term that is worked out for the score: its own, and those of its imputation."""
        return (*(each.term for each in self.terms), *(self.imputation.terms if self.imputation else ()))

    def program(self, terms: Iterable[Term]) -> Program:
        """What works out terms on the score's variables as the score does: imputed, and held to their ranges."""
        return Program.of(terms, self.predictors, self.used_imputation)

    @property
    def weighted_sum(self) -> WeightedSum:
        """The terms and weights, in the form in which they are evaluated."""
        weighted = [(each.term, each.weight) for each in self.weighted_terms]
        return WeightedSum(weighted, self.predictors, self.used_imputation)

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term for these rows: on a card, the total points."""
        totals: Floats = WeightedSums([self.weighted_sum]).totals(columns, rows)[0]
        return totals

    @property
    def competing_sum(self) -> Self:
        """Of a cause-specific score: the same terms with their competing weights, as a score to take totals from."""
        if not isinstance(link := self.link, CauseHazards) or any(each.competing is None for each in self.terms):
            raise InputError("with cause-specific hazards, each of a score's terms needs a `competing` weight")
        terms = (
            Weighted(term=each.term, weight=each.competing or 0, error=each.competing_error) for each in self.terms
        )
        line = {"intercept": link.competing_intercept, "scale": link.competing_scale}
        return self.with_shifts({}).model_copy(update={"terms": tuple(terms), **line})

    def competing_totals(self, columns: Columns, rows: Integers) -> Floats | None:
        """The second total for these rows, if the score has cause-specific hazards."""
        return self.competing_sum.totals(columns, rows) if self.link.needs_competing else None

    def linear_predictor(self, totals: Floats, competing: Floats | None = None) -> Floats:
        """What the link is applied to at these totals. Cause-specific hazards need the `competing` totals too."""
        x = self.intercept + self.scale * totals
        return self.link.joint_predictor(x, self._given(competing)) if isinstance(self.link, CauseHazards) else x

    def _given(self, competing: Floats | None) -> Floats:
        if competing is None and self.terms:
            raise InputError(TWO_TOTALS)
        return np.zeros(1) if competing is None else competing

    def points(self, totals: Floats) -> Floats:
        """Totals as a card prints them: where they add up to the prediction, in the outcome's own units."""
        return np.round(totals * self.scale, 12) if self.link.additive else totals

    def results(self, totals: Floats, competing: Floats | None = None) -> dict[str, Floats]:
        """What the score gives at these totals, by the name of its column."""
        points = {"points": self.points(totals)} if self.has_points else {}
        if not isinstance(self.link, CauseHazards):
            return self.link.columns(self.linear_predictor(totals)) | points
        competing = self._given(competing) + 0 * totals
        risks = self.link.risks(self.intercept + self.scale * totals, competing)
        return risks | points | ({"competing_points": competing} if self.has_points else {})

    @property
    def thresholds(self) -> tuple[str, list[float]]:
        """The column that the bands divide, and the value of it at which each band but the lowest starts."""
        starts = [each for band in self.bands for each in band.starts.items()]
        return starts[0][0] if starts else self.link.quantity, [start for _, start in starts]

    def band_places(self, totals: Floats, competing: Floats | None = None) -> Integers:
        """The index in `bands` of the risk band that each total falls in."""
        column, starts = self.thresholds
        banded = self.points(totals) if column == "points" else self.results(totals, competing)[column]
        return np.searchsorted(np.array(starts) - BAND_TOLERANCE, banded, side="right")

    def with_bands(self, bands: Sequence[Band | Mapping[str, object]]) -> Self:
        """Give the score risk bands, in place of any that it has.

        Parameters
        ----------
        bands : sequence of Band or dict
            The lowest first. Every other one has a start, and all starts are of one kind.

        Returns
        -------
        Score
            A copy with these bands.

        Examples
        --------
        >>> banded = score.with_bands([{"name": "low"}, {"name": "high", "from_risk": 0.3}])
        >>> banded.tabulate(patients)["band"].tolist()
        ['low', 'low', 'high']
        """
        with explained("bands"):
            return self.model_validate(dict(self) | {"bands": bands})

    def interval(self, totals: Floats) -> tuple[Floats, Floats] | None:
        """The 95% confidence interval of the prediction at these totals, if the score records its uncertainty."""
        if self.uncertainty is None:
            return None
        eta, error = self.linear_predictor(totals), self.uncertainty
        half_width = Z95 * (error.widening or 1) * np.hypot(error.at_centre, error.of_slope * (eta - error.centre))
        return self.link.predict(eta - half_width), self.link.predict(eta + half_width)

    def predict(self, patients: "Source") -> Floats:
        """Predict each patient's risk, or the value of a continuous outcome.

        Parameters
        ----------
        patients : data frame or path
            A row a patient. Columns are matched by name, and missing values are imputed.

        Returns
        -------
        ndarray of shape (n_patients,)
            NaN, with a warning, for a patient who lacks every variable, or has a level that the score gives no
            prediction for.

        Examples
        --------
        >>> score.predict(patients).round(3)
        array([0.047, 0.1  , 0.55 ])
        """
        return self.tabulate(patients)[self.link.quantity].to_numpy()

    def tabulate(self, patients: "Source") -> "pd.DataFrame":
        """Compute everything that the score gives for each patient.

        Parameters
        ----------
        patients : data frame or path
            A row a patient. Columns are matched by name, and missing values are imputed.

        Returns
        -------
        pandas.DataFrame
            A row a patient: the `risk` or `prediction`, a card's `points`, the `band` if the score has bands, and in
            `missing` how many of the score's variables the row lacks.

        Examples
        --------
        >>> score.tabulate(patients).round(2)
           risk  points  missing
        0  0.05       0        0
        1  0.10       1        1
        2  0.55       4        0
        """
        from fedscore.scores.predicting.table import tabulate

        tabulated = tabulate(self, patients)
        for text in tabulated.unscored:
            warnings.warn(text, FedscoreWarning, stacklevel=2)
        return tabulated.frame

    def explain(self, patient: "Mapping[str, object] | Frame") -> "Explanation":
        """Work the score out for one patient, of whom some values may be unknown.

        Parameters
        ----------
        patient : dict, or data frame of one row
            Values by name. One that is left out is unknown.

        Returns
        -------
        Explanation
            Each item's points, the result, and the range that the unknown values leave open.

        Examples
        --------
        >>> score.explain({"age": 70, "lactate": 5}).total
        4.0
        """
        from fedscore.data.readers.data_frames import only_row
        from fedscore.scores.bedside.explanation import explain

        return explain(self, only_row(patient, "the patient"))

    def importance(self, patients: "Source") -> dict[str, float]:
        """Rank the score's items by how much they tell these patients apart.

        Parameters
        ----------
        patients : data frame or path
            A row a patient.

        Returns
        -------
        dict of str to float
            Each item's share of the mean absolute deviations of the items' points, the largest first.

        Examples
        --------
        >>> {item: round(share, 2) for item, share in score.importance(patients).items()}
        {'lactate': 0.75, 'age': 0.25}
        """
        from fedscore.scores.bedside.importance import importance
        from fedscore.scores.predicting.table import read_patients

        return importance(self, read_patients(self, patients).columns)

    def export(self, to: str, *, dialect: str | None = None) -> str:
        """Write the score for people to read, or for another program to run.

        Parameters
        ----------
        to : {"text", "markdown", "latex", "sql", "python", "r", "html"}
            The language. "html" is a calculator in one file.
        dialect : {"postgresql", "sqlite", "duckdb", "mysql", "sqlserver", "oracle"}, optional
            Of SQL. Without one, the query runs on the first three.

        Returns
        -------
        str
            The text of the file.

        Examples
        --------
        >>> print(score.export("markdown"))
        ### Risk of death: a card of 2 terms on 2 variables
        ...
        """
        from fedscore.scores.exports import export

        return export(self, to, dialect=dialect)

    def to_json(self) -> str:
        """Write the score as JSON, with a line for each term, predictor and band, and without default values.

        Returns
        -------
        str
            The text of the score file.

        Examples
        --------
        >>> import json
        >>> json.loads(score.to_json())["terms"][0]
        {'term': 'age >= 65', 'weight': 1}
        """
        stated = self.model_dump(mode="json", exclude_defaults=True)
        always = {"format": self.format, "link": self.link.model_dump(mode="json", exclude_none=True)}
        return short_json(
            {key: value for key in type(self).model_fields if (value := (stated | always).get(key)) is not None}
        )

    def save(self, path: str | Path) -> None:
        """Write the score file, which `fedscore.load` reads.

        Parameters
        ----------
        path : str or Path
            The file. One that exists is replaced.

        Examples
        --------
        >>> score.save("score.json")
        >>> fedscore.load("score.json") == score
        True
        """
        write_files({Path(path): self.to_json()})

    def __str__(self) -> str:
        from fedscore.scores.printing.document import score_text

        return score_text(self)


def _is_number(variable: Variable) -> bool:
    return isinstance(variable.typical, float) and not variable.levels
