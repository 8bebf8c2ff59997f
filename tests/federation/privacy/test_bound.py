"""The premise of the privacy proof: whatever is asked, one patient moves a bounded total by at most its bound.

The questions are those that the procedures really ask, with each field in turn made hostile. Nothing here knows one
query from another, so a new query is checked as soon as `conftest.py` records it.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import getitem
from random import Random
from typing import get_args

import numpy as np
import pytest

from fedscore.data.cohort import Cohort
from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.messages import Question
from fedscore.federation.privacy import bounded
from fedscore.federation.privacy.bounded import BoundedQuery, ChoiceQuery, KeptQuery, Noise, SummedQuery
from fedscore.federation.privacy.contributions import SCALE, Cells, Vectors
from fedscore.federation.privacy.noise import simulated_source
from fedscore.federation.query import Demands
from fedscore.federation.site import Site
from fedscore.queries import QUERIES
from fedscore.scores import links
from fedscore.study.weight_bounds import ClassBounds
from fedscore.validation.private.query import NoisedTable
from fedscore_simulations.simulate import Simulation

NUMBERS = [0.0, -1.0, 0.5, 40.0, -800.0, 1e9, -1e17, 1e154, 1e308, -1e308, 5e-324]
WHOLE_NUMBERS = [0, 1, -1, 7, 256, 10**18]
TERMS = [
    "age == 65",
    'age >= 64 and age < 67 and ward == "burns"',
    "1/(age - 65)",
    "log(age - 65)",
    "exp(age*11)",
    "exp(exp(urea)) - exp(exp(age))",
    "(-urea)^age",
    "urea^0.3*1e15 - exp(log(urea)*0.3)*1e15",
    "missing(urea)*1e300",
    "missing(nothing)",
    "3",
]
"""Narrow, infinite or undefined for some patients, and one that is nothing but magnified rounding."""
LINKS = [
    {"kind": "logistic"},
    {"kind": "identity"},
    {"kind": "log"},
    {"kind": "sqrt", "range": [0, 50]},
    {"kind": "hazards", "horizons": [3], "event_free": [0.5], "competing": True},
    {"kind": "grades", "grades": ["0", "1", "2"], "thresholds": [0, 1], "main": "1"},
    {"kind": "points"},
    {"kind": "table", "risks": {"30": 0.1, "15": 0.9, "25": 0.5, "20": 0.3, "10": 0.2}},
    {"kind": "cause-specific hazards", "horizons": [3], "ends": [1, 3], "hazards": [1, 2], "competing_hazards": [0, 1]},
]
"""A score may claim to be for another kind of outcome."""
NAMED = {"link": LINKS, "scale": ["log", "sqrt"]}
"""Values that some keys take, and that chance would never give."""
OUTLANDISH = [np.nan, np.inf, -np.inf, 1e308, -1e308, 1e-308, 0.0, -1.0, 0.5, 65.0, 1e6]
KEPT = [0.0, 0.3, -40.0, 800.0, 1e308, -1e308]
BLOCK_ROWS = 8
"""In place of the real thousands, so that small cohorts cross the ends of blocks."""
MANY_ROWS = 200
"""Enough that some follow each other across any two edges."""


def places(value, path=()):
    """The path to every part of a JSON value."""
    if path:
        yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*path, key))


def fields_of(value):
    """Paths by field. The entries of a list are one field."""
    fields = {}
    for path in places(value):
        fields.setdefault(tuple(key if isinstance(key, str) else 0 for key in path), []).append(path)
    return list(fields.values())


def scaled(value, factor):
    if isinstance(value, list):
        return [scaled(each, factor) for each in value]
    if isinstance(value, dict):
        return {key: scaled(each, factor) for key, each in value.items()}
    return value * factor if isinstance(value, float) else value


def hostile(value, random):
    """Something else for a JSON value: steeper, huge, out of order, of another length, or missing."""
    if isinstance(value, bool):
        return not value
    if isinstance(value, int):
        return random.choice(WHOLE_NUMBERS)
    if isinstance(value, float):
        return random.choice([*NUMBERS, value * 1e3, value * 1e12, -value])
    if isinstance(value, str):
        return random.choice([*TERMS, "age", "urea", "ward", "burns", "all", "training", "held-out", "model"])
    steeper = scaled(value, random.choice([-1, 1e-9, 30, 1e6, 1e16, 1e200]))
    if isinstance(value, dict):
        fewer = dict(random.sample(list(value.items()), max(len(value) - 1, 0)))
        return random.choice([steeper, steeper, fewer, None])
    if not value:
        return random.choice([random.choice(NUMBERS), [random.choice(TERMS)], random.choices(NUMBERS, k=2), [[1e9]]])
    shuffled, each = random.sample(value, len(value)), [hostile(each, random) for each in value]
    return random.choice([steeper, shuffled, shuffled, value[::-1], each, value[:1], value[1:], value * 2, []])


def with_hostile(record, paths, random):
    """The record as a hospital would decode it with these parts replaced; None if it would not."""
    value = json.loads(record.model_dump_json())
    for *parents, last in sorted(paths, key=len, reverse=True):
        holder = at(value, parents)
        is_named = last in NAMED and not isinstance(holder[last], float)
        holder[last] = random.choice(NAMED[last]) if is_named else hostile(holder[last], random)
    return decoded(record, value)


def at(value, path):
    return reduce(getitem, path, value)


def decoded(record, value):
    """A JSON value as a hospital would decode it in place of the record; None if it would not."""
    try:
        return type(record).model_validate_json(json.dumps(value))
    except (ValueError, FedscoreError):
        return None


def disordered(record, seen):
    """The record with each of its lists of numbers out of order in turn, but for the fields that have been `seen`."""
    value = json.loads(record.model_dump_json())
    for paths in fields_of(value):
        lists = (path for path in paths if isinstance(at(value, path), list))
        lists = [path for path in lists if all(isinstance(each, int | float) for each in at(value, path))]
        path = max(lists, key=lambda path: len(at(value, path)), default=None)
        if path and len(set(numbers := at(value, path))) > 1:
            holder = at(value, path[:-1])
            kind = holder.get("kind") if isinstance(holder, dict) else None
            if (field := (kind, *(key for key in path if isinstance(key, str)))) not in seen:
                # A short list may do no harm in any order, so a longer one is still tried.
                seen.update([field] * (len(numbers) > 4))
                holder[path[-1]] = numbers[len(numbers) // 2 :] + numbers[: len(numbers) // 2]
                if changed := decoded(record, value):
                    yield field, changed
                holder[path[-1]] = numbers


def variants(example, part, random, *, most=None, together=1):
    """The example with each field of its query or its binning made hostile in turn, if that can be sent at all."""
    record = getattr(example, part)
    fields = fields_of(json.loads(record.model_dump_json())) if record else []
    for field in random.sample(fields, len(fields))[:most]:
        for _ in range(3):
            paths = {random.choice(each) for each in [field, *random.choices(fields, k=together - 1)]}
            if changed := with_hostile(record, paths, random):
                yield replace(example, **{part: changed})
                break


def questions(examples, random, *, fields, binnings, mixed):
    """Some real questions of one query; then with hostile fields, on false binnings, and with all at once."""
    yield from examples
    yield from variants(random.choice(examples), "query", random, most=fields)
    yield from variants(random.choice(examples), "binning", random, most=binnings)
    for example in variants(random.choice(examples), "query", random, most=mixed, together=3):
        yield from variants(example, "binning", random, most=1, together=2)


@dataclass
class Neighbours:
    """A cohort, with the flags of one patient's rows in it."""

    cohort: Cohort
    held_out: np.ndarray
    added: np.ndarray

    @classmethod
    def draw(cls, example, random, others=None):
        """Some patients have several rows, which lie anywhere. The added one is often outlandish, and a few others."""
        generator, source = np.random.default_rng(random.getrandbits(32)), example.cohorts["a"]
        others = random.choice([0, 1, 2, 3, 5, BLOCK_ROWS, 2 * BLOCK_ROWS - 1]) if others is None else others
        own = random.choice([1, 1, 1, 2, 3, BLOCK_ROWS + 1])
        patient = np.append(generator.integers(1, 2 * others + 2, others), np.zeros(own, int))
        rows = np.append(generator.integers(len(source), size=others), generator.integers(len(source), size=own))
        if random.random() < 0.5:
            rows[others:] = rows[-1]
        order = generator.permutation(len(rows))
        cohort, patient = replace(source.take(rows[order]), patient=patient[order]), patient[order]
        chance = np.where(patient == 0, random.choice([0, 0.3, 1]), random.choice([0, 0, 1 / (others + 9)]))
        for values in (*cohort.columns.values(), cohort.outcome, cohort.time, cohort.entry):
            if values is not None:
                odd = generator.random(len(values)) < chance
                values[odd] = generator.choice(OUTLANDISH, odd.sum())
        share = {"all": 0.5, "training": 0.1, "held-out": 0.9}[example.query.part]
        held_out = (generator.random(patient.max() + 1) < share)[patient]
        if generator.random() < 0.3:
            cohort = replace(cohort, weight=generator.choice([*OUTLANDISH, 2.0, 7.0, 7.0], len(cohort)))
        return cls(cohort, held_out, patient == 0)

    def study(self, example):
        """The example's, with a bound on the weights if there are any."""
        most = ClassBounds(event=2, non_event=7) if len(self.cohort) % 2 else 7.0
        weighting = {"weight": "w", "max_weight": most if example.study.outcome.kind == "binary" else 7.0}
        return example.study if self.cohort.weight is None else example.study.model_copy(update=weighting)

    def site(self, example, rows, kept):
        site = Site("a", self.cohort.take(rows), self.study(example), 0, self.held_out[rows])
        site.kept = dict(kept)
        return site


