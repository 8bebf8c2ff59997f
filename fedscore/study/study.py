"""The study file."""

import re
import tomllib
from pathlib import Path
from typing import Any, Literal, Self

import tomlkit
from pydantic import Field, ValidationInfo, field_validator, model_validator

from fedscore.errors import InputError
from fedscore.records import Record, explained, suggestion
from fedscore.storage import write_files
from fedscore.study.layout import Layout, Measurements
from fedscore.study.limits import MOST_COLUMNS, MOST_TOML_BYTES
from fedscore.study.monitoring import Monitoring
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor, check_labels
from fedscore.study.privacy import Privacy
from fedscore.study.search import Search
from fedscore.study.spelling import listed, repeated
from fedscore.study.time_units import spelt_unit, unknown_unit
from fedscore.study.toml_limits import check_nesting
from fedscore.study.weight_bounds import MaxWeight, control_weight

CODE_KEYS = ("event", "non_event", "competing", "levels", "missing")

_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,14}")
"""Up to 15 digits, which a float holds exactly."""


class Study(Record):
    """What the sites agree to before any of them answers a query. Its attributes are the study file's keys and tables.

    Attributes
    ----------
    name : str
        The study's name.
    site, patient, date : str or None
        The columns that hold each row's site, patient id and date.
    weight : str or None
        The column that holds each row's sampling weight.
    max_weight : float, record or None
        The most that a weight counts for, or for a yes/no outcome the most with the `event` and for a `non_event`. A
        private study with weights needs it.
    outcome : Declaration
        The outcome's kind, column and codes.
    predictors : dict of str to Predictor
        The candidate predictors.
    table, measurements : record
        How the patients' table, and any repeated measurements, are read.
    search, monitoring : record
        The settings of the search, and of a deployed score's monitoring.
    subgroups : dict
        The predictors by which performance is reported, each with its cuts.
    privacy : record or None
        Its guarantee of differential privacy, or that it is exact.

    Examples
    --------
    With `study` from the example of `fedscore.load_study`:

    >>> study.outcome.column, study.predictors["age"].unit
    ('death', 'years')
    """

    format: Literal[1] = 1
    name: str = Field(min_length=1)
    site: str | None = None
    patient: str | None = None
    date: str | None = None
    weight: str | None = None
    max_weight: MaxWeight | None = None
    table: Layout = Layout()
    measurements: Measurements | None = None
    outcome: Declaration
    predictors: dict[str, Predictor] = Field(min_length=1, max_length=MOST_COLUMNS)
    search: Search = Search()
    monitoring: Monitoring = Monitoring()
    subgroups: dict[str, tuple[float, ...]] = {}  # noqa: RUF012
    privacy: Privacy | None = None

    @property
    def is_private(self) -> bool:
        """Whether its totals are noised. A study that is proposed to hospitals says so, unless it is exact."""
        return self.privacy is not None and not self.privacy.exact

    @property
    def roles(self) -> list[str]:
        """The columns that are something other than predictors."""
        named = (self.site, self.patient, self.date, self.weight, self.outcome.column, self.outcome.time)
        # Follow-up often counts from the date by which patients are monitored.
        origin = self.outcome.origin if self.outcome.origin != self.date else None
        return [name for name in (*named, self.outcome.entry, origin) if name is not None]

    @property
    def columns(self) -> list[str]:
        """Every column that the study names in the patients' table."""
        index = [self.measurements.index] if self.measurements else []
        return list(dict.fromkeys([*self.roles, *index, *self.inputs]))

    @property
    def inputs(self) -> dict[str, Predictor]:
        """The predictors, and what they are derived from."""
        return self.predictors | {name: each for one in self.predictors.values() for name, each in one.sources.items()}

    @property
    def measures(self) -> list[str]:
        """The variables that are taken from repeated measurements."""
        return [each.measure for each in self.inputs.values() if each.measure]

    def _check_weight(self) -> None:
        """Refuse sampling weights that the study's other settings cannot honour."""
        if self.max_weight and not self.weight:
            raise ValueError("`max_weight` has no effect without `weight`")
        if self.weight and self.is_private and not self.max_weight:
            raise ValueError(
                "a private study with sampling weights needs `max_weight`, which bounds a patient's part in a sum: "
                "give the largest weight that the sampling design allows, or for cases and controls one each, as in "
                "`max_weight = { event = 1, non_event = 50 }`"
            )
        if control_weight(self.max_weight) and self.outcome.kind != "binary":
            raise ValueError(f"`max_weight` is one number for a {self.outcome.kind} outcome")
        if self.weight and "weighted_squared_error" in self.search.objectives:
            raise ValueError("the objective 'weighted_squared_error' has weights of its own, and cannot take `weight`")

    @field_validator("predictors")
    @classmethod
    def _complete(cls, predictors: dict[str, Predictor], info: ValidationInfo) -> dict[str, Predictor]:
        # A score keeps its predictors and not the study, so each must hold all that it takes to read a cell.
        shared = info.data.get("table", Layout()).missing
        return {name: _completed(name, predictors, shared) for name in predictors}

    @model_validator(mode="after")
    def _check(self) -> Self:
        roles = repeated(self.roles) + [name for name in self.inputs if name in self.roles]
        if roles:
            raise ValueError(
                f"{listed(roles)} has two roles; a column is only one of site, patient, date, weight, outcome, time, "
                "entry, predictor"
            )
        self._check_weight()
        if not all(name.strip() for name in self.columns):
            raise ValueError("a column's name is empty")
        if self.measures and not (self.measurements and self.patient):
            raise ValueError("a predictor with a `measure` needs `patient` and a [measurements] table")
        check_labels(self.predictors)
        self.search.check(self.predictors, self.outcome.kind)
        for name, cuts in self.subgroups.items():
            if name not in self.predictors:
                raise ValueError(f"subgroups: {name!r} is not a predictor{suggestion(name, list(self.predictors))}")
            if (cuts and self.predictors[name].levels) or list(cuts) != sorted(set(cuts)):
                raise ValueError(f"subgroups: {name!r} takes rising cuts if it is a number, and [] if a category")
        return self


