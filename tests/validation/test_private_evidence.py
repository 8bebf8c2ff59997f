"""What a private study's results must agree on, and how finely they are printed."""

import re

import pytest

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.local import SimulatedLocally
from fedscore.scores.performance import Estimate
from fedscore.validation.findings import Validation, guarantee_of
from fedscore.validation.private.cells.lifetimes import Lifetimes


def test_it_has_one_count_of_patients_the_cards_groups_and_no_decimals_of_noise(draw, study):
    predictors = {"smoking": {"levels": ["never", "current", "ever"]}}
    private = study(privacy={"epsilon": 4}, search={"forms": ["card"], "max_terms": 1}, predictors=predictors)
    result = develop(SimulatedLocally(private, read_sites(private, draw(1400, 1)), 0), private, 0)
    found = result.validation
    assert found.overall.patients == sum(group.patients for group in found.distribution) == found.patients
    assert found.table_1.patients == (found.patients, found.patients - found.overall.events, found.overall.events)
    assert [each.term for each in result.score.terms if each.weight and each.term.levels] == ['smoking == "current"']
    assert sorted(found.profiles[0].labels) == ["current", "never, ever"]
    auc = found.performance.headline[1]
    assert auc.high - auc.low > 0.11
    assert re.search(r"AUC +0\.\d\d \(0\.\d\d to 0\.\d\d\)", str(result))


def test_a_wide_interval_is_coarsened_outward_and_an_exact_figure_keeps_its_decimals():
    wide = Estimate(value=0.8034, low=0.7061, high=0.9012)
    assert (wide.text(), wide.coarsened().text()) == ("0.803 (0.706 to 0.901)", "0.80 (0.70 to 0.91)")


@pytest.mark.parametrize(("patient", "unit"), [(None, "row"), ("id", "patient")])
def test_the_guarantee_is_for_a_patient_only_where_the_study_has_ids(study, patient, unit):
    fields = guarantee_of(study(privacy={"epsilon": 4}, patient=patient), simulated=False)
    assert f"private for each {unit} " in str(Validation(patients=900, sites=3, rounds=1, **fields))


def test_a_life_tables_intervals_must_be_in_order_since_a_search_among_others_rests_on_other_rows():
    with pytest.raises(ValueError, match="must rise"):
        Lifetimes(ends=(10, 2, 5), statuses=2)
