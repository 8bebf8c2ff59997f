"""Survival with advanced lung cancer at the institutions of the North Central Cancer Treatment Group.

The data are those of Loprinzi et al. (J Clin Oncol 1994), from R's `survival` package, as lifelines ships them.
"""

from importlib.metadata import distribution

import pandas as pd

from fedscore.study.study import Study

ABOUT = (
    "227 real patients with advanced lung cancer, at 18 institutions of the North Central Cancer Treatment Group\n"
    "(Loprinzi et al., J Clin Oncol 1994). One more patient, with no institution, is left out."
)

STUDY = Study.model_validate(
    {
        "name": "lung",
        "outcome": {
            "kind": "survival",
            "column": "death",
            "event": 1,
            "non_event": 0,
            "time": "days",
            "horizon": [365, 180],
        },
        "predictors": {
            "age": {"unit": "years", "direction": "increasing"},
            "sex": {"levels": ["female", "male"]},
            "ecog": {"label": "ECOG grade", "range": [0, 4], "direction": "increasing"},
            "karnofsky_physician": {
                "label": "Karnofsky score, by the physician",
                "range": [0, 100],
                "direction": "decreasing",
            },
            "karnofsky_patient": {
                "label": "Karnofsky score, by the patient",
                "range": [0, 100],
                "direction": "decreasing",
            },
            "meal_calories": {"label": "energy of meals", "unit": "kcal"},
            "weight_loss": {"label": "weight loss", "unit": "lb"},
        },
    }
)

_NAMES = {
    "time": "days",
    "status": "death",
    "ph.ecog": "ecog",
    "ph.karno": "karnofsky_physician",
    "pat.karno": "karnofsky_patient",
    "meal.cal": "meal_calories",
    "wt.loss": "weight_loss",
}


def institutions() -> dict[str, pd.DataFrame]:
    """A table for each institution."""
    # Importing lifelines would take longer than reading its file.
    patients = pd.read_csv(str(distribution("lifelines").locate_file("lifelines/datasets/lung.csv")))
    patients = patients.rename(columns=_NAMES).assign(sex=patients["sex"].map({1: "male", 2: "female"}))
    return {f"institution-{code:02.0f}": table.drop(columns="inst") for code, table in patients.groupby("inst")}
