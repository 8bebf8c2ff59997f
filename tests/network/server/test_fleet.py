"""The coordinator's port and the hospital's node, over TLS on loopback. These also pin Flower's internal API."""

import http.client
import socket
import ssl
import threading
from contextlib import ExitStack

import httpx
import pytest
from flwr.app import Message
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto.fleet_pb2 import PullMessagesRequest, PushMessagesRequest

from fedscore.errors import InputError
from fedscore.federation.flower.message import unwrap, wrap
from fedscore.federation.frames import MOST_BYTES
from fedscore.federation.identity import Keys
from fedscore_client.node import FleetClient, Node, explain
from fedscore_server.certificates import Credentials
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.transport import fleet


@pytest.fixture
def served(world, listener, monkeypatch):
    monkeypatch.setattr(fleet, "HOLD_SECONDS", 0.2)
    with fleet.serving(world.coordinator_dir, listener) as grid:
        yield grid


@pytest.fixture
def client(world, served):
    with ExitStack() as stack:

        def connect(keys, **changed):
            own = world.site_dirs[keys].keys if isinstance(keys, str) else keys
            return stack.enter_context(FleetClient(world.coordinator_dir.charter.model_copy(update=changed), own))

        yield connect


def status_of(call, *arguments):
    with pytest.raises(httpx.HTTPStatusError) as caught:
        call(*arguments)
    return caught.value.response.status_code


def pull(client, node):
    return [message_from_proto(each) for each in client.PullMessages(PullMessagesRequest(node=node)).messages_list]


def push(client, node, message):
    client.PushMessages(PushMessagesRequest(node=node, messages_list=[message_to_proto(message)]))


def test_an_unknown_or_revoked_key_is_refused(world, client):
    assert status_of(client(Keys.new()).activate) == 401
    node = (leeds := client("Leeds")).activate()
    world.coordinator_dir.revoke("Leeds")
    assert status_of(pull, leeds, node) == status_of(leeds.activate) == 401


def test_a_member_s_public_key_is_no_use_without_its_private_one(world, client):
    node, posing = client("Leeds").activate(), client("Modena")
    assert status_of(pull, posing, node) == 401
    posing._interceptors[0]._public_key_bytes = client("Leeds")._interceptors[0]._public_key_bytes
    assert status_of(pull, posing, node) == 401


@pytest.mark.parametrize("authority", [Credentials.issue("127.0.0.1").authority, None], ids=["another", "public"])
def test_a_wrong_certificate_is_refused(client, authority):
    with pytest.raises(httpx.ConnectError) as caught:
        client("Leeds", authority=authority).activate()
    assert "not one that the invitation vouches for" in explain(caught.value)


def test_a_node_may_only_reply_once_to_its_own_instructions(client, served):
    leeds, modena = client("Leeds"), client("Modena")
    at_leeds, at_modena = leeds.activate(), modena.activate()
    assert status_of(push, modena, at_modena, Message(wrap(b"forged"), at_leeds.node_id, "query")) == 403
    assert pull(leeds, at_leeds) == []

    sent = served.push_messages([Message(wrap(b"asked"), at_leeds.node_id, "query")])
    (instruction,) = pull(leeds, at_leeds)
    reply = Message(wrap(b"answered"), reply_to=instruction)
    assert status_of(push, modena, at_modena, reply) == 403
    assert [unwrap(again) for again in pull(leeds, leeds.activate())] == [b"asked"]
    push(leeds, at_leeds, reply)
    assert status_of(push, leeds, at_leeds, reply) == 403
    assert [unwrap(each) for each in served.pull_messages(sent)] == [b"answered"]


