import json
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscore.errors import RefusalError
from fedscore.federation import frames
from fedscore.federation.fixed_point import words_of
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Presence, Proposal, Question, Refusal, Reply, RollCall
from fedscore.queries import QUERIES
from fedscore.study.study import Study

KEYS = Keys.new()
REPLY = Reply(question="0" * 64, shapes=((2,), None), texts=(("log(age)",),))
SEALED = Frame.of(REPLY, bytes(24)).seal(KEYS)
QUICK = settings(max_examples=150, deadline=None, derandomize=True, database=None)

FIELDS = sorted({name for kind in (*QUERIES.values(), Question, Reply, RollCall) for name in kind.model_fields})
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(FIELDS), inner, max_size=4),
    max_leaves=8,
).map(json.dumps)


def question(name, text):
    return Question(proposal="0" * 64, run="0" * 32, round=1, binning_text=None, query_texts=((name, text),))


@QUICK
@given(st.text(max_size=50), st.binary(max_size=50))
def test_what_is_sealed_opens_unchanged(reason, sums):
    record = Refusal(question="a" * 64, reason=reason)
    frame = Frame.read(Frame.of(record, sums).seal(KEYS))
    assert (frame.open(Refusal, KEYS.identity), bytes(frame.sums)) == (record, sums)


def test_any_changed_byte_and_any_cut_is_refused():
    changed = [SEALED[:at] + bytes([SEALED[at] ^ 1]) + SEALED[at + 1 :] for at in range(len(SEALED))]
    for data in [*changed, *(SEALED[:end] for end in range(len(SEALED))), SEALED + b"\0"]:
        with pytest.raises(WireError):
            Frame.read(data).open(Reply, KEYS.identity)


@QUICK
@given(st.binary(max_size=80), st.sampled_from([b"", SEALED[:10], SEALED[:16]]))
def test_arbitrary_bytes_are_refused(data, start):
    with pytest.raises(WireError):
        Frame.read(start + data).open(Reply, KEYS.identity)


@QUICK
@given(st.sampled_from([Question, Reply, RollCall, Presence]), JSON)
def test_any_header_gives_a_record_or_a_refusal(kind, header):
    with suppress(WireError):
        assert isinstance(Frame(kind.__name__.encode(), header.encode()).claim(kind), kind)


@QUICK
@given(st.sampled_from(sorted(QUERIES)), JSON)
def test_any_query_text_gives_that_query_or_a_refusal(name, text):
    with suppress(WireError):
        assert isinstance(question(name, text).queries(QUERIES)[0], QUERIES[name])


@QUICK
@given(st.lists(st.sampled_from([*"()+-*/^<>=,.`'\"[]_ 019", "age", "log", "min", " and ", "1e999", "import"])))
def test_any_term_is_parsed_to_a_text_that_parses_alike_or_is_refused(pieces):
    def terms(text):
        model = {"terms": [text], "parameters": [0, 0]}
        return (
            question("derivatives", json.dumps({"subset": {}, "models": [model]})).queries(QUERIES)[0].models[0].terms
        )

    try:
        (term,) = terms("".join(pieces))
    except WireError:
        return
    assert terms(str(term)) == (term,)


@pytest.mark.parametrize("term", ["__import__('os')", "age.real", "(" * 5000 + "age" + ")" * 5000, "-" * 5000 + "age"])
def test_code_and_deep_nesting_are_no_terms(term):
    text = json.dumps({"subset": {}, "models": [{"terms": [term], "parameters": [0, 0]}]})
    with pytest.raises(WireError, match="malformed"):
        assert question("derivatives", text).queries(QUERIES)


def test_another_sender_or_kind_is_refused():
    with pytest.raises(WireError, match="not signed"):
        Frame.read(SEALED).open(Reply, Keys.new().identity)
    with pytest.raises(WireError, match="unexpected kind"):
        Frame.read(SEALED).open(Refusal, KEYS.identity)


def test_an_oversized_message_is_refused(monkeypatch):
    monkeypatch.setattr(frames, "MOST_BYTES", len(SEALED) - 1)
    with pytest.raises(RefusalError, match="too large"):
        Frame.read(SEALED)


@pytest.mark.parametrize("size", [0, 16, 23, 32])
def test_sums_must_match_their_layout(size):
    with pytest.raises(WireError, match="layout"):
        words_of(REPLY, Frame.of(REPLY, bytes(size)))


def test_each_treatment_of_missing_values_makes_another_proposal():
    declared = {"name": "gaps", "outcome": {"kind": "continuous", "column": "y"}, "predictors": {"lab": {}}}
    searches = [{}, *({"missing": each} for each in ("imputed", "typical", "informative"))]
    roster = (KEYS.member("a"),)
    digests = [Proposal(study=Study(**declared, search=each), roster=roster).digest for each in searches]
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3
