"""No query may drop sampling weights. A new one is checked here as soon as `conftest.py` records it."""

from dataclasses import replace
from fnmatch import fnmatch

import numpy as np

from fedscore.arrays import nested
from fedscore.federation.privacy.contributions import SCALE
from fedscore.federation.site import Site
from fedscore.study.bins import Weighting

COUNTS_OF_PATIENTS = {
    **dict.fromkeys(["sizing", "gaps", "gap spread", "spreading", "applicability", "redundancy"], ("*",)),
    **dict.fromkeys(["derivatives", "competing derivatives", "recalibration", "stratum recalibration"], ("patients",)),
    **dict.fromkeys(["measurement", "stratum measurement", "contrast", "net benefit"], ("*patients",)),
    "term screen": ("sum_of_*",),
    "tallying": ("patients", "events"),
    "following": ("events",),
    "characteristics": ("patients", "measured"),
    "hazard shape": ("*sites",),
}
"""Fields that decide what may be shown or tried, and so go by patients. Those of the census do too."""

NOT_AS_IF_REPEATED = ["*squares", "*products", "*variance", "*brier_of_*", "*risk_of_events", "pairs", "agreement"]
"""Sums for a variance, which is not that of so many more patients; and pairs, which copies of a row would make."""
FITTED_AT_THE_SITE = {"spread between sites", "own scores out of fold", "evolve"}
"""Each site scales the weights by its own design effect, or breeds at random."""


def fields_of(answer):
    found = {}
    for name, field in answer._asdict().items():
        found |= nested(name, field) if isinstance(field, dict) else {name: field}
    return found


def answered(example, cohort, binning, folds):
    site = Site("a", cohort, example.study, 0)
    site.folds = folds
    return fields_of(site.answers([example.query], binning)[0])


def test_a_weight_counts_in_every_sum_as_so_many_patients_would(examples):
    changed = {}
    for example in (each for own in examples.values() for each in own[-3:] if each.query.stage == "binned"):
        name, cohort, binning = example.query.name, example.cohorts["a"], example.binning
        folds, copies = example.site("a", cohort).folds, np.random.default_rng(0).integers(1, 4, len(cohort))
        totals = binning.outcome.counts if example.study.outcome.codes else (binning.patients,)
        weighing = binning.model_copy(update={"weighting": Weighting(mean=1, totals=totals, squares=totals)})
        rows = np.repeat(np.arange(len(cohort)), copies)
        plain = answered(example, cohort, binning, folds)
        weighted = answered(example, replace(cohort, weight=1.0 * copies), weighing, folds)
        repeated = answered(example, cohort.take(rows), binning, folds[rows])
        for field, value in plain.items():
            if any(fnmatch(field, each) for each in COUNTS_OF_PATIENTS.get(name, ())):
                np.testing.assert_allclose(weighted[field], value, err_msg=f"{name}: {field} goes by weight")
            elif np.any(value):
                changed[name, field] = changed.get((name, field)) or not np.array_equal(weighted[field], value)
                is_variance = any(fnmatch(field, each) for each in NOT_AS_IF_REPEATED)
                # Repeated times would be ties.
                if not (is_variance or name in FITTED_AT_THE_SITE or example.study.outcome.time):
                    np.testing.assert_allclose(weighted[field], repeated[field], 1e-4, 1e-3, err_msg=f"{name}: {field}")
    assert len(changed) > 50
    assert [each for each in changed if not changed[each]] == []


def test_a_weight_counts_in_every_bounded_total_as_its_share_of_the_bound(bounded_examples):
    for example in (own[-1] for own in bounded_examples.values()):
        cohort, study = example.cohorts["a"], example.study.model_copy(update={"weight": "w", "max_weight": 8.0})
        light, held_out = np.arange(len(cohort)) % 3 == 0, np.arange(len(cohort)) % 2 == 0
        totals = []
        for rows, weight in (light, None), (~light, None), (light | ~light, np.where(light, 2.0, 20.0)):
            site = Site("a", replace(cohort, weight=weight).take(rows), study, 0, held_out[rows])
            site.kept = dict(example.kept)
            with site.on(example.binning):
                totals.append(example.query.bounded_total(site) / SCALE)
        np.testing.assert_allclose(totals[2], totals[0] / 4 + totals[1], atol=0.1, err_msg=example.query.name)
