import numpy as np
import pytest

from fedscore_simulations.sweep import searches
from fedscore_simulations.sweep.cohorts import sources, split
from fedscore_simulations.sweep.searches import PLAIN_DEFICIT, deficits, summary, sweep


@pytest.mark.parametrize("source", sources({}))
def test_a_generated_cohort_has_patients_to_spare_and_a_varied_outcome(source):
    train, test = split(sources({})[source], np.random.default_rng(0))
    assert train.x.index.intersection(test.x.index).empty and len(test.y) >= 3000
    assert len(np.unique(train.y)) >= {"competing": 3, "ordinal": 4, "continuous": 100}.get(source[1], 2)


def test_the_sweep_passes_a_sound_search_resumes_and_catches_a_bad_one(tmp_path, monkeypatch):
    assert list(sweep({}, tmp_path / "sound", 2, seed=20)) == ["log-normal, binary, seed 20"]
    assert not list(sweep({}, tmp_path / "sound", 2, seed=20))
    assert deficits(tmp_path / "sound")["both"].max() < PLAIN_DEFICIT

    def wrecked(kind, form, train, test):
        return dict.fromkeys(("own", "unseen"), 0.46 if form == "formula" else 0.69) | {"terms": 2}

    monkeypatch.setattr(searches, "measure", wrecked)
    list(sweep({}, tmp_path / "wrecked", 4))
    assert "2 of 4 searches are plainly behind" in summary(deficits(tmp_path / "wrecked"))