@pytest.mark.parametrize(
    ("path", "headers", "body", "status"),
    [
        ("/v1/control/start-run", {}, b"", 404),
        ("/v1/fleet/register-node", {}, b"", 404),
        ("/v1/fleet/get-fab", {}, b"", 404),
        ("/v1/fleet/pull-object", {}, b"", 404),
        ("/v1/fleet/pull%2Dmessages", {}, b"", 404),
        ("/docs", {}, b"", 404),
        ("/v1/fleet/push-messages", {"content-length": str(2 * MOST_BYTES)}, b"", 413),
        ("/v1/fleet/pull-messages", {}, bytes(5000), 413),
        ("/v1/fleet/push-messages", {"transfer-encoding": "chunked"}, b"0\r\n\r\n", 411),
        ("/v1/fleet/push-messages", {}, b"\xff\xff\xff", 400),
        ("/v1/fleet/pull-messages", {}, b"", 401),
    ],
    ids=lambda value: str(value)[:30],
)
def test_other_routes_and_oversized_or_malformed_bodies_are_refused(world, served, path, headers, body, status):
    charter = world.coordinator_dir.charter
    key = {fleet.FLEET_HTTP_PUBLIC_KEY_HEADER: fleet._header_of(world.site_dirs["Leeds"].keys.identity)}
    connection = http.client.HTTPSConnection(
        charter.address, context=ssl.create_default_context(cadata=charter.authority)
    )
    try:
        connection.request("POST", path, body, {"content-type": "application/protobuf", **key, **headers})
        assert connection.getresponse().status == status
    finally:
        connection.close()


def test_a_whole_run_connects_to_the_coordinator_alone(world, listener, served, client, expected, monkeypatch):
    coordinator, dialled, looked_up, listening = listener.getsockname(), set(), set(), []
    connect, look_up = socket.socket.connect, socket.getaddrinfo

    def guarded_connect(self, address):
        dialled.add(address)
        assert address == coordinator
        return connect(self, address)

    def guarded_look_up(host, port, *arguments, **options):
        looked_up.add((host, port))
        assert (host, port) == coordinator
        return look_up(host, port, *arguments, **options)

    client("Leeds").activate()
    for name in ("connect", "connect_ex"):
        monkeypatch.setattr(socket.socket, name, guarded_connect)
    monkeypatch.setattr(socket, "getaddrinfo", guarded_look_up)
    monkeypatch.setattr(socket.socket, "bind", lambda self, address: listening.append(address))
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.invalid:3128")
    monkeypatch.setenv("NO_PROXY", "")

    tasks = []
    nodes = [Node(site_dir, tasks=[tasks.append]) for site_dir in world.site_dirs.values()]
    threads = [threading.Thread(target=node.run) for node in nodes]
    for thread in threads:
        thread.start()
    try:
        assert world.perform(world.submit(), grid=served) == expected
        with pytest.raises(InputError, match="already running"):
            Node(world.site_dirs["Leeds"]).run()
    finally:
        for node, thread in zip(nodes, threads, strict=True):
            node.stop.set()
            thread.join()
    assert (dialled, looked_up, listening) == ({coordinator}, {coordinator}, [])
    assert {hospital.name for hospital in tasks} == set(world.site_dirs)


def test_a_certificate_can_be_read_from_files(tmp_path):
    issued, other = Credentials.issue("scores.example.org"), Credentials.issue("scores.example.org")
    paths = [tmp_path / name for name in ("chain.pem", "key.pem", "authority.pem")]
    for path, content in zip(paths, (issued.certificate, issued.key, issued.authority.encode()), strict=True):
        path.write_bytes(content)
    coordinator_dir = CoordinatorDirectory.create(
        tmp_path / "own", "Own", "scores.example.org:443", Credentials.from_files(*paths, "scores.example.org")
    )
    assert coordinator_dir.invite("Leeds").charter.authority == issued.authority
    assert (coordinator_dir.path / "tls-certificate.pem").read_bytes() == issued.certificate
    paths[1].write_bytes(other.key)
    with pytest.raises(InputError, match="matching key"):
        Credentials.from_files(*paths, "scores.example.org")


def test_the_port_sends_small_packets_at_once():
    with (
        fleet.listen("127.0.0.1:0") as bound,
        socket.create_connection(bound.getsockname()),
        bound.accept()[0] as accepted,
    ):
        assert accepted.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
