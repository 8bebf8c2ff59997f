"""A row's last bit must not rest on how many rows are worked out with it, since a question can magnify that bit."""

from types import SimpleNamespace

import numpy as np
import pytest

from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.contributions import SCALE
from fedscore.federation.site import Site
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.synthesis.features import Features
from fedscore.synthesis.queries import NoisedProducts
from fedscore.terms import Program, apply, number, parse, variable
from fedscore.terms.grammar import OPERATORS

BUFFER = np.getbufsize()
"""numpy lays a calculation out differently once its rows fill half of this."""
CONSTANTS = -1, 0, 0.5, 1, 2, 3, 0.3


@pytest.fixture
def columns():
    values = np.random.default_rng(0).uniform(1, 90, (2, BUFFER))
    values[:, :6] = [0.0, -0.0, -2, np.inf, -np.inf, 5e-324], [-0.0, 0.0, 2, 0.5, -1, 1]
    return dict(zip("xy", values, strict=True))


def uses(op):
    """Some programs: numpy gets all of a program's like operations at once."""
    x, y = variable("x"), variable("y")
    if OPERATORS[op].compute.nin == 1:
        return [[apply(op, x)], [apply(op, x), apply(op, y)]]
    pairs = [(x, y), *((x, number(each)) for each in CONSTANTS), *((number(each), x) for each in CONSTANTS)]
    terms = [apply(op, *pair) for pair in pairs]
    return [terms, *([term] for term in terms)]


@pytest.mark.parametrize("op", OPERATORS)
def test_a_term_has_the_same_bits_among_any_number_of_rows(columns, op):
    domains = dict.fromkeys("xy", SimpleNamespace(all_levels=(), typical=None, fitted=None))

    def bits(program, rows):
        values = program.run(columns, rows)
        return np.where(np.isnan(values), np.nan, values).view(np.int64)

    for terms in uses(op):
        program, rows = Program.of(terms, domains), np.arange(BUFFER)
        whole = bits(program, rows)
        for part in (*np.split(rows[:60], 60), rows[:7], rows[3:100], rows[: BUFFER // 2], rows[: BUFFER // 2 + 1]):
            assert np.array_equal(bits(program, part), whole[:, part]), f"{terms} on {len(part)} rows"


def test_one_more_patient_does_not_change_what_the_others_add(columns):
    outcome = {"kind": "binary", "column": "died", "event": 1, "non_event": 0}
    study = Study(name="bits", outcome=outcome, predictors={"x": {}, "y": {}})
    counts = {"edges": (0, 1, 2), "counts": (50, 50)}
    binned = {"variable": {}, "spread": counts}
    binning = Binning(patients=100, predictors={"x": binned, "y": binned}, outcome=counts)
    query = NoisedProducts(rho=1, features=Features(terms=(parse("(x^2 - x*x)*1e18"), parse("(y^2 - y*y)*1e18"))))

    def total(patients):
        site = Site("a", Cohort(columns, np.zeros(BUFFER)).take(np.arange(patients)), study, 0)
        with site.on(binning):
            return query.bounded_total(site)

    assert np.linalg.norm(total(BUFFER // 2 + 1) - total(BUFFER // 2)) / SCALE <= 1
