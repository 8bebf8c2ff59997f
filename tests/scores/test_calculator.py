"""What the exported calculator says beside its number, and when it must say nothing."""

import pytest

from fedscore.scores.score import Score

SHOWN = "#partial, #label, #main, #details, #band, #action, #notes, #problem"
CARD = Score(
    outcome="death",
    form="card",
    intercept=-2,
    scale=0.5,
    terms=[{"term": "age >= 70", "weight": 2}, {"term": "missing(lactate)", "weight": 1}],
    predictors={"age": {"typical": 75}, "lactate": {"typical": 2}},
    bands=[{"name": "low", "action": "Discharge"}, {"name": "high", "from_points": 2, "action": "Admit"}],
)


@pytest.fixture
def show(page, tmp_path):
    def opened(score):
        (file := tmp_path / "score.html").write_text(score.export("html"), encoding="utf-8")
        page.goto(file.as_uri())

    return opened


def text(page, selector):
    return "".join(page.locator(selector).all_text_contents())


def test_an_empty_form_has_no_result_and_nor_has_a_cleared_one(score, page, show):
    show(score)
    assert text(page, SHOWN) == ""
    assert "Enter" in text(page, "#prompt")
    page.get_by_label("âge").fill("70")
    assert text(page, "#label") == score.link.title("death")
    assert text(page, "#main") == score.link.shown(score.explain({"âge": 70}).prediction)
    assert text(page, "#partial").startswith("Partial result")
    page.get_by_role("button", name="Clear").click()
    page.locator("#prompt").wait_for()
    assert text(page, SHOWN) == ""


def test_a_result_is_partial_until_every_value_is_entered_or_ticked_as_not_measured(page, show):
    show(CARD)
    page.get_by_label("age").fill("50")
    assert "lactate not entered" in text(page, "#partial")
    page.get_by_label("lactate was not measured").check()
    assert (text(page, "#partial"), text(page, "#details"), text(page, "#action")) == ("", "1 point", "Discharge")
    page.get_by_label("lactate was not measured").uncheck()
    page.get_by_label("lactate", exact=True).fill("3")
    assert (text(page, "#partial"), text(page, "#details")) == ("", "0 points")


def test_a_code_for_a_gap_is_no_value(scores, page, show):
    show(scores["card"])
    page.get_by_label("O2 sat").fill("-9")
    assert text(page, SHOWN) == ""


def test_a_score_with_no_predictor_gives_its_one_result(page, show):
    show(Score(outcome="death", form="formula"))
    assert (text(page, "#main"), text(page, "#partial")) == ("50.0%", "")


@pytest.mark.parametrize("competing", [False, True])
def test_every_horizon_has_its_unit(page, show, competing):
    link = {"kind": "hazards", "horizons": [365, 90], "event_free": [0.6, 0.9], "unit": "days", "competing": competing}
    show(card := Score.model_validate(dict(CARD) | {"link": link}))
    page.get_by_label("age").fill("50")
    assert text(page, "#label").startswith("Risk of death by 365 days")
    assert "risk by 90 days: 2.3%" in text(page, "#details")
    for printed in (str(card), str(card.explain({"age": 50}))):
        assert "by 365 days" in printed
        assert "risk by 90 days" in printed
    assert card.link.model_copy(update={"horizons": (5, 1)}).heading("risk_by_1") == "risk by 1 day"
