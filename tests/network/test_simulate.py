import os
import subprocess
import sys

import numpy as np
import pytest

import fedscore
from fedscore.binning.agreement import agree_binning
from fedscore.binning.census import Census
from fedscore.development.procedure import develop
from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.flower.message import wrap
from fedscore.federation.local import LocalConsortium
from fedscore.study.search import Search
from fedscore_simulations.simulate import Simulation, simulate


def test_masks_change_no_score(study, cohorts, expected):
    assert str(expected.score) == str(develop(LocalConsortium(study, cohorts, 0), study, 0).score)
    assert expected.useful


def test_a_linear_fit_over_36_sites_is_the_pooled_one(study, cohorts):
    import statsmodels.api as sm

    linear = study.model_copy(update={"search": Search(forms=["linear"], baseline="common", select="best")})
    whole = cohorts["Leeds"]
    split = {f"site {place}": whole.take(np.arange(place, len(whole), 36)) for place in range(36)}
    reference = sm.Logit(whole.outcome, sm.add_constant(np.column_stack(list(whole.columns.values())))).fit(disp=0)
    score = simulate(linear, split).score
    np.testing.assert_allclose(
        [score.intercept, *(each.weight for each in score.terms)], reference.params, atol=1e-8, rtol=0
    )


def test_the_order_of_replies_changes_nothing(study, cohorts, expected):
    simulation, random = Simulation(study, cohorts), np.random.default_rng(0)
    pull = simulation.grid.pull_messages
    simulation.grid.pull_messages = lambda ids: pull(random.permutation(ids).tolist())
    assert simulation.run(lambda consortium: develop(consortium, study, 0)) == expected


def test_a_silent_site_is_named(study, cohorts):
    simulation = Simulation(study, cohorts)
    del simulation.grid.hospitals[3]
    with pytest.raises(FedscoreError, match="no reply from Modena after"):
        simulation.run(lambda consortium: consortium.totals([Census()], None))


def test_a_replayed_reply_is_refused_and_the_consortium_stays_usable(study, cohorts):
    simulation = Simulation(study, cohorts)
    consortium, pull, first = simulation.open(), simulation.grid.pull_messages, []
    consortium.totals([Census()], None)

    def replaying(ids):
        for reply in pull(ids):
            if reply.metadata.src_node_id == 3:
                first.append(reply.content)
                reply.content = first[0]
            yield reply

    simulation.grid.pull_messages = replaying
    consortium.totals([Census()], None)
    with pytest.raises(RefusalError, match=r"^Modena: the reply is a replay"):
        consortium.totals([Census()], None)
    first[0] = wrap(b"fedscore 1")
    with pytest.raises(RefusalError, match=r"^Modena: the message is not in the format"):
        consortium.totals([Census()], None)
    simulation.grid.pull_messages = pull
    assert consortium.run(agree_binning(study), "").binning.patients == 360


def test_an_open_consortium_can_develop_again_and_counts_its_traffic(study, cohorts, expected):
    consortium = Simulation(study, cohorts).open()
    assert [develop(consortium, study, 0).score for _ in range(2)] == [expected.score] * 2
    assert consortium.rounds == 2 * expected.validation.rounds
    assert min(consortium.bytes_sent, consortium.bytes_received) > 1000 * consortium.rounds


@pytest.mark.parametrize(
    "module", ["fedscore_simulations.simulate", "fedscore_server.transport.fleet", "fedscore_client.node"]
)
def test_flower_s_telemetry_is_off_and_ray_is_not_loaded(module):
    code = f"import sys, {module}, flwr.supercore.telemetry as t; print(t.FLWR_TELEMETRY_ENABLED, 'ray' in sys.modules)"
    unset = {name: value for name, value in os.environ.items() if not name.startswith("FLWR_")}
    assert subprocess.check_output([sys.executable, "-c", code], env=unset, text=True).split() == ["0", "False"]


def test_large_sites_answering_side_by_side_give_the_same_bytes(trial, simulated, monkeypatch):
    study = trial(simulated(900), select="best", max_nodes=13, max_terms=4)
    fronts = []
    for large in (10_000, 1):
        monkeypatch.setattr("fedscore.federation.local.LARGE_SITE", large)
        fronts.append(fedscore.develop(study.study, study.tables).front.to_json())
    assert fronts[0] == fronts[1]
