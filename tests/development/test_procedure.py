import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from scipy.stats import kstest
from sklearn.metrics import roc_auc_score

from fedscore.development.global_test import global_p_value
from fedscore.scores.front import undominated


@pytest.fixture(scope="module")
def result(trial, simulated):
    return trial(simulated(1200), max_nodes=25).develop()


def test_one_front_holds_both_forms_and_nothing_that_is_beaten(result):
    assert {member.score.form for member in result.front} == {"card", "formula"}
    for one in result.front:
        rivals = [other for other in result.front if other is not one and other.score.form == one.score.form]
        assert all(np.less(one.costs, other.costs).any() for other in rivals)


def test_a_formula_never_displaces_a_card(result):
    card, formula = (next(each for each in result.front if each.score.form == form) for form in ("card", "formula"))
    perfect = formula.model_copy(update={"loss": 0, "score": formula.score.model_copy(update={"terms": ()})})
    assert undominated([card, formula, perfect]) == [card, perfect]


def test_the_recommended_score_is_the_smallest_that_keeps_most_of_the_gain(result):
    chosen, most = result.front[result.front.recommended], max(member.gain for member in result.front)
    good = [
        member.score
        for member in result.front
        if member.gain >= {"card": 0.95, "formula": 0.97}[member.score.form] * most
    ]
    assert chosen.score == result.score and chosen.score in good
    assert all((each.form != "card", each.size) >= (chosen.score.form != "card", chosen.score.size) for each in good)


def test_the_out_of_fold_auc_foretells_the_auc_on_new_patients(result, simulated):
    test, reported = simulated(20_000, seed=5), result.validation.cross_validation.pooled["auc"]
    assert reported.low < roc_auc_score(test["death"], result.score.predict(test)) < reported.high


def test_shuffled_outcomes_give_chance_and_nearly_always_no_score(trial, simulated):
    results = []
    for seed in range(12):
        table = simulated(400, seed)
        table["death"] = np.random.default_rng(seed).permutation(table["death"])
        results.append(trial(table, sites=2, forms=["card"]).develop(seed))
    largest = [max(each.front, key=lambda member: member.score.size) for each in results if len(each.front)]
    assert np.mean([member.cross_validation.headline[1].value for member in largest]) == pytest.approx(0.5, abs=0.03)
    useless = [each for each in results if not each.useful]
    assert len(useless) >= 11
    assert all(not each.score.terms and "no useful score" in str(each) for each in useless)


def test_scores_from_small_noisy_cohorts_are_calibrated_on_new_patients(trial, simulated):
    def noisy(patients, seed):
        table, generator = simulated(patients, seed), np.random.default_rng(seed)
        table["death"] = table["death"].where(generator.random(patients) < 0.55, generator.integers(0, 2, patients))
        return table.assign(**{f"noise {index}": generator.normal(size=patients).round(1) for index in range(15)})

    test, slopes = noisy(10_000, 100), []
    for seed in range(10):
        if (result := trial(noisy(400, seed), sites=1, forms=["card"]).develop()).useful:
            risk = result.score.predict(test)
            slopes.append(
                sm.Logit(test["death"], sm.add_constant(np.log(risk / (1 - risk)))).fit(disp=0).params.iloc[1]
            )
    assert len(slopes) >= 7
    assert 0.85 < np.mean(slopes) < 1.2


def test_a_cards_intervals_are_those_of_a_regression_on_its_total_widened(trial, simulated):
    table = simulated(1500)
    card = trial(table, forms=["card"], select="best", baseline="common").develop().score
    totals = card.tabulate(table)["points"].to_numpy(float)
    fit = sm.GLM(table["death"], sm.add_constant(totals), sm.families.Binomial()).fit()
    line = fit.get_prediction(sm.add_constant(totals), which="linear")
    reach = 1.96 * card.uncertainty.widening * line.se
    np.testing.assert_allclose(
        card.interval(totals), expit([line.predicted - reach, line.predicted + reach]), atol=0.004
    )


def weak_effects(seed, effect):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(300, 10)).round(1)).add_prefix("x")
    return table.assign(death=1 * (effect * table.sum(axis=1) - 1 + random.logistic(size=300) > 0))


def test_the_global_test_has_its_level_and_finds_many_small_effects(trial):
    def p_value(seed, effect):
        study = trial(weak_effects(seed, effect))
        context = study.context()
        return study.consortium().run(global_p_value(context), "", context.binning)

    assert kstest([p_value(seed, 0) for seed in range(60)], "uniform").pvalue > 0.05
    assert np.median([p_value(seed, 0.25) for seed in range(10)]) < 0.002


def test_many_small_effects_mostly_give_a_score(trial):
    results = [trial(weak_effects(seed, 0.25), forms=["card"], max_terms=8).develop() for seed in range(8)]
    test = pd.concat(weak_effects(seed, 0.25) for seed in range(100, 110))
    aucs = [roc_auc_score(test["death"], each.score.predict(test)) for each in results if each.useful]
    assert len(aucs) >= 6 and np.mean(aucs) > 0.58
