"""A score as one SELECT. A row that `predict` would refuse or leave blank gets NULL, and does not stop the others."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fedscore.errors import InputError
from fedscore.scores.exports.imputed_terms import Choice, imputed_terms
from fedscore.scores.exports.inputs import inputs, needed_by
from fedscore.scores.exports.sql.arithmetic import Arithmetic, Category, Number, Value, literal, plus
from fedscore.scores.exports.sql.cells import read_cell, within
from fedscore.scores.exports.sql.dialects import find_dialect
from fedscore.scores.exports.sql.steps import Steps
from fedscore.scores.printing.text import visible
from fedscore.scores.score import BAND_TOLERANCE, Score, Weighted
from fedscore.study.bins import Variable


def score_query(score: Score, keep: Sequence[str] = (), dialect: str | None = None) -> str:
    """What `predict` gives, from a table `patients`, with the study's patient id and the columns to `keep`."""
    steps, read = Steps(find_dialect(dialect)), inputs(score)
    variables = {name: score.predictors[name] for name in score.variables}
    kept = list(dict.fromkeys([score.patient, *keep] if score.patient else keep))
    # Without the table's name, SQLite would take a column that it cannot find for a text.
    quoted = steps.dialect.names([*kept, *(each.name for each in read)])
    columns = {name: steps.add("cell", f"patients.{identifier}") for name, identifier in quoted.items()}

    cells = {each.name: read_cell(steps, columns[each.name], each, _constants(score, each.name)) for each in read}
    checks = [cell.is_valid for cell in cells.values()]
    sources = {name: cell.value for name, cell in cells.items()}
    given = {
        name: _derived(steps, each, sources, checks) if each.formula else sources[name]
        for name, each in variables.items()
    }
    readable = " AND ".join(f"({check})" for check in checks) or "1 = 1"
    for name, each in variables.items():
        checks += _usable(given[name], each, name in score.scored_when_missing)
    values = {name: _imputed(steps, given[name], each) for name, each in variables.items()}
    gaps = steps.add(
        "gaps", " + ".join(f"CASE WHEN {each.sql} IS NULL THEN 1 ELSE 0 END" for each in given.values()) or "0"
    )
    checks += [f"{gaps} < {len(given)}"] * score.needs_a_value
    terms, (choices, weighted) = Arithmetic(steps, values, given), imputed_terms(score)
    for choice in choices:
        values[choice.name] = _chosen(terms, choice)
    total = _total(weighted, terms, checks)
    competing = _total(imputed_terms(score.competing_sum)[1], terms, checks) if score.link.needs_competing else None
    shown = _results(steps, score, total, competing)
    if score.bands:
        shown["band"] = _band(steps, score, shown)
    shown["missing"] = steps.add("result", f"CASE WHEN {readable} THEN {gaps} END")

    if clash := shown.keys() & kept:
        raise InputError(f"column {clash.pop()!r} cannot be kept, since the score gives one of that name")
    comment = visible(". ".join([score.gives, *score.whose])) if score.named_event or score.own else ""
    return steps.select({name: columns[name] for name in kept} | shown, comment)


def _constants(score: Score, name: str) -> list[float]:
    """The numbers in the terms and formulas that use a column, among which are its cuts."""
    formulas = (each.formula for each in score.predictors.values() if each.formula)
    terms = [term for term in (*(row.term for row in score.terms), *formulas) if name in term.variables]
    return [part.value for term in terms for part in term.walk() if part.op == "number"]


def _derived(steps: Steps, declared: Variable, sources: Mapping[str, Value], checks: list[str]) -> Number:
    """A derived predictor. It is missing if a source is, and otherwise must have a value, which `checks` gains."""
    assert declared.formula
    arithmetic = Arithmetic(steps, sources, sources)
    number = arithmetic.number(declared.formula)
    missing = " OR ".join(f"{sources[name].sql} IS NULL" for name in needed_by(declared)) or "1 = 0"
    unknown = " OR ".join([missing, *arithmetic.hidden_infinities])
    given = steps.add("given", f"CASE WHEN {unknown} THEN NULL ELSE CAST({number.sql} AS DOUBLE PRECISION) END")
    checks.append(f"{within(given, declared.range)} OR {missing}")
    return replace(number, sql=given)


def _usable(given: Value, declared: Variable, missing_is_scored: bool) -> list[str]:
    checks = [] if declared.typical is not None or missing_is_scored else [f"{given.sql} IS NOT NULL"]
    if isinstance(given, Category) and declared.unscored:
        checks.append(f"{given.sql} IS NULL OR NOT {given.among(declared.unscored)}")
    return checks


