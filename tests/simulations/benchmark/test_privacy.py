import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fedscore.errors import FedscoreError
from fedscore.planning import forecast
from fedscore_simulations.benchmark.peers.private import diffprivlib, dp_ebm
from fedscore_simulations.benchmark.plan import KEYS, make_plan
from fedscore_simulations.benchmark.privacy.forecasts import fitted_constants, planned_of
from fedscore_simulations.benchmark.privacy.generated import PRIVATE, REGRESSION, Design, GeneratedRun
from fedscore_simulations.benchmark.privacy.plots import plots
from fedscore_simulations.benchmark.privacy.tables import privacy_markdown
from fedscore_simulations.benchmark.privacy.targets import PRIVACY
from fedscore_simulations.benchmark.running import run_benchmark
from fedscore_simulations.benchmark.studies import WholeStudy, consortium_of
from fedscore_simulations.benchmark.trial import trial
from fedscore_simulations.metrics import calibration_slope

USUAL = {"patients": 5000, "events": 900, "predictors": 9, "sites": 4, "useful": 1, "size": 7, "width": 0.1}


def results_of(plan, figures):
    """Made-up results. A method has the figures of each key that begins its name."""
    usual, lines = USUAL | {"auc": 0.8, "log_loss": 0.4, "slope": 1, "rounds": 13, "cpu_s": 1}, []
    for job in plan.fits:
        own = usual | {
            name: value for start in figures if job[2].startswith(start) for name, value in figures[start].items()
        }
        lines += [(*job, name, value) for name, value in own.items()]
    return pd.DataFrame(lines, columns=[*KEYS, "measure", "value"])


def test_a_private_study_has_the_collusion_noise_and_declares_no_range(datasets):
    train, test = datasets["deaths"].split(0)
    study = WholeStudy("card", 4).study(train, test)
    assert consortium_of(study, train).allowance(study).inflation == 1.5
    assert study.privacy.edits and study.search.select == "validated"
    assert not any(each.range or each.cuts for each in study.predictors.values())


def test_later_runs_take_the_folds_again_with_other_samples(datasets):
    (first, tested), (later, again) = map(datasets["deaths"].split, (2, 7))
    assert tested.y.index.equals(again.y.index)
    assert not first.with_events(80).y.index.equals(later.with_events(80).y.index)
    assert first.with_events(80).y.sum() == pytest.approx(80, abs=20)


def test_the_slope_within_sites_is_that_of_statsmodels(datasets):
    sample = datasets["times"].everyone
    eta, time, sites = sample.x["age"].to_numpy() / 20, sample.time.round(1), sample.sites.astype(int).to_numpy()
    cox = sm.PHReg(time, eta[:, None], sample.y, strata=sites).fit()
    assert calibration_slope("survival", sample.y, time, eta, sites) == pytest.approx(cox.params[0], abs=1e-3)
    logistic = sm.Logit(sample.y.to_numpy(), np.c_[eta, np.eye(5)[sites]]).fit(disp=0)
    assert calibration_slope("binary", sample.y, None, eta, sites) == pytest.approx(logistic.params[0], abs=1e-3)


def test_the_cost_is_judged_against_the_exact_study(datasets):
    plan = make_plan(datasets, ["cards"], ["deaths"], PRIVACY)
    text = privacy_markdown(plan, results_of(plan, {"private": {"auc": 0.79, "slope": 1.2}, "exact": {"cpu_s": 4}}))
    assert "| loses 0.0100 (0.7900 against 0.8000) | **no** |" in text
    assert "| 1.20 (exact: 1.00) | **no** |" in text and "0.25 of the CPU time | yes |" in text


def test_the_better_form_is_set_against_the_peers_and_plotted(datasets):
    plan = make_plan(datasets, ["peers", "plots"], ["deaths"], PRIVACY)
    figures = {"private formula": {"log_loss": 0.32, "auc": 0.798}, "boosting": {"log_loss": 0.3}}
    text = privacy_markdown(plan, results := results_of(plan, figures))
    assert "| formula: 0.20 of it (0.0200 against 0.1000) | yes |" in text
    assert "| formula: -0.0020 (0.7980 against 0.8000) | yes |" in text
    assert [picture[1:4] for picture in plots(plan, results).values()] == [b"PNG"] * 2


def test_with_nothing_measured_it_says_so(data):
    told = []
    text = run_benchmark(data, data.parent / "out", privacy=True, run_fedscore=False, run_peers=False, note=told.append)
    assert "not measured" in text and "yes" not in text and not told


@pytest.mark.slow
def test_it_runs_exact_and_private_studies_side_by_side(data):
    text = run_benchmark(data, data.parent / "out", privacy=True, rows=["cards"], datasets=["deaths"])
    assert "not measured" not in text and (data.parent / "out" / "privacy.md").read_text("utf-8").startswith(text)


def test_a_generated_study_has_the_truth_that_it_claims():
    design = replace(Design.numbered(0), patients=5000)
    _, test, eta, risks = design.draw()
    assert calibration_slope("binary", test.y, None, eta, test.sites) == pytest.approx(1, abs=0.1)
    assert test.y.mean() == pytest.approx(risks.mean(), abs=0.01)


def test_a_generated_run_says_which_intervals_hold():
    number = min(
        range(0, 60, 2),
        key=lambda each: (
            Design.numbered(each).predictors / Design.numbered(each).epsilon / Design.numbered(each).patients
        ),
    )
    card, regression = (GeneratedRun(method, number).measure() for method in (PRIVATE, REGRESSION))
    assert card["attainable"] - 0.05 < card["auc"] < card["attainable"] + 0.005
    assert card["published headline covered"] in (0, 1)
    assert regression["weights"] / 2 <= regression["weights covered"] <= regression["weights"] > 0


def test_the_fit_recovers_the_constants_that_made_the_figures():
    random, private, exact = np.random.default_rng(0), [], []
    true = {key: value + 0.1 for key, value in forecast.LOSS.items()}
    for _ in range(30):
        own = USUAL | {
            "events": random.uniform(80, 2000),
            "predictors": random.integers(4, 40),
            "auc": random.uniform(0.6, 0.9),
        }
        lost = forecast.mean_loss(planned_of(pd.Series(own), own["auc"], 4, 1e-6), true)
        exact.append(own)
        private.append(own | {"epsilon": 4, "auc": own["auc"] - lost})
    fitted = fitted_constants(pd.DataFrame(private), pd.DataFrame(exact))["LOSS"]
    assert fitted["auc"] == pytest.approx(true["auc"], abs=0.01)


def test_dp_ebm_learns(datasets):
    pytest.importorskip("interpret")
    assert trial(lambda *both: dp_ebm(*both, epsilon=8, delta=1e-5), *datasets["deaths"].split(0))["auc"] > 0.75


def test_an_interpreter_without_diffprivlib_is_named(datasets):
    with pytest.raises(FedscoreError, match="No module named 'diffprivlib'"):
        diffprivlib(*datasets["deaths"].split(0), epsilon=1, python=Path(sys.executable))
