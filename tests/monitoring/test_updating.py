"""The shadow and its updates, on patients whose true risks are known."""

from datetime import date

import numpy as np
import pytest
import statsmodels.api as sm

from fedscore.binning.agreement import agree_binning
from fedscore.federation.local import LocalConsortium, SimulatedLocally
from fedscore.federation.privacy.accounting import study_rho
from fedscore.monitoring.batches import SEARCH_SHARE, Batch
from fedscore.monitoring.lead_monitor import LeadMonitor
from fedscore.monitoring.shadow.learning import learn
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.monitoring.shadow.updates import ready_update
from fedscore.scores.score import Score
from fedscore.study.study import with_privacy

KINDS = ["binary", "continuous", "survival", "competing", "ordinal"]
CARD = Score(
    outcome="y",
    form="card",
    intercept=-3.0,
    scale=0.5,
    terms=[
        {"term": "a < 0", "weight": 0},
        {"term": "a >= 0 and a < 1", "weight": 2},
        {"term": "a >= 1", "weight": 4},
        {"term": "b < 0", "weight": 0},
        {"term": "b >= 0", "weight": 3},
    ],
    predictors={"a": {"typical": 0}, "b": {"typical": 0}},
)


def as_the_card(table, b=1.5):
    """What makes the card the truth, with `b` as the worth of its last row."""
    return -1.5 + (table["a"] >= 0) + (table["a"] >= 1) + b * (table["b"] >= 0) - table["a"] - 0.7 * table["b"]


class Weeks:
    """Three sites' weekly batches. Each update is approved at once."""

    def __init__(self, truth, study=None, score=None, before=lambda table: 0, patients=200):
        self.truth, self.study, self.patients = truth, study or truth.study(), patients
        self.number, self.updates, self.asked = 0, [], []
        exact = truth.study()
        binning = (
            LocalConsortium(exact, {"all": truth.cohort(truth.table(2000, 0))}, 0).run(agree_binning(exact), "").binning
        )
        score = score or truth.score
        self.shadow = Shadow.of(score, TrackedTerms.offered(score, binning, ()))
        self.go(1, before)

    def go(self, weeks, change):
        rows = self.truth.cohort(self.truth.table(3 * self.patients * weeks, [self.number, 1], change))
        for week in np.split(np.arange(len(rows)), weeks):
            consortium = SimulatedLocally(
                self.study, {f"s{site}": rows.take(week[site::3]) for site in range(3)}, self.number
            )
            totals, batch = consortium.totals, Batch(number=self.number, until=date(2020, 1, 1))
            self.asked = []
            consortium.totals = lambda queries, binning, totals=totals: totals(
                self.asked.extend(queries) or queries, binning
            )
            shadow = consortium.run(learn(self.shadow, batch, 1, self.study, consortium.allowance(self.study)), "")
            self.shadow, self.number = Shadow.model_validate_json(shadow.model_dump_json()), self.number + 1
            if update := ready_update(self.shadow, self.study, 1):
                self.updates.append(update)
                self.shadow = self.shadow.following(update.score, is_update=True)
        return self

    @property
    def weights(self):
        return {str(each.term): each.weight * self.shadow.deployed.scale for each in self.shadow.deployed.terms}


@pytest.mark.parametrize("epsilon", [None, 4])
@pytest.mark.parametrize("truth", KINDS, indirect=True)
def test_a_right_score_stays_and_a_change_of_level_is_followed(truth, epsilon):
    weeks = Weeks(truth, with_privacy(truth.study(), epsilon)).go(8, lambda table: 0)
    assert not weeks.updates
    unit = 2 if truth.kind == "continuous" else 1
    assert weeks.shadow.level == pytest.approx(0, abs=0.13 * unit)
    assert weeks.shadow.unit == pytest.approx(unit, rel=0.15)

    weeks.go(8, lambda table: 0.8 * unit)
    assert weeks.updates[0].fault == "predictions too low"
    assert {each.step for each in weeks.updates} <= {"intercept", "slope"}
    assert weeks.shadow.deployed.intercept == pytest.approx(-1.5 + 0.8 * unit, abs=0.25 * unit)
    assert sum(query.rho for query in weeks.asked) == pytest.approx((1 - SEARCH_SHARE) * study_rho(weeks.study))


def test_exact_totals_are_the_gradient_and_hessian_of_the_pooled_regression(truth):
    weeks = Weeks(truth)
    weeks.go(1, lambda table: 0)
    gradient, hessian = (
        next(each for each in weeks.asked if each.name == name) for name in ("drift evidence", "shadow hessian")
    )
    table = truth.table(3000, 5, lambda table: 0.4)
    totals = LocalConsortium(weeks.study, {"all": truth.cohort(table)}, 0).totals([gradient, hessian], None)
    features = np.column_stack([np.ones(3000), np.zeros(3000)])
    features[:, 1] = gradient.loadings[1][0] + table[["a", "b"]].to_numpy() @ gradient.loadings[1][1:3]
    offset = sm.families.links.Logit()(gradient.score.predict(table))
    model = sm.GLM(table["y"], features, sm.families.Binomial(), offset=offset)
    assert totals[0].total * gradient.longest == pytest.approx(model.score(np.zeros(2)), rel=1e-3)
    assert totals[1].total[[0, 2]] * hessian.bound == pytest.approx(-model.hessian(np.zeros(2)).diagonal(), rel=0.03)


