from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import InputError
from fedscore.study.study import Study, save_study
from fedscore_simulations import sepsis
from fedscore_simulations.experiments import Experiment, load_experiment, run_experiment
from fedscore_simulations.experiments.comparing import Comparison
from fedscore_simulations.experiments.consortia import consortium, study_of

SMALL = {
    "seeds": 2,
    "truth": {"patients": 600, "test_patients": 6000},
    "sites": {"sizes": [30, 27, 3]},
    "search": {"select": "best", "max_terms": 5},
}


def test_an_interrupted_experiment_resumes_and_a_small_site_gains(tmp_path):
    experiment, told = Experiment.model_validate(SMALL), []

    def interrupt(text):
        if "seed 1" in text:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_experiment(experiment, tmp_path, progress=interrupt)
    results = run_experiment(experiment, tmp_path, progress=told.append)
    assert told == ["1 of 1: seed 1"]
    means = results.groupby(["measure", "site", "method"])["value"].mean()
    small = means["auc", "site 3"]
    assert small["truth"] > small["federated"] > small["alone"] + 0.05
    assert small["federated"] == pytest.approx(small["pooled"], abs=0.02)
    assert (
        means["bytes_from_sites", "(all patients)", "federated"] > 1000 * means["rounds", "(all patients)", "federated"]
    )
    assert {path.stem for path in tmp_path.glob("*.png")} == {"accuracy", "sites", "cost"}

    before = (tmp_path / "results.csv").read_bytes()
    with pytest.raises(InputError, match="other settings"):
        run_experiment(Experiment.model_validate(SMALL | {"flaws": {"gaps": 0.1}}), tmp_path)
    assert (tmp_path / "results.csv").read_bytes() == before


def test_own_scores_are_the_shared_one_where_effects_are_alike_and_beat_it_where_they_differ():
    def within_sites(spread):
        truth = {"patients": 1800, "test_patients": 18_000, "effect_spread": spread}
        experiment = Experiment(truth=truth, sites={"count": 6}, search={"select": "best", "max_terms": 10})
        study, methods = study_of(experiment), ["federated", "own", "alone"]
        measured = Comparison(study, consortium(experiment, study, 0), 0).measure(methods)
        return [measured[method, "(within sites)"]["auc"] for method in methods]

    federated, own, _ = within_sites(0)
    assert own == federated
    federated, own, alone = within_sites(0.75)
    assert own > max(federated + 0.02, alone - 0.005)


def test_epsilon_is_a_setting_that_can_vary(tmp_path):
    experiment = Experiment.model_validate(SMALL | {"vary": {"privacy": {"epsilon": [1, 4.5, "exact"]}}})
    studies = map(study_of, experiment.conditions().values())
    assert [study.privacy and study.privacy.epsilon for study in studies] == [1, 4.5, None]
    with pytest.raises(InputError, match="the experiment varies it"):
        run_experiment(experiment, tmp_path, epsilon=2)


def test_only_the_federated_study_gets_the_noise():
    def measured(privacy):
        experiment = Experiment.model_validate(SMALL | {"sites": {"count": 3}, "privacy": privacy})
        study = study_of(experiment)
        found = Comparison(study, consortium(experiment, study, 0), 0).measure(["own", "pooled"])
        return found["own", "(all patients)"]["log_loss"], found["pooled", "(all patients)"]["log_loss"]

    exact, private = measured({}), measured({"epsilon": 1})
    assert (private[0] > exact[0], private[1]) == (True, exact[1])


def test_with_one_site_averaging_and_going_it_alone_are_pooling():
    experiment = Experiment.model_validate(SMALL | {"sites": {"count": 1}})
    study, methods = study_of(experiment), ["pooled", "alone", "averaged"]
    measured = Comparison(study, consortium(experiment, study, 0), 0).measure(methods)
    assert [measured[method, "site 1"] for method in methods] == [pytest.approx(measured["pooled", "site 1"])] * 3


@pytest.mark.parametrize(
    ("outcome", "title"),
    [
        ({"kind": "continuous", "column": "days"}, "RMSE"),
        ({"kind": "survival", "column": "death", "time": "days", "event": 1, "non_event": 0}, "C-index"),
    ],
)
def test_the_command_takes_a_table_with_its_own_sites_and_split(tmp_path, outcome, title):
    generator = np.random.default_rng(0)
    table = sepsis.SimulatedSite(500).draw(generator)
    table["days"] = generator.exponential(np.exp(-sepsis.true_log_odds(table) / 3))
    table = table.assign(ward=["$a$"] * 300 + ["b"] * 198 + ["c"] * 2, part=["train", "test"] * 250)
    table.to_csv(tmp_path / "table.csv", index=False)
    save_study(Study.model_validate(dict(sepsis.STUDY) | {"outcome": outcome, "site": "ward"}), tmp_path / "study.toml")
    (tmp_path / "own.toml").write_text(
        'seeds = 1\nmethods = ["pooled", "alone"]\nsearch.select = "best"\nvary.search.max_terms = [2, 4]\n'
        '[data]\ntable = "table.csv"\nstudy = "study.toml"\ntest_column = "part"\n'
    )
    ran = CliRunner().invoke(
        build(), ["experiment", str(tmp_path / "own.toml"), "--out", str(tmp_path / "out")], catch_exceptions=False
    )
    assert f"{title} within sites" in ran.stdout
    results = pd.read_csv(tmp_path / "out" / "results.csv").query("method == 'pooled'").set_index("measure")
    assert list(results.loc["patients", "value"]) == [150, 99, 1] * 2
    assert list(results.loc["terms", "value"]) == [2, 4]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sites.cuont = 3", "did you mean 'count'"),
        ("seeds = 2", "`count` or `sizes`"),
        ("sites.count = 3\nvary.flaws.gaps = [0, 0.9]", "flaws.gaps"),
        ("sites.count = 3\nvary.flaws.gaps = [0, 0.1]\nvary.sites.count = [3]", "as many values"),
        ('sites.count = 3\nsites.case_mix = "agee"', "did you mean 'age'"),
        ("sites.count = 3\nvary.privacy.epsilon = [1, -1]", "epsilon"),
        ("sites.count = 3\nsearch.max_term = 3", "did you mean 'max_terms'"),
    ],
)
def test_a_wrong_file_is_refused_before_any_work(tmp_path, text, message):
    (tmp_path / "wrong.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        run_experiment(tmp_path / "wrong.toml", tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("name", ["small-hospital", "heterogeneity"])
def test_the_examples_make_their_consortia(name):
    last = list(load_experiment(Path(__file__).parents[3] / f"simulations/examples/{name}.toml").conditions().values())[
        -1
    ]
    assert sum(len(each.train) for each in consortium(last, study_of(last), 0).values()) == last.truth.patients
