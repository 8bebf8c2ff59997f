"""A simulated consortium over some years, with scenarios of drift in its case mix or its true risks."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.scores.links.logistic import logistic
from fedscore.study.study import Study
from fedscore_simulations import sepsis
from fedscore_simulations.sepsis import SimulatedSite, true_log_odds

STUDY = Study.model_validate(
    sepsis.STUDY.model_dump(exclude_defaults=True)
    | {"site": "hospital", "date": "admitted", "outcome": dict(sepsis.STUDY.outcome) | {"window_days": 14}}
)

SITES = {
    "simulated-university": SimulatedSite(400, age=64, lactate=5.3, shift=-1.7),
    "simulated-city": SimulatedSite(300, shift=-1.5),
    "simulated-veterans": SimulatedSite(200, age=71, male=0.9, shift=-1.6),
    "simulated-district": SimulatedSite(100, age=69, lactate=4.7, male=0.5, shift=-1.3),
}
"""Their patients a month."""


@dataclass(frozen=True)
class Drift:
    """A change in the true log odds, or in the patients' age."""

    log_odds: Callable[[pd.DataFrame], Floats | float] = lambda table: 0.0
    """What is added to each patient's."""
    years_older: float = 0


def _smoking(table: pd.DataFrame) -> Floats:
    return table["smoking"].map({"never": 0.7, "ever": -0.3, "current": -1.5}).to_numpy(float)


DRIFTS = {
    "none": Drift(),
    "case mix": Drift(years_older=6),
    "event rate": Drift(lambda table: np.log(2.5)),
    "one site": Drift(lambda table: np.log(4) * (table["hospital"] == "simulated-city").to_numpy()),
    "association": Drift(_smoking),
    "new risk factor": Drift(lambda table: 2.5 * (table["weekend"] == "yes").to_numpy()),
}


def draw_months(drifts: list[Drift], generator: np.random.Generator) -> pd.DataFrame:
    """A month of patients under each of `drifts`, from January 2018. The column `truth` holds their log odds."""
    tables = []
    for month, drift in zip(pd.period_range("2018-01", periods=len(drifts), freq="M"), drifts, strict=True):
        for name, site in SITES.items():
            table = (
                replace(site, age=site.age + drift.years_older).draw(generator).assign(hospital=name, month=str(month))
            )
            table["admitted"] = month.start_time + pd.to_timedelta(
                generator.integers(month.days_in_month, size=len(table)), "D"
            )
            table["truth"] = true_log_odds(table) + site.shift + drift.log_odds(table)
            table["death"] = (generator.random(len(table)) < logistic(table["truth"].to_numpy())).astype(int)
            tables.append(table)
    return pd.concat(tables, ignore_index=True)
