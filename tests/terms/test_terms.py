import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedscore.errors import InputError
from fedscore.study.bins import Variable
from fedscore.terms import Program, TermError, apply, level, missing, number, parse, variable
from fedscore.terms.grammar import roundness
from fedscore.terms.intervals import Intervals

DOMAINS = {
    "a": Variable(typical=2.0, fitted=(0.5, 4)),
    "b": Variable(typical=0.0, fitted=(-3, 2)),
    "O2 sat (%)": Variable(typical=95.0, fitted=(70, 100)),
    "class": Variable(levels=("I", "II", 'the "third"'), typical="I"),
}
PLAINLY = {
    "+": lambda x, y: x + y,
    "-": lambda x, y: x - y,
    "*": lambda x, y: x * y,
    "/": lambda x, y: x / y,
    ">=": lambda x, y: float(x >= y),
    "<": lambda x, y: float(x < y),
    "min": min,
    "max": max,
    "log": math.log,
    "sqrt": math.sqrt,
    "square": lambda x: x * x,
    "abs": abs,
}
leaves = st.one_of(
    st.sampled_from([variable("a"), variable("b"), variable("O2 sat (%)"), missing("a")]),
    st.sampled_from([level("class", ["II"]), level("class", ["II", 'the "third"'])]),
    st.sampled_from([-2.5, 1, 0.001, 30]).map(number),
)
terms = st.recursive(
    leaves,
    lambda inner: (
        st.builds(apply, st.sampled_from(list(PLAINLY)[:8]), inner, inner)
        | st.builds(apply, st.sampled_from(list(PLAINLY)[8:]), inner)
    ),
    max_leaves=5,
)
generator = np.random.default_rng(0)
PATIENTS = {
    "a": np.where(generator.random(60) < 0.1, np.nan, generator.uniform(0, 5, 60)),
    "b": generator.uniform(-4, 3, 60),
    "O2 sat (%)": generator.integers(60, 101, 60).astype(float),
    "class": generator.choice([0, 1, 2, np.nan], 60),
}


def by_hand(term, row):
    if term.args:
        return PLAINLY[term.op](*(by_hand(arg, row) for arg in term.args))
    if term.op == "number":
        return term.value
    value, domain = PATIENTS[term.name][row], DOMAINS[term.name]
    if term.op == "missing":
        return float(math.isnan(value))
    if term.op == "level":
        return float((domain.typical if math.isnan(value) else domain.levels[int(value)]) in term.levels)
    return domain.typical if math.isnan(value) else min(max(value, domain.fitted[0]), domain.fitted[1])


def computed(term, patients=PATIENTS):
    return Program.of([term], DOMAINS).run(patients, np.arange(60))[0]


def tree(term):
    return term.op, term.name, term.levels, term.value, [tree(arg) for arg in term.args]


@given(terms)
def test_a_printed_term_reads_back_as_the_same_tree(term):
    assert tree(parse(str(term))) == tree(term)


@given(st.text(min_size=1, max_size=12), st.text(max_size=12))
def test_any_name_and_level_survive_printing(name, spelling):
    assert tree(parse(str(level(name, [spelling])))) == tree(level(name, [spelling]))


@given(st.text(alphabet="ab01.e+-*/^()[]<>=!,`\"' \\lognot", max_size=30))
def test_any_text_is_a_term_or_is_refused_at_a_place(text):
    try:
        term = parse(text)
    except TermError as error:
        assert 0 <= error.position <= len(text)
    else:
        assert tree(parse(str(term))) == tree(term)


@given(terms)
def test_a_term_with_finite_bounds_computes_as_by_hand_and_stays_within_them(term):
    bounds = Intervals(DOMAINS).bounds(term)
    if all(Intervals(DOMAINS).bounds(part).finite for part in term.walk()):
        values = computed(term)
        assert values == pytest.approx([by_hand(term, row) for row in range(60)])
        assert bounds.low - 1e-9 <= values.min() and values.max() <= bounds.high + 1e-9


@given(terms, st.sampled_from(["b", "O2 sat (%)"]))
def test_a_term_moves_only_as_its_trend_allows(term, name):
    intervals = Intervals(DOMAINS)
    if all(intervals.bounds(part).finite for part in term.walk()):
        change = computed(term, PATIENTS | {name: PATIENTS[name] + 0.7}) - computed(term)
        trend = intervals.trend(term, name)
        assert trend.rises or change.max() <= 1e-9
        assert trend.falls or change.min() >= -1e-9


@pytest.mark.parametrize("text", ["log(b)", "1/b", "sqrt(a - 1)", "a/(class == 'II')"])
def test_a_term_that_is_undefined_somewhere_has_no_finite_bounds(text):
    assert not Intervals(DOMAINS).bounds(parse(text)).finite


@given(st.lists(terms, min_size=2, max_size=8))
def test_terms_computed_together_equal_each_alone(several):
    together = Program.of(several, DOMAINS).run(PATIENTS, np.arange(60))
    np.testing.assert_array_equal(together, [computed(term) for term in several])


@pytest.mark.parametrize(
    ("text", "printed", "size"),
    [
        ("−4.1 + 0.07×age", "-4.1 + 0.07*age", 5),
        ("60 <= age < 75", "60 <= age and age < 75", 7),
        ("sex = 'male'", 'sex == "male"', 1),
        ("a - (b - c)", "a - (b - c)", 5),
        ("-x**2", "-x^2", 4),
        ("exp*log(exp)", "exp*log(exp)", 4),
    ],
)
def test_spellings_and_sizes(text, printed, size):
    assert (parse(text), parse(text).size) == (printed, size)


@pytest.mark.parametrize(
    ("text", "position", "words"),
    [
        ("log(age", 7, r"expected '\)'"),
        ("age +* 2", 5, "expected a number"),
        ("lg(age)", 0, "did you mean 'log'"),
        ("__import__('os')", 0, "unknown function"),
        ("(" * 100 + "a" + ")" * 100, 41, "nest"),
        ("ln(age)", 0, "there are log, exp"),
        ("1e999", 0, "too large"),
    ],
)
def test_a_mistake_is_named_at_its_place(text, position, words):
    with pytest.raises(TermError, match=words) as caught:
        parse(text)
    assert caught.value.position == position


def test_a_predictor_may_have_the_name_of_a_spoken_operator():
    assert parse("OR > 1 OR is is 2") == "OR > 1 or is == 2"


@pytest.mark.parametrize(
    ("text", "words"), [("clas + 1", "did you mean 'class'"), ("class == 'IV'", "no level"), ("2*class", "category")]
)
def test_a_term_must_fit_its_variables(text, words):
    with pytest.raises(InputError, match=words):
        Program.of([parse(text)], DOMAINS)


def test_roundness_orders_cuts_as_a_clinician_would():
    assert sorted([62, 100, 65, 70, 63, 0, 62.5], key=roundness) == [62.5, 63, 62, 65, 70, 100, 0]