def total_or_error(example, site):
    with site.on(example.binning):
        try:
            return example.query.bounded_total(site)
        except Exception as error:
            return repr(error)


def unclipped(example, site):
    """The rows' own numbers, a column each; None if one of the rows fails."""
    with site.on(example.binning), np.errstate(all="ignore"), suppress(Exception):
        given = example.query.contributions(site.cohort, bounded._known(site))
        return np.vstack(np.broadcast_arrays(given.cells, given.values)) if isinstance(given, Cells) else given.values


def check_bound(example, random, others=None):
    """Check one question on one pair of cohorts, and give the share of the bound by which its total moved."""
    pair, query = Neighbours.draw(example, random, others), example.query
    kept = {name: random.choice(KEPT) if random.random() < 0.3 else own for name, own in example.kept.items()}
    some = np.isin(pair.cohort.patient, [each for each in set(pair.cohort.patient) if random.random() < 0.5])
    parts = some & ~some, some | ~some, ~pair.added, pair.added, some, ~some
    totals = [total_or_error(example, pair.site(example, rows, kept)) for rows in parts]
    about = f"{query.name} {query.model_dump_json()} kept {kept}"

    layouts = {each if isinstance(each, str) else each.shape for each in totals}
    assert len(layouts) == 1, f"its length or its refusal rests on the patients: {layouts} {about}"
    if isinstance(totals[0], str):
        return None
    nobody, everyone, without, alone, first, second = totals
    assert all(each.ndim == 1 and np.isfinite(each).all() and np.all(each == np.trunc(each)) for each in totals), about
    moves = [int(each) for each in everyone - without if each]
    square = max(moves, key=abs, default=0) ** 2 if isinstance(query, ChoiceQuery) else sum(each**2 for each in moves)
    assert square <= SCALE**2, f"one patient moves it by {square**0.5 / SCALE} of its bound: {about}"
    assert not nobody.any(), about
    for one, other in (without, alone), (first, second):
        assert np.array_equal(one + other, everyone), f"it is no sum over patients: {about}"

    # A difference in the last bit hardly ever shows in a total, yet a question could be made steep at just that place.
    whole, own = (unclipped(example, pair.site(example, rows, kept)) for rows in (some | ~some, pair.added))
    if whole is not None and own is not None:
        assert np.array_equal(whole[:, pair.added], own, equal_nan=True), f"a last bit rests on other rows: {about}"
    return square**0.5 / SCALE


