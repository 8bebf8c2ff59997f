"""The experiment file."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias, get_args

from pydantic import Field, PositiveInt, model_validator

from fedscore.records import Record, explained
from fedscore.study.study import read_toml

Approach: TypeAlias = Literal["federated", "own", "pooled", "alone", "averaged"]
Share: TypeAlias = Annotated[float, Field(ge=0, le=1)]
StandardDeviation: TypeAlias = Annotated[float, Field(ge=0, le=5)]


class Data(Record):
    """A real table, and which of its patients are kept for testing."""

    table: Path
    study: Path
    test_share: float = Field(0.3, gt=0, lt=1)
    test_column: str | None = None
    """A column that reads "test" for the test patients, in the place of a share drawn at random."""


class Truth(Record):
    """Simulated patients, whose true risks are known."""

    patients: int = Field(3000, ge=100)
    test_patients: int = Field(30_000, ge=100)
    baseline_spread: StandardDeviation = 0
    """The standard deviation of what a site adds to its patients' log odds."""
    effect_spread: StandardDeviation = 0
    """The standard deviation of what a site adds to each true predictor's log odds ratio, per SD of the predictor."""
    drift: Literal["none", "case mix", "event rate", "association", "new risk factor"] = "none"
    """What has changed by the time that the test patients come."""


class Sites(Record):
    """How the patients are dealt to sites. With neither `count` nor `sizes`, the study's site column decides."""

    count: int | None = Field(None, ge=1, le=1000)
    size_ratio: float = Field(1, ge=1)
    """The largest of `count` sites over the smallest."""
    sizes: tuple[PositiveInt, ...] = ()
    """The sites' sizes, in proportion."""
    outcome_skew: Share = 0
    case_mix: str | None = None
    case_mix_skew: Share = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sizes and (self.count or self.size_ratio > 1):
            raise ValueError("`sizes` takes the place of `count` and `size_ratio`")
        if not self.dealt and (self.size_ratio > 1 or self.outcome_skew or self.case_mix):
            raise ValueError("skewed sites need a `count` or `sizes`")
        if self.case_mix_skew and not self.case_mix:
            raise ValueError("`case_mix_skew` needs `case_mix`, the predictor in which the sites differ")
        if self.outcome_skew**2 + self.case_mix_skew**2 > 1 + 1e-9:
            raise ValueError("the squares of `outcome_skew` and `case_mix_skew` may add up to 1 at most")
        return self

    @property
    def dealt(self) -> bool:
        """Whether the sites are made up."""
        return bool(self.count or self.sizes)


class Flaws(Record):
    """What is wrong with the sites' records."""

    gaps: float = Field(0, ge=0, le=0.5)
    """The mean share of predictors' values that go missing. A site's own share lies between 0 and twice this."""
    label_noise: Share = 0
    """The share of training patients who are given the outcome of another at their site."""


class Noise(Record):
    """The guarantee of the federated study. By default it is the study file's, or else there is no noise."""

    epsilon: float | Literal["exact"] | None = None
    delta: float | None = None


