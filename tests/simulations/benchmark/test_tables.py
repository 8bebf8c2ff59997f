from dataclasses import replace

import pandas as pd
import pytest

from fedscore_simulations.benchmark.plan import KEYS, make_plan
from fedscore_simulations.benchmark.tables import markdown


@pytest.fixture
def judged(datasets):
    """Judges one row on two data sets, given each method's figure on them."""
    folder = {"deaths": datasets["deaths"], "more": replace(datasets["deaths"], name="more")}

    def judge(row, measure, figures, skip=lambda job: False):
        plan, lines = make_plan(folder, [row], list(folder)), []
        for job in plan.fits:
            if job[2] in figures and not skip(job):
                own = {"auc": 0.5, "log_loss": 1, "cpu_s": 1, "rounds": 17} | {
                    measure: figures[job[2]][job[0] == "more"]
                }
                lines += [(*job, name, value) for name, value in own.items()]
        return markdown(plan, pd.DataFrame(lines, columns=[*KEYS, "measure", "value"]))

    return judge


def test_ratios_are_averaged_over_data_sets(judged):
    text = judged("cards", "log_loss", {"card 5": (0.2, 0.6), "FasterRisk 5": (0.1, 1.2)})
    assert "| 1.2500 of it (0.4000 against 0.6500) | **no** |" in text
    assert "Card of 10 terms: log loss no worse than FasterRisk's | not measured |  |" in text


def test_a_default_study_must_win_on_every_set(judged):
    figures = {"private study, ε = 4, own baselines": (0.2, 0.6), "FasterRisk 10": (0.4, 0.5)}
    text = judged("consortium", "own_log_loss", figures)
    assert "with site intercepts, on every set | 0.850 of it: `deaths` 0.500, `more` 1.200 | **no** |" in text


def test_gaps_are_summed_against_each_data_sets_best_full_model(judged):
    full = {"linear": (0.9, 0.5), "splines": (0.5, 0.8), "EBM": (0.5, 0.5), "boosting": (0.5, 0.5)}
    text = judged("autoscore", "auc", full | {"card of 5 variables": (0.89, 0.77), "AutoScore": (0.86, 0.74)})
    assert "| 0.40 of it (0.0400 against 0.1000) | yes |" in text


def test_operon_is_taken_at_its_better_target_on_each_data_set(judged):
    text = judged("formulas", "auc", {"formula 25": (0.75, 0.75), "Operon": (0.8, 0.6), "Operon taught": (0.6, 0.8)})
    assert "| -0.0500 (0.7500 against 0.8000) | **no** |" in text


def test_speed_is_a_geometric_mean_and_unfinished_folds_are_owned_up_to(judged):
    times = {"card 10": (1, 1), "card 10 pooled": (1, 1), "FasterRisk 10": (10, 90)}
    text = judged("speed", "cpu_s", times, skip=lambda job: job[2:] == ("FasterRisk 10", "4"))
    assert "50 times as fast as FasterRisk | 30 times (10 to 90), on 8 of 10 folds | **no** |" in text
    assert "120 times as fast as FasterRisk | 30 times (10 to 90), on 8 of 10 folds | **no** |" in text
    assert "at most 16 rounds | 17 | **no** |" in text


def test_scale_is_judged_on_time_memory_and_growth():
    plan, lines = make_plan({}, ["million", "scoring"], []), []
    for job, load in plan.loads.items():
        cost = {"wall_s": load.rows / 250_000, "cpu_s": load.rows / 250_000}
        cost |= {} if load.work == "predict" else {"peak_gb": 2 if load.work == "card" else 4, "rounds": 9}
        lines += [(*job, name, value) for name, value in cost.items()]
    text = markdown(plan, pd.DataFrame(lines, columns=[*KEYS, "measure", "value"]))
    assert "2.0 GB, 9 rounds | yes |" in text
    assert "4.0 GB, 9 rounds | **no** |" in text
    assert "| 10.0 times (4.0 CPU s against 0.4) | yes |" in text
    assert "| 4.0 s (4.0 CPU s) | yes |" in text
