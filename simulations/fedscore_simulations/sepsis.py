"""Simulated patients with a known truth, after Zhang, Zhang and Khanal (Ann Transl Med 2017)."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.scores.links import Logistic
from fedscore.study.study import Study

STUDY = Study.model_validate(
    {
        "name": "simulated consortium",
        "outcome": {"kind": "binary", "column": "death", "event": 1, "non_event": 0},
        "predictors": {
            "age": {"unit": "years", "range": [16, 120], "direction": "increasing"},
            "lactate": {"unit": "mmol/L", "range": [0, 30]},
            "smoking": {"levels": ["never", "ever", "current"]},
            "sex": {"levels": ["female", "male"]},
            "sodium": {"unit": "mmol/L"},
            "height": {"unit": "cm"},
            "weekend": {"levels": ["no", "yes"]},
        },
    }
)
"""Sodium, height and weekend admission have no bearing on the outcome."""


@dataclass(frozen=True)
class SimulatedSite:
    """A site's size, case mix and baseline risk. The defaults are the published cohort."""

    patients: int = 1500
    age: float = 67
    lactate: float = 5
    male: float = 0.6
    shift: float = 0
    """Added to every patient's log odds."""
    gaps: float = 0
    """The share of lactate and of sodium values that are missing."""

    def draw(self, generator: np.random.Generator) -> pd.DataFrame:
        """A table of its patients."""
        count = self.patients
        table = pd.DataFrame(
            {
                "age": generator.normal(self.age, 10, count).round().clip(18, 110).astype(int),
                "lactate": generator.normal(self.lactate, 1.1, count).round(1).clip(0.3),
                "smoking": generator.choice(["never", "ever", "current"], count, p=[0.5, 0.3, 0.2]),
                "sex": np.where(generator.random(count) < self.male, "male", "female"),
                "sodium": generator.normal(139, 4, count).round(),
                "height": generator.normal(170, 9, count).round().astype(int),
                "weekend": generator.choice(["no", "yes"], count, p=[5 / 7, 2 / 7]),
            }
        )
        table["death"] = (generator.random(count) < Logistic().predict(true_log_odds(table) + self.shift)).astype(int)
        for name in ("lactate", "sodium"):
            table[name] = table[name].mask(generator.random(count) < self.gaps)
        return table


HOSPITALS = {
    "simulated-university": SimulatedSite(1500, age=64, lactate=5.3, shift=-0.3, gaps=0.02),
    "simulated-city": SimulatedSite(1000, gaps=0.05),
    "simulated-veterans": SimulatedSite(600, age=71, male=0.9, shift=-0.1, gaps=0.05),
    "simulated-district": SimulatedSite(350, age=69, lactate=4.7, male=0.5, shift=0.3, gaps=0.1),
    "simulated-rural": SimulatedSite(150, age=70, lactate=4.5, shift=0.5, gaps=0.25),
}


def true_log_odds(table: pd.DataFrame) -> Floats:
    """The log odds of death that the patients were drawn with."""
    age, lactate = table["age"].to_numpy(float), table["lactate"].to_numpy(float)
    smoking = table["smoking"].map({"never": 0, "ever": 1.5, "current": 3.2}).to_numpy(float)
    male = (table["sex"] == "male").to_numpy(float)
    return np.asarray(-10.86 + smoking + 1.5 * male - 0.2 * age + 0.003 * age**2 + 3 * lactate - 0.25 * lactate**2)
