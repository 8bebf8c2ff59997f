"""The hospital's end of Flower's Fleet API. It dials out, downloads no code, and runs only the installed ClientApp."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeAlias

import httpx
from flwr.app import Context, RecordDict
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import ActivateNodeRequest, DeactivateNodeRequest, PullMessagesRequest, PushMessagesRequest
from flwr.proto.heartbeat_pb2 import SendNodeHeartbeatRequest
from flwr.proto.node_pb2 import Node as NodeId
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from fedscore.errors import FedscoreError
from fedscore.federation.enrolment import Charter
from fedscore.federation.identity import Keys
from fedscore.federation.notifying import notifying
from fedscore.federation.service import log
from fedscore.records import explained
from fedscore_client.client_app import client_app
from fedscore_client.directory import SiteDirectory
from fedscore_client.health import health
from fedscore_client.proxy import PASSWORD_VARIABLE, Proxy
from fedscore_client.real_hospital import RealHospital
from fedscore_client.restores import notice_restore

PeriodicTask: TypeAlias = Callable[[RealHospital], None]

PERIODIC_TASKS: list[PeriodicTask] = [lambda hospital: hospital.deployments.read_new_exports()]
"""Run between messages and at least every few seconds, also while the coordinator is down."""
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS, _PAUSE_GROWTH = 0.1, 5.0, 1.3
"""The back-off after a failure to connect: brief while the coordinator restarts, and gentle while it is down."""
_DIRECT = Proxy()


class FleetClient(FleetHttpClient):
    """Flower's client, made to reach the coordinator alone: it follows no redirect, and no proxy unless told."""

    def __init__(self, charter: Charter, keys: Keys, proxy: Proxy = _DIRECT) -> None:
        trust = proxy.trust(charter.authority)
        signer = NodeAuthHttpInterceptor(keys.signing, keys.signing.public_key())
        super().__init__(f"https://{charter.address}", interceptors=[signer], verify=trust)
        self._client.close()
        timeout = httpx.Timeout(60, connect=10)
        self._client = httpx.Client(verify=trust, timeout=timeout, trust_env=False, proxy=proxy.for_httpx())
        self._key = public_key_to_bytes(keys.signing.public_key())

    def activate(self) -> NodeId:
        """Announce this node to the coordinator, and get its id."""
        request = ActivateNodeRequest(public_key=self._key, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
        return NodeId(node_id=self.ActivateNode(request).node_id)


class Node:
    """The hospital's Flower node. It pulls and answers messages, and reconnects after any failure."""

    def __init__(
        self, site_dir: SiteDirectory, proxy: Proxy = _DIRECT, tasks: Sequence[PeriodicTask] = PERIODIC_TASKS
    ) -> None:
        self.stop = threading.Event()
        self._hospital, self._tasks, self._proxy = RealHospital(site_dir), tasks, proxy
        self._app = client_app(lambda _: self._hospital)
        with explained(f"cannot set up the connection to {site_dir.charter.address}"):
            self._fleet = FleetClient(site_dir.charter, site_dir.keys, proxy)
        self._id: NodeId | None = None

    def run(self) -> None:
        """Serve until `stop` is set."""
        site_dir = self._hospital.site_dir
        site_dir.policy()
        watched = SiteDirectory(site_dir.path)
        with site_dir.running_lock(), self._fleet, notifying(watched.path, lambda: health(watched)):
            notice_restore(site_dir)
            heartbeats = threading.Thread(target=self._send_heartbeats, daemon=True)
            heartbeats.start()
            try:
                self._serve(site_dir.charter)
            finally:
                self.stop.set()
                if self._id:
                    with suppress(httpx.HTTPError):
                        self._fleet.DeactivateNode(DeactivateNodeRequest(node_id=self._id.node_id))

    def _serve(self, charter: Charter) -> None:
        trouble, pause = "", _FIRST_PAUSE_SECONDS
        while not self.stop.is_set():
            self._run_tasks()
            try:
                if self._id is None:
                    self._id = self._fleet.activate()
                    log.info("connected to %s at %s", charter.name, charter.address)
                self._answer(self._id)
                trouble, pause = "", _FIRST_PAUSE_SECONDS
            except (httpx.HTTPError, ValueError) as error:
                if trouble != (trouble := explain(error, self._proxy)):
                    self._hospital.contact.note_trouble(trouble)
                    log.warning("%s: %s; trying again", charter.address, trouble)
                self._id, pause = None, min(_LONGEST_PAUSE_SECONDS, pause * _PAUSE_GROWTH)
                self.stop.wait(pause)

    def _answer(self, node: NodeId) -> None:
        for pulled in self._fleet.PullMessages(PullMessagesRequest(node=node)).messages_list:
            message = message_from_proto(pulled)
            reply = self._app(message, Context(message.metadata.run_id, node.node_id, {}, RecordDict(), {}))
            self._fleet.PushMessages(PushMessagesRequest(node=node, messages_list=[message_to_proto(reply)]))

    def _run_tasks(self) -> None:
        for task in self._tasks:
            try:
                task(self._hospital)
            except FedscoreError as error:
                log.error("%s", error)

    def _send_heartbeats(self) -> None:
        while not self.stop.wait(HEARTBEAT_MIN_INTERVAL / 2):
            if node := self._id:
                with suppress(httpx.HTTPError, ValueError, RuntimeError):
                    beat = SendNodeHeartbeatRequest(node=node, heartbeat_interval=HEARTBEAT_MIN_INTERVAL)
                    self._fleet.SendNodeHeartbeat(beat)


def explain(error: Exception, proxy: Proxy = _DIRECT) -> str:
    """Why the coordinator cannot be reached, in words that say what to do."""
    if isinstance(error, httpx.HTTPStatusError):
        if error.response.status_code == httpx.codes.UNAUTHORIZED:
            return (
                "the coordinator does not accept this hospital: it is not admitted yet, or was revoked, "
                "or this machine's clock is over 5 seconds ahead or 5 minutes behind"
            )
        return f"the coordinator answered {error.response.status_code} {error.response.reason_phrase}"
    if isinstance(error, httpx.ProxyError):
        needs = f"; give it as http://USER@HOST:PORT, with the password in {PASSWORD_VARIABLE}" * ("407" in str(error))
        return f"the proxy refuses the connection ({error}){needs}"
    if "certificate has expired" in str(error):
        return "the certificate there has expired, unless this machine's clock is wrong; the coordinator must renew it"
    if "CERTIFICATE_VERIFY_FAILED" in str(error):
        return (
            f"the certificate there is not one that the invitation vouches for ({error}). If the coordinator has sent "
            "a change, use `fedscore client accept`; if a proxy inspects TLS, give --proxy-authority"
        )
    return f"cannot reach the coordinator ({str(error) or type(error).__name__}){proxy.hint()}"
