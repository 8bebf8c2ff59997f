"""A score as a function in Python, in R, and in a page's JavaScript."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping

import numpy as np

from fedscore.scores.exports.documents import TEMPLATES, fragment
from fedscore.scores.exports.imputed_terms import imputed_terms
from fedscore.scores.exports.inputs import MISSING_WORDS, inputs, needed_by
from fedscore.scores.exports.language import Language, Translator
from fedscore.scores.printing.document import score_text, title
from fedscore.scores.printing.layout import heading
from fedscore.scores.score import BAND_TOLERANCE, NOTHING_KNOWN, Z95, Score
from fedscore.scores.structure.rare_levels import no_prediction
from fedscore.terms.grammar import digits


def _r_text(text: str) -> str:
    # R refuses a text that mixes its short escapes with Unicode ones, so every escape is of one kind.
    plain = (each if " " <= each <= "~" and each not in '"\\' else f"\\U{{{ord(each):x}}}" for each in text)
    return f'"{"".join(plain)}"'


def _script_text(text: str) -> str:
    return json.dumps(text).replace("<", "\\u003c")


_CALLS = {"min": "lower({0}, {1})", "max": "higher({0}, {1})", "missing": "is_missing({0})"}
PYTHON = Language(
    lambda text: repr(str(text)),
    _CALLS
    | {op: f"math.{op}({{0}})" for op in ("log", "exp", "sqrt")}
    | {
        "^": "math.pow({0}, {1})",
        "square": "({0} ** 2)",
        "not": "not ({0})",
        "level": "{0} in [{1}]",
        "count": "({0})",
        "if": "({1} if {0} else {2})",
    },
)
R = Language(
    _r_text,
    {"min": "pmin({0}, {1})", "max": "pmax({0}, {1})", "missing": "is.na({0})", "square": "({0}^2)"}
    | {
        "and": "{0} & {1}",
        "or": "{0} | {1}",
        "not": "(!holds({0}))",
        "level": "{0} %in% c({1})",
        "count": "holds({0})",
        "if": "ifelse({0}, {1}, {2})",
    },
)
SCRIPT = Language(
    _script_text,
    {op: f"Math.{op}({{0}})" for op in ("log", "exp", "sqrt", "abs")}
    | {op: f"Math.{name}({{0}}, {{1}})" for op, name in (("min", "min"), ("max", "max"), ("^", "pow"))}
    | {"square": "Math.pow({0}, 2)", "and": "{0} && {1}", "or": "{0} || {1}", "not": "!({0})", "==": "{0} === {1}"}
    | {"level": "[{1}].includes({0})", "missing": "Number.isNaN({0})", "count": "Number({0})"}
    | {"if": "({0} ? {1} : {2})"},
)


def python(score: Score) -> str:
    """A module that needs only the standard library."""
    return _program("score.py.jinja", score, PYTHON, "{}[{}]", repr)


def r(score: Score) -> str:
    """A function that needs only base R."""
    return _program("score.R.jinja", score, R, "{}[[{}]]", _r_literal)


def calculator(score: Score) -> str:
    """A page that works from one file, and is forbidden to fetch anything."""
    script = _program(
        "calculator.js.jinja", score, SCRIPT, "{}.get({})", lambda value: json.dumps(value).replace("<", "\\u003c")
    )
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    fields = [
        (
            heading(each.name, each.declared),
            each.declared.all_levels,
            each.name in _inputs_scored_when_missing(score),
        )
        for each in inputs(score)
    ]
    page = TEMPLATES.get_template("calculator.html")
    return page.render(
        score=score, title=title(score), fields=fields, script=script, digest=digest, card=fragment(score)
    )


def _inputs_scored_when_missing(score: Score) -> set[str]:
    """The inputs for which "not measured" is an answer of its own."""
    return {each for name in score.scored_when_missing for each in score.predictors[name].sources or [name]}


def _program(template: str, score: Score, language: Language, lookup: str, literal: Callable[[object], str]) -> str:
    def within(collection: str) -> Callable[[str], str]:
        return lambda name: lookup.format(collection, language.text(name))

    column, starts = score.thresholds
    link, terms = Translator(language, str, str), Translator(language, within("p"), within("given"))
    choices, weighted = imputed_terms(score)
    return TEMPLATES.get_template(template).render(
        score=score,
        about=score_text(score).splitlines(),
        literal=literal,
        inputs=inputs(score),
        missing_words=MISSING_WORDS,
        needed_by=needed_by,
        no_prediction=no_prediction,
        variables={name: score.predictors[name] for name in score.variables},
        derive=Translator(language, within("given"), within("given")).number,
        imputed=score.used_imputation.variables if score.used_imputation else set(),
        choices={each.name: terms.choice(each) for each in choices},
        summands=terms.summands(weighted),
        competing=terms.summands(imputed_terms(score.competing_sum)[1]) if score.link.needs_competing else None,
        nothing_known=NOTHING_KNOWN,
        results={name: link.number(term) for name, term in score.link.terms().items()},
        point=digits(score.points(np.ones(1))[0]),
        banded=column,
        starts=starts,
        scored_when_missing=_inputs_scored_when_missing(score),
        tolerance=BAND_TOLERANCE,
        z95=Z95,
    )


def _r_literal(value: object) -> str:
    if isinstance(value, Mapping):
        return f"setNames({_r_literal(list(value.values()))}, {_r_literal(list(value))})" if value else "character()"
    if isinstance(value, list | tuple):
        return f"c({', '.join(map(_r_literal, value))})"
    if isinstance(value, bool):
        return str(value).upper()
    return "NA" if value is None else _r_text(value) if isinstance(value, str) else digits(float(str(value)))
