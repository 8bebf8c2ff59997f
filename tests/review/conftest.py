import shutil

import numpy as np
import pytest

from fedscore.study.search import Search
from fedscore_simulations.development import develop
from fedscore_simulations.sepsis import STUDY, SimulatedSite

AWKWARD = {"sodium": "Na <b>(mmol/L)</b>"}


@pytest.fixture(scope="session")
def developed(tmp_path_factory):
    """A result folder, with its tables."""
    folder, generator = tmp_path_factory.mktemp("result"), np.random.default_rng(3)
    predictors = {AWKWARD.get(name, name): each for name, each in STUDY.predictors.items()}
    study = STUDY.model_copy(update={"predictors": predictors, "search": Search(forms=["card"], max_terms=6)})
    (folder / "tables").mkdir()
    for name, shift in (("north", -0.3), ("south", 0.3), ("west", 0)):
        table = SimulatedSite(500, shift=shift, gaps=0.05).draw(generator).rename(columns=AWKWARD)
        table.to_csv(folder / "tables" / f"{name}.csv", index=False)
    develop(study, sorted(folder.glob("tables/*.csv")), note=lambda text: None).save(folder)
    return folder


@pytest.fixture
def folder(developed, tmp_path):
    return shutil.copytree(developed, tmp_path / "result")
