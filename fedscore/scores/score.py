"""A score: `intercept + scale × Σ weight × term`, through a link."""

import html
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import model_validator

from fedscore.arrays import Columns, Floats, Integers
from fedscore.records import Record
from fedscore.scores.links import AnyLink, Logistic
from fedscore.storage import write_files
from fedscore.study.grid import Variable
from fedscore.study.search import Form
from fedscore.terms import Program, Term, TermField

if TYPE_CHECKING:
    import pandas as pd

Z95 = 1.959963984540054
"""Standard errors on each side of a 95% interval."""


class Weighted(Record):
    """A term with its weight. On a card it is a row with its points."""

    term: TermField
    weight: float
    error: float | None = None
    """The weight's standard error."""


class Uncertainty(Record):
    """The sampling error of a score's calibration line, taking its terms and their proportions as given."""

    centre: float
    """The linear predictor at which the error is least."""
    at_centre: float
    of_slope: float


class Score(Record):
    """A card, a formula or an ordinary regression, with everything that is needed to use it."""

    format: Literal[1] = 1
    name: str = "score"
    outcome: str
    form: Form
    link: AnyLink = Logistic()
    intercept: float = 0.0
    intercept_error: float | None = None
    scale: float = 1.0
    terms: tuple[Weighted, ...] = ()
    predictors: dict[str, Variable] = {}  # noqa: RUF012
    uncertainty: Uncertainty | None = None
    patient: str | None = None
    """A column of ids to repeat beside predictions."""

    @model_validator(mode="after")
    def _uses_its_predictors(self) -> Self:
        Program.of((each.term for each in self.terms), self.predictors)
        return self

    @property
    def size(self) -> int:
        """A card's rows that carry points; the nodes of a formula or a regression as it is printed."""
        if self.form == "card":
            return sum(each.weight != 0 for each in self.terms)
        return 1 + sum(nodes(each.term) for each in self.terms)

    @property
    def variables(self) -> list[str]:
        """The predictors that the score asks for."""
        used = {name for each in self.terms for name in each.term.variables}
        return [name for name in self.predictors if name in used]

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term for these rows: on a card, the total points."""
        totals: Floats = Scores([self]).totals(columns, rows)[0]
        return totals

    def linear_predictor(self, totals: Floats) -> Floats:
        """What the link is applied to."""
        return self.intercept + self.scale * totals

    def interval(self, totals: Floats) -> tuple[Floats, Floats] | None:
        """The 95% confidence interval of the prediction at these totals, if the score records its uncertainty."""
        if self.uncertainty is None:
            return None
        eta, known = self.linear_predictor(totals), self.uncertainty
        reach = Z95 * np.hypot(known.at_centre, known.of_slope * (eta - known.centre))
        return self.link.predict(eta - reach), self.link.predict(eta + reach)

    def predict(self, patients: "pd.DataFrame | str | Path") -> Floats:
        """Each patient's risk, or predicted value. Columns are matched by name."""
        return self.tabulate(patients)[self.link.quantity].to_numpy()

    def tabulate(self, patients: "pd.DataFrame | str | Path") -> "pd.DataFrame":
        """A row a patient, with the prediction and, for a card, the points."""
        from fedscore.scores.prediction import tabulate

        return tabulate(self, patients).frame

    def save(self, path: str | Path) -> None:
        """Write the score file."""
        write_files({Path(path): self.to_json()})

    def __str__(self) -> str:
        from fedscore.scores.text import score_text

        return score_text(self)

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def nodes(term: Term) -> int:
    """What a term adds to a formula's size, with its sign and weight. The weight takes the place of the 1 in `1/x`."""
    return term.size + (1 if is_reciprocal(term) else 3)


def is_reciprocal(term: Term) -> bool:
    """Whether the term has the shape `1/x`."""
    return term.op == "/" and term.args[0] == "1"


class Scores:
    """Several scores computed in one pass, so that a term that they share is computed once."""

    def __init__(self, scores: Sequence[Score]) -> None:
        self._scores = scores

    @cached_property
    def _plan(self) -> tuple[Program, Floats]:
        places: dict[object, int] = {}
        terms: list[tuple[Term, dict[str, Variable]]] = []
        entries = []
        for line, score in enumerate(self._scores):
            held = {name: (each.typical, each.fitted) for name, each in score.predictors.items()}
            for each in score.terms:
                if each.weight:
                    key = (each.term, *(held[name] for name in sorted(each.term.variables)))
                    if key not in places:
                        places[key] = len(terms)
                        terms.append((each.term, score.predictors))
                    entries.append((line, places[key], each.weight))
        weights = np.zeros((len(self._scores), len(terms)))
        for line, place, weight in entries:
            weights[line, place] += weight
        return Program(terms), weights

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term, a line a score."""
        program, weights = self._plan
        totals = np.empty((len(weights), len(rows)))
        with np.errstate(invalid="ignore", over="ignore"):
            for span, block in program.blocks(columns, rows):
                totals[:, span] = weights @ block
        return totals

    def linear_predictors(self, columns: Columns, rows: Integers) -> Floats:
        """What each score's link is applied to, a line a score."""
        values = self.totals(columns, rows)
        for line, score in enumerate(self._scores):
            values[line] = score.linear_predictor(values[line])
        return values
