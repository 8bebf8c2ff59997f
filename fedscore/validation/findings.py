"""What `validation.json` holds. Every count in it is noised, or passes the small-cell rule with every difference."""

from typing import Any, Literal, TypeAlias

from pydantic import SerializerFunctionWrapHandler, model_serializer

from fedscore.outcomes.sample_size import SampleSize
from fedscore.records import Record
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.printing.text import counted
from fedscore.study.study import Study
from fedscore.validation.proportional_hazards import ProportionalHazards
from fedscore.validation.text import comparison_text, performance_table

VALIDATION_FILE = "validation.json"

_BY_ROW = " The study names no patient id, so a patient with several rows is protected less."

Curve: TypeAlias = tuple[tuple[float, float], ...]


class Group(Record):
    """Some patients: how they fared, and what the score said of them on average."""

    label: str
    patients: int
    events: int | None = None
    observed: Estimate
    predicted: float | None = None
    interval: tuple[float, float] | None = None
    """Of the prediction."""


class Threshold(Record):
    """What follows from acting on everyone whose risk, or total, reaches a threshold."""

    label: str
    risk: float | None = None
    flagged: float
    sensitivity: Estimate
    specificity: Estimate
    positive_predictive_value: Estimate
    negative_predictive_value: Estimate
    f1: float


class Calibration(Record):
    """Predictions set against outcomes."""

    groups: tuple[Group, ...] = ()
    curve: Curve = ()
    """The smoothed outcome against the prediction."""
    thresholds: tuple[Threshold, ...] = ()
    net_benefit: Curve = ()
    risk: float | None = None
    """In a private study, the risk among the patients of `net_benefit`."""


class NetBenefit(Record):
    """The net benefit, for each patient, of treating those whose risk reaches a threshold that the study names."""

    threshold: float
    score: Estimate = Estimate()
    treat_all: Estimate = Estimate()
    over_treat_all: Estimate = Estimate()
    rival: Estimate | None = None
    over_rival: Estimate | None = None


class Summary(Record):
    """One predictor in one column of Table 1. What the small-cell rule withholds is None."""

    mean: float | None = None
    sd: float | None = None
    quartiles: tuple[float, float, float] | None = None
    """In a private study they stand for the mean and the standard deviation, since its tails are hidden."""
    shares: tuple[float | None, ...] = ()
    """Of each of the levels, among the patients who have a value."""
    missing: float | None = None
    """The share with no value, from a count that is rounded to tens."""


class Characteristic(Record):
    """One predictor in Table 1."""

    name: str
    levels: tuple[str, ...] = ()
    """A category's; or, in a private study, a number's bands."""
    columns: tuple[Summary, ...]


class TableOne(Record):
    """The patients' characteristics."""

    columns: tuple[str, ...]
    patients: tuple[int, ...]
    rows: tuple[Characteristic, ...]
    noise: float | None = None
    """In a private study, about the standard deviation of the noise in a share of the smallest column."""


class Stratum(Record):
    """The figures of one site, slot of sites or subgroup."""

    label: str
    patients: int
    events: int | None = None
    figures: dict[str, Estimate]


class Pooling(Record):
    """One figure, pooled over sites with random effects."""

    mean: Estimate
    new_site: tuple[float, float] | None = None
    """The 95% prediction interval."""
    tau: float
    """The standard deviation between sites, on the scale of the pooling."""
    i_squared: float


class Forest(Record):
    """How the score does at each site."""

    sites: tuple[Stratum, ...]
    pooled: dict[str, Pooling]


class SiteCohort(Record):
    """One site's patients, or those of a slot of sites."""

    sites: tuple[str, ...]
    group: Group
    missing: dict[str, float]
    """The share of each of the score's variables, from counts that sites round to tens."""


class OwnSite(Record):
    """One site's patients, or those of a slot of sites, with the mean predictions out of fold."""

    group: Group
    """Its `predicted` is by the shared score."""
    own: float | None = None


class OwnScores(Record):
    """The hospitals' own scores beside the shared one, out of fold."""

    sites: tuple[OwnSite, ...] = ()
    shared_error: float
    """The Brier score, or the mean squared error."""
    own_error: float


class Profile(Record):
    """The outcome against one variable, unadjusted."""

    name: str
    labels: tuple[str, ...]
    observed: tuple[Estimate, ...]
    places: tuple[float, ...] = ()
    """For a number, its mean in each group."""
    curve: Curve = ()


class Incidence(Record):
    """The cumulative incidence in one band of risk."""

    label: str
    patients: int
    curve: Curve


