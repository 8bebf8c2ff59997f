"""What every registered query must do. A new query needs an example in `conftest.py`, and is then checked here."""

import ast
import contextlib
import importlib
import pkgutil
from dataclasses import fields, replace
from fnmatch import fnmatch
from pathlib import Path

import numpy as np
import pytest

import fedscore
from fedscore.errors import RefusalError
from fedscore.federation.frames import Frame
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Refusal
from fedscore.federation.privacy import release
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.privacy.ledger import Ledger
from fedscore.federation.privacy.noise import simulated_source
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.query import Query
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import Model
from fedscore.queries import QUERIES
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.terms import Term, TermError, parse
from fedscore_client.hospital import Hospital
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.transport.link import Link, give_up_after
from fedscore_simulations.flower_grid import InProcessGrid

PAIRS = ["sums.auc.*", "sums.c_index.*", "sums.uno_c.*", "sums.within_site.*"]
ABOUT_THE_SITE = {
    "census": ["signature", "sites", "sites_lacking"],
    "gap spread": ["*"],
    "sizing": ["*"],
    "gaps": ["*"],
    "evolve": ["*"],
    "spread between sites": ["*"],
    "own scores out of fold": ["*"],
    "measurement": PAIRS,
    "stratum measurement": PAIRS,
    "contrast": ["concordance.*"],
    "distillation": ["pairs", "agreement"],
}
"""Fields that are no sum over patients: facts about a site, and sums over pairs of patients within one."""

LIKELIHOOD = ["loss", "*gradient", "*hessian", "products", "cross", "curvature"]
CENSORING_WEIGHTED = [
    "*brier*",
    "*loss*",
    "*spiegelhalter*",
    "*weight*",
    "*shared_error",
    "*others",
    "sums.*events",
]
WITHIN_RISK_SETS = {
    **dict.fromkeys(
        ["derivatives", "competing derivatives", "recalibration", "bin screen", "term screen", "proportionality"],
        LIKELIHOOD,
    ),
    **dict.fromkeys(["measurement", "stratum measurement", "following"], CENSORING_WEIGHTED),
    "refit": LIKELIHOOD,
    "contest": ["*"],
    "relevance": ["residuals", "weights"],
    "anchoring": ["sums.exposure"],
    "hazard shape": ["sites", "short_sites", "sums.expected", "sums.*crossed"],
    "baseline hazard": ["sums.events", "sums.residual_squares", "sums.shared_error"],
    "contrast": ["squared_error*"],
    "net benefit": ["sums.totals", "sums.products", "sums.shared_error"],
    "tallying": ["observed", "predicted", "squares", "products", *CENSORING_WEIGHTED],
}
"""With a time to an event, risk sets and censoring weights are a site's own. These fields rest on them."""


def named(answer):
    """An answer's fields by name, with those of `NamedSums` as "field.name"."""
    found = {}
    for name, field in answer._asdict().items():
        found |= {f"{name}.{key}": each for key, each in field.items()} if isinstance(field, dict) else {name: field}
    return found


def inside(value, kind):
    """Every instance of a kind that a query holds, however deep."""
    if isinstance(value, kind):
        yield value
    if isinstance(value, Record):
        value = [getattr(value, name) for name in type(value).model_fields]
    if isinstance(value, dict):
        value = [*value, *value.values()]
    for each in value if isinstance(value, list | tuple) else ():
        yield from inside(each, kind)


def rows_of(cohort, rows):
    """Some of a cohort's patients, as a cohort of the same class."""
    taken = cohort.take(rows)
    return replace(cohort, **{each.name: getattr(taken, each.name) for each in fields(taken)})


def piece(example, name, rows):
    """A site with some of the patients of a larger one, each in the fold that they had there."""
    whole = example.site(name, example.cohorts[name])
    site = example.site(name, rows_of(whole.cohort, rows))
    site.folds = whole.folds[rows]
    return site


