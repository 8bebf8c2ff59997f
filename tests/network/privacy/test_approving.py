"""Approval, the hospital's total over studies, restores, and the way on once a budget is spent."""

import shutil
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from typer.testing import CliRunner

from fedscore.binning.agreement import agree_binning
from fedscore.binning.site_checks import odd_columns
from fedscore.cli import build
from fedscore.data.sites import read_sites
from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.federation.privacy.accounting import rho_of
from fedscore.federation.privacy.accounts import accounts_of
from fedscore.federation.privacy.ledger import Charge, Ledger, Turn
from fedscore.study.predictor import Predictor
from fedscore.study.privacy import Privacy
from fedscore.study.study import save_study, with_privacy
from fedscore_client.directory import SiteDirectory
from fedscore_server.status import status
from fedscore_simulations.simulate import Simulation


@pytest.fixture
def client(world):
    def command(*arguments):
        folder = "--folder", world.site_dirs["Leeds"].path
        result = CliRunner().invoke(build(), ["client", *map(str, (*arguments, *folder))], catch_exceptions=False)
        return " ".join(result.stdout.split())

    return command


def propose(world, study, epsilon):
    proposal = world.coordinator_dir.propose(with_privacy(study, epsilon), again=True)
    world.site_dirs["Leeds"].store_proposals([proposal])
    return proposal


def test_a_proposal_is_private_unless_it_says_otherwise(world, study):
    assert world.proposal.study.privacy == Privacy(epsilon=4, delta=1e-6)
    with pytest.raises(RefusalError, match="allow_exact"):
        world.agree(world.coordinator_dir.propose(study))
    with pytest.raises(InputError, match="only for a study with `exact = true`"):
        world.coordinator_dir.propose(world.proposal.study, leave_sites_out=True)


def test_show_states_the_guarantee_its_cost_and_only_the_queries_that_can_be_asked(ask, world, study, client):
    shown = client("show", propose(world, study, 4).digest[:8])
    assert "ε = 4 and δ = 1e-06, for each patient" in shown
    assert "from ε = 4.00 to 5.9" in shown
    assert "can aim those last two at one patient" in " ".join(shown.split())
    assert "test count:" in shown
    assert "derivatives:" not in shown.replace("noised derivatives:", "")
    assert "cannot approve it: its policy sets `most_epsilon`" in client("show", propose(world, study, 10).digest[:8])
    world.site_dirs["Leeds"].store_proposals([exact := world.coordinator_dir.propose(study)])
    shown = client("show", exact.digest[:8])
    assert "as if they held your rows, pseudonymised" in shown
    assert " derivatives:" in shown


def test_studies_add_up_in_rho_and_a_withdrawal_frees_what_was_not_spent(ask, world, study, budget, client):
    site_dir, table = world.site_dirs["Leeds"], world.table("Leeds")
    world.open().totals([ask.count(rho=budget / 2, part="training")], None)
    for _ in range(int(rho_of(10, 1e-6) / budget) - 1):
        site_dir.approve(propose(world, study, 4), table)
    with pytest.raises(RefusalError, match="`most_epsilon` to 10"):
        site_dir.approve(last := propose(world, study, 4), table)
    assert site_dir.decision(last.digest).stance == "undecided"
    assert len(list(site_dir.path.glob("snapshots/*/*"))) == 4
    site_dir.decline(world.proposal)
    site_dir.approve(last, table)
    assert len(list(site_dir.path.glob("snapshots/*/*"))) == 4
    assert f"{world.proposal.label}: 50% spent" in (shown := client("budget"))
    assert f"ρ = {budget / 2:.4f} on the training patients" in shown
    assert "only the larger of those two charges counts" in shown
    with pytest.raises(RefusalError, match="most_epsilon"):
        site_dir.approve(world.proposal, table)


def test_a_separate_population_has_a_total_of_its_own(ask, world, study, client):
    large = propose(world, study, 10).digest[:8]
    with pytest.raises(RefusalError, match="most_epsilon"):
        client("approve", large, "--table", world.table("Leeds"))
    client("approve", large, "--table", world.table("Leeds"), "--population", "children")
    assert "population 'children': ε = 0.00 spent, and 10.00 if" in client("budget")
    assert world.refusal(world.question([ask.count(rho=0.1)])) is None
    with pytest.raises(RefusalError, match="cannot be moved"):
        world.site_dirs["Leeds"].approve(world.proposal, world.table("Leeds"), population="adults")