class Experiment(Record):
    """The design of an experiment: consortia to simulate, and the ways of developing a score to compare on them.

    Its parameters are the experiment file's keys, with a dict for each table.

    Parameters
    ----------
    format : int, default=1
        The version of the experiment file.
    name : str, default="experiment"
        The title of the plots.
    seeds : int, default=5
        The number of repeats.
    methods : sequence of {"federated", "own", "pooled", "alone", "averaged"}
        What to compare; by default all five.
    data : dict, optional
        A real `table` with its `study`, and its `test_share` or `test_column`. Without it, patients are simulated.
    truth : dict, optional
        The simulated patients: `patients`, `test_patients`, `baseline_spread`, `effect_spread` and `drift`.
    sites : dict, optional
        How patients are split over sites: `count`, `size_ratio`, `sizes`, `outcome_skew`, `case_mix` and
        `case_mix_skew`.
    flaws : dict, optional
        The share of values that go missing, `gaps`, and of wrong outcomes, `label_noise`.
    search : dict, optional
        Changes to the study's `[search]` table.
    privacy : dict, optional
        The federated study's `epsilon`, which may be "exact", and its `delta`.
    vary : dict, optional
        By table and key, the values that settings take in turn. Several settings move together.

    Examples
    --------
    >>> from fedscore_simulations.experiments import Experiment
    >>> experiment = Experiment(sites={"count": 5}, seeds=3, vary={"flaws": {"label_noise": [0, 0.2]}})
    >>> experiment.sites.count, experiment.methods
    (5, ('federated', 'own', 'pooled', 'alone', 'averaged'))
    """

    format: Literal[1] = 1
    name: str = "experiment"
    seeds: int = Field(5, ge=1)
    methods: tuple[Approach, ...] = Field(get_args(Approach), min_length=1)
    data: Data | None = None
    truth: Truth = Truth()
    sites: Sites = Sites()
    flaws: Flaws = Flaws()
    search: dict[str, Any] = {}  # noqa: RUF012
    privacy: Noise = Noise()
    vary: dict[str, dict[str, tuple[int | float | str, ...]]] = {}  # noqa: RUF012

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.data and self.truth != Truth():
            raise ValueError("[truth] describes simulated patients, so it cannot go with [data]")
        if not self.data and not self.sites.dealt and not {"count"} & set(self.vary.get("sites", ())):
            raise ValueError("simulated patients need a `count` or `sizes` under [sites]")
        if not self.data and self.sites.outcome_skew:
            raise ValueError("`outcome_skew` would falsify the known truth; use `baseline_spread` under [truth]")
        if others := self.vary.keys() - {"truth", "sites", "flaws", "search", "privacy"}:
            raise ValueError(f"vary: {min(others)!r} is not one of truth, sites, flaws, search and privacy")
        lists = list(self.varied.values())
        if any(not values or len(values) != len(lists[0]) for values in lists):
            raise ValueError("vary: each setting needs as many values as the others, and at least one")
        if lists and len(set(lists[0])) < len(lists[0]):
            raise ValueError("vary: the first setting names the conditions, so its values must differ")
        return self

    @property
    def varied(self) -> dict[tuple[str, str], tuple[int | float | str, ...]]:
        """The values of each setting that varies, by table and key."""
        return {(table, key): values for table, keys in self.vary.items() for key, values in keys.items()}

    def conditions(self) -> dict[str, "Experiment"]:
        """List the experiment at each step of `vary`.

        Returns
        -------
        dict of str to Experiment
            By the value of the first setting that varies; under "" if none does.

        Examples
        --------
        >>> {name: each.flaws.label_noise for name, each in experiment.conditions().items()}
        {'0': 0.0, '0.2': 0.2}
        """
        conditions = {}
        for values in zip(*self.varied.values(), strict=True):
            settings = self.model_dump(exclude={"vary"})
            for (table, key), value in zip(self.varied, values, strict=True):
                settings[table][key] = value
            with explained("vary"):
                conditions[str(values[0])] = Experiment.model_validate(settings)
        return conditions or {"": self}


def load_experiment(source: str | Path | Experiment) -> Experiment:
    """Read and check an experiment file.

    Parameters
    ----------
    source : str, Path or Experiment
        The TOML file, whose paths start from its own folder. An experiment is given back as it is.

    Returns
    -------
    Experiment
        The design.

    Examples
    --------
    >>> from pathlib import Path
    >>> from fedscore_simulations.experiments import load_experiment
    >>> _ = Path("experiment.toml").write_text("sites = { count = 4 }")
    >>> load_experiment("experiment.toml").sites.count
    4
    """
    if isinstance(source, Experiment):
        return source
    with explained(source):
        experiment = Experiment.model_validate(read_toml(source))
    if not (data := experiment.data):
        return experiment
    paths = {key: Path(source).parent / getattr(data, key) for key in ("table", "study")}
    return experiment.model_copy(update={"data": data.model_copy(update=paths)})
