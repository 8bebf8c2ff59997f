"""The exported calculator gives in Firefox what Python gives."""

import pytest

from fedscore.scores.score import Score

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

LINKS = {
    "binary": {"kind": "logistic"},
    "continuous": {"kind": "identity"},
    "survival": {"kind": "hazards", "horizons": [365, 90], "event_free": [0.6, 0.9], "unit": "days"},
    "competing": {"kind": "hazards", "horizons": [365], "event_free": [0.6], "competing": True},
    "ordinal": {"kind": "grades", "grades": ["0", "1", "2"], "thresholds": [0, 1], "main": "1"},
}
TERMS = {
    "card": {"âge >= 70": 2, "lactate >= 2.5": 3, 'sex == "male"': 1},
    "formula": {"sqrt(âge)": 0.2, "log(lactate)": 1.5, 'sex == "male"': 0.7},
}


@pytest.mark.parametrize("form", TERMS)
@pytest.mark.parametrize("kind", LINKS)
def test_the_calculator(firefox, tmp_path, form, kind):
    def text(name):
        return firefox.find_element("id", name).get_property("textContent")

    score = Score(
        outcome="death",
        form=form,
        link=LINKS[kind],
        intercept=-2,
        scale=0.5,
        terms=[{"term": term, "weight": weight} for term, weight in TERMS[form].items()],
        predictors={
            "âge": {"typical": 60, "range": [16, 120]},
            "lactate": {"typical": 2, "fitted": [0.5, 12]},
            "sex": {"levels": ["female", "male"], "typical": "female"},
        },
    )
    (file := tmp_path / "score.html").write_text(score.export("html"), encoding="utf-8")
    firefox.navigate(file.as_uri())
    assert text("main") == ""
    age, lactate, sex = firefox.find_elements("css selector", "[data-field]")
    age.send_keys("81")
    assert text("partial") and text("main") == score.link.shown(score.explain({"âge": 81}).prediction)
    lactate.send_keys("3,5")
    sex.find_elements("tag name", "option")[-1].click()
    expected = score.explain({"âge": 81, "lactate": 3.5, "sex": "male"}).prediction
    assert (text("partial"), text("main")) == ("", score.link.shown(expected))
    age.send_keys("0")
    assert text("problem") and text("main") == ""
