import random

import pandas as pd
import pytest

from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.study.level_order import plain_order
from fedscore.study.predictor import Predictor
from fedscore.study.study import study_text


@pytest.mark.parametrize(
    "levels",
    [
        "I|II|III|IV",
        "0|I|IV|V|IX|X",
        "stage I|Stage IIa|stage IIb|stage IIIC|stage IV",
        "Killip_I|Killip_II|Killip_IV",
        "grade 1|grade 2|grade 3|grade 10",
        "T1a|T1b|T2|T4",
        "1st degree|2nd degree|3rd degree",
        "-2|-1|0|1",
        "0|1|2|3+",
        "0|1+|2+|3+",
        "1 vessel|2 vessels|3 vessels",
        "5 mg|20 mg|100 mg",
        "very low|Low|medium|HIGH|very high",
        "low risk|intermediate risk|high risk",
        "none|mild|moderate|severe",
        "mild|moderate|critical",
        "never|former|current",
        "never smoked|ex-smoker|current smoker",
        "poor|fair|good|very good|excellent",
        "well differentiated|moderately differentiated|poorly differentiated",
        "<40|40-59|60 - 79|80+",
        "[0-10)|[10-20)|[90-100)|[100-110)",
        "(-5, 0]|(0, 2.5]|(2.5, 10]",
        "under 18|18 to 64 years|65 or over",
        "none|1-3|>3",
        "<=20|20-50|>50",
        "I|II|III|unknown",
        "low|medium|high|Other",
    ],
)
def test_a_plain_order_is_found(levels):
    rising = levels.split("|")
    assert plain_order("x", random.Random(0).sample(rising, len(rising))) == rising
    assert plain_order("x", rising[::-1]) == rising


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("x", "Anterior|Inferior|Lateral"),
        ("x", "A|B|C"),
        ("x", "low|high"),
        ("x", "low|high|unknown"),
        ("x", "mild|severe|fractured"),
        ("x", "low sodium|high potassium|normal"),
        ("x", "site 1|site 2|site 3"),
        ("x", "type I|type II|type III"),
        ("ward", "1|2|3"),
        ("regionCode", "1|2|3"),
        ("x", "C50|C61|C34"),
        ("x", "250|401|428"),
        ("x", "T1|N2|M3"),
        ("x", "1-5|3-8|9-12"),
        ("x", "1-6 days|7-8 weeks|9-12 months"),
        ("x", "medium|moderate|high"),
    ],
)
def test_names_and_codes_have_no_order(name, levels):
    assert plain_order(name, levels.split("|")) is None


def test_a_draft_keeps_the_rare_steps_of_a_scale_and_hides_other_rare_values():
    killip = ["II"] * 30 + ["I"] * 60 + ["IV"] * 3 + ["III"] * 6 + ["see Dr Smith"]
    table = pd.DataFrame({"killip": killip, "ward": list("abc" * 33 + "d"), "death": [0, 1] * 50})
    notes = []
    study = draft_study(table, OutcomeOptions("death"), note=notes.append)
    assert study.predictors["killip"] == Predictor(levels=("I", "II", "III", "IV"), ordered=True, other="other")
    assert study.predictors["ward"] == Predictor(levels=("a", "b", "c"), other="other")
    assert "'killip' is taken as ordered: 'I', 'II', 'III', 'IV'" in notes
    assert "ordered = true" in study_text(study)


def test_a_direction_implies_an_order_in_which_a_catch_all_has_no_place():
    levels = {"levels": ("a", "unknown", "b"), "other": "rest"}
    assert Predictor(**levels).ranked_levels == ()
    assert Predictor(**levels, ordered=True).ranked_levels == ("a", "b")
    assert Predictor(**levels, direction="decreasing").ranked_levels == ("a", "b")
    with pytest.raises(ValueError, match="`ordered` is for a category"):
        Predictor(ordered=True)
