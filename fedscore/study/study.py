"""The study file."""

from fedscore.records import Record
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.search import Search


class Study(Record):
    """What the sites agree to before any of them answers a query."""

    name: str
    site: str | None = None
    patient: str | None = None
    date: str | None = None
    outcome: Declaration
    predictors: dict[str, Predictor]
    search: Search = Search()