@pytest.mark.parametrize("truth", ["continuous"], indirect=True)
def test_an_update_moves_a_continuous_score_s_range_and_prediction_interval(truth):
    link = {"kind": "identity", "range": [-9, 6], "scatter": {"at": [-1.5], "below": [3.9], "above": [3.9]}}
    weeks = Weeks(
        truth, truth.study(highest="intercept"), Score.model_validate(truth.score.model_dump() | {"link": link})
    )

    def wilder(table):
        return 3 + 3.5 * np.random.default_rng(0).normal(size=len(table))

    score, later = (
        weeks.go(1, wilder).go(8, lambda table: wilder(table) + 1).shadow.deployed,
        truth.table(5000, 9, wilder),
    )
    assert score.link.range == pytest.approx((-9, 10), abs=0.5)
    assert np.mean(np.abs(later["y"] + 1 - score.predict(later)) < score.link.scatter.above[0]) > 0.9


def test_a_flatter_truth_gets_a_new_slope_unless_the_study_stops_at_the_intercept(truth):
    def flatter(table):
        return -0.5 * (table["a"] + 0.7 * table["b"])

    weeks = Weeks(truth).go(10, flatter)
    assert weeks.updates[0][::2] == ("slope", "predictions too extreme")
    assert weeks.weights == pytest.approx({"a": 0.5, "b": 0.35}, abs=0.12)
    assert Weeks(truth, truth.study(highest="intercept")).go(10, flatter).weights == {"a": 1, "b": 0.7}
    assert not Weeks(truth, truth.study(highest="site intercept")).go(5, lambda table: 1).updates


@pytest.mark.parametrize("epsilon", [None, 4])
def test_a_changed_association_gets_new_weights(truth, epsilon):
    weeks = Weeks(truth, with_privacy(truth.study(), epsilon), patients=600).go(10, lambda table: -0.7 * table["b"])
    assert "weights" in {each.step for each in weeks.updates}
    assert weeks.weights == pytest.approx({"a": 1, "b": 0}, abs=0.2)


def test_a_new_risk_factor_joins_a_card_as_bands_of_whole_points(truth):
    weeks = Weeks(truth, score=CARD, before=as_the_card, patients=500).go(4, as_the_card)
    assert not weeks.updates
    weeks.go(8, lambda table: as_the_card(table) + 1.5 * (table["c"] >= 0))
    card = weeks.shadow.deployed
    assert [each.step for each in weeks.updates].count("search") == 1
    assert weeks.weights["c >= 0"] == pytest.approx(1.5, abs=0.35)
    assert weeks.weights["c < 0"] == 0
    assert all(each.weight in range(11) for each in card.terms)


def test_a_card_keeps_its_declared_direction_and_a_forbidden_step_is_not_taken(truth):
    predictors = {"a": {"typical": 0}, "b": {"typical": 0, "direction": "increasing"}}
    card = Score.model_validate(CARD.model_dump() | {"predictors": predictors})
    weeks = Weeks(truth, truth.study(highest="weights"), card, as_the_card, 500)
    weeks.go(8, lambda table: as_the_card(table, b=-1) + 1.5 * (table["c"] >= 0))
    assert weeks.shadow.deployed.variables == ["a"]


def test_points_stay_where_a_risk_band_starts_at_a_total(truth):
    card = CARD.with_bands([{"name": "ward"}, {"name": "unit", "from_points": 4}])
    weeks = Weeks(truth, score=card, before=as_the_card, patients=500).go(8, lambda table: as_the_card(table, b=0))
    assert weeks.updates
    assert weeks.shadow.deployed.terms == card.terms


@pytest.mark.parametrize(
    "terms",
    [
        {"a < -1": 2, "a >= -1 and a < 1": 0, "a >= 1": 3, "missing(a)": 1},
        {"a > 0": 2, "a >= 1 and b < 0": 1},
        {'ward == "x"': 0, 'ward in ["y", "z"]': 2, "missing(ward)": 5},
    ],
)
def test_the_tracked_terms_add_up_to_any_card(terms):
    unmeasured = {name for name in ("a", "ward") if f"missing({name})" in terms}
    predictors = {"a": {"typical": 0}, "b": {"typical": 0}, "ward": {"levels": ["x", "y", "z"], "typical": "y"}}
    predictors |= {name: predictors[name] | {"typical": None} for name in unmeasured}
    rows = [{"term": term, "weight": weight} for term, weight in terms.items()]
    card = Score(outcome="y", form="card", intercept=-2, scale=0.4, terms=rows, predictors=predictors)
    random, shadow = np.random.default_rng(0), Shadow.of(card)
    columns = {
        name: random.choice([np.nan, 0, 1, 2], 200) - (name != "ward") * random.integers(3, size=200)
        for name in predictors
    }
    regression, everyone = shadow.tracked.regression(card, shadow.in_use), np.arange(200)
    assert regression.intercept + regression.totals(columns, everyone) == pytest.approx(
        -2 + 0.4 * card.totals(columns, everyone)
    )


def test_the_monitor_keeps_its_promise_on_ratios_whose_mean_is_one():
    random, monitor, alarms = np.random.default_rng(0), LeadMonitor(false_alarm_every=10_000), 0
    for ratio in random.normal(-0.5, 1, 20_000):
        monitor.update(ratio, patients=100)
        alarms += monitor.drift_detected
    assert 20 < alarms <= 20_000 * 100 / 10_000
