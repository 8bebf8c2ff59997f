"""A score as one SELECT. SQL cannot raise an error, so a row that `predict` would refuse or leave blank gets NULL."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence

import numpy as np

from fedscore.errors import InputError
from fedscore.scores.exports.inputs import MISSING_WORDS, Input, inputs, needed_by
from fedscore.scores.exports.language import Language, Translator
from fedscore.scores.printing.text import visible
from fedscore.scores.score import BAND_TOLERANCE, Score
from fedscore.study.bins import Variable
from fedscore.terms.grammar import digits

_USUAL_MISSING_WORDS = ("", ".", "?", "na", "n/a", "nan", "null")


def _quoted(text: str, mark: str = "'") -> str:
    if "\0" in text:
        raise InputError(f"SQL cannot hold the text {text!r}")
    return mark + text.replace(mark, mark * 2) + mark


SQL = Language(
    _quoted,
    {"log": "LN({0})", "exp": "EXP({0})", "sqrt": "SQRT({0})", "abs": "ABS({0})", "/": "1.0 * {0} / {1}"}
    | {"^": "POWER({0}, {1})", "square": "POWER({0}, 2)", "count": "CASE WHEN {0} THEN 1 ELSE 0 END"}
    | {
        "min": "CASE WHEN {0} > {1} THEN {1} ELSE {0} + 0 * {1} END",
        "max": "CASE WHEN {0} < {1} THEN {1} ELSE {0} + 0 * {1} END",
    }
    | {"and": "{0} AND {1}", "or": "{0} OR {1}", "not": "({0}) IS NOT TRUE", "==": "{0} = {1}"}
    | {"level": "{0} IN ({1})", "missing": "{0} IS NULL"},
)


def _named(stage: str) -> Callable[[str], str]:
    """Every working column starts with its stage, so that no predictor's name can clash with one."""
    return lambda name: _quoted(f"{stage} {name}", '"')


_cell, _word, _given, _value, _kept, _result = map(_named, ("cell", "word", "given", "value", "kept", "result"))


def sql(score: Score, keep: Sequence[str] = ()) -> str:
    """What `predict` gives, from a table `patients`, with the study's patient id and the columns to `keep`."""
    read, variables = inputs(score), {name: score.predictors[name] for name in score.variables}
    kept = list(dict.fromkeys([score.patient, *keep] if score.patient else keep))
    derive, terms, link = Translator(SQL, _given, _given), Translator(SQL, _value, _given), Translator(SQL, str, str)
    results = {name: link.number(term) for name, term in score.link.terms().items()}
    if score.has_points:
        results["points"] = f"total * {digits(score.scale)}" if score.link.additive else "total"
    shown = {name: _result(name) for name in results} | ({"band": _band(score)} if score.bands else {})
    if clash := shown.keys() & kept:
        raise InputError(f"column {clash.pop()!r} cannot be kept, since the score gives one of that name")

    cells = {_kept(name): _column(name) for name in kept} | {_cell(each.name): _column(each.name) for each in read}
    checks = [check for each in read for check in _readable(each)]
    checks += [
        check for name, each in variables.items() for check in _usable(name, each, name in score.scored_when_missing)
    ]
    divisors = (part.args[1] for row in score.terms for part in row.term.walk() if part.op == "/")
    checks += [f"COALESCE({terms.number(each)}, 1) <> 0" for each in divisors if each.variables]
    total = (
        "CASE WHEN "
        + "\n    AND ".join(checks or ["1 = 1"])
        + "\n  THEN "
        + "\n    + ".join(terms.summands(score))
        + " END"
    )
    stages = [
        {_word(each.name): f"LOWER(TRIM(COALESCE(CAST({_cell(each.name)} AS TEXT), '')))" for each in read},
        {_given(each.name): _level(each) if each.declared.levels else _number(each) for each in read},
        {_given(name): _derived(each, derive.number(each.formula)) for name, each in variables.items() if each.formula},
        {_value(name): _imputed(name, each) for name, each in variables.items()},
        {"total": total},
        {"x": f"{digits(score.intercept)} + {digits(score.scale)} * total"},
        {_result(name): f"CASE WHEN total IS NOT NULL THEN {text} END" for name, text in results.items()},
    ]
    query = f"SELECT\n{_columns(cells or {'one': '1'})}\nFROM patients"
    for number, stage in enumerate(filter(None, stages), 1):
        query = f"SELECT *,\n{_columns(stage)}\nFROM ({query}) AS step{number}"
    final = {name: _kept(name) for name in kept} | shown
    columns = _columns({_quoted(name, '"'): text for name, text in final.items()})
    comment = f" -- {visible('. '.join([score.gives, *score.whose]))}" if score.named_event or score.own else ""
    return f"SELECT{comment}\n{columns}\nFROM ({query}) AS scored"


def _column(name: str) -> str:
    # Without the table's name, SQLite would take a column that it cannot find for a text.
    return "patients." + _quoted(name, '"')


def _columns(named: Mapping[str, str]) -> str:
    return ",\n".join(f"  {text} AS {name}" for name, text in named.items())


