"""Table 1, against pandas on the pooled rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import integers

from fedscore.study.study import with_privacy
from fedscore.validation.external.validate import validate
from fedscore.validation.table_one import withheld

HAZARDS = {"link": {"kind": "hazards", "horizons": [360], "event_free": [0.3]}}
LINKS = {"binary": {}, "competing": HAZARDS, "continuous": {"link": {"kind": "identity"}, "intercept": 2}}
LINKS["ordinal"] = {"link": {"kind": "grades", "grades": list("0123"), "thresholds": [-2, -0.5, 1], "main": "2"}}


def upper(frame, kind, table):
    if kind == "continuous":
        return frame.stay >= float(table.columns[2].removeprefix("≥"))
    return {
        "binary": frame.died == 1,
        "ordinal": frame.grade >= 2,
        "competing": (frame["first"] == 1) & (frame.first_days <= 360),
    }[kind]


@pytest.mark.parametrize("kind", LINKS)
def test_each_column_equals_its_own_rows(draw, study, formula, kind):
    frame = draw(1200, 1).assign(age=lambda own: own.age.mask(own.index < 203))
    score = formula(predictors=formula().predictors | {"age": {"typical": 65}}, **LINKS[kind])
    found = validate(score, study(kind), frame).validation
    side = upper(frame, kind, found.table_1)
    for table, parts in (
        (found.table_1, [frame, frame[~side], frame[side]]),
        (found.table_1_by_site, [own for _, own in frame.groupby("site")]),
    ):
        assert table.patients == tuple(map(len, parts))
        age, lactate, smoking = (row.columns for row in table.rows)
        for place, own in enumerate(parts):
            assert (age[place].mean, age[place].sd) == (round(own.age.mean(), 1), round(own.age.std(), 1))
            assert (lactate[place].mean, lactate[place].sd) == (
                round(own.lactate.mean(), 2),
                round(own.lactate.std(), 2),
            )
            assert age[place].missing == pytest.approx(round(own.age.isna().sum(), -1) / len(own), abs=0.005)
            shares = own.smoking.value_counts(normalize=True)[list(table.rows[2].levels)]
            assert smoking[place].shares == pytest.approx(shares.tolist(), abs=0.00501)


def test_a_site_with_a_few_values_or_a_rare_level_shows_neither(draw, study, formula, tmp_path):
    frame = draw(900, 1)
    few = frame.index[frame.site == "0"]
    frame.loc[few[4:], "age"] = np.nan
    frame.loc[few, "smoking"] = np.resize(["current", *["never", "ever"] * 40], len(few))
    validated = validate(formula(predictors=formula().predictors | {"age": {"typical": 65}}), study(), frame)
    age, _, smoking = validated.validation.table_1_by_site.rows
    assert (age.columns[0].mean, age.columns[0].missing) == (None, 1)
    assert [sum(share is None for share in each.shares) for each in smoking.columns].count(2) == 2
    assert smoking.columns[0].shares[2] is None
    validated.save(tmp_path)
    assert "A dash" in (tmp_path / "report.html").read_text("utf-8")


@given(arrays(int, array_shapes(min_dims=2, max_dims=2, max_side=4), elements=integers(0, 30)))
def test_no_small_count_follows_from_a_total(counts):
    hidden, measured = withheld(counts.astype(float)), counts.sum(axis=1) > 0
    assert hidden[counts < 10].all()
    counts, hidden = counts[measured], hidden[measured]
    for own, flags in [*zip(counts, hidden, strict=True), *zip(counts.T, hidden.T, strict=True)]:
        assert flags.all() or not flags.any() or (flags.sum() > 1 and own[flags].sum() >= 10)


@pytest.mark.parametrize("kind", ["binary", "competing", "continuous"])
def test_a_private_one_is_within_its_stated_noise_and_has_no_sites(draw, study, formula, kind):
    frame = draw(6000, 1)
    found = validate(formula(**LINKS[kind]), with_privacy(study(kind), 4), frame).validation
    table, side = found.table_1, upper(frame, kind, found.table_1)
    age, _, smoking = table.rows
    assert found.table_1_by_site is None
    assert table.patients[0] == sum(table.patients[1:]) == found.patients
    assert table.patients[2] == pytest.approx(side.sum(), rel=0.05)
    assert age.columns[0].quartiles == pytest.approx(frame.age.quantile([0.25, 0.5, 0.75]).tolist(), abs=1.5)
    for own, shown in zip([frame, frame[~side], frame[side]], smoking.columns, strict=True):
        shares = own.smoking.value_counts(normalize=True)[list(smoking.levels)]
        assert shown.shares == pytest.approx(shares.tolist(), abs=3 * table.noise + 0.005)
