"""The known queries. A site answers no other."""

from typing import Any

from fedscore.queries.census import Census
from fedscore.queries.derivatives import Derivatives, Recalibration
from fedscore.queries.objectives import Classification, Distillation
from fedscore.queries.predictions import Anchoring, Measurement, Spreading
from fedscore.queries.proportionality import Proportionality
from fedscore.queries.proposals import Evolve
from fedscore.queries.query import Query
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.queries.tables import Redundancy, Relevance

QUERIES: dict[str, type[Query[Any]]] = {
    "census": Census,
    "bin screen": BinScreen,
    "term screen": TermScreen,
    "evolve": Evolve,
    "derivatives": Derivatives,
    "recalibration": Recalibration,
    "anchoring": Anchoring,
    "spreading": Spreading,
    "measurement": Measurement,
    "proportionality": Proportionality,
    "relevance": Relevance,
    "redundancy": Redundancy,
    "classification": Classification,
    "distillation": Distillation,
}
