import numpy as np
import pytest
from pydantic import TypeAdapter, ValidationError

from fedscore.errors import InputError
from fedscore.scores.links import AnyLink, Grades, Hazards, Identity, Logistic, Points, Tabled
from fedscore.study.bins import Variable
from fedscore.study.outcome import Declaration
from fedscore.terms import Program, parse

HAZARDS = Hazards(horizons=(365, 30), event_free=(0.4, 0.99991), unit="days")
GRADES = Grades(grades=("0", "1", "2", "3"), thresholds=(-1.5, 0, 2), main="2")
each_link = pytest.mark.parametrize(
    "link", [Logistic(), Identity(), Points(), HAZARDS, GRADES], ids=lambda each: each.kind
)


def computed(terms, eta):
    return Program.of(terms, {"x": Variable()}).run({"x": eta}, np.arange(len(eta)))


@each_link
def test_terms_compute_the_columns_for_any_finite_x(link):
    eta = np.array([-1e300, -800, *np.linspace(-30, 30, 121), 800, 1e300])
    columns = link.columns(eta)
    assert list(link.terms()) == list(columns)
    np.testing.assert_allclose(computed(link.terms().values(), eta), list(columns.values()), atol=1e-12)
    np.testing.assert_array_equal(columns[link.quantity], link.predict(eta))
    assert (np.diff(link.predict(eta)) >= 0).all()


@each_link
def test_the_printed_equation_is_what_is_computed(link):
    eta = np.linspace(-3, 3, 7)
    printed = dict(each.split(" = ") for each in link.equation().split("; "))
    assert list(printed) == list(link.columns(eta))
    np.testing.assert_allclose(
        computed(map(parse, printed.values()), eta), list(link.columns(eta).values()), atol=1e-12
    )
    assert TypeAdapter(AnyLink).validate_json(link.to_json()) == link


def test_a_table_of_risks_holds_between_its_totals():
    table, eta = Tabled(risks={2: 0.2, 0: 0.1, 5: 0.6}), np.array([-1, 0, 1.9, 2, 5, 1e300])
    assert table.predict(eta).tolist() == [0.1, 0.1, 0.1, 0.2, 0.6, 0.6]
    assert computed(table.terms().values(), eta)[0].tolist() == table.predict(eta).tolist()
    assert computed(Tabled(risks={0: 0.3}).terms().values(), eta)[0].tolist() == [0.3] * 6


def test_a_score_is_measured_at_its_own_horizon_or_grade():
    timed = Declaration(kind="survival", column="y", event=1, non_event=0, time="days", horizon=90)
    assert HAZARDS.declaring(timed).horizon == (365, 30)
    assert GRADES.declaring(Declaration(kind="ordinal", column="y", levels=[0, 1, 2, 3])).main == "2"
    with pytest.raises(InputError, match="in days, but the study's times are in months"):
        HAZARDS.declaring(timed.model_copy(update={"unit": "months"}))


def test_known_values():
    assert HAZARDS.predict(np.log([1, 2])) == pytest.approx([0.6, 0.84])
    assert HAZARDS.title("death") == "Risk of death by 365 days"
    assert GRADES.probabilities(np.zeros(1))[0] == pytest.approx([0.18243, 0.31757, 0.38080, 0.11920], abs=1e-5)
    assert GRADES.title("disability") == "Probability that disability = 2 or higher"


@pytest.mark.parametrize(
    ("link", "change"),
    [
        (HAZARDS, {"event_free": (0.9, 0.4)}),
        (HAZARDS, {"event_free": (0.4,)}),
        (HAZARDS, {"event_free": (0.4, 1.2)}),
        (GRADES, {"thresholds": (1, 0, 2)}),
        (GRADES, {"main": "0"}),
    ],
)
def test_a_link_that_makes_no_sense_is_refused(link, change):
    with pytest.raises(ValidationError):
        type(link)(**dict(link) | change)