def is_sum_over_patients(example, field):
    query = example.query

    def among(table):
        return any(fnmatch(field, pattern) for pattern in table.get(query.name, []))

    own_intercept = getattr(query, "baseline", None) == "site" or query.name == "stratum recalibration"
    if among(ABOUT_THE_SITE) or own_intercept or any(getattr(query, "local", ())):
        return False
    return not (example.study.outcome.time and among(WITHIN_RISK_SETS))


def assert_same(found, expected, where):
    # The screens work in single precision.
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-3, err_msg=where)


def test_every_query_of_the_package_is_registered_under_a_name_of_its_own():
    for module in pkgutil.walk_packages(fedscore.__path__, "fedscore."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)

    def descendants(kind):
        return {each for child in kind.__subclasses__() for each in (child, *descendants(child))}

    defined = {each for each in descendants(Query) if "name" in vars(each) and each.__module__.startswith("fedscore.")}
    assert defined == set(QUERIES.values())


def test_the_names_that_stored_policies_hold_are_still_registered():
    released = """anchoring, applicability, bin screen, census, classification, contest, contrast, derivatives,
        distillation, evolve, following, gaps, measurement, proportionality, recalibration, redundancy, refit,
        relevance, sizing, spreading, stratum measurement, stratum recalibration, tallying, term screen"""
    retired = {"contest", "refit"}
    assert {name.strip() for name in released.split(",")} - QUERIES.keys() == retired


def test_every_registered_query_has_an_example(examples_of_every_kind):
    exact = {name for name, query in QUERIES.items() if query.reads_patients and not issubclass(query, BoundedQuery)}
    assert set().union(*examples_of_every_kind) >= exact


def test_sums_over_patients_add_up_over_any_split(examples):
    random, checked = np.random.default_rng(0), 0
    for example in (each for own in examples.values() for each in own if each.query.stage != "monitoring"):
        count, pieces = random.integers(2, 4), []
        for name, cohort in example.cohorts.items():
            dealt = random.integers(0, count, len(cohort))
            pieces += [piece(example, name, np.flatnonzero(dealt == place)) for place in range(count)]
        whole, split = (named(example.query.total(each)) for each in (example.answers(), map(example.answer, pieces)))
        assert {field: np.shape(whole[field]) for field in whole if not isinstance(whole[field], tuple)} == {
            field: np.shape(split[field]) for field in split if not isinstance(split[field], tuple)
        }
        for field in (field for field in whole if is_sum_over_patients(example, field)):
            assert_same(split[field], whole[field], f"{example.query.name}: {field}")
            checked += 1
    assert checked > 20


def test_no_answer_depends_on_the_order_of_the_rows(examples):
    random = np.random.default_rng(0)
    for name in examples.keys() - {"evolve", "drift status", "deployment status"}:
        example = examples[name][-1]
        shuffled = [piece(example, site, random.permutation(len(own))) for site, own in example.cohorts.items()]
        first, second = (
            named(example.query.total(each)) for each in (example.answers(), map(example.answer, shuffled))
        )
        for field in first.keys() - {"signature"}:
            assert_same(second[field], first[field], f"{name}: {field}")


class Session(release.Session):
    """Holds a query to the policy alone, and not to a run's order of rounds."""

    def __init__(self, hospital, asked):
        self.proposal, self.account = hospital.proposal, hospital.proposal.digest
        self.site = hospital.example.site(hospital.name, hospital.example.cohorts[hospital.name])

    def site_without_patients(self):
        return self.site


class ExampleHospital(Hospital):
    patients = policy = None

    def __init__(self, name, keys, coordinator, proposal, example, policy):
        super().__init__(name, keys, coordinator.identity, Ledger())
        self.proposal, self.example, self.policy = proposal, example, lambda: policy
        self.logged = []

    def approved(self, digest):
        return self.proposal

    def source(self, proposal, purpose):
        return simulated_source(self.name, purpose)

    def stances(self, arrived):
        return {}

    def session(self, asked):
        return Session(self, asked)

    def audit(self, received, sent):
        self.logged.append(sent)


