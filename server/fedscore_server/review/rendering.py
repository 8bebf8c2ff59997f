"""Rendering pages from templates."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastapi import HTTPException, Request, Response
from fastapi.responses import HTMLResponse
from markupsafe import Markup, escape

from fedscore.scores.exports.documents import breakable, html_of, templates_in
from fedscore.scores.performance import Estimate, Performance, metric_title
from fedscore.scores.printing.differences import change_phrases, effect_sentences, marked_differences
from fedscore.scores.printing.document import body, title
from fedscore.scores.printing.front import recommendation_text
from fedscore.scores.printing.layout import heading, in_words, label_of
from fedscore.scores.printing.text import counted
from fedscore.terms.grammar import digits
from fedscore_server.review.budget import EDIT, SEARCH, TREE
from fedscore_server.review.forms.state import FormState, arrival, form_state, submissions
from fedscore_server.review.review import begun_from_caveat

_PAGES = templates_in(Path(__file__).with_name("templates"))


def difference(own: Performance, other: Performance) -> str:
    """One leading figure less another, with its sign and to as many decimals as the first is printed with."""
    first, second = own.headline[1], other.headline[1]
    if first.value is None or second.value is None:
        return Estimate().text()
    decimals = len(first.text(False).partition(".")[2])
    return f"{round(first.value, decimals) - round(second.value, decimals):+z.{decimals}f}"


def with_code(message: object) -> Markup:
    """A message that was written for a terminal, with what it has in backticks set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(str(message)))))


def sentence(message: object) -> str:
    """A message with a capital and a full stop."""
    text = str(message)
    return text[:1].upper() + text[1:] + "." * (not text.endswith((".", "?")))


_TEMPLATE_FUNCTIONS = {
    each.__name__: each
    for each in (
        begun_from_caveat,
        body,
        breakable,
        change_phrases,
        counted,
        difference,
        digits,
        effect_sentences,
        heading,
        html_of,
        in_words,
        label_of,
        marked_differences,
        metric_title,
        recommendation_text,
        sentence,
        title,
        with_code,
    )
}


def stylesheet() -> Response:
    """The pages' CSS."""
    return Response(_PAGES.get_template("review.css").render(), media_type="text/css")


def script() -> Response:
    """The pages' only script, without which they work too."""
    return Response(_PAGES.get_template("leaving.js").render(), media_type="text/javascript")


def working(request: Request, ticket: str) -> Response:
    """How far a slow submission has come, until its outcome can be shown."""
    if not (task := submissions(request).get(ticket)):
        raise HTTPException(404, "that work is no longer held")
    if arrived := arrival(request, task, ticket):
        return arrived
    review = request.app.state.review
    return page(request, "working", task=task, stage=review.stage if review else "")


def page(request: Request, template: str, form: FormState | None = None, status: int = 200, **shown: Any) -> Response:
    """Render a page. It shows the `problem` that it is given, or else that of its form."""
    state, form = request.app.state, form or form_state(request, {})
    usual: Mapping[str, Any] = {
        "root": state.root,
        "name": state.name,
        "tabs": state.tabs,
        "budget": state.review.budget() if state.review else None,
        "costs": {"edit": EDIT, "tree": TREE, "search": SEARCH},
        "owed": submissions(request).owed(),
        "form": form,
        "fields": form.fields,
        "problem": shown.pop("problem", None) or form.problem,
    }
    text = _PAGES.get_template(f"{template}.html").render({**_TEMPLATE_FUNCTIONS, **usual, **shown})
    return HTMLResponse(text, 422 if usual["problem"] and status == 200 else status)