def test_a_lowered_total_holds_from_the_next_charge(ask, world):
    world.policy("most_epsilon = 1")
    assert world.refusal(world.question([ask.count(rho=0.9 * rho_of(1, 1e-6))])) is None
    assert "most_epsilon" in world.refusal(world.question([ask.count(rho=0.2 * rho_of(1, 1e-6))]))


def test_a_deployment_joins_the_total_at_its_first_charge_and_each_batch_has_all_of_it(world, private, budget):
    ledger, dated = Ledger(), world.coordinator_dir.propose(private.model_copy(update={"date": "admitted"}))
    _, deployment = accounts = accounts_of(dated)
    ledger.open(accounts, most_epsilon=5)

    def charge(counter, most_epsilon=10):
        turn = Turn(deployment.name, ledger.standings()[1][deployment.name].nonce, b"")
        ledger.commit(turn, Charge(deployment.name, {counter: Fraction(budget)}), {}, most_epsilon, lambda _: b"")

    with pytest.raises(RefusalError, match="most_epsilon"):
        charge("1", most_epsilon=5)
    charge("1")
    charge("2")
    assert ledger.accounts()[deployment.name].cost == budget
    for counter in ("2", "all"):
        with pytest.raises(RefusalError, match="overdraw"):
            charge(counter)


def test_a_study_is_answered_from_the_table_as_it_was_approved(ask, world):
    world.table("Leeds").write_text("id,age\nsee Bo Wren,")
    world.table("Modena").unlink()
    assert world.open().totals([ask.count(rho=0.3)], None)[0].total[0] == pytest.approx(360, abs=10)


def test_the_same_patients_keep_their_parts_and_a_corrected_table_pays_for_new_ones(ask, world, tables, budget):
    site_dir = world.site_dirs["Leeds"]
    held_out = site_dir.snapshot(world.proposal).held_out
    assert world.refusal(world.question([ask.count(rho=0.6 * budget, part="training")])) is None
    world.agree(world.proposal)
    assert np.array_equal(SiteDirectory(site_dir.path).snapshot(world.proposal).held_out, held_out)
    tables["Leeds"][1:].to_csv(world.table("Leeds"), index=False)
    world.agree(world.proposal)
    assert "has changed since this run began" in world.refusal(world.question([ask.count(rho=0.01)]))
    assert "overdraw" in world.refusal(world.question([ask.count(rho=0.6 * budget, part="held-out")], run="1" * 32))
    assert world.refusal(world.question([ask.count(rho=0.3 * budget)], run="1" * 32)) is None
    assert [path.stat().st_mode & 0o077 for path in site_dir.path.glob("snapshots/*/*")] == [0]


def test_a_spent_study_is_not_run_again_but_can_be_proposed_afresh(ask, world, budget, tmp_path):
    world.open().totals([ask.count(rho=0.9 * budget)], None)
    with pytest.raises(FedscoreError, match=r"10% of its privacy budget left.*`fedscore server propose --again`"):
        world.perform(world.submit())
    assert world.spent() == 0.9 * budget
    assert "ε = 4, with 10% of its budget left" in "\n".join(status(world.coordinator_dir))

    def proposed(*options):
        folder = "--folder", str(world.coordinator_dir.path)
        said = CliRunner().invoke(build(), ["server", "propose", str(tmp_path / "study.toml"), *options, *folder])
        return world.coordinator_dir.proposal(said.stdout.split("(")[1][:8])

    save_study(world.proposal.study.model_copy(update={"privacy": None}), tmp_path / "study.toml")
    assert proposed().digest == world.proposal.digest
    fresh = proposed("--again")
    assert world.proposal.digest != fresh.digest == proposed().digest
    world.agree(fresh)
    assert world.refusal(world.question([ask.count(rho=budget)])) is None


@pytest.fixture
def put_back(ask, world, tmp_path):
    """Leeds is backed up, and then answers two questions. It gives the first, and a way to restore some files."""
    path, sites = world.site_dirs["Leeds"].path, world.open()
    sites.totals([ask.count(rho=0.01)], None)
    backup = shutil.copytree(path, tmp_path / "backup")
    for _ in range(2):
        sites.totals([ask.count(rho=0.01)], None)

    def restore(name):
        if name == "ledger.sqlite":
            shutil.copy(backup / name, path / name)
        else:
            shutil.rmtree(path)
            shutil.copytree(backup, path)

    log = world.site_dirs["Leeds"].log
    return sites, log.exchange(log.head().number - 1)[0], restore


