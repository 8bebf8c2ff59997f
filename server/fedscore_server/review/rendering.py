"""Rendering pages from templates, and receiving their forms."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, TypeAlias

from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import FileSystemLoader

from fedscore.errors import FedscoreError
from fedscore.scores.exports.documents import TEMPLATE_FOLDER, TEMPLATES, html_of
from fedscore.scores.performance import Estimate, Performance, metric_title
from fedscore.scores.printing.document import body, title
from fedscore.scores.printing.front import recommendation_text
from fedscore.scores.printing.layout import heading, in_words
from fedscore.scores.printing.text import counted
from fedscore.terms.grammar import digits
from fedscore_server.review.budget import EDIT, SEARCH, TREE

_PAGES = TEMPLATES.overlay(loader=FileSystemLoader([Path(__file__).with_name("templates"), TEMPLATE_FOLDER]))


def difference(own: Performance, other: Performance) -> str:
    """One leading figure less another, with its sign and to as many decimals as the first is printed with."""
    first, second = own.headline[1], other.headline[1]
    if first.value is None or second.value is None:
        return Estimate().text()
    decimals = len(first.text(False).partition(".")[2])
    return f"{round(first.value, decimals) - round(second.value, decimals):+z.{decimals}f}"


_TEMPLATE_FUNCTIONS = {
    each.__name__: each
    for each in (
        body,
        counted,
        difference,
        digits,
        heading,
        html_of,
        in_words,
        metric_title,
        recommendation_text,
        title,
    )
}


async def _fields(request: Request) -> dict[str, str]:
    # A form has fields for every predictor, so it is bounded by the request's size and not by their number.
    form = await request.form(max_files=0, max_fields=math.inf)
    # A browser sends each line break as two characters, which would shift the place of a mistake.
    return {key: str(value).replace("\r\n", "\n") for key, value in form.items()}


Posted: TypeAlias = Annotated[dict[str, str], Depends(_fields)]


def stylesheet() -> Response:
    """The pages' CSS."""
    return Response(_PAGES.get_template("review.css").render(), media_type="text/css")


def page(request: Request, template: str, status: int = 200, /, **shown: Any) -> Response:
    """Render a page. It may be given the `fields` of a form to fill in again, and the `problem` with them."""
    state = request.app.state
    usual: Mapping[str, Any] = {
        "root": state.root,
        "name": state.name,
        "tabs": state.tabs,
        "budget": state.review.budget() if state.review else None,
        "costs": {"edit": EDIT, "tree": TREE, "search": SEARCH},
        "fields": {},
        "problem": None,
    }
    text = _PAGES.get_template(f"{template}.html").render({**_TEMPLATE_FUNCTIONS, **usual, **shown})
    return HTMLResponse(text, 422 if shown.get("problem") and status == 200 else status)


def submit(request: Request, action: Callable[[], str], again: Callable[[FedscoreError], Response]) -> Response:
    """Do what a form asks, and go to the page that the action names; or show the form again, with its problem."""
    try:
        return RedirectResponse(f"{request.app.state.root}/{action()}", 303)
    except FedscoreError as error:
        return again(error)
