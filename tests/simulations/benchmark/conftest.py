import json

import numpy as np
import pytest

from fedscore_simulations.benchmark.datasets import read_folder
from fedscore_simulations.sepsis import SimulatedSite, true_log_odds


@pytest.fixture
def data(tmp_path):
    """A folder with one simulated table, described as three tasks."""
    generator = np.random.default_rng(0)
    table = SimulatedSite(600).draw(generator)
    truth = true_log_odds(table)
    table = table.assign(fold=np.arange(600) % 5, ward=generator.choice(list("abc"), 600))
    table = table.assign(level=truth + generator.normal(size=600), days=generator.exponential(np.exp(-truth / 2)))
    table.loc[::17, "sodium"] = np.nan
    (folder := tmp_path / "data").mkdir()
    table.assign(ended=(generator.random(600) < 0.8) * 1).to_csv(folder / "table.csv", index=False)
    shared = {"file": "table.csv", "predictors": ["age", "lactate", "smoking", "sex", "sodium"], "credit": "simulated"}
    described = {
        "deaths": shared | {"task": "binary", "outcome": "death", "site": "ward"},
        "levels": shared | {"task": "regression", "outcome": "level"},
        "times": shared | {"task": "survival", "time": "days", "event": "ended"},
    }
    (folder / "datasets.json").write_text(json.dumps(described))
    return folder


@pytest.fixture
def datasets(data):
    return read_folder(data)