class Redeveloped(Record):
    """One prediction, and the range that holds 95% of what other scores would predict for the same patient."""

    predicted: float
    low: float
    high: float


class Instability(Record):
    """How far a patient's prediction would move if the score were developed again on as many other patients."""

    correlation: float
    """Of the two scores' linear predictors."""
    mean_change: float
    """The mean absolute difference between their predictions."""
    patients: tuple[Redeveloped, ...]
    """At some centiles of the predictions."""
    crossing: Curve = ()
    """For each threshold of risk, the share of patients whom the two would put on different sides."""

    def text(self, of_risks: bool) -> str:
        """The instability in a sentence."""
        change = f"{100 * self.mean_change:.1f} percentage points" if of_risks else f"{self.mean_change:.2g}"
        text = "Developed again on as many other patients, the score would change a patient's "
        text += f"{'risk' if of_risks else 'prediction'} by about {change} on average"
        if self.crossing:
            text += f", and move up to {max(share for _, share in self.crossing):.0%} of patients across a threshold"
        return f"{text}."


class Benchmark(Record):
    """A rival that only a simulation can fit."""

    label: str
    size: int | None = None
    """Of a card."""
    figure: Estimate
    recommended: Estimate | None = None
    """For a rival that is measured on only some patients, the recommended score's figure on the same ones."""


class Rival(Record):
    """A second score, on the same patients."""

    name: str
    external: Performance
    """In a private development it has only pooled figures, and the differences are of those."""
    calibration: Calibration | None = None
    difference: dict[str, Estimate]
    """The first score's figures less this one's, paired by patient."""


class Guarantee(Record):
    """The differential privacy of a study."""

    epsilon: float
    delta: float
    simulated: bool
    """Whether the noise came from a seed, and so protects nobody."""

    def text(self, by_row: bool = False) -> str:
        """The guarantee in a sentence or two."""
        terms = f"ε = {self.epsilon:g}, δ = {self.delta:g}"
        if self.simulated:
            return f"The noise of differential privacy ({terms}) was simulated from a seed, and so protects nobody."
        unit, why = ("row", _BY_ROW) if by_row else ("patient", "")
        return f"All that the sites sent for this study is differentially private for each {unit} ({terms}).{why}"


def guarantee_of(study: Study, simulated: bool) -> dict[str, Any]:
    """The fields of a `Validation` that state a study's guarantee; none if it is exact."""
    if not (study.privacy and study.privacy.epsilon):
        return {}
    guarantee = Guarantee(epsilon=study.privacy.epsilon, delta=study.privacy.delta, simulated=simulated)
    return {"privacy": guarantee, "by_row": None if study.patient else True}


