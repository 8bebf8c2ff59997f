import numpy as np
import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.binning.site_checks import check_binning
from fedscore.data.sites import read_sites
from fedscore.errors import RefusalError
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.model import Model
from fedscore.study.bins import Timeline
from fedscore_simulations.simulate import POLICY, Simulation


def first_fit(study, tables, policy=POLICY):
    consortium = Simulation(study, read_sites(study, tables), policy=policy).open()
    binning = consortium.run(agree_binning(study), "").binning
    (total,) = consortium.totals([Derivatives(subset=EVERYONE, models=[Model(terms=(), parameters=[0])])], binning)
    return total.patients[0]


@pytest.mark.parametrize("size", [12, 150, 500])
@pytest.mark.parametrize("factor", [88.4, 1 / 88.4, 18])
def test_a_column_in_another_unit_stops_the_study_by_site_and_name(study, tables, patients, size, factor):
    odd = patients(size, 7).assign(creatinine=lambda table: table["creatinine"] * factor)
    with pytest.raises(RefusalError, match=r"Oslo.*'creatinine' is on another scale") as refusal:
        first_fit(study, tables | {"Oslo": odd})
    # A site that holds most of the patients makes the others look odd as well.
    assert size == 500 or str(refusal.value).startswith("Oslo: 'creatinine'")


def test_fahrenheit_among_celsius_is_stopped_unless_confirmed(study, tables):
    random = np.random.default_rng(0)
    warm = {site: table.assign(age=random.normal(37.5, 0.9, len(table)).round(1)) for site, table in tables.items()}
    warm["Modena"]["age"] = warm["Modena"]["age"] * 1.8 + 32
    with pytest.raises(RefusalError, match=r"^Modena: 'age'"):
        first_fit(study, warm)
    assert first_fit(study, warm, POLICY.model_copy(update={"confirmed_units": ("age",)})) == 360


def test_intervals_of_time_with_few_events_are_refused(study, cohorts, binning):
    def check(*events):
        timeline = Timeline(horizons=[30], ends=[10, 30], events=events, median=9)
        check_binning(study, cohorts["Leeds"], binning.model_copy(update={"timeline": timeline}))

    check(50, 10)
    with pytest.raises(RefusalError, match="intervals of time"):
        check(51, 9)


@pytest.mark.parametrize(("age", "spread", "creatinine"), [(86, 4, 1), (28, 5, 0.7), (11, 4, 0.5), (65, 10, 5)])
def test_a_true_difference_in_case_mix_passes(study, tables, patients, age, spread, creatinine):
    table = patients(100, 7)
    table = table.assign(
        age=(age + (table["age"] - 65) * spread / 10).round(), creatinine=table["creatinine"] * creatinine
    )
    assert first_fit(study, tables | {"Oslo": table}) == 460
