"""Net benefit at a study's thresholds, Uno's C and the scaled Brier score, against the pooled rows."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats

from fedscore.data.sites import read_sites
from fedscore.federation.local import SimulatedLocally
from fedscore.study.study import with_privacy
from fedscore.validation.external.validate import validate, validate_across

HAZARDS = {"link": {"kind": "hazards", "horizons": [360], "event_free": [0.3]}}
RUNS = 150


@pytest.fixture(scope="module")
def deciding(study):
    def of(kind, *thresholds, **changes):
        declared = study(kind, **changes)
        return declared.model_copy(update={"outcome": declared.outcome.model_copy(update={"thresholds": thresholds})})

    return of


def gains(frame, risk, threshold):
    return np.where(frame.died, 1, -threshold / (1 - threshold)) * (risk >= threshold)


def test_it_and_its_paired_differences_equal_the_pooled_rows(draw, deciding, formula, card):
    frame, scores = draw(2000, 1), (formula(), card(intercept=-2, scale=0.5))
    validated = validate(scores[0], deciding("binary", 0.37, 0.23), frame, against=scores[1])
    assert [each.threshold for each in validated.validation.net_benefit] == [0.23, 0.37]
    for found in validated.validation.net_benefit:
        own, other, of_all = (
            gains(frame, risk, found.threshold) for risk in (*(each.predict(frame) for each in scores), 1)
        )
        expected = {
            "score": own,
            "rival": other,
            "treat_all": of_all,
            "over_rival": own - other,
            "over_treat_all": own - of_all,
        }
        for name, values in expected.items():
            figure = getattr(found, name)
            assert figure.value == pytest.approx(values.mean())
            assert figure.high - figure.value == pytest.approx(1.959964 * stats.sem(values))
    assert "gain over card" in str(validated)


def test_sampling_weights_count_as_so_many_patients(draw, deciding, formula):
    frame = draw(900, 2).assign(sampled=lambda own: 1 + 2 * (own.age > 70))
    repeated, score = frame.loc[frame.index.repeat(frame.sampled)].reset_index(drop=True), formula(**HAZARDS)
    found = validate(score, deciding("survival", 0.3, weight="sampled"), frame).validation
    expected = validate(score, deciding("survival", 0.3), repeated).validation
    assert found.net_benefit[0].score.value == pytest.approx(expected.net_benefit[0].score.value)
    assert found.external.within_site["uno_c"].value == pytest.approx(expected.external.within_site["uno_c"].value)
    assert found.external.pooled["scaled_brier"].value == pytest.approx(expected.external.pooled["scaled_brier"].value)
    assert [row.columns[0].mean for row in found.table_1.rows] == [row.columns[0].mean for row in expected.table_1.rows]


@pytest.mark.parametrize("epsilon", [None, 8])
def test_with_delayed_entry_they_are_as_if_these_patients_had_been_followed_from_the_start(
    draw, deciding, formula, epsilon
):
    frame, score, declared = draw(12000, 4), formula(**HAZARDS), deciding("survival", 0.3)
    frame = frame.assign(entered=np.random.default_rng(0).uniform(-100, 300, len(frame)).clip(0)).query(
        "days > entered"
    )
    delayed = declared.model_copy(update={"outcome": declared.outcome.model_copy(update={"entry": "entered"})})
    found = validate(score, with_privacy(delayed, epsilon), frame).validation
    said = score.predict(frame)
    true = -np.expm1(-0.9 * np.exp(1.3) * (np.log1p(-said) / np.log(0.3)) ** 0.8)
    assert found.net_benefit[0].score.value == pytest.approx(np.mean((said >= 0.3) * (true - 0.3)) / 0.7, abs=0.02)
    scaled = 1 - np.mean(true * (1 - 2 * said) + said**2) / (true.mean() * (1 - true.mean()))
    assert found.external.pooled["scaled_brier"].value == pytest.approx(scaled, abs=0.08)


def test_a_threshold_that_sets_a_few_patients_apart_is_not_estimable(draw, deciding, formula):
    frame = draw(500, 1)
    risks = np.sort(formula().predict(frame))
    found = validate(formula(), deciding("binary", risks[-5], risks[-12], 0.999), frame).validation.net_benefit
    assert [each.score.value is None for each in found] == [False, True, False]


@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_under_little_noise_a_private_study_gives_the_same(draw, deciding, formula, card, kind):
    link = HAZARDS if kind == "survival" else {}
    frame, scores, declared = (
        draw(4000, 1),
        (formula(**link), card(intercept=-2, scale=0.5, **link)),
        deciding(kind, 0.23, 0.0001),
    )
    exact, private = (
        validate(scores[0], with_privacy(declared, epsilon), frame, against=scores[1]).validation.net_benefit
        for epsilon in (None, 200)
    )
    assert private[0].over_treat_all.value == exact[0].over_treat_all.value == 0
    for name in ("score", "treat_all", "over_treat_all", "rival", "over_rival"):
        found, expected = (getattr(each[1], name) for each in (private, exact))
        width = expected.high - expected.low
        assert found.value == pytest.approx(expected.value, abs=0.25 * width), name
        assert found.high - found.low == pytest.approx(width, rel=0.35), name


def test_unos_c_with_competing_events_counts_every_pair_as_wolbers_does(draw, study, formula):
    frame, score = draw(400, 3, sites=1), formula(**HAZARDS)
    frame["first_days"] += np.linspace(0, 0.5, len(frame))
    time, status, risk = frame.first_days.to_numpy(), frame["first"].to_numpy(), score.predict(frame)
    weight = 1 / KaplanMeierFitter().fit(time, status == 0).predict(time - 1e-9).to_numpy()
    partner = np.where(time > time[:, None], weight[:, None], weight * (status == 2))
    pairs = (weight * (status == 1) * (time <= 360))[:, None] * partner
    expected = np.average(np.sign((risk[:, None] - risk).round(12)) / 2 + 0.5, weights=pairs)
    found = validate(score, study("competing"), frame).validation.external.within_site["uno_c"]
    assert found.value == pytest.approx(expected)


@pytest.mark.parametrize(("kind", "thresholds"), [("binary", [23]), ("binary", [0.2, 0.2]), ("continuous", [0.2])])
def test_a_threshold_must_be_a_risk(study, kind, thresholds):
    with pytest.raises(ValueError, match="`thresholds` are"):
        study(outcome=dict(study(kind).outcome) | {"thresholds": thresholds})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
@pytest.mark.parametrize(("epsilon", "patients"), [(None, 1000), (4, 2000)])
def test_the_intervals_cover(draw, deciding, formula, card, kind, epsilon, patients):
    link = {} if kind == "binary" else HAZARDS
    scores, declared = (formula(**link), card(intercept=-2, scale=0.5, **link)), deciding(kind, 0.3)

    def figures(count, seed, epsilon):
        study = with_privacy(declared, epsilon)
        sites = SimulatedLocally(study, read_sites(study, draw(count, seed)), seed)
        found = validate_across(sites, study, scores, site_level=False).validation
        named = found.external.within_site | found.external.pooled | dict(found.net_benefit[0])
        return {name: named[name] for name in ("uno_c", "scaled_brier", "score", "over_rival") if name in named}

    truth, runs = figures(200_000, 0, None), [figures(patients, seed, epsilon) for seed in range(1, RUNS + 1)]
    covered = {
        name: np.mean([own[name].low <= each.value <= own[name].high for own in runs]) for name, each in truth.items()
    }
    print(kind, epsilon, covered)
    assert min(covered.values()) >= 0.9