def _among(subject: str, texts: Iterable[str]) -> str:
    return f"{subject} IN ({', '.join(map(_quoted, dict.fromkeys(texts)))})"


def _spelt(each: Input, words: Iterable[str]) -> str:
    """Whether a cell is one of these words, or one of the numbers among them as any type of column prints it."""
    word, listed = _word(each.name), list(words)
    numerals = [text for text in listed if re.fullmatch(r"-?\d+(\.\d+)?", text)]
    powers = [
        np.format_float_scientific(value, trim=trim)
        for value in map(float, numerals)
        if value and not 1e-3 <= abs(value) < 1e5
        for trim in ("-", "0")
    ]
    tests = [_among(word, [*listed, *powers])]
    if numerals:
        # With a point in each, 01, 1 and a decimal column's 1.000 all trim to the same text.
        trimmed = f"TRIM({word} || CASE WHEN {word} LIKE '%.%' THEN '' ELSE '.' END, '0')"
        keys = [(text if "." in text else f"{text}.").strip("0") for text in numerals]
        tests.append(f"{word} NOT IN ('', '.') AND {_among(trimmed, keys)}")
        tests += [f"{word} LIKE '0e-%'"] if "." in keys else []
    return f"({' OR '.join(tests)})"


def _is_missing(each: Input) -> str:
    # Under a catch-all, a spelling of a missing value that was left out here would pass for a level.
    return _spelt(each, [*(MISSING_WORDS if each.declared.other else _USUAL_MISSING_WORDS), *each.missing_spellings])


def _number(each: Input) -> str:
    # By way of its text, a REAL column's 7.35 stays 7.35. Widened directly, it would miss a cut there.
    word = _word(each.name)
    number = f"CAST({word} AS DOUBLE PRECISION)"
    for code in each.codes:
        number = f"NULLIF({number}, {digits(code)})"
    # SQLite would cast any other text to 0, and 2+ or 2-3 to 2.
    numeric = (
        f"TRIM({word}, '0123456789.+-e') = '' AND TRIM({word}, '.+-e') <> '' AND {word} NOT LIKE '%.%.%'"
        f" AND REPLACE(REPLACE({word}, '+', '-'), 'e-', 'e') NOT LIKE '_%-%'"
    )
    return f"CASE WHEN {numeric} THEN {number} END"


def _level(each: Input) -> str:
    cell, spellings = f"CAST({_cell(each.name)} AS TEXT)", each.spellings
    tests = [f"WHEN {_among(cell, each.declared.all_levels)} THEN {cell}"]
    for level in dict.fromkeys(spellings.values()):
        words = (word for word, meant in spellings.items() if meant == level)
        tests.append(f"WHEN {_spelt(each, words)} THEN {_quoted(level)}")
    if each.declared.other:
        tests.append(f"WHEN NOT {_is_missing(each)} THEN {_quoted(each.declared.other)}")
    return "CASE " + "\n    ".join(tests) + " END"


def _readable(each: Input) -> list[str]:
    given = _given(each.name)
    valid = (
        f"{given} BETWEEN {digits(ends[0])} AND {digits(ends[1])}"
        if (ends := each.declared.range)
        else f"{given} IS NOT NULL"
    )
    return [f"({valid} OR {given} IS NULL AND {_is_missing(each)})"]


def _any_source_missing(declared: Variable) -> str:
    return " OR ".join(f"{_given(name)} IS NULL" for name in needed_by(declared)) or "1 = 0"


def _derived(declared: Variable, formula: str) -> str:
    return f"CASE WHEN {_any_source_missing(declared)} THEN NULL ELSE {formula} END"


def _usable(name: str, declared: Variable, missing_is_scored: bool) -> list[str]:
    checks = [] if declared.typical is not None or missing_is_scored else [f"{_given(name)} IS NOT NULL"]
    if declared.unscored:
        checks.append(f"({_among(_given(name), declared.unscored)}) IS NOT TRUE")
    if declared.formula:
        low, high = map(digits, declared.range or (-1e308, 1e308))
        checks.append(f"({_given(name)} BETWEEN {low} AND {high} OR {_any_source_missing(declared)})")
    return checks


def _imputed(name: str, declared: Variable) -> str:
    value, typical = _given(name), declared.typical
    if typical is not None:
        value = f"COALESCE({value}, {_quoted(typical) if isinstance(typical, str) else digits(typical)})"
    if not declared.fitted:
        return value
    low, high = map(digits, declared.fitted)
    return f"CASE WHEN {value} < {low} THEN {low} WHEN {value} > {high} THEN {high} ELSE {value} END"


def _band(score: Score) -> str:
    column, starts = score.thresholds
    tests = [
        f"{_result(column)} IS NOT NULL",
        *(f"{_result(column)} >= {digits(start)} - {BAND_TOLERANCE}" for start in starts),
    ]
    whens = [f"WHEN {test} THEN {_quoted(band.name)}" for test, band in zip(tests, score.bands, strict=True)]
    return "CASE " + "\n    ".join(reversed(whens)) + " END"
