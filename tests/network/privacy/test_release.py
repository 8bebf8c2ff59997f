"""What a hospital answers in a private study, with how much noise, and what it charges."""

import json

import numpy as np
import pytest

from fedscore.binning.census import Census
from fedscore.errors import InputError, RefusalError
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Reply
from fedscore.federation.privacy.noise import system_source
from fedscore_simulations.simulate import POLICY, SimulatedHospital, Simulation


def total(consortium, *queries, binning=None):
    return consortium.totals(queries, binning)[-1].total


def spread_over(cohorts, sites):
    whole = cohorts["Leeds"]
    return {f"site {place:02}": whole.take(np.arange(place, len(whole), sites)) for place in range(sites)}


@pytest.mark.parametrize(("roster", "colluding", "asked"), [(3, 1, 3), (20, 2, 20), (20, 2, 5)])
def test_the_noise_is_enough_when_those_who_may_collude_add_none(ask, private, cohorts, roster, colluding, asked):
    sites = spread_over(cohorts, roster)
    simulation, names = Simulation(private, sites), list(sites)[:asked]
    query = ask.count(rho=0.1, zeros=8000)
    consortium = simulation.open(participants=names)
    assert total(consortium, query)[1:].var() == pytest.approx(asked / (asked - colluding) / 0.2, rel=0.06)
    assert (consortium.allowance(private) * (0.1 / consortium.allowance(private).rho)).variance == pytest.approx(
        asked / (asked - colluding) / 0.2
    )
    for hospital in simulation.grid.hospitals.values():
        if hospital.name in names[:colluding]:
            hospital.source = lambda proposal, purpose: None
    with pytest.MonkeyPatch.context() as patched:
        with_noise = ask.count._with_noise
        patched.setattr(
            ask.count,
            "_with_noise",
            lambda self, own, source, sharers: with_noise(self, own, source, sharers) if source else own / 2**24,
        )
        noised = total(consortium, query)
    assert noised[1:].var() == pytest.approx(1 / 0.2, rel=0.06)
    assert noised[0] == pytest.approx(sum(len(sites[name]) for name in names), abs=5 * 0.2**-0.5)


def test_too_few_or_unknown_participants_are_refused(ask, world):
    def refusal(*participants):
        return world.refusal(world.question([ask.count(rho=0.01)], participants=participants))

    assert "`fewest_sites` to 3" in refusal("Leeds", "Modena")
    world.policy("fewest_sites = 1")
    assert "1 of this roster may collude" in refusal("Leeds")
    assert "not among" in refusal("Modena", "São Paulo")
    for forged in (("Leeds", "Leeds", "Leeds"), ("Leeds", "Modena", "Oslo"), ("Modena", "Leeds")):
        assert "approved roster" in refusal(*forged)
    assert world.spent() == 0
    assert refusal("Leeds", "Modena") is None
    assert world.spent() == 0.01


def test_a_consortium_takes_only_participants_that_could_answer(private, cohorts):
    with pytest.raises(InputError, match="Oslo is not on the roster"):
        Simulation(private, cohorts).open(participants=["Leeds", "Oslo"])
    with pytest.raises(InputError, match="at least 2"):
        Simulation(private, cohorts).open(participants=["Leeds"])


@pytest.mark.parametrize(
    ("rho", "reason"),
    [(0, "no bound and noise"), (1e-13, "no bound and noise"), (5e-324, "no bound and noise"), (1e4, "overdraw")]
    + [(rho, "malformed") for rho in (-0.1, 1e300, float("nan"), float("inf"), "free")],
)
def test_a_hostile_charge_is_refused_and_costs_nothing(ask, world, rho, reason):
    texts = (("test count", json.dumps({"rho": 0.01})), ("test count", json.dumps({"rho": rho})))
    assert reason in world.refusal(world.question([], query_texts=texts))
    assert world.spent() == 0


def test_a_query_without_a_bound_is_refused_also_beside_one_that_has(ask, world):
    assert "'census' has no bound" in world.refusal(world.question([ask.count(rho=0.01), Census()]))


def test_a_query_that_claims_to_read_no_patient_gets_none_and_is_free(ask, world):
    assert {site: said.rows for site, said in world.open().each(ask.deliver(), ["Leeds"])} == {"Leeds": ("0",)}
    assert world.open().totals([ask.count(rho=0.01), ask.deliver()], None)[1].rows == ("0",) * 3
    assert world.spent() == 0.01


def test_each_part_has_the_whole_budget_and_everyone_charges_both(ask, world, budget):
    consortium = world.open()
    everyone = total(consortium, ask.count(rho=budget / 2))[0]
    parts = [total(consortium, ask.count(rho=budget / 2, part=part))[0] for part in ("training", "held-out")]
    assert everyone == pytest.approx(360, abs=15)
    assert sum(parts) == pytest.approx(360, abs=21)
    assert parts[1] == pytest.approx(72, abs=50)
    assert (world.spent(), consortium.remaining().rho) == (budget, 0)
    for part in ("all", "training", "held-out"):
        with pytest.raises(RefusalError, match=r"Leeds, Modena, São Paulo: .*overdraw.*propose --again"):
            total(consortium, ask.count(rho=1e-12, part=part))


