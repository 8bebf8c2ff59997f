"""The Cox model of github.com/danielegiardiello/Prediction_performance_survival, from Rotterdam to GBSG.

Its authors published Uno's C 0.64 (0.61 to 0.67), a scaled Brier score of 0.10, and a net benefit of 0.362 at 23%.
lifelines ships the GBSG patients. The longer figures are from R:

    library(survival); library(riskRegression)
    r <- transform(rotterdam, rfs = pmax(recur, death), years = ifelse(recur | !death, rtime, dtime) / 365.25)
    r <- transform(r, rfs = rfs * (years <= 5), years = pmin(years, 5))
    g <- transform(gbsg, years = rfstime / 365.25, rfs = status, size = cut(size, c(0, 20, 50, 999), levels(r$size)))
    fit <- coxph(Surv(years, rfs) ~ size + cut(nodes, c(-1, 0, 3, 99)) + I(grade == 3), r, x = TRUE)
    g$risk <- c(predictRisk(fit, g, 5))
"""

import pytest
from lifelines.datasets import load_gbsg2

from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.validation.external.validate import validate

WEIGHTS = {
    "tsize > 20 and tsize <= 50": 0.383416,
    "tsize > 50": 0.663549,
    "pnodes >= 1 and pnodes <= 3": 0.359982,
    "pnodes > 3": 1.062778,
    'tgrade == "III"': 0.374774,
}
PREDICTORS = {"tsize": {}, "pnodes": {}, "tgrade": {"levels": ["I", "II", "III"]}}


@pytest.fixture(scope="module")
def gbsg():
    score = Score(
        outcome="cens",
        form="formula",
        link={"kind": "hazards", "horizons": [5], "event_free": [0.801483]},
        terms=[{"term": term, "weight": weight} for term, weight in WEIGHTS.items()],
        predictors=PREDICTORS,
    )
    outcome = {"kind": "survival", "column": "cens", "time": "years", "event": 1, "non_event": 0}
    outcome["thresholds"] = [0.23, 0.4, 0.6]
    study = Study(name="gbsg", outcome=outcome, predictors=PREDICTORS)
    return validate(score, study, {"gbsg": load_gbsg2().eval("years = time / 365.25")}).validation


def test_unos_c_against_r(gbsg):
    # concordance(Surv(years, rfs) ~ risk, g, reverse = TRUE, timewt = "n/G2", ymax = 5)
    found = gbsg.external.within_site["uno_c"]
    assert found.value == pytest.approx(0.6388712, abs=1e-6)
    assert (found.high - found.low) / 3.92 == pytest.approx(0.0161934, rel=0.01)
    assert [round(end, 2) for _, end in found] == [0.64, 0.61, 0.67]


def test_the_scaled_brier_score_against_r(gbsg):
    # Score(list(g$risk), Surv(years, rfs) ~ 1, g, times = 5, summary = "ipa")
    assert gbsg.external.pooled["brier"].value == pytest.approx(0.22410, abs=1e-5)
    assert gbsg.external.pooled["scaled_brier"].value == pytest.approx(0.103348, abs=1e-5)


def test_net_benefit_against_r(gbsg):
    # sapply(c(.23, .4, .6), function(t) {
    #   free <- summary(survfit(Surv(years, rfs) ~ 1, g[g$risk >= t, ]), times = 5)$surv
    #   mean(g$risk >= t) * (1 - free - free * t / (1 - t)) })
    assert [each.score.value for each in gbsg.net_benefit] == pytest.approx(
        [0.3615002, 0.2042416, 0.08074445], abs=1e-6
    )
    assert round(gbsg.net_benefit[0].score.value, 3) == 0.362
    assert gbsg.net_benefit[0].over_treat_all.value == pytest.approx(0)
