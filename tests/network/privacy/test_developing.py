"""A whole private study: at real hospitals that keep being killed, and in both kinds of simulation."""

import contextlib
import json

import numpy as np
import pytest

import fedscore
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.errors import FedscoreError
from fedscore.study.study import Study
from fedscore_client.real_hospital import RealHospital
from fedscore_simulations.simulate import Simulation


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def tables(patients):
    return {"Leeds": patients(900, 1), "Modena": patients(700, 2, age=70), "São Paulo": patients(600, 3, age=58)}


def test_a_study_that_is_killed_in_every_round_finishes_within_its_budget(world, budget):
    queued_job, killed_in, reached, result = world.submit(), set(), [0], None

    class Doomed(RealHospital):
        def audit(self, received, sent):
            if self.name == "Modena" and reached[-1] not in killed_in:
                killed_in.add(reached[-1])
                raise Killed
            super().audit(received, sent)

    while result is None:
        grid = world.flower_grid()
        grid.hospitals = {node: Doomed(hospital.site_dir) for node, hospital in grid.hospitals.items()}
        with contextlib.suppress(Killed):
            result = world.perform(queued_job, lambda state: reached.append(state.round), grid)
    assert killed_in == set(range(1, result.validation.rounds + 1))
    assert result.validation.privacy.model_dump() == {"epsilon": 4, "delta": 1e-6, "simulated": False}
    assert world.spent("Leeds") == world.spent("Modena") == world.spent("São Paulo") <= 0.9 * budget
    with pytest.raises(FedscoreError, match="--again"):
        world.perform(world.submit())


@pytest.mark.slow
@pytest.mark.parametrize("search", [{}, {"select": "best"}, {"forms": ["linear"]}], ids=str)
@pytest.mark.parametrize("kind", ["binary", "continuous", "survival"])
def test_a_study_that_keeps_nothing_for_edits_is_not_refused(study, tables, kind, search):
    random = np.random.default_rng(0)
    timed = {site: own.assign(days=random.exponential(3e4 / own.age).round() + 1) for site, own in tables.items()}
    outcome = {
        "binary": study.outcome,
        "continuous": {"kind": "continuous", "column": "days"},
        "survival": dict(study.outcome) | {"kind": "survival", "time": "days", "horizon": 365},
    }[kind]
    changes = {"outcome": outcome, "search": {"max_terms": 3, "max_nodes": 9} | search}
    whole = Study.model_validate(dict(study) | changes | {"privacy": {"epsilon": 4, "edits": 0}})
    sites = Simulation(whole, read_sites(whole, timed)).open()
    develop(sites, whole, 0)
    assert sites.remaining().rho < 0.3 * sites.allowance(whole).rho


@pytest.mark.parametrize("networks", [[False], pytest.param([False, True], marks=pytest.mark.slow)])
def test_a_simulation_s_transcript_adds_up_to_its_budget_and_repeats_over_the_network(
    study, tables, budget, tmp_path, networks
):
    found = []
    for network in networks:
        path = tmp_path / f"{network}.jsonl"
        result = fedscore.develop(study, tables, epsilon=4, seed=2, network=network, transcript=path, note=print)
        found.append((path.read_text(), result.score.to_json(), result.validation.to_json()))
        assert result.validation.privacy.simulated
    assert found[0] == found[-1]
    seen = [json.loads(line) for line in found[0][0].splitlines()]
    spent = {
        part: sum(line["rho"] for line in seen if line["part"] == part) for part in ("all", "training", "held-out")
    }
    assert 0.7 * budget < spent["all"] + max(spent["training"], spent["held-out"]) <= 0.9 * budget