def rest_on_the_order(examples):
    """The lists of numbers, in some questions of one query, whose disorder makes a total rest on the rows' order.

    A search among numbers that are out of order starts from the last row's place. No field is left to chance here.
    """
    found, seen = set(), {"query": set(), "binning": set()}
    for example in examples[::-1]:
        cohort, held_out = example.cohorts["a"], np.full(MANY_ROWS, example.query.part == "held-out")
        orders = np.arange(MANY_ROWS), np.random.default_rng(0).permutation(MANY_ROWS)
        sites = [Site("a", cohort.take(rows), example.study, 0, held_out) for rows in orders]
        for part in filter(partial(getattr, example), seen):
            for field, changed in disordered(getattr(example, part), seen[part]):
                if not np.array_equal(*(total_or_error(replace(example, **{part: changed}), each) for each in sites)):
                    found.add((part, *field))
    return found


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(bounded, "_BLOCK_ROWS", BLOCK_ROWS)


def test_every_bounded_query_has_an_example(bounded_examples_of_every_kind):
    registered = {name for name, query in QUERIES.items() if issubclass(query, BoundedQuery)}
    assert registered == {name for examples in bounded_examples_of_every_kind for name in examples}


def test_every_kind_of_link_cell_and_split_is_tried(bounded_examples_of_every_kind):
    assert {link["kind"] for link in LINKS} == set(links.LINKS)
    tables = [each.query for examples in bounded_examples_of_every_kind for each in examples["noised table"]]
    tried = {type(part) for each in tables for part in (each.cells, each.groups, each.strata)}
    assert tried == {kind for key in ("cells", "groups") for kind in get_args(NoisedTable.model_fields[key].annotation)}
    assert any(term.equations for each in tables if (own := each.score.imputation) for term in own.terms.values())


