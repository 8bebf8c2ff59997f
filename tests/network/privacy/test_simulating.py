"""Asking for noise in a simulation, and the transcript of what the coordinator saw."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import InputError, RefusalError
from fedscore.federation.privacy.policy import Policy
from fedscore.study.privacy import Privacy
from fedscore.study.study import save_study, with_privacy
from fedscore_simulations.simulate import Simulation
from fedscore_simulations.transcript import Transcript


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_options_go_before_the_study_s_own_privacy(study):
    own = study.model_copy(update={"privacy": Privacy(epsilon=2, delta=1e-8, edits=0.3)})
    assert with_privacy(own, None) is own
    assert with_privacy(own, 1).privacy == Privacy(epsilon=1, delta=1e-8, edits=0.3)
    assert with_privacy(own, None, 1e-5).privacy == Privacy(epsilon=2, delta=1e-5, edits=0.3)
    assert with_privacy(study, 3).privacy == Privacy(epsilon=3)


@pytest.mark.parametrize(
    ("epsilon", "delta", "fault"),
    [(0, None, "epsilon"), (-1, None, "epsilon"), (np.inf, None, "epsilon"), (1, 0, "delta"), (None, 1e-5, "without")],
)
def test_a_guarantee_that_cannot_be_given_is_an_error(study, epsilon, delta, fault):
    with pytest.raises(InputError, match=fault):
        with_privacy(study, epsilon, delta)


def test_a_simulated_policy_refuses_exact_studies_where_the_study_or_the_policy_says_so(ask, study, cohorts):
    silent = study.model_copy(update={"privacy": None})
    (counted,) = Simulation(silent, cohorts, policy=Policy()).open().totals([ask.count(rho=0)], None)
    assert counted.total == pytest.approx(360)
    for asked, policy in ((study, Policy()), (silent, Policy(allow_exact=False))):
        with pytest.raises(RefusalError, match="allow_exact"):
            Simulation(asked, cohorts, policy=policy).open().totals([ask.count(rho=0)], None)


def test_a_private_transcript_states_the_noise_of_those_who_do_not_collude(ask, private, cohorts, tmp_path):
    def procedure():
        yield [ask.keep(rho=0.02)]
        yield [ask.count(rho=0.125, part="training", zeros=8000)]

    seen = Transcript()
    Simulation(private, cohorts).run(lambda sites: sites.run(procedure(), ""), observer=seen)
    seen.save(tmp_path / "seen")
    kept, counted = lines(tmp_path / "seen")
    total = counted.pop("total")
    assert (kept["round"], kept["total"], kept["rho"], kept["part"]) == (1, [], 0.02, "all")
    assert counted == {
        "round": 2,
        "query": "test count",
        "part": "training",
        "rho": 0.125,
        "sensitivity": 1,
        "noise_sd": 2,
    }
    assert np.std(total[1:]) == pytest.approx(2 * (3 / 2) ** 0.5, rel=0.03)


def test_an_exact_transcript_has_every_round_with_no_noise(study, tables, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_study(study, "study.toml")
    for site, table in tables.items():
        table.to_csv(f"{site}.csv", index=False)
    command = ["simulate", "study.toml", *(f"{site}.csv" for site in tables), "--out", "result"]
    assert CliRunner().invoke(build(), [*command, "--transcript", "seen.jsonl"]).exit_code == 0
    seen = lines(tmp_path / "seen.jsonl")
    rounds = json.loads((tmp_path / "result" / "validation.json").read_text())["rounds"]
    assert list(dict.fromkeys(line["round"] for line in seen)) == list(range(1, rounds + 1))
    assert {(line["rho"], line["sensitivity"], line["noise_sd"]) for line in seen} == {(0, None, 0)}
    assert {line["part"] for line in seen} == {"all"}
    assert seen[0]["query"] == "census"
    assert any(360 in line["total"] for line in seen)
