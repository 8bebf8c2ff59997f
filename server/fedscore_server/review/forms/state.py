"""Keeping what was typed in a form, and doing what it asks only once.

A page has one form, so that any button sends all that the page holds. The answer is always a redirect to a page whose
address names the submission, and that page puts back whatever was typed and not used. So Back and Reload send nothing
again, and no typed text enters an address. Slow work leads there by way of a page that shows its progress.
"""

import hashlib
import math
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, TypeAlias

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL

from fedscore.errors import FedscoreError
from fedscore.federation.service import log_failure
from fedscore_server.review.forms.fields import Fields, Parts, first_shown, is_changed
from fedscore_server.review.forms.submissions import Submission, Submissions, Task

_TICKET = "after"
"""The key in an address that names a submission."""
_OPENING, _BUTTON = "opening", "do"
"""The fields that tell which opening of a page was sent, and by which button."""
_FAILED = "it failed, and the reason is in the terminal that runs the review"
_QUICK_SECONDS = 0.4
"""How long a request waits for slow work. The page of progress is the second request, so it shows within a second."""


class Done(NamedTuple):
    """What came of a form."""

    address: str | None = None
    """The page to go to, below the root; by default the same one."""
    used: Collection[str] | None = None
    """The parts that were acted on and stored. With none given, all that was typed is shown again, without remark."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class FormState:
    """A page's form as it is to be shown, with what there is to say of the last submission."""

    address: str
    opening: str
    fields: Fields
    pressed: str = ""
    """The button with which this page's own form was sent, if it was."""
    problem: FedscoreError | None = None
    notes: Sequence[str] = ()
    unused: Sequence[str] = ()
    way_back: str = ""
    """The page that still holds what was not used, if that is another."""
    displaced: Sequence[str] = ()
    """Typed text whose field is no longer on the page."""
    is_forgotten: bool = False
    holds_unused: bool = False
    """Whether the fields show something that was typed, and refused or not acted on."""


def form_state(request: Request, parts: Parts) -> FormState:
    """The state of the requested page's form."""
    shown, ticket = first_shown(parts), request.query_params.get(_TICKET, "")
    state = FormState(_address(request), secrets.token_urlsafe(16), shown)
    if not ((task := submissions(request).get(ticket)) and (last := task.outcome)):
        return replace(state, is_forgotten=bool(ticket))
    if state.address == last.destination:
        task.is_owed = False
        way_back = _with_ticket(last.source, ticket) if last.source != last.destination else ""
        state = replace(state, problem=last.problem, notes=last.notes, unused=last.unused, way_back=way_back)
    if state.address == last.source:
        displaced = [text for key, text in last.kept.items() if key not in shown and text.strip()]
        state = replace(state, fields={**shown, **last.kept}, pressed=last.pressed, displaced=displaced)
        state = replace(state, holds_unused=bool(last.kept and (last.problem or last.unused)))
    return state


async def _posted(request: Request) -> dict[str, str]:
    # A form has fields for every predictor, so it is bounded by the request's size and not by their number.
    form = await request.form(max_files=0, max_fields=math.inf)
    # A browser sends each line break as two characters, which would shift the place of a mistake.
    return {key: str(value).replace("\r\n", "\n") for key, value in form.items()}


Posted: TypeAlias = Annotated[dict[str, str], Depends(_posted)]


def submit(request: Request, posted: Fields, parts: Parts, action: Callable[[str, Fields], Done]) -> Response:
    """Do what a form asks, and redirect. The action is given the button that was pressed, and every field."""
    source, shown, pressed = _address(request), first_shown(parts), posted.get(_BUTTON, "")
    typed = {key: text for key, text in posted.items() if key not in (_OPENING, _BUTTON) and text != shown.get(key, "")}
    fields = shown | typed

    def perform() -> Submission:
        try:
            done = action(pressed, fields)
        except FedscoreError as error:
            return Submission(source, source, pressed, typed, problem=error)
        except Exception as error:
            log_failure("the review", error)
            return Submission(source, source, pressed, typed, problem=FedscoreError(_FAILED))
        destination = source if done.address is None else f"{request.app.state.root}/{done.address}"
        if done.used is None:
            return Submission(source, destination, pressed, typed, notes=done.notes)
        unused = [name for name, part in parts.items() if name not in done.used and is_changed(part, fields)]
        stored = first_shown({name: parts[name] for name in done.used}) if destination == source else {}
        kept = {key: text for key, text in typed.items() if key not in stored}
        return Submission(source, destination, pressed, kept, unused, done.notes)

    # The opening is a secret of the page, so the ticket tells nothing of what was typed.
    sent = repr((posted.get(_OPENING) or secrets.token_hex(16), source, sorted(posted.items())))
    ticket = hashlib.sha256(sent.encode()).hexdigest()[:24]
    task = submissions(request).once(ticket, perform)
    if arrived := arrival(request, task, ticket):
        return arrived
    task.is_owed = True
    return RedirectResponse(f"{request.app.state.root}/working/{ticket}", 303)


def arrival(request: Request, task: Task, ticket: str) -> Response | None:
    """The way to a task's outcome, if that comes soon. A program that is no browser waits for it."""
    outcome = task.wait(_QUICK_SECONDS if "text/html" in request.headers.get("accept", "") else None)
    return RedirectResponse(_with_ticket(outcome.destination, ticket), 303) if outcome else None


def submissions(request: Request) -> Submissions:
    """What this server has been sent."""
    held: Submissions = request.app.state.submissions
    return held


def _address(request: Request) -> str:
    return str(request.url.remove_query_params(_TICKET).replace(scheme="", netloc=""))


def _with_ticket(address: str, ticket: str) -> str:
    return str(URL(address).include_query_params(**{_TICKET: ticket}))