def test_no_query_replaces_the_clipping_or_the_noise():
    for query in QUERIES.values():
        if issubclass(query, BoundedQuery):
            assert query.noised in (SummedQuery.noised, KeptQuery.noised, ChoiceQuery.noised)
            for name in "answer", "bounded_total", "_with_noise", "reads_patients":
                assert getattr(query, name) is getattr(BoundedQuery, name)


@pytest.mark.parametrize(
    ("repeats", "sizes"),
    [
        pytest.param(1, {"fields": 7, "binnings": 2, "mixed": 2}, id="quick"),
        pytest.param(2, {"fields": None, "binnings": None, "mixed": 20}, id="long", marks=pytest.mark.slow),
    ],
)
def test_one_patient_moves_no_total_beyond_its_bound(kind, bounded_examples, small_blocks, repeats, sizes):
    for name, examples in bounded_examples.items():
        random = Random(f"{kind} {name}")
        asked = (each for _ in range(repeats) for each in questions(examples, random, **sizes))
        moves = [check_bound(each, random) for each in asked]
        assert any(moves), f"no patient had any effect on {name!r}, so nothing was checked"


def test_no_list_out_of_order_makes_a_row_rest_on_another(bounded_examples):
    assert {name: found for name, own in bounded_examples.items() if (found := rest_on_the_order(own))} == {}


@pytest.mark.parametrize("kind", ["continuous"])
@pytest.mark.parametrize("scale", [None, "log", "sqrt"])
def test_the_bound_holds_for_any_link_on_any_scale(bounded_examples, small_blocks, scale):
    """A score on another scale than the binning's is predicted, and not only added up."""
    example, random = bounded_examples["noised table"][-1], Random(scale or "")
    binning, value = example.binning.model_copy(update={"scale": scale}), json.loads(example.query.model_dump_json())
    value["part"] = "all"
    for link in LINKS:
        value["score"] |= {"link": link, "uncertainty": None}
        for term in value["score"]["terms"]:
            term["competing"] = -term["weight"] / 9 if "competing_hazards" in link else None
        asked = replace(example, query=NoisedTable.model_validate_json(json.dumps(value)), binning=binning)
        assert check_bound(asked, random, others=2 * BLOCK_ROWS - 1) is not None


def test_the_bound_holds_across_the_end_of_a_real_block(kind, bounded_examples):
    for name, examples in bounded_examples.items():
        assert check_bound(examples[-1], Random(f"{kind} {name}"), others=bounded._BLOCK_ROWS) is not None


def test_what_a_site_keeps_or_chooses_fails_for_all_cohorts_or_for_none(kind, bounded_examples):
    """These steps see the total, which the noise of a huge charge hardly hides."""

    def outcome(example, site):
        try:
            (answer,) = bounded.noised_answers(site, [example.query], example.binning, Noise(simulated_source(), 1))
        except Exception as error:
            return repr(error)
        assert np.isfinite([*site.kept.values()]).all()
        return len(answer[0]), frozenset(site.kept)

    for name, examples in bounded_examples.items():
        random = Random(f"{kind} {name}")
        if not isinstance(examples[0].query, SummedQuery):
            for example in variants(examples[-1], "query", random, most=10):
                pair, kept = Neighbours.draw(example, random, 20), dict.fromkeys(example.kept, random.choice(KEPT))
                parts = pair.added & ~pair.added, pair.added, pair.added | ~pair.added
                assert len({outcome(example, pair.site(example, rows, kept)) for rows in parts}) == 1, example.query