def test_a_restored_hospital_counts_its_open_studies_as_spent(ask, world, study, budget, client, put_back):
    _, answered, restore = put_back
    restore("everything")
    lost = propose(world, study, 1)
    assert client("restored", lost.digest[:8]).count("counted as fully spent") == 2
    assert "replay" in world.refusal(answered)
    world.agree(world.proposal)
    assert "restored from a backup" in world.refusal(world.question([ask.count(rho=0.01)]))
    assert world.spent() == budget
    world.agree(propose(world, study, 4))
    assert world.open().totals([ask.count(rho=0.3)], None)[0].total[0] == pytest.approx(360, abs=10)


def test_a_restore_is_noticed_from_the_coordinator_s_next_question(ask, world, budget, put_back):
    sites, _, restore = put_back
    restore("everything")
    sites._link.call_roll(every=0)
    with pytest.raises(RefusalError, match=r"^Leeds: .*restored from a backup"):
        sites.totals([ask.count(rho=0.01)], None)
    assert world.spent() == budget


@pytest.mark.parametrize("lost", [False, True])
def test_a_ledger_that_alone_is_put_back_or_lost_is_noticed(world, budget, client, put_back, lost):
    assert "restored" not in client("budget")
    put_back[2]("ledger.sqlite")
    if lost:
        (world.site_dirs["Leeds"].path / "ledger.sqlite").unlink()
    assert "ε = 4.00 spent" in client("budget")
    assert "replay" in world.refusal(put_back[1])


def test_no_made_up_nonce_passes_for_a_restore(ask, world):
    for nonce in ("9-00-00", "9", "-", "é-é-é", "٣-0-0", "9" * 5000):
        assert "current nonce" in world.refusal(world.question([ask.count(rho=0.01)], nonces={"Leeds": nonce}))
    assert world.refusal(world.question([ask.count(rho=0.01)])) is None


@pytest.fixture
def spread(binning):
    """A false binning, on which everyone's creatinine is so many times as high."""

    def spread(factor):
        own = binning.predictors["creatinine"]
        counted = own.spread.model_copy(
            update={
                "edges": tuple(factor * np.array(own.spread.edges)),
                "counts": tuple(20 * n for n in own.spread.counts),
            }
        )
        return binning.with_predictors({"creatinine": own.model_copy(update={"spread": counted})})

    return spread


def test_a_restore_that_loses_the_unit_check_gives_no_second_one(ask, world, spread, client, put_back):
    assert world.refusal(world.question([ask.count(rho=0.01)], spread(1))) is None
    put_back[2]("everything")
    client("restored")
    assert "restored from a backup" in world.refusal(world.question([ask.count(rho=0.01)], spread(88)))
    assert world.refusal(world.question([], spread(88), nonces=None)) is None


def test_a_false_binning_cannot_put_a_category_to_the_unit_check(private, cohorts, spread):
    cohort, false = cohorts["Leeds"], spread(88)
    cohort = replace(cohort, columns={"creatinine": 1.0 + np.arange(len(cohort)) % 5 / 10})
    category = private.model_copy(update={"predictors": {"creatinine": Predictor(levels=tuple("abcdef"))}})
    assert [odd_columns(each, cohort, false) for each in (private, category)] == [["creatinine"], []]


def test_the_unit_check_runs_once_and_its_stop_is_lifted_only_at_the_hospital(ask, world, spread):
    queries = [ask.keep(rho=0.01), ask.count(rho=0.01)]
    assert world.refusal(world.question(queries, spread(1)), "Modena") is None
    assert world.refusal(world.question(queries, spread(88)), "Modena") is None
    stop = world.refusal(first := world.question(queries, spread(88)))
    assert stop.startswith("'creatinine' is on another scale")
    assert world.refusal(world.question(queries, spread(1), run="1" * 32)) == stop
    assert world.spent() == 0
    world.policy('confirmed_units = ["creatinine"]')
    assert world.refusal(first) is None


@pytest.mark.parametrize(("sizes", "epsilon"), [((3000, 15, 15), 1), ((2000,), 4), ((400, 400, 400), 4)])
def test_noise_stops_no_study_and_does_not_hide_another_unit(study, patients, sizes, epsilon):
    def stopped(factor, seed):
        tables = {str(place): patients(size, place) for place, size in enumerate(sizes)}
        tables[last]["creatinine"] *= factor
        sites = Simulation(private, cohorts := read_sites(private, tables), seed=seed).open()
        binning = sites.run(agree_binning(private, allowance=sites.allowance(private) * 0.1), "").binning
        return {site for site, cohort in cohorts.items() if odd_columns(private, cohort, binning)}

    private, last = with_privacy(study, epsilon), str(len(sizes) - 1)
    assert [stopped(1, seed) for seed in range(4)] == [set()] * 4
    assert (last in stopped(88.4, 0)) == (len(sizes) > 1)
