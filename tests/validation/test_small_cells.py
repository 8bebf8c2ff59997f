import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.errors import RefusalError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.rounds import ask
from fedscore.validation.external.validate import validate, validate_across
from fedscore.validation.grouping import group_edges
from fedscore.validation.queries import HISTOGRAM_EDGES, THRESHOLD_EDGES
from fedscore.validation.site_queries import MissingCounts
from fedscore.validation.sites import assign_slots
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import BySite


@pytest.fixture(scope="module")
def uneven(draw):
    frame = draw(900, 0)
    frame["site"] = np.repeat(["big", "middling", "small", "tiny", "lucky"], [500, 250, 90, 3, 57])
    frame.loc[frame.site == "lucky", "died"] = 0
    return frame


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.integers(20, 3000), st.floats(0.01, 8), st.booleans())
def test_no_group_of_predictions_holds_under_ten(patients, spread, marked):
    heights = np.random.default_rng(patients).normal(-2, spread, patients)
    counts = np.bincount(np.searchsorted(HISTOGRAM_EDGES, heights, side="right"), minlength=len(HISTOGRAM_EDGES) + 1)
    edges = group_edges(counts, 200, THRESHOLD_EDGES if marked else None)
    assert edges == (-1e300,) or np.bincount(np.searchsorted(edges, heights, side="right")).min() >= 10


@pytest.mark.parametrize("patients", [90, 200, 900])
@pytest.mark.parametrize("form", ["card", "formula"])
def test_every_count_and_difference_is_ten_or_more(uneven, study, card, formula, patients, form):
    score = card(intercept=-2.5, scale=0.5) if form == "card" else formula()
    frame = uneven.sample(patients, random_state=1)
    found = validate(score, study(subgroups={"smoking": [], "age": [35, 65, 66]}), frame).validation
    tables = [
        found.distribution,
        found.calibration.groups,
        [each.group for each in found.cohort],
        *found.subgroups.values(),
    ]
    for table in filter(None, [*tables, found.by_site and found.by_site.sites]):
        assert min(min(row.events, row.patients - row.events) for row in table) >= 10
        # Nothing is held back, so nothing is left over.
        assert (sum(row.patients for row in table), sum(row.events for row in table)) == (patients, frame.died.sum())
    reached = [round(row.sensitivity.value * frame.died.sum()) for row in found.calibration.thresholds]
    assert reached == np.cumsum([row.events for row in found.distribution[:0:-1]])[::-1].tolist()


def test_small_sites_share_a_slot_with_a_large_one_and_are_never_left_out_alone(uneven, study):
    consortium = LocalConsortium(study(), read_sites(study(), uneven), 0)
    binning = consortium.run(agree_binning(study()), "").binning
    roster = consortium.run(assign_slots(consortium.sites), "", binning)
    assert roster.slots.slots == (("big",), ("middling",), ("lucky", "small", "tiny"))
    assert sorted(site for subset in roster.folds for site in subset.sites) == sorted(consortium.sites)
    assert ("tiny",) not in [subset.sites for subset in roster.folds]
    apart = BySite(slots=tuple((site,) for site in consortium.sites))
    with pytest.raises(RefusalError, match="too small"):
        consortium.run(ask(MissingCounts(split=apart, names=("age",))), "", binning)


def test_the_coordinator_gets_no_outcomes_of_under_ten_patients(uneven, study, formula):
    sizes = []

    class Watched(LocalConsortium):
        def totals(self, queries, binning):
            totals = super().totals(queries, binning)
            for query, total in zip(queries, totals, strict=True):
                if isinstance(query, StratumSums) and query.outcomes:
                    sizes.extend(total.patients[total.patients > 0])
            return totals

    declared, frame = study(subgroups={"age": [35, 65, 66]}), uneven.assign(age=uneven.age.mask(uneven.index < 4))
    score = formula(predictors=formula().predictors | {"age": {"typical": 65}})
    validate_across(Watched(declared, read_sites(declared, frame), 0), declared, [score])
    assert len(sizes) > 50
    assert min(sizes) >= 10


def test_missing_counts_are_rounded_and_a_site_that_lacks_a_variable_is_named(uneven, study, formula):
    lacking = (uneven.site == "small") | pd.Series(uneven.index < 7)
    score = formula(predictors=formula().predictors | {"age": {"typical": 65}})
    found = validate(score, study(), uneven.assign(age=uneven.age.mask(lacking))).validation
    assert found.mostly_missing == {"age": ("small",)}
    assert [each.missing["age"] for each in found.cohort] == [0, 0, 0.6]
