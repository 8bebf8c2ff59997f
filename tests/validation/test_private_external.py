"""External validation under a privacy guarantee, and the report of a private study."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import fedscore
from fedscore.cli import build
from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.federation.local import SimulatedLocally
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.study.study import save_study
from fedscore.validation.external.validate import validate_across

HAZARDS = {"link": {"kind": "hazards", "horizons": [360], "event_free": [0.7]}}
IDENTITY = {"link": {"kind": "identity"}, "intercept": -4, "scale": 2.5}
EXACT_WORDS = "out of fold", "out-of-fold", "ten patients", "ten events", "under ten"


def unlike_sites(draw, patients):
    """The oldest patients go mostly to one site, so that a score gains from telling the sites apart."""
    frame = draw(patients, 1)
    order = frame.age + np.random.default_rng(0).normal(0, 8, patients)
    return frame.assign(site=np.digitize(order, [58, 72]).astype(str))


@pytest.mark.parametrize("kind", ["binary", "survival", "continuous"])
def test_two_scores_figures_are_near_the_exact_ones_within_sites_and_pooled(draw, study, formula, kind):
    link = {"binary": {}, "survival": HAZARDS, "continuous": IDENTITY}[kind]
    first = formula(**link)
    second = formula(**link, name="shorter", terms=first.terms[:2])
    frame = unlike_sites(draw, 6000)
    exact, found = (
        fedscore.validate(first, study(kind), frame, against=second, epsilon=epsilon).validation
        for epsilon in (None, 30)
    )
    name, leading = exact.external.headline
    if kind != "continuous":
        assert exact.external.pooled["auc"].value - exact.external.within_site["auc"].value > 0.02
    assert found.external.within_site[name].value == pytest.approx(leading.value, rel=0.012)
    for name in set(exact.external.pooled) & {"auc", "brier", "rmse", "observed_to_expected"}:
        within = 0.025 if name == "observed_to_expected" else 0.015
        assert found.external.pooled[name].value == pytest.approx(exact.external.pooled[name].value, rel=within)
    assert list(found.rival.difference) == list(exact.rival.difference)
    for name, difference in exact.rival.difference.items():
        own = found.rival.difference[name]
        assert own.low < difference.value < own.high
        assert own.high - own.low > 0.9 * (difference.high - difference.low)
    if kind == "binary":
        own = found.rival.difference["auc"]
        assert own.high - own.low < 0.75 * (leading.high - leading.low), "pairing narrows the interval"
    assert (found.by_site, found.cohort, found.site_adjusted) == (None, (), True)


def test_adjusting_for_site_leaves_in_an_error_that_all_sites_share(draw, study, formula):
    frame, score = draw(3000, 1), formula(**IDENTITY | {"intercept": 1})
    found = fedscore.validate(score, study("continuous"), frame, epsilon=30).validation.external
    error = np.sqrt(np.mean((frame.stay - score.predict(frame)) ** 2))
    assert error > 2 * (frame.stay - score.predict(frame)).std()
    assert found.within_site["rmse"].value == pytest.approx(error, rel=0.1)


def test_it_asks_only_bounded_queries_and_keeps_to_its_allowance(draw, study, formula, card):
    private = study(privacy={"epsilon": 4}, subgroups={"smoking": []})
    consortium, asked = SimulatedLocally(private, read_sites(private, draw(4000, 1)), 0), []
    totals, allowance = consortium.totals, consortium.allowance(private) * 0.5
    consortium.totals = lambda queries, binning: asked.extend(queries) or totals(queries, binning)
    validation = validate_across(consortium, private, [formula(), card()], allowance=allowance).validation
    assert all(isinstance(each, BoundedQuery) for each in asked)
    assert 0.9 * allowance.rho < sum(each.rho for each in asked) <= allowance.rho * (1 + 1e-12)
    assert (validation.rounds <= 12, len(validation.subgroups["smoking"])) == (True, 3)


def test_a_card_of_points_alone_gets_its_totals_and_no_calibration(draw, study, card):
    frame = draw(4000, 1, 1)
    exact, found = (fedscore.validate(card(), study(), frame, epsilon=each).validation for each in (None, 30))
    assert list(found.external.pooled) == ["auc", "dxy"]
    assert found.external.headline[1].value == pytest.approx(exact.external.headline[1].value, abs=0.006)
    for own, group in zip(found.distribution, exact.distribution, strict=True):
        assert (own.label, own.predicted, own.patients) == (group.label, None, pytest.approx(group.patients, abs=5))
    assert [each.label for each in found.calibration.thresholds] == [
        each.label for each in exact.calibration.thresholds
    ]


def test_a_formula_of_points_alone_is_ranked_whatever_its_scale(draw, study, formula):
    frame, score = draw(4000, 1, 1), formula(link={"kind": "points"}, scale=5000)
    exact, found = (fedscore.validate(score, study(), frame, epsilon=each).validation for each in (None, 4))
    assert found.external.headline[1].value == pytest.approx(exact.external.headline[1].value, abs=0.01)


def test_patients_who_cannot_be_scored_are_left_out_of_both_scores_and_no_site_refuses(draw, study, formula):
    frame, notes = draw(4000, 1, 1), []
    frame.loc[frame.index[:800], "lactate"] = np.nan
    age = formula(name="age", terms=formula().terms[:1], intercept=-4.5)
    found = fedscore.validate(age, study(), frame, against=formula(), epsilon=8, note=notes.append).validation
    assert found.patients == pytest.approx(3200, abs=60)
    assert [bool(re.match(r"'formula' cannot be worked out for about (19|20|21)%", each)) for each in notes] == [True]
    with pytest.raises(InputError, match=r"cannot be worked out for about (99|100)%"):
        fedscore.validate(formula(), study(), frame.assign(lactate=[1.0] + [np.nan] * 3999), epsilon=8)


def test_absurd_predictions_are_refused_from_the_noised_counts(draw, study, formula):
    with pytest.raises(InputError, match="absurd predictions"):
        fedscore.validate(formula(intercept=30), study(), draw(2000, 1), epsilon=4)


def test_the_command_states_the_guarantee_and_repeats_with_its_seed(draw, study, formula, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_study(study("survival", subgroups={"smoking": []}), "study.toml")
    formula(**HAZARDS).save("score.json")
    draw(2500, 1).to_csv("patients.csv", index=False)

    def run(out, *options):
        done = CliRunner().invoke(
            build(), ["validate", "score.json", "study.toml", "patients.csv", "--out", out, *options]
        )
        assert done.exit_code == 0, done.output
        return done.stdout, json.loads((tmp_path / out / "validation.json").read_text("utf-8"))

    printed, stored = run("private", "--epsilon", "2")
    assert stored["privacy"] == {"epsilon": 2, "delta": 1e-6, "simulated": True}
    page = (tmp_path / "private" / "report.html").read_text("utf-8")
    for text in (printed, page):
        assert all(words in text for words in ("ε = 2", "protects nobody", "adjusted for site", "about 2,"))
        assert not [words for words in EXACT_WORDS if words in text.lower()]
    assert run("again", "--epsilon", "2")[1] == stored


def test_an_exact_study_says_that_it_has_no_guarantee(draw, study, formula):
    validation = fedscore.validate(formula(), study(), draw(300, 1)).validation
    assert json.loads(validation.to_json())["privacy"] is None
    assert "privacy" not in str(validation)
