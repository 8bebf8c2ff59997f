"""The coordinator's one public port: five routes of Flower's Fleet API, behind Flower's node authentication.

Content travels inside its message, and a pull is held until there is something to give. That makes a round two
requests a site, and leaves no object store in which one node could reach another's replies.
"""

import base64
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Annotated

import uvicorn
from fastapi import APIRouter, FastAPI, HTTPException, Request, status
from fastapi.responses import JSONResponse
from flwr.common.constant import NOOP_ACCOUNT_NAME, NOOP_FLWR_AID
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import fleet_pb2 as fleet
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest, SendNodeHeartbeatResponse
from flwr.server.superlink.linkstate import LinkState, LinkStateFactory
from flwr.supercore.constant import FLEET_HTTP_PUBLIC_KEY_HEADER, FLWR_IN_MEMORY_DB_NAME
from flwr.supercore.error import http_error_translator
from flwr.supercore.object_store import ObjectStoreFactory
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.protobuf.routing import ProtobufRoute
from flwr.supercore.protobuf.translation import PROTOBUF_REQUEST_DEPENDENCY as BODY
from flwr.supercore.protobuf.translation import ProtobufTranslationMiddleware
from flwr.superlink.federation import NoOpFederationManager
from flwr.superlink.routers.fleet.node_auth import NodeAuthMiddleware
from flwr.superlink.servicer.fleet import fleet_handlers
from starlette.types import ASGIApp, Receive, Scope, Send

from fedscore.federation.enrolment import host_and_port
from fedscore.federation.frames import MOST_BYTES
from fedscore.federation.identity import public_key
from fedscore.records import explained
from fedscore_server.certificates import CERTIFICATE_FILE, KEY_FILE
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.transport.fleet_grid import FleetGrid

HOLD_SECONDS = 5.0
"""How long a node's pull is held open for a message (long polling), well within a proxy's usual timeout."""
_MOST_BYTES_OTHERWISE = 4096
"""The largest request, apart from the frame in a pushed reply. The others hold a key or an id."""


def _routes(nodes: LinkState, grid: FleetGrid) -> APIRouter:
    router = APIRouter(prefix="/v1/fleet", route_class=ProtobufRoute)

    @router.post("/activate-node")
    async def activate(request: Annotated[fleet.ActivateNodeRequest, BODY]) -> fleet.ActivateNodeResponse:
        # A node that was killed still counts as online, which Flower would hold against it.
        nodes.deactivate_node(nodes.get_node_id_by_public_key(request.public_key) or 0)
        return fleet_handlers.activate_node(request, nodes)

    @router.post("/deactivate-node")
    async def deactivate(request: Annotated[fleet.DeactivateNodeRequest, BODY]) -> fleet.DeactivateNodeResponse:
        return fleet_handlers.deactivate_node(request, nodes)

    @router.post("/send-node-heartbeat")
    async def beat(request: Annotated[SendNodeHeartbeatRequest, BODY]) -> SendNodeHeartbeatResponse:
        return fleet_handlers.send_node_heartbeat(request, nodes)

    @router.post("/pull-messages")
    async def pull(request: Annotated[fleet.PullMessagesRequest, BODY]) -> fleet.PullMessagesResponse:
        messages = await grid.next_for(request.node.node_id, HOLD_SECONDS)
        return fleet.PullMessagesResponse(messages_list=map(message_to_proto, messages))

    @router.post("/push-messages")
    async def push(request: Annotated[fleet.PushMessagesRequest, BODY]) -> fleet.PushMessagesResponse:
        try:
            (message,) = map(message_from_proto, request.messages_list)
        except (ValueError, TypeError):
            raise HTTPException(status.HTTP_400_BAD_REQUEST, "expected one message") from None
        if not grid.accept(request.node.node_id, message):
            raise HTTPException(status.HTTP_403_FORBIDDEN, "a node may only reply, once, to its own instructions")
        return fleet.PushMessagesResponse()

    return router


@cache
def _header_of(identity: str) -> str:
    return base64.b64encode(public_key_to_bytes(public_key(identity))).decode()


def fleet_app(coordinator_dir: CoordinatorDirectory) -> tuple[ASGIApp, FleetGrid]:
    """The endpoint, and the grid through which a ServerApp reaches its nodes."""
    app = FastAPI(openapi_url=None)
    app.state.linkstate_factory = LinkStateFactory(
        FLWR_IN_MEMORY_DB_NAME, NoOpFederationManager(), ObjectStoreFactory()
    )
    nodes = app.state.linkstate_factory.state()
    router = _routes(nodes, grid := FleetGrid(nodes))
    paths = {route.path.encode() for route in router.routes if isinstance(route, ProtobufRoute)}
    app.include_router(router)
    app.add_middleware(NodeAuthMiddleware)
    app.add_middleware(ProtobufTranslationMiddleware)
    app.middleware("http")(http_error_translator)

    def objection(request: Request) -> int | None:
        """The status with which to refuse a request before its body is read, which Flower does without limit."""
        if request.method != "POST" or request.scope["raw_path"] not in paths:
            return status.HTTP_404_NOT_FOUND
        key = request.headers.get(FLEET_HTTP_PUBLIC_KEY_HEADER, "")
        if not any(key == _header_of(member.identity) for member in coordinator_dir.register().members.values()):
            return status.HTTP_401_UNAUTHORIZED
        if "content-length" not in request.headers or "transfer-encoding" in request.headers:
            return status.HTTP_411_LENGTH_REQUIRED
        most = _MOST_BYTES_OTHERWISE + MOST_BYTES * request.scope["path"].endswith("/push-messages")
        if int(request.headers["content-length"]) > most:
            return status.HTTP_413_CONTENT_TOO_LARGE
        if nodes.get_node_id_by_public_key(pem := base64.b64decode(key)) is None:
            nodes.create_node(NOOP_FLWR_AID, NOOP_ACCOUNT_NAME, pem, 0)
        return None

    async def gate(scope: Scope, receive: Receive, send: Send) -> None:
        code = objection(Request(scope))
        await (JSONResponse({"detail": "refused"}, code) if code else app)(scope, receive, send)

    return gate, grid


def listen(address: str) -> socket.socket:
    """A listening socket on `host:port`."""
    host, port = host_and_port(address)
    with explained(f"cannot listen on {address}"):
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    # Or a response's body waits a round trip for its header to be acknowledged. asyncio does not set it here.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(coordinator_dir: CoordinatorDirectory, listener: socket.socket) -> Iterator[FleetGrid]:
    """Serve the Fleet routes over TLS from a thread."""
    logging.getLogger("flwr").setLevel(logging.WARNING)
    app, grid = fleet_app(coordinator_dir)
    config = uvicorn.Config(
        app,
        ssl_certfile=coordinator_dir.path / CERTIFICATE_FILE,
        ssl_keyfile=coordinator_dir.path / KEY_FILE,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        log_config=None,
        access_log=False,
        timeout_keep_alive=75,
    )
    with explained(config.ssl_certfile):
        config.load()
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    try:
        yield grid
    finally:
        server.should_exit = True
        grid.release()
        thread.join(2 * HOLD_SECONDS)