class Validation(Record):
    """A score's validation, as `validation.json` holds it.

    In development its metrics come from patients whom the search did not see: in folds, or held out in a private
    study. The report shows all of it; these are its main attributes.

    Attributes
    ----------
    patients, sites, rounds : int
        How many patients and sites took part, and the rounds of questions that it took.
    cross_validation : Performance or None
        The out-of-fold or held-out metrics of a development.
    leaving_sites_out : Performance or None
        The metrics with each site left out of the search in turn, if that was done.
    external : Performance or None
        The metrics of an external validation.
    rival : record or None
        The score that it was set against: its metrics under `external`, and the paired `difference` in each.
    net_benefit : tuple of records
        At each `threshold` that the study names: that of the `score` and of `treat_all`, and the differences.
    table_1, table_1_by_site : record or None
        The patients' characteristics, by outcome and by site.
    privacy : Guarantee or None
        A private study's `epsilon` and `delta`, and whether its noise was `simulated`. Its counts hold noise.
    instability : record or None
        How far a patient's prediction would move if the score were developed again on as many other patients: the
        `mean_change`, some `patients`' 95% ranges, and the share `crossing` each threshold of risk.
    horizon : float or None
        For a time to an event, the time at which risks are measured.
    weighted_by : str or None
        The column of sampling weights, if the metrics are weighted to a population.
    notes : tuple of str
        Remarks on the run, such as a predictor that was left out.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> result.validation.patients, result.validation.sites
    (569, 3)
    """

    format: Literal[1] = 1
    patients: int
    sites: int
    rounds: int
    privacy: Guarantee | None = None
    by_row: bool | None = None
    """True if a private study has no `patient` column, so that its guarantee is for each row."""
    weighted_by: str | None = None
    measured: int | None = None
    """In a private study, on how many patients the metrics were measured."""
    site_adjusted: bool | None = None
    """In a private study, whether the metrics within sites are adjusted for site. If not, they are pooled."""
    horizon: float | None = None
    short_sites: int | None = None
    """How many sites stop following their patients short of the horizon, and so have their events projected to it."""
    recommended: str | None = None
    cross_validation: Performance | None = None
    leaving_sites_out: Performance | None = None
    external: Performance | None = None
    rival: Rival | None = None
    net_benefit: tuple[NetBenefit, ...] = ()
    table_1: TableOne | None = None
    table_1_by_site: TableOne | None = None
    calibration: Calibration | None = None
    by_site: Forest | None = None
    """From leaving sites out where that was done."""
    own_scores: OwnScores | None = None
    subgroups: dict[str, tuple[Stratum, ...]] = {}  # noqa: RUF012
    by_missing: tuple[Stratum, ...] | None = None
    """For the patients who have all of the score's variables, and then the others. Empty if they cannot be shown."""
    overall: Group | None = None
    cohort: tuple[SiteCohort, ...] = ()
    mostly_missing: dict[str, tuple[str, ...]] = {}  # noqa: RUF012
    """For each of the score's variables, the sites that mostly lack it."""
    distribution: tuple[Group, ...] = ()
    incidence: tuple[Incidence, ...] = ()
    profiles: tuple[Profile, ...] = ()
    weights: dict[str, Estimate] = {}  # noqa: RUF012
    """Each term's weight in the linear predictor, refitted without rounding or shrinkage."""
    proportional_hazards: ProportionalHazards | None = None
    repeats: int = 0
    chosen: dict[str, int] = {}  # noqa: RUF012
    """In how many of the repeated searches each variable was chosen."""
    instability: Instability | None = None
    sample_size: SampleSize | None = None
    boosting: Benchmark | None = None
    alone: tuple[Benchmark, ...] = ()
    notes: tuple[str, ...] = ()

    @model_serializer(mode="wrap")
    def _with_privacy(self, serialise: SerializerFunctionWrapHandler) -> dict[str, Any]:
        # A reader of the file is told that a study was exact, and need not infer it from a missing key.
        fields: dict[str, Any] = serialise(self)
        return {"privacy": None, **fields} if self.privacy is None else fields

    @property
    def performance(self) -> Performance | None:
        """The figures to lead with."""
        return self.external or self.cross_validation

    @property
    def basis(self) -> str:
        """Whom the figures rest on, such as "920 patients at 4 sites"."""
        weighted = f" (weighted by {self.weighted_by})" if self.weighted_by else ""
        return f"{self.about}{counted(self.patients, 'patient')} at {counted(self.sites, 'site')}{weighted}"

    @property
    def about(self) -> str:
        """What stands before a count: a word where counts are noised."""
        return "about " if self.privacy else ""

    @property
    def within_sites(self) -> str:
        """How the leading figures keep sites apart, in words; empty if they do not, or there is only one."""
        if self.privacy:
            return "adjusted for site" if self.site_adjusted else ""
        return "within sites" if self.sites > 1 else ""

    @property
    def guarantee(self) -> str:
        """The guarantee in words; empty for an exact study."""
        return self.privacy.text(bool(self.by_row)) if self.privacy else ""

    @property
    def on_privacy(self) -> list[str]:
        """A paragraph on the guarantee and its noise; none for an exact study."""
        noised = "Every count holds noise, and the intervals allow for it."
        noised += " A patient counts as their weight over `max_weight`." * bool(self.weighted_by)
        return [f"{self.guarantee} {noised}"] if self.privacy else []

    def table(self, performance: Performance) -> str:
        """Lay out the main figures as plain text, under the headings that suit this validation.

        Parameters
        ----------
        performance : Performance
            Its own metrics, or those of a second score on the same patients.

        Returns
        -------
        str
            The table.

        Examples
        --------
        >>> "AUC" in result.validation.table(result.validation.cross_validation)
        True
        """
        return performance_table(performance, self.within_sites)

    def __str__(self) -> str:
        figures = (
            [self.table(self.performance), *comparison_text(self, "the score" if self.external else "the new score")]
            if self.performance
            else []
        )
        return "\n\n".join([self.basis, *figures, *filter(None, [self.projection]), *self.on_privacy, *self.notes])

    @property
    def projection(self) -> str:
        """How follow-up that stops short of the horizon was treated; empty if there is none."""
        short, sites = self.short_sites, self.sites
        if not short:
            return ""
        where = f" at {short} of the {sites} sites" * (sites > 1)
        return (
            f"Follow-up{where} stops short of the horizon. Observed risks there are projected from the events that "
            "were seen, as if the hazard went on to change with time as it does in the patients followed for longer. "
            "A site with fewer than five events, and under 5% of the hazard seen, is left out."
        )
