"""The review's server. It listens on loopback, and every address on it starts with a token."""

import secrets
import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse, RedirectResponse
from starlette.exceptions import HTTPException

from fedscore.errors import FedscoreError, InputError
from fedscore_server.review import deployed_pages, editing_pages, score_pages
from fedscore_server.review.forms.submissions import Submissions
from fedscore_server.review.rendering import page, script, stylesheet, working
from fedscore_server.review.review import Review

HOST = "127.0.0.1"
_MOST_FORM_BYTES = 1 << 20
"""Room for the search page of a study with thousands of predictors."""
_NO_PAGE = "there is no such page"
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def build(review: Review | None, registries: Path, token: str) -> FastAPI:
    """The pages of a result, if there is one, and of the registries in a folder.

    The token is in the path, and not in a cookie, because a browser sends its cookies to every port of a host.
    """
    app, root = FastAPI(openapi_url=None, redirect_slashes=False), f"/{token}"
    app.state.root, app.state.review, app.state.registries = root, review, registries
    app.state.submissions, app.state.figures = Submissions(), {}
    app.state.name = review.results()[0].study.name if review else registries.resolve().name
    app.state.tabs = {"": "Front", "search": "Search again"} if review else {}
    app.state.tabs["deployed"] = "Deployed"
    for pages in (score_pages, editing_pages, deployed_pages) if review else (deployed_pages,):
        app.include_router(pages.router, prefix=root)
    app.get(f"{root}/review.css")(stylesheet)
    app.get(f"{root}/leaving.js")(script)
    app.get(f"{root}/working/{{ticket}}")(working)
    app.get(root if review else f"{root}/")(lambda: RedirectResponse(f"{root}/{'' if review else 'deployed'}"))

    @app.middleware("http")
    async def guard(request: Request, respond: Callable[[Request], Awaitable[Response]]) -> Response:
        response = _refusal(request, token) or await respond(request)
        response.headers.update(_HEADERS)
        return response

    @app.exception_handler(FedscoreError)
    @app.exception_handler(HTTPException)
    def explain(request: Request, error: Exception) -> Response:
        status, text = (error.status_code, error.detail) if isinstance(error, HTTPException) else (422, error)
        return page(request, "page", status=status, problem=_NO_PAGE if text == HTTPStatus.NOT_FOUND.phrase else text)

    @app.exception_handler(RequestValidationError)
    def not_found(request: Request, error: Exception) -> Response:
        return page(request, "page", status=404, problem=_NO_PAGE)

    return app


def _refusal(request: Request, token: str) -> Response | None:
    host, length = request.headers.get("host", ""), request.headers.get("content-length", "")
    # Any port is let in, so that the pages can be reached through an SSH tunnel.
    name, _, port = host.partition(":")
    if name not in (HOST, "localhost") or not (port or "80").isdigit():
        return PlainTextResponse("These pages answer only to this computer's own name.", 403)
    if request.headers.get("origin", f"http://{host}") != f"http://{host}":
        return PlainTextResponse("These pages take no request from another site.", 403)
    if not secrets.compare_digest(f"{request.scope['path']}/".split("/")[1].encode(), token.encode()):
        return PlainTextResponse("Open the whole address that `fedscore review` printed.", 403)
    if request.method == "POST" and not (length.isdigit() and int(length) <= _MOST_FORM_BYTES):
        return PlainTextResponse("The form is too large.", 413)
    return None


def listen(port: int) -> socket.socket:
    """A socket on loopback. Port 0 takes any that is free."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}") from None


def server_of(review: Review | None, registries: Path, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """A server to run on the listener, and its address with a new token. It logs no request, since each holds that."""
    token = secrets.token_urlsafe(24)
    config = uvicorn.Config(build(review, registries, token), access_log=False, log_level="warning", ws="none")
    return uvicorn.Server(config), f"http://{HOST}:{listener.getsockname()[1]}/{token}/"