def _completed(name: str, predictors: dict[str, Predictor], missing: tuple[str, ...]) -> Predictor:
    predictor = predictors[name].with_missing(missing)
    if not predictor.formula:
        return predictor
    sources = {key: predictor.inputs.get(key, predictors.get(key, each)) for key, each in predictor.sources.items()}
    if derived := [key for key in sources if key in predictors and predictors[key].formula]:
        raise ValueError(f"the formula of {name!r} names {listed(derived)}, which is derived; write that formula out")
    sources = {key: source.with_missing(missing) for key, source in sources.items()}
    predictor = predictor.model_copy(
        update={"inputs": {key: each for key, each in sources.items() if each != Predictor()}}
    )
    predictor.program()
    return predictor


def read_toml(path: str | Path) -> dict[str, Any]:
    """A TOML file's contents. Windows editors put a byte-order mark before them."""
    if (size := Path(path).stat().st_size) > MOST_TOML_BYTES:
        raise ValueError(f"{size:,} bytes, but the limit for a TOML file is {MOST_TOML_BYTES:,}")
    text = Path(path).read_text(encoding="utf-8-sig")
    check_nesting(text)
    return tomllib.loads(text)


def load_study(source: str | Path | Study) -> Study:
    """Read and check a study file.

    Parameters
    ----------
    source : str, Path or Study
        The TOML file. A study is checked and given back.

    Returns
    -------
    Study
        The study, for `develop` or `validate`.

    Examples
    --------
    >>> from pathlib import Path
    >>> import fedscore
    >>> _ = Path("study.toml").write_text('''
    ... name = "sepsis"
    ... outcome = { kind = "binary", column = "death", event = 1, non_event = 0 }
    ... predictors = { age = { unit = "years" }, sex = { levels = ["female", "male"] } }
    ... ''')
    >>> study = fedscore.load_study("study.toml")
    >>> list(study.predictors)
    ['age', 'sex']
    """
    with explained(source.name if isinstance(source, Study) else source):
        study = source if isinstance(source, Study) else Study.model_validate(read_toml(source))
        # The record itself takes any text, so that a proposal or a result that holds one can always be opened.
        if study.outcome.time and study.outcome.unit and not spelt_unit(study.outcome.unit):
            raise ValueError(f"outcome: {unknown_unit(study.outcome.unit)}")
    return study


def with_privacy(study: Study, epsilon: float | None, delta: float | None = None) -> Study:
    """The study with the ε and δ of a command or a call, which go before its own `[privacy]`. None changes nothing."""
    given = {key: value for key, value in {"epsilon": epsilon, "delta": delta}.items() if value is not None}
    if not given:
        return study
    if epsilon is None and not study.is_private:
        raise InputError("`delta` has no effect without `epsilon`")
    own = dict(study.privacy) if study.privacy and study.is_private else {}
    with explained("options"):
        study = study.model_copy(update={"privacy": Privacy.model_validate(own | given)})
    with explained(study.name):
        study._check_weight()
    return study


def save_study(study: Study, path: str | Path) -> None:
    """Write a study file."""
    write_files({Path(path): study_text(study)})


def study_text(study: Study) -> str:
    """The study as TOML, a line a predictor."""
    entries: dict[str, Any] = {"format": study.format} | study.model_dump(mode="json", exclude_defaults=True)
    if study.monitoring.gives_patience:
        entries.setdefault("monitoring", {})["patience_days"] = study.monitoring.patience_days
    sections = {title: section for title, section in entries.items() if isinstance(section, dict)}
    lines = [tomlkit.dumps({key: value for key, value in entries.items() if key not in sections})]
    for title, section in sections.items():
        # Each line is written by itself, since tomlkit takes quadratic time over a table of thousands of predictors.
        lines += [f"\n[{title}]\n", *(tomlkit.dumps({key: _toml_value(key, value)}) for key, value in section.items())]
    return "".join(lines)


def _toml_value(key: str, value: object) -> object:
    """A value as a person would type it: a table on one line, and whole numbers and codes without quotes or `.0`."""
    if isinstance(value, dict):
        table = tomlkit.inline_table()
        table.update({name: _toml_value(name, item) for name, item in value.items()})
        return table
    if isinstance(value, list) and key in CODE_KEYS:
        codes = [int(code) if _WHOLE_NUMBER.fullmatch(str(code)) else code for code in value]
        return codes[0] if len(codes) == 1 and key.endswith("event") else codes
    if isinstance(value, list):
        return [_toml_value("", item) for item in value]
    return int(value) if isinstance(value, float) and _WHOLE_NUMBER.fullmatch(str(value).removesuffix(".0")) else value
