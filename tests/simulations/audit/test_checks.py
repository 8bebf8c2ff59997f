"""Each check recovers an exact study's secrets, stays within the default guarantee, and catches a faulty mechanism."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.federation.privacy import accounts, bounded, contributions, release
from fedscore.federation.privacy.accounting import rho_of
from fedscore.federation.site import Site
from fedscore.study.privacy import DEFAULT_DELTA, DEFAULT_EPSILON
from fedscore.study.study import Study
from fedscore_simulations import sepsis
from fedscore_simulations.audit import running
from fedscore_simulations.audit.checks import Checks
from fedscore_simulations.audit.deployment import versions_around_exports
from fedscore_simulations.audit.running import audited_study
from fedscore_simulations.audit.trade_off import Finding

CHECKS = ["honest_study", "own_questions", "whole_budget", "formula_box", "small_exports"]
PREDICTORS = {name: sepsis.STUDY.predictors[name] for name in ("age", "lactate", "sodium", "height")}


def checks_of(*, exact=False, outcome=sepsis.STUDY.outcome, targets=240):
    search = {"forms": ["formula"], "max_nodes": 9, "select": "best"}
    study = Study(name="audit", outcome=outcome, predictors=PREDICTORS, search=search)
    random = np.random.default_rng(0)
    tables = {site: sepsis.SimulatedSite(300).draw(random).assign(days=random.integers(1, 60, 300)) for site in "abc"}
    return Checks(audited_study(study, None, None, exact=exact), read_sites(study, tables), 0, targets, 5)


shared_checks = cache(checks_of)


def findings(checks, name):
    made = versions_around_exports(checks.study.privacy, 5, 0) if name == "small_exports" else getattr(checks, name)()
    return [Finding.of(name, guesses, rho_of(DEFAULT_EPSILON, DEFAULT_DELTA), DEFAULT_DELTA) for guesses in made]


@pytest.mark.parametrize("name", CHECKS)
def test_an_exact_study_gives_its_secrets_away(name):
    for found in findings(shared_checks(exact=True), name):
        assert found.right >= 0.95 * found.trials, found
        assert found.beats_guarantee, found


@pytest.mark.parametrize("name", CHECKS)
def test_nothing_beats_the_default_guarantee(name):
    for found in findings(shared_checks(), name):
        assert found.trials >= 80, found
        assert not found.beats_guarantee, found
        assert found.least_epsilon < DEFAULT_EPSILON


def test_the_whole_budget_on_one_patient_comes_near_the_curve():
    (found,) = findings(shared_checks(), "whole_budget")
    assert found.least_mu > 0.88 * found.allowed_mu
    assert found.right / found.trials == pytest.approx(found.most_right, abs=0.01)


def with_less_noise(monkeypatch, factor):
    share = bounded.noise_share
    monkeypatch.setattr(bounded, "noise_share", lambda rho, sharers: int(factor * share(rho, sharers)))


def with_twice_the_budget(monkeypatch):
    charged = accounts.Account.charged
    monkeypatch.setattr(
        accounts.Account, "charged", lambda own, charges: charged(own, {key: rho / 2 for key, rho in charges.items()})
    )


def with_a_wider_clip(monkeypatch):
    clipped = contributions._clipped
    monkeypatch.setattr(contributions, "_clipped", lambda values, limits: clipped(values / 2, limits * 2))


FAULTS = {
    "a fifth too little noise": lambda monkeypatch: with_less_noise(monkeypatch, 0.8),
    "counts on the colluders' noise": lambda monkeypatch: monkeypatch.setattr(release, "colluders", lambda roster: 0),
    "charges half": with_twice_the_budget,
    "clips at twice the bound": with_a_wider_clip,
    "counts each row in full": lambda monkeypatch: monkeypatch.setattr(
        Site, "shares", property(lambda site: np.ones(len(site.cohort)))
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_mechanism_is_caught(monkeypatch, fault):
    FAULTS[fault](monkeypatch)
    (found,) = findings(shared_checks(), "whole_budget")
    assert found.beats_guarantee


@pytest.mark.parametrize("name", ["honest_study", "own_questions", "small_exports"])
def test_the_other_checks_catch_far_too_little_noise(monkeypatch, name):
    with_less_noise(monkeypatch, 0.01)
    assert any(found.beats_guarantee for found in findings(checks_of(targets=120), name))


@pytest.mark.parametrize(
    "outcome",
    [
        {"kind": "continuous", "column": "days"},
        {"kind": "survival", "column": "death", "time": "days", "event": 1, "non_event": 0, "horizon": 30},
    ],
)
def test_other_outcomes_are_recovered_from_an_exact_study(outcome):
    assert all(
        each.right > 0.8 * each.trials for each in findings(checks_of(exact=True, outcome=outcome), "own_questions")
    )


def test_too_few_patients_are_refused():
    checks = shared_checks()
    few = replace(checks, cohorts={site: cohort.take(np.arange(9)) for site, cohort in checks.cohorts.items()})
    with pytest.raises(InputError, match=r"needs 30 patients with one row each .* there are 18"):
        few.own_questions()


@pytest.mark.parametrize(
    ("arguments", "said"), [(["--exact", "--epsilon", "2"], "has no ε"), (["study.toml"], "needs its tables")]
)
def test_the_command_refuses_options_that_do_not_go_together(arguments, said):
    result = CliRunner().invoke(build(), ["audit", *arguments])
    assert (result.exit_code, said in result.output) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "code"), [(1, 0), (0.5, 1)])
def test_the_command_saves_its_findings_and_fails_if_the_guarantee_is_beaten(tmp_path, monkeypatch, noise, code):
    with_less_noise(monkeypatch, noise)
    monkeypatch.setattr(running, "_MOST_TARGETS", 60)
    result = CliRunner().invoke(
        build(), ["audit", "--epsilon", "3", "--out", str(tmp_path / "out")], catch_exceptions=False
    )
    saved = json.loads((tmp_path / "out" / "audit.json").read_text())
    assert (result.exit_code, "beats it" in result.stdout) == (code, bool(code))
    assert (saved["epsilon"], len(saved["findings"])) == (3, 9)
