"""The report and the printed result of a private development."""

import re

import numpy as np
import pytest

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.federation.local import SimulatedLocally

SEARCH = {"forms": ["card"], "max_terms": 3}
FALSE_HERE = re.compile(r"out.of.fold|\bfolds\b|ten patients|ten events|under ten|training loss|\bAIC\b|\bnan\b", re.I)


def texts(study, frame, folder):
    result = develop(SimulatedLocally(study, read_sites(study, frame), 0), study, 0)
    result.save(folder)
    assert Result.load(folder).validation == result.validation
    return result, str(result), (folder / "report.html").read_text("utf-8")


@pytest.mark.parametrize(("kind", "patients"), [("continuous", 10_000), ("competing", 4000)])
def test_it_says_what_was_held_out_and_noised_and_nothing_of_folds(draw, study, kind, patients, tmp_path):
    private = study(kind, privacy={"epsilon": 4}, search=SEARCH, subgroups={"smoking": []})
    result, *shown = texts(private, draw(patients, 1), tmp_path)
    assert result.validation.measured == pytest.approx(patients / 5, rel=0.15)
    assert result.front[result.front.recommended].cross_validation == result.validation.cross_validation
    for text in shown:
        assert all(words in text for words in ("held-out", "ε = 4", "protects nobody", "about ", "Developed again"))
        assert ("adjusted for site" in text) == (patients > 4000)
        assert not FALSE_HERE.findall(text)
        assert "smoothed along the front" in text
    assert "fitted under the same noise" in shown[1]
    assert ("Cumulative incidence by" in shown[1]) == any(len(each.curve) > 2 for each in result.validation.incidence)
    assert "standard error" not in str(result.front.comparator.score)


def test_with_no_useful_score_it_says_that_the_noise_may_be_why(draw, study, tmp_path):
    frame = draw(1500, 1).assign(died=np.random.default_rng(0).integers(2, size=1500))
    result, *shown = texts(study(privacy={"epsilon": 1}, search=SEARCH), frame, tmp_path)
    assert not result.useful
    for text in shown:
        assert "The noise may be what hides one" in text
        assert not FALSE_HERE.findall(text)
