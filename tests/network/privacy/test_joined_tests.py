"""In an exact study, a term that could describe one person needs the policy's leave, and no search does."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fedscore.data.sites import read_sites
from fedscore.development.editing.refitting import Draft
from fedscore.errors import RefusalError
from fedscore.federation.privacy.limits import joins_few
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.query import Demands
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.model import Model
from fedscore.study.privacy import Privacy
from fedscore.terms import parse
from fedscore_server.review.review import Review
from fedscore_simulations.simulate import Simulation, simulate

DEFAULT = Policy(allow_exact=True)


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        ("{a} and {b}", True),
        ("({a}) + ({b}) + ({c})", True),
        ("2 * (({a}) + ({b}) - ({c})) / 3", True),
        ("({a}) * creatinine * age", True),
        ("{a} and {b} and {c}", False),
        ("not ({a} or {b} or {c})", False),
        ("({a}) * ({b}) * ({c})", False),
        ("min({a}, min({b}, {c}))", False),
        ("age + ({a} and {b} and {c})", False),
        ("square(({a}) + ({b}) + ({c}))", False),
        ("1 / (3.01 - ({a}) - ({b}) - ({c}))", False),
        ("abs(({a}) + ({b}) + ({c}) - 2)", False),
    ],
)
def test_a_hospital_fits_a_term_only_if_it_joins_at_most_two_tests(world, binning, text, allowed):
    cuts = {name: binning.predictors[name].cuts[0] for name in ("age", "creatinine")}
    term = parse(text.format(a=f"age >= {cuts['age']}", b=f"creatinine < {cuts['creatinine']}", c='sex == "f"'))
    assert joins_few(term, binning) == allowed
    world.policy("")
    world.agree(
        world.coordinator_dir.propose(world.proposal.study.model_copy(update={"privacy": Privacy(exact=True)})), "Leeds"
    )
    question = world.question([Derivatives(subset=EVERYONE, models=[Model(terms=[term], parameters=[0, 0])])], binning)
    assert ("at most two tests" in (world.refusal(question) or "")) != allowed
    world.policy("typed_terms = true")
    assert world.refusal(question) is None


def test_a_private_study_takes_any_term_under_the_default_policy(ask, world, monkeypatch):
    terms = (parse('age >= 71.5 and creatinine < 1.234 and sex == "f"'),)
    monkeypatch.setattr(ask.count, "demands", lambda self: Demands(terms))
    assert world.refusal(world.question([ask.count(rho=0.01)])) is None


def test_a_search_finds_a_long_count_and_a_tree_stays_shallow_under_the_default_policy(trial, tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(2, size=(1500, 5)), columns=list("abcde"))
    table["death"] = (random.random(1500) < expit(1.2 * table.sum(axis=1) - 3)).astype(int)
    study = trial(table, select="best", max_nodes=15, max_terms=5, interactions=True)
    cohorts = read_sites(study.study, study.tables)
    result = simulate(study.study, cohorts, policy=DEFAULT)
    terms = [each.term for member in result.front.members for each in member.score.terms]
    assert max(len(term.variables) for term in terms) >= 4

    result.save(tmp_path)
    review = Review(tmp_path, result, Simulation(study.study, cohorts, policy=DEFAULT).open)
    assert max(len(each.term.variables) for each in review.tree().score.terms) == 2
    with pytest.raises(RefusalError, match="typed_terms"):
        review.edit(next(iter(review.candidates().values())), Draft("formula", {parse("a * b * c"): 0}, {}))
