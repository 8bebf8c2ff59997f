from typing import NamedTuple

import numpy as np
import pytest
from scipy.sparse.csgraph import connected_components

from fedscore.binning.census import Census
from fedscore.errors import RefusalError
from fedscore.federation.fixed_point import MaskedSum, fixed_point, pack, unpack
from fedscore.federation.frames import WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal
from fedscore.federation.secure_aggregation import Masks, partners
from fedscore.study.bins import BinCounts, Binning
from fedscore_simulations.sepsis import STUDY

GRID = Binning(patients=1000, predictors={}, outcome=BinCounts(edges=(0, 1, 2), counts=(900, 100)))
QUESTION = bytes(range(32))


class Mixed(NamedTuple):
    table: object
    texts: object
    single: object


class Toy(Census):
    Answer = Mixed


def roster(count):
    keys = {f"site {place:03}": Keys.new() for place in range(count)}
    return keys, Proposal(study=STUDY, roster=[own.member(name) for name, own in keys.items()])


def masked(keys, proposal, name, answer, question=QUESTION):
    reply, words = pack([answer], question, GRID, len(keys))
    Masks(keys[name], name, proposal).apply(words, question)
    return name, reply, words


def total(replies):
    tally = MaskedSum()
    for reply in replies:
        tally.add(*reply)
    return unpack(*tally.total(), [Toy()], GRID, len(replies))[0]


@pytest.mark.parametrize("count", [1, 2, 3, 17, 18, 40])
def test_masks_cancel_to_the_same_bytes_in_any_order(count):
    keys, proposal = roster(count)
    tables = np.random.default_rng(count).normal(0, 1000, (count, 3, 3000))
    replies = [masked(keys, proposal, name, Mixed(own, (name,), 1.5)) for name, own in zip(keys, tables, strict=True)]
    forwards, backwards = total(replies), total(replies[::-1])
    np.testing.assert_allclose(forwards.table, tables.sum(axis=0), rtol=0, atol=1e-9)
    assert forwards.table.tobytes() == backwards.table.tobytes()
    assert (backwards.texts, backwards.single) == (tuple(keys), 1.5 * count)


@pytest.mark.parametrize("count", [3, 17, 18, 121])
def test_partners_are_mutual_at_most_sixteen_and_join_the_whole_roster(count):
    pairs = np.zeros((count, count), int)
    for place in range(count):
        pairs[place, partners(place, count)] = 1
    assert (pairs == pairs.T).all()
    assert set(pairs.sum(axis=1)) == {min(count - 1, 16)}
    assert connected_components(pairs)[0] == 1


def test_masks_are_fresh_for_each_question_and_along_a_reply():
    keys, proposal = roster(3)
    zeros = Mixed(np.zeros(20_000), (), 0)
    words = [masked(keys, proposal, "site 001", zeros, question)[2] for question in (QUESTION, QUESTION[::-1])]
    assert len(np.unique(words)) == np.size(words)


def test_questions_whose_digests_are_close_share_no_stretch_of_a_stream():
    keys, proposal = roster(3)
    questions = [bytes(32), bytes(15) + b"\1" + bytes(16), bytes(31) + b"\1"]
    words = [masked(keys, proposal, "site 001", Mixed(np.zeros(100), (), 0), each)[2] for each in questions]
    assert len(np.unique(words)) == np.size(words)


def test_there_is_no_total_without_every_site_or_with_another_question():
    keys, proposal = roster(4)
    answer = Mixed(np.ones(3), (), 0)
    replies = [masked(keys, proposal, name, answer) for name in keys]
    for given in (replies[1:], [masked(keys, proposal, "site 000", answer, QUESTION[::-1]), *replies[1:]]):
        with pytest.raises(WireError, match="did not cancel"):
            total(given)


def test_a_swapped_mask_key_is_refused():
    keys, proposal = roster(3)
    swapped = dict(proposal.roster[2]) | {"mask_key": Keys.new().member("spy").mask_key}
    with pytest.raises(RefusalError, match="mask key of site 002 is not signed"):
        Masks(keys["site 000"], "site 000", Proposal(study=STUDY, roster=[*proposal.roster[:2], swapped]))


@pytest.mark.parametrize("sign", [1, -1])
def test_the_largest_allowed_sums_do_not_overflow_and_larger_are_refused(sign):
    keys, proposal = roster(5)
    largest = fixed_point(GRID, 5)[1]
    assert largest >= 2000 * GRID.patients
    replies = [masked(keys, proposal, name, Mixed(np.zeros(1), (), sign * largest)) for name in keys]
    assert total(replies).single == pytest.approx(5 * sign * largest)
    for value in (1.001 * largest, np.inf, np.nan):
        with pytest.raises(RefusalError, match="too large"):
            pack([Mixed(np.zeros(1), (), sign * value)], QUESTION, GRID, 5)
