"""The regression with restricted cubic splines that stands beside the front."""

import numpy as np
import pytest

from fedscore.development.procedure import develop
from fedscore.federation.privacy.limits import joins_few, within_binning
from fedscore.terms import parse
from fedscore.terms.splines import spline_knots, spline_terms


@pytest.fixture(scope="module")
def developed(trial, simulated):
    frame = simulated(1500)[["age", "lactate", "smoking", "death"]]
    own = trial(frame, forms=["card"], max_terms=2, baseline="common")
    return frame, develop(own.consortium(), own.study, 0, site_level=False)


def knots(score, name):
    return sorted({knot for each in score.terms if name in each.term.variables for knot in spline_knots(each.term)})


def test_it_equals_rms(developed):
    # d is the frame, with each number held to the score's `fitted` range.
    # fit <- rms::lrm(death ~ rcs(age, c(50, 62, 72, 90)) + rcs(lactate, c(3, 4.5, 5.5, 7)) + smoking, d)
    # fit$deviance[2] / 2 / nrow(d); predict(fit, type = "fitted")[1:4]
    frame, result = developed
    splines = result.front["splines"]
    assert (knots(splines.score, "age"), knots(splines.score, "lactate")) == ([50, 62, 72, 90], [3, 4.5, 5.5, 7])
    assert splines.loss == pytest.approx(0.45220545, abs=1e-6)
    assert splines.score.predict(frame[:4]) == pytest.approx([0.6545461, 0.2272117, 0.3518283, 0.8707380], abs=1e-5)
    assert "restricted cubic splines" in str(splines.score)


def test_it_finds_the_curves_that_the_ordinary_regression_misses(developed):
    front = developed[1].front
    assert front.splines.gain > front.comparator.gain + 10
    assert front.splines.aic < front.comparator.aic
    assert front.comparator.score.terms[0].term == "age"


def test_a_hospital_allows_a_spline_only_at_the_agreed_cuts(developed):
    binning = developed[1].binning
    cuts = binning.predictors["age"].cuts
    (term,) = spline_terms("age", cuts[1:4])
    assert within_binning(parse(str(term)), binning)
    assert joins_few(term, binning)
    assert not within_binning(spline_terms("age", np.add(cuts[1:4], [0.5, 0, 0]))[0], binning)
    assert not within_binning(parse(term.replace("^3", "^30")), binning)
