"""A new kind of outcome is one module and one line, and so is its link."""

from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from pydantic import ValidationError
from sklearn.metrics import roc_auc_score

import fedscore
from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.scores.links import LINKS, Logistic
from fedscore.scores.score import Score
from fedscore.study.outcome import OUTCOME_KINDS, Declaration, OutcomeKind
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.monitoring import MonitoringSimulation

OUTCOME = {"kind": "relative risk", "column": "y", "event": 1, "non_event": 0}


@pytest.fixture
def registered(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent)
    monkeypatch.setitem(
        OUTCOME_KINDS, "relative risk", OutcomeKind("relative_risk:RelativeRisk", ("event", "non_event"))
    )
    monkeypatch.setitem(LINKS, "relative", resolve_name("relative_risk:Log"))


def study_of(form):
    search = {"forms": [form], "max_terms": 4, "max_nodes": 9, "baseline": "common"}
    return Study(name="new", site="site", outcome=OUTCOME, predictors={"a": {}, "b": {}}, search=search)


def patients(count, seed, shift=0):
    random = np.random.default_rng(seed)
    a, b = random.uniform(-1, 1, count).round(2), random.integers(2, size=count)
    risk = np.exp(-2.6 + a + 0.8 * b + shift)
    return pd.DataFrame(
        {"site": np.resize(["x", "y", "z"], count), "a": a, "b": b, "y": 1 * (random.random(count) < risk)}
    )


def test_a_kind_or_link_that_is_not_registered_is_refused():
    with pytest.raises(ValidationError, match="'relative risk' is none of"):
        Declaration(**OUTCOME)
    with pytest.raises(ValidationError, match="a link needs a `kind`, which is one of 'logistic'"):
        Score(outcome="y", form="linear", link={"kind": "relative"})


@pytest.mark.usefixtures("registered")
def test_the_declaration_learns_what_the_kind_needs():
    with pytest.raises(ValidationError, match="a relative risk outcome needs"):
        Declaration(kind="relative risk", column="y")


@pytest.mark.usefixtures("registered")
def test_its_regression_is_that_of_statsmodels():
    table = patients(1500, 0)
    score = fedscore.develop(study_of("linear"), table).score
    reference = sm.Poisson(table["y"], sm.add_constant(table[["a", "b"]])).fit(disp=False)
    np.testing.assert_allclose(score.predict(table), reference.predict(), rtol=2e-3)


@pytest.mark.usefixtures("registered")
@pytest.mark.parametrize("form", ["card", "formula"])
def test_it_is_developed_reported_validated_and_monitored(form, tmp_path):
    study, unseen = study_of(form), patients(4500, 1)
    fedscore.develop(study, patients(2000, 0)).save(tmp_path / "developed")
    score = fedscore.load(tmp_path / "developed")
    assert (score.form, score.link.kind, score.variables) == (form, "relative", ["a", "b"])
    assert "Calibration" in (tmp_path / "developed" / "report.html").read_text(encoding="utf-8")

    validated = fedscore.validate(score, study, unseen)
    validated.save(tmp_path / "validated")
    figures, risks = validated.validation.external.pooled, score.predict(unseen)
    assert figures["auc"].value == pytest.approx(roc_auc_score(unseen["y"], risks), abs=2e-3)
    assert figures["observed_to_expected"].value == pytest.approx(unseen["y"].sum() / risks.sum())

    check_monitorable(study, score)
    with pytest.raises(InputError, match="does not predict the study's relative risk outcome"):
        check_monitorable(study, score.model_copy(update={"link": Logistic()}))
    cohorts = read_sites(study, pd.concat([unseen, patients(6000, 2, shift=0.7)], ignore_index=True))

    def by(count):
        return {site: cohort.take(np.arange(count)) for site, cohort in cohorts.items()}

    with Registry(tmp_path / "registry.sqlite") as registry:
        registry.deploy(score, "the committee", "first")
        monitoring = MonitoringSimulation(study, registry, by(1000))
        monitoring.advance(by(1500))
        assert not registry.alarms()
        for count in range(1700, 3501, 200):
            monitoring.advance(by(count))
        alarm = registry.open_alarm()
        updated = registry.version(alarm.candidate).score
    assert alarm.signals[0].fault == "predictions too low"
    assert np.log(updated.predict(unseen).mean() / risks.mean()) == pytest.approx(0.7, abs=0.2)