class _Leaky(SummedQuery):
    name = "leaky"

    edges: tuple[float, ...] = (50.0, 60.0, 65.0, 70.0, 80.0)
    weight: float = 1e-3

    def demands(self):
        return Demands()


class CentresOnTheMean(_Leaky):
    def contributions(self, rows, known):
        ages = rows.columns["age"]
        return Vectors(self.weight * np.abs(ages - ages.sum() / max(len(rows), 1))[None])


class _WithoutShares(Vectors):
    def total(self, shares):
        return super().total(np.ones(len(shares)))


class SkipsTheShares(_Leaky):
    def contributions(self, rows, known):
        return _WithoutShares(self.weight * rows.columns["age"][None])


class TrustsTheEdges(_Leaky):
    """Sound for honest questions. A binary search starts from the last row's place, which matters out of order."""

    def contributions(self, rows, known):
        return Cells((len(self.edges) + 1,), np.searchsorted(self.edges, rows.columns["age"])[None], np.ones(1))


class AddsInAnyOrder(_Leaky):
    """numpy adds up one column pairwise, and several a line at a time."""

    def contributions(self, rows, known):
        return Vectors(np.outer(np.sqrt(np.arange(99)) * 1e-6, rows.columns["age"]).sum(axis=0)[None])


class GrowsWithTheRows(_Leaky):
    def contributions(self, rows, known):
        return Vectors(np.ones((1 + int(np.any(rows.columns["age"] > 70)), len(rows))))


@pytest.mark.parametrize("kind", ["binary"])
@pytest.mark.parametrize(
    ("leaky", "fault"),
    [
        (CentresOnTheMean, "no sum over patients|of its bound"),
        (SkipsTheShares, "of its bound"),
        (TrustsTheEdges, "no sum over patients|of its bound"),
        (AddsInAnyOrder, "a last bit"),
        (GrowsWithTheRows, "its length or its refusal"),
    ],
)
def test_a_leaky_query_is_found_out(bounded_examples, small_blocks, leaky, fault):
    example, random = replace(bounded_examples["noised census"][0], query=leaky(rho=1)), Random(0)
    asked = (each for _ in range(30) for each in questions([example], random, fields=None, binnings=0, mixed=0))
    with pytest.raises(AssertionError, match=fault):
        [check_bound(each, random) for each in asked]


@pytest.mark.parametrize("kind", ["binary"])
def test_edges_that_are_trusted_are_found_out_at_the_first_try(bounded_examples):
    example = replace(bounded_examples["noised census"][0], query=TrustsTheEdges(rho=1))
    assert rest_on_the_order([example]) == {("query", None, "edges")}


def test_a_hospitals_reply_has_one_layout_and_one_refusal_on_neighbouring_cohorts(kind, bounded_examples):
    """The unit check, which is outside the guarantee, runs once, on the first binning. That one is honest here."""
    random, first = Random(kind), bounded_examples["noised gradient"][0]
    pair = Neighbours.draw(first, random, 40)
    cohorts = [pair.cohort.take(rows) for rows in (pair.added | ~pair.added, ~pair.added, np.zeros(0, int))]
    consortia = [Simulation(pair.study(first), {"a": cohort}).open() for cohort in cohorts]

    def seen(consortium, example):
        query = example.query.model_copy(update={"rho": min(example.query.rho, 1.0)})
        try:
            reply, words = consortium.collect(Question.of(consortium.proposal, "0" * 32, 1, [query], example.binning))
        except RefusalError as refusal:
            return str(refusal), consortium.remaining().rho
        return reply.names, reply.shapes, tuple(map(len, reply.texts)), len(words), consortium.remaining().rho

    asked = [first, replace(first, binning=None)]
    for examples in bounded_examples.values():
        if examples[0].query.stage != "monitoring":
            asked += questions(examples[-1:], random, fields=2, binnings=1, mixed=0)
    replies = [{seen(each, example) for each in consortia} for example in asked]
    assert [each for each in replies if len(each) > 1] == []
    assert {isinstance(reply[0], str) for (reply,) in replies} == {True, False}