def consortium(example, **policy):
    coordinator, keys = Keys.new(), {name: Keys.new() for name in example.cohorts}
    roster = [own.member(name) for name, own in keys.items()]
    proposal = Proposal(study=example.study, roster=roster, leave_sites_out=True)
    rules = Policy(**{"allow_exact": True, "typed_terms": True} | policy)
    hospitals = [ExampleHospital(name, own, coordinator, proposal, example, rules) for name, own in keys.items()]
    link = Link(InProcessGrid(hospitals), coordinator, proposal.members)
    return MaskedConsortium(link, proposal, give_up_after(0)), hospitals


def test_a_total_survives_the_wire_and_every_reply_is_logged(examples):
    for example in (each for own in examples.values() for each in (own[0], own[-1])):
        sites, hospitals = consortium(example)
        (total,) = sites.totals([example.query], example.binning)
        sent, expected = named(total), named(example.query.total(example.answers()))
        assert type(total) is example.query.Answer
        assert sent.keys() == expected.keys()
        for field, value in expected.items():
            if isinstance(value, tuple):
                assert sent[field] == value
            else:
                np.testing.assert_allclose(sent[field], value, rtol=0, atol=1e-5, err_msg=example.query.name)
        assert [len(each.logged) for each in hospitals] == [1, 1, 1]


def test_a_policy_can_refuse_any_query_by_its_name(examples):
    for name, own in examples.items():
        sites, hospitals = consortium(own[0], refused_queries=[name])
        with pytest.raises(RefusalError, match=f"a, b, c: its policy refuses the query {name!r}"):
            sites.totals([own[0].query], own[0].binning)
        assert all(Frame.read(each.logged[0]).holds(Refusal) for each in hospitals)


def test_the_declared_demands_are_true(examples):
    for example in (each for own in examples.values() for each in own):
        query, demands = example.query, example.query.demands()
        assert set(inside(query, Term)) == set(demands.terms), query.name
        assert len({id(each) for each in inside(query, Score | Model)}) <= demands.scores, query.name
        assert len(getattr(query, "candidates", ())) == demands.candidates, query.name
        assert any(subset.sites for subset in inside(query, Subset)) == demands.leaves_sites_out, query.name


def test_no_query_carries_a_term_as_text_where_the_policy_would_not_see_it(examples):
    for example in (each for own in examples.values() for each in own):
        for text in (text for text in inside(example.query, str) if not isinstance(text, Term)):
            with contextlib.suppress(TermError):
                assert len(list(parse(text).walk())) == 1, f"{example.query.name}: declare {text!r} as a TermField"


def test_a_total_shows_which_site_is_which_only_if_the_query_says_so(examples):
    for example in (each for own in examples.values() for each in own[::2]):
        query, demands = example.query, example.query.demands()
        if demands.leaves_sites_out or query.stage == "monitoring":
            continue
        swapped = dict(zip("bca", example.cohorts.values(), strict=True))
        first, second = (named(query.total(example.answers(each))) for each in (None, swapped))
        sums = [field for field in first if not isinstance(first[field], tuple)]
        same = all(np.allclose(first[field], second[field]) for field in sums)
        assert same or demands.site_level, query.name


def test_only_the_release_path_packs_and_masks_an_answer():
    root, callers = Path(fedscore.__file__).parents[1], set()
    for path in (path for folder in ("fedscore", "client", "server") for path in root.glob(f"{folder}/**/*.py")):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            if ast.unparse(call.func) in ("pack", "Reply") or ast.unparse(call.func).endswith(
                (").apply", "masks.apply")
            ):
                callers.add(path.name)
    assert callers == {"release.py", "fixed_point.py"}
