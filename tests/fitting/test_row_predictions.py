import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.fitting.row_predictions import row_predictions
from fedscore.scores.score import Score


def score(terms, **predictors):
    weighted = [{"term": term, "weight": weight} for term, weight in terms.items()]
    return Score(outcome="y", form="formula", intercept=-1, scale=2, terms=weighted, predictors=predictors)


def cohort(**columns):
    return Cohort({name: np.array(own, float) for name, own in columns.items()}, np.zeros(len(columns["a"])))


def test_a_row_gets_the_same_bits_wherever_it_stands():
    random = np.random.default_rng(0)
    rows = cohort(a=random.lognormal(size=301), b=random.normal(size=301))
    steep = score({"log(a)": 1e9 / 3, "b": 0.7, "a*b": -1e9 / 7, "exp(b)": 0.1}, a={}, b={})
    together = row_predictions(steep, rows)
    assert together.tolist() == [row_predictions(steep, rows.take(np.array([row])))[0] for row in range(301)]
    np.testing.assert_allclose(together, -1 + 2 * steep.totals(rows.columns, np.arange(301)))


def test_a_row_that_cannot_be_scored_has_no_prediction():
    rows = cohort(a=[1, np.nan, 11, 1, 1], b=[1, 1, 1, np.nan, 1e308])
    found = row_predictions(score({"a >= 1": 1, "b": 4}, a={"range": [0, 10]}, b={"typical": 2.0}), rows)
    np.testing.assert_array_equal(found, [9, np.nan, np.nan, 17, np.nan])


def test_a_score_without_terms_and_a_cohort_without_rows():
    assert row_predictions(score({}), cohort(a=[1, 2])).tolist() == [-1, -1]
    assert row_predictions(score({"a": 1}, a={}), cohort(a=[])).tolist() == []
