"""The base class of the links."""

from abc import abstractmethod
from typing import ClassVar, Self, TypeAlias

from fedscore.arrays import Floats
from fedscore.records import Record
from fedscore.study.outcome import Declaration
from fedscore.terms import Term
from fedscore.terms.grammar import significant

Ends: TypeAlias = tuple[Floats, Floats]
"""The lower and the upper ends of some intervals."""

LARGEST_EXPONENT = 700
"""The exponential of anything much larger overflows."""


class Link(Record):
    """A link: the last step of a score, from its linear predictor to a risk or a prediction."""

    quantity: ClassVar[str] = "risk"
    additive: ClassVar[bool] = False
    """Whether a card's points are in the outcome's own units, so that they need no table."""

    from_regression: ClassVar[bool] = True
    """Whether x is a regression's linear predictor, with an intercept to fit, and not a bare total."""
    predicts: ClassVar[bool] = True
    """Whether it gives more than points, and so has a calibration."""
    needs_competing: ClassVar[bool] = False
    """Whether a risk rests also on a second linear predictor, that of the competing events."""
    has_scatter: ClassVar[bool] = False
    """Whether it holds the `scatter` of outcomes around predictions, for prediction intervals."""
    interval_name: ClassVar[str] = "95% interval"

    scale_name: ClassVar[str | None] = None
    """The scale on which a measurement is fitted, in words, unless that is its own."""

    kind: str

    @property
    def offset(self) -> float:
        """What is added to x to give the log odds, log cumulative hazard or value that is monitored."""
        return 0.0

    def on_scale(self, values: Floats) -> Floats:
        """Outcomes as a likelihood takes them: a measurement, on the scale of the linear predictor."""
        return values

    def off_scale(self, eta: Floats) -> Floats:
        """The inverse of `on_scale`."""
        return eta

    def within_range(self, eta: Floats) -> Floats:
        """The linear predictor as far as it counts: where predictions are held to a range, it is held too."""
        return eta

    @abstractmethod
    def predict(self, eta: Floats) -> Floats:
        """What the score predicts for these values of its linear predictor."""

    @abstractmethod
    def equation(self) -> str:
        """How `predict` is computed from x, the linear predictor."""

    @abstractmethod
    def terms(self) -> dict[str, Term]:
        """`columns` as terms in x, finite for any finite x."""

    def columns(self, eta: Floats) -> dict[str, Floats]:
        """Everything that is predicted, by the name of its column."""
        return {self.quantity: self.predict(eta)}

    def patient_interval(self, eta: Floats, confidence: Ends | None) -> Ends | None:
        """The interval to show for one patient, given the prediction's confidence interval. For a risk it is that."""
        return confidence

    def updated(self, shift: float, errors: float) -> Self:
        """The link once predictions have moved by `shift`, and patients lie `errors` times as far from them."""
        return self

    def shifted(self, shifts: Floats) -> Self:
        """The link, with so much added to x for each of its `columns`. The first shift is 0."""
        return self

    def fitted_to(self, eta: Floats, outcomes: Floats, weights: Floats | None) -> Self:
        """The link, with whatever it says of single patients made right for these, who may have sampling weights."""
        return self

    def title(self, outcome: str, event: str | None = None) -> str:
        """What is predicted, in words. `event` states the predicted class, if the outcome's name does not."""
        return f"Probability that {event}" if event else f"Risk of {outcome}"

    def heading(self, column: str) -> str:
        """One of the `columns` as a reader sees it."""
        return column.replace("_", " ")

    def shown(self, value: float) -> str:
        """A prediction as a reader sees it."""
        return "<0.1%" if value < 0.0005 else ">99.9%" if value >= 0.9995 else f"{value:.1%}"

    def step(self, scale: float) -> float:
        """The nearest worth that one point of a card may have."""
        return significant(scale, 3)

    def declaring(self, declared: Declaration) -> Declaration:
        """A study's outcome, declared so that it is measured as this link predicts it."""
        return declared