def test_the_queries_of_one_round_are_charged_together(ask, world, budget):
    assert "overdraw" in world.refusal(world.question([ask.count(rho=0.4 * budget)] * 3))
    assert world.spent() == 0


def test_all_that_is_left_can_be_spent(ask, world, budget):
    total(world.open(), ask.count(rho=0.3 * budget), ask.count(rho=0.1 * budget, part="held-out"))
    left = (later := world.open()).remaining()
    assert left.rho == pytest.approx(0.6 * budget)
    total(later, *[ask.count(rho=(left * (1 / 7)).rho)] * 7)
    assert later.remaining().rho == pytest.approx(0, abs=1e-8)


def test_what_a_site_keeps_lasts_across_runs_and_processes(ask, world):
    total(world.open(), ask.keep(rho=0.1))
    assert world.site_dirs["Leeds"].ledger.kept(world.proposal.digest)["patients"] == pytest.approx(150, abs=14)
    assert world.refusal(world.question([ask.use(rho=0.1)], run="1" * 32)) is None


def test_a_refusal_that_may_rest_on_what_was_just_kept_is_charged(ask, world):
    probe = world.question([ask.keep(rho=0.1), ask.use(rho=0.01, most=1)])
    assert "own log" in world.refusal(probe)
    assert "replay" in world.refusal(probe)
    assert world.spent() == pytest.approx(0.11)
    assert world.site_dirs["Leeds"].ledger.kept(world.proposal.digest) == {}


def test_a_run_may_change_its_binning_and_no_cell_is_too_small(ask, world, binning):
    age = binning.predictors["age"].model_copy(update={"cuts": (63.5,)})
    false = binning.model_copy(update={"patients": 1, "predictors": {"age": age}})
    consortium = world.open()
    counts = [total(consortium, ask.count(rho=0.05), binning=each)[0] for each in (None, binning, None, false)]
    assert counts == pytest.approx([360] * 4, abs=25)


def test_an_exact_study_asks_bounded_queries_without_noise_and_only_so(ask, study, cohorts):
    consortium = Simulation(study, cohorts).open()
    total(consortium, ask.keep(rho=0))
    assert total(consortium, ask.use(rho=0))[0] == pytest.approx(3, abs=1e-3)
    with pytest.raises(RefusalError, match="no budget to charge"):
        total(consortium, ask.count(rho=0.1))


def test_a_real_hospital_s_noise_rests_on_no_seed(ask, world):
    hospital = next(iter(world.flower_grid().hospitals.values()))
    assert hospital.source(world.proposal, "anything") is system_source
    first, second = (total(world.open(), ask.count(rho=0.01, zeros=5)) for _ in range(2))
    assert not np.array_equal(first, second)


def test_simulated_noise_rests_on_the_seed_and_the_question_and_not_on_keys_or_runs(ask, private, cohorts):
    def totals(seed):
        consortium = Simulation(private, cohorts, seed=seed).open()
        return [total(consortium, ask.count(rho=0.01, part="training")).tolist() for _ in range(2)]

    first, again = totals(0)
    assert totals(0) == [first, again]
    assert first != again
    assert first != totals(1)[0]


def test_a_simulated_hospital_keeps_to_the_same_budget(ask, private, cohorts, budget):
    consortium = Simulation(private, cohorts, spent=0.9).open()
    assert consortium.remaining().rho == pytest.approx(0.1 * budget)
    with pytest.raises(RefusalError, match="90% is spent"):
        total(consortium, ask.count(rho=0.11 * budget))
    with pytest.raises(RefusalError, match="most_epsilon"):
        Simulation(private, cohorts, policy=POLICY.model_copy(update={"most_epsilon": 3}))


def test_two_consortia_on_the_same_hospitals_take_turns_at_no_cost(ask, world):
    first, second = world.open(), world.open()
    for consortium in (first, second, first, second):
        total(consortium, ask.count(rho=0.01))
    assert world.spent() == pytest.approx(0.04)


def test_a_round_is_one_message_to_each_site(ask, private, cohorts, monkeypatch):
    consortium, replies, reply = Simulation(private, cohorts).open(), [], SimulatedHospital.reply
    total(consortium, ask.count(rho=0.01))
    monkeypatch.setattr(SimulatedHospital, "reply", lambda *given: replies.append(reply(*given)) or replies[-1])
    total(consortium, ask.count(rho=0.01))
    assert [Frame.read(each).holds(Reply) for each in replies] == [True] * 3