def _imputed(steps: Steps, given: Value, declared: Variable) -> Value:
    """A predictor as the terms see it: imputed, and held to its fitted range."""
    sql, typical = given.sql, declared.typical
    if typical is not None:
        sql = f"COALESCE({sql}, {declared.all_levels.index(typical) if isinstance(typical, str) else literal(typical)})"
    if isinstance(given, Number) and declared.fitted:
        sql = _held(sql, declared.fitted)
        given = replace(given, most=math.log(max(1, *map(abs, declared.fitted))))
    return replace(given, sql=steps.add("value", sql))


def _chosen(terms: Arithmetic, choice: Choice) -> Number:
    """A working column with the value of the first case that holds, within its range."""
    tests = [terms.test(test) for test, _ in choice.cases]
    *values, otherwise = numbers = [
        terms.number(each) for each in (*(own for _, own in choice.cases), choice.otherwise)
    ]
    cases = " ".join(f"WHEN {test} THEN {value.sql}" for test, value in zip(tests, values, strict=True))
    sql = terms.steps.add("term", f"CAST(CASE {cases} ELSE {otherwise.sql} END AS DOUBLE PRECISION)")
    if choice.within:
        sql = terms.steps.add("term", _held(sql, choice.within))
        numbers += map(Number.constant, choice.within)
    return Number(sql, min(each.least for each in numbers), max(each.most for each in numbers))


def _held(sql: str, ends: tuple[float, float]) -> str:
    low, high = map(literal, ends)
    return f"CASE WHEN {sql} < {low} THEN {low} WHEN {sql} > {high} THEN {high} ELSE {sql} END"


def _total(rows: Sequence[Weighted], terms: Arithmetic, checks: list[str]) -> Number:
    """Σ weight × term, or NULL unless the row passes every check."""
    total = plus(*[terms.weighted(row.weight, row.term) for row in rows if row.weight] or [Number("0", 0, 0)])
    infinite = " OR ".join(dict.fromkeys(terms.hidden_infinities))
    valid = " AND ".join(f"({check})" for check in checks) or "1 = 1"
    sql = f"CASE {f'WHEN {infinite} THEN NULL ' * bool(infinite)}WHEN {valid} THEN {total.sql} END"
    return replace(total, sql=terms.steps.add("total", sql))


def _results(steps: Steps, score: Score, total: Number, competing: Number | None) -> dict[str, str]:
    """The working column of each number that the score gives, by its name."""
    double, scaled, x = _linear_predictor(steps, score, total)
    z = {"z": _linear_predictor(steps, score.competing_sum, competing)[2]} if competing else {}
    link = Arithmetic(steps, {"x": x} | z)
    results = {name: link.number(term).sql for name, term in score.link.terms().items()}
    if score.has_points:
        results["points"] = scaled.sql if score.link.additive else double.sql
    results = {name: f"CAST({sql} AS DOUBLE PRECISION)" for name, sql in results.items()}
    if (
        score.has_points
        and not any(row.weight % 1 for row in score.terms)
        and (score.scale == 1 or not score.link.additive)
    ):
        results["points"] = total.sql
    if score.has_points and competing:
        results["competing_points"] = competing.sql
    return {name: steps.add("result", f"CASE WHEN {x.sql} IS NOT NULL THEN {sql} END") for name, sql in results.items()}


def _linear_predictor(steps: Steps, score: Score, total: Number) -> tuple[Number, Number, Number]:
    """The total in double precision, that times the scale, and that plus the intercept."""
    double = replace(total, sql=f"CAST({total.sql} AS DOUBLE PRECISION)")
    scaled = Arithmetic(steps, {}).times(Number.constant(score.scale), double)
    x = plus(Number.constant(score.intercept), scaled)
    return double, scaled, replace(x, sql=steps.add("x", x.sql))


def _band(steps: Steps, score: Score, results: Mapping[str, str]) -> str:
    column, starts = score.thresholds
    tests = ["IS NOT NULL", *(f">= {literal(start - BAND_TOLERANCE)}" for start in starts)]
    cases = [
        f"WHEN {results[column]} {test} THEN {steps.dialect.literal(band.name)}"
        for test, band in zip(tests, score.bands, strict=True)
    ]
    return f"CASE {' '.join(reversed(cases))} END"
