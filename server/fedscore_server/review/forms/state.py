"""Keeping what was typed in a form, and doing what it asks only once.

A page has one form, so that any button sends all that the page holds. The answer is always a redirect to a page whose
address names the submission, and that page puts back whatever was typed and not used. So Back and Reload send nothing
again, and no typed text enters an address.
"""

import hashlib
import math
import secrets
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Annotated, NamedTuple, TypeAlias

from fastapi import Depends, Request, Response
from fastapi.responses import RedirectResponse
from starlette.datastructures import URL

from fedscore.errors import FedscoreError
from fedscore.federation.service import log_failure
from fedscore_server.review.forms.fields import Fields, Parts, first_shown, is_changed
from fedscore_server.review.review import FAILED

_TICKET = "after"
"""The key in an address that names a submission."""
_OPENING, _BUTTON = "opening", "do"
"""The fields that tell which opening of a page was sent, and by which button."""
_MOST_KEPT = 200
"""Submissions that are held in memory, which is more than a browser's history goes back."""


class Done(NamedTuple):
    """What came of a form."""

    address: str | None = None
    """The page to go to, below the root; by default the same one."""
    used: Collection[str] | None = None
    """The parts that were acted on and stored. With none given, all that was typed is shown again, without remark."""
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Submission:
    """A form that was sent from the page at `source`."""

    source: str
    destination: str
    pressed: str
    kept: Fields
    """What its page is to show again."""
    unused: Sequence[str] = ()
    """The parts in which something was typed that was not acted on."""
    notes: Sequence[str] = ()
    problem: FedscoreError | None = None


class Submissions:
    """The latest submissions by their tickets, in memory only."""

    def __init__(self) -> None:
        self._held: dict[str, Future[Submission]] = {}
        self._lock = threading.Lock()

    def once(self, ticket: str, perform: Callable[[], Submission]) -> Submission:
        """Perform a submission. A repeat, as from a double click, waits for the first and shares its outcome."""
        with self._lock:
            outcome = self._held.setdefault(ticket, own := Future[Submission]())
            for old in list(self._held)[:-_MOST_KEPT]:
                del self._held[old]
        if outcome is own:
            outcome.set_result(perform())
        return outcome.result()

    def get(self, ticket: str) -> Submission | None:
        return outcome.result() if (outcome := self._held.get(ticket)) else None


@dataclass(frozen=True)
class FormState:
    """A page's form as it is to be shown, with what there is to say of the last submission."""

    address: str
    opening: str
    fields: Fields
    ticket: str = ""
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


def form_state(request: Request, parts: Parts) -> FormState:
    """The state of the requested page's form."""
    shown, ticket = first_shown(parts), request.query_params.get(_TICKET, "")
    state = FormState(_address(request), secrets.token_urlsafe(16), shown, ticket)
    if not (last := _submissions(request).get(ticket)):
        return replace(state, is_forgotten=bool(ticket))
    if state.address == last.destination:
        way_back = _with_ticket(last.source, ticket) if last.source != last.destination else ""
        state = replace(state, problem=last.problem, notes=last.notes, unused=last.unused, way_back=way_back)
    if state.address == last.source:
        displaced = [text for key, text in last.kept.items() if key not in shown and text.strip()]
        state = replace(state, fields={**shown, **last.kept}, pressed=last.pressed, displaced=displaced)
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
            return Submission(source, source, pressed, typed, problem=FedscoreError(FAILED))
        destination = source if done.address is None else f"{request.app.state.root}/{done.address}"
        if done.used is None:
            return Submission(source, destination, pressed, typed, notes=done.notes)
        unused = [name for name, part in parts.items() if name not in done.used and is_changed(part, fields)]
        stored = first_shown({name: parts[name] for name in done.used}) if destination == source else {}
        kept = {key: text for key, text in typed.items() if key not in stored}
        return Submission(source, destination, pressed, kept, unused, done.notes)

    # The opening is a secret of the page, so the ticket tells nothing of what was typed.
    sent = repr((posted.get(_OPENING) or secrets.token_hex(16), source, sorted(posted.items())))
    return _redirect(request, hashlib.sha256(sent.encode()).hexdigest()[:24], perform)


def refuse_later(request: Request, ticket: str, problem: FedscoreError) -> Response | None:
    """Go back to a form whose work has since failed, with all that it held; None if that is forgotten."""
    if not (last := _submissions(request).get(ticket)):
        return None
    return _redirect(request, f"{ticket}-failed", lambda: replace(last, destination=last.source, problem=problem))


def _redirect(request: Request, ticket: str, perform: Callable[[], Submission]) -> Response:
    return RedirectResponse(_with_ticket(_submissions(request).once(ticket, perform).destination, ticket), 303)


def _submissions(request: Request) -> Submissions:
    submissions: Submissions = request.app.state.submissions
    return submissions


def _address(request: Request) -> str:
    return str(request.url.remove_query_params(_TICKET).replace(scheme="", netloc=""))


def _with_ticket(address: str, ticket: str) -> str:
    return str(URL(address).include_query_params(**{_TICKET: ticket}))
