"""A hospital behind a proxy that asks for a password and inspects TLS."""

import asyncio
import base64
import ssl
import threading
from contextlib import suppress

import httpx
import pytest

from fedscore.errors import InputError
from fedscore.storage import write_files
from fedscore_client.node import FleetClient, Node, explain
from fedscore_client.proxy import PASSWORD_VARIABLE, Proxy
from fedscore_server.certificates import Credentials
from fedscore_server.transport import fleet

PASSWORD = "p@ss:word"


@pytest.fixture
def proxy(world, tmp_path, listener):
    """It leads only to the test's own coordinator. Gives its `Proxy`, and the bytes that it could read."""
    own, seen, loop = Credentials.issue("127.0.0.1"), bytearray(), asyncio.new_event_loop()
    write_files({tmp_path / "proxy.pem": own.certificate + own.key, tmp_path / "authority.pem": own.authority})
    inspecting = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    inspecting.load_cert_chain(tmp_path / "proxy.pem")
    trusting = ssl.create_default_context(cadata=world.coordinator_dir.charter.authority)

    async def copy(reader, writer):
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    seen.extend(data)
                    writer.write(data)
        finally:
            writer.transport.abort()

    async def tunnel(reader, writer):
        if base64.b64encode(f"it:{PASSWORD}".encode()) not in await reader.readuntil(b"\r\n\r\n"):
            writer.write(b"HTTP/1.1 407 Proxy Authentication Required\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        with suppress(OSError, asyncio.CancelledError):
            await writer.start_tls(inspecting)
            far_reader, far_writer = await asyncio.open_connection(*listener.getsockname(), ssl=trusting)
            await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        return None

    async def finish():
        server.close()
        tunnels = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tunnels:
            task.cancel()
        await asyncio.gather(*tunnels, return_exceptions=True)
        await asyncio.sleep(0.01)

    server = loop.run_until_complete(asyncio.start_server(tunnel, "127.0.0.1", 0))
    (thread := threading.Thread(target=loop.run_forever)).start()
    yield Proxy(f"http://it@127.0.0.1:{server.sockets[0].getsockname()[1]}", tmp_path / "authority.pem"), seen
    asyncio.run_coroutine_threadsafe(finish(), loop).result()
    loop.call_soon_threadsafe(loop.stop)
    thread.join()
    loop.close()


def trouble(world, proxy):
    leeds = world.site_dirs["Leeds"]
    with FleetClient(leeds.charter, leeds.keys, proxy) as client, pytest.raises(httpx.HTTPError) as caught:
        client.activate()
    return explain(caught.value, proxy)


def test_a_study_runs_through_it_and_each_failure_names_its_remedy(world, listener, proxy, expected, monkeypatch):
    monkeypatch.setattr(fleet, "HOLD_SECONDS", 0.2)
    through, seen = proxy
    with fleet.serving(world.coordinator_dir, listener) as grid:
        assert PASSWORD_VARIABLE in trouble(world, through)
        monkeypatch.setenv(PASSWORD_VARIABLE, PASSWORD)
        assert "--proxy-authority" in trouble(world, Proxy(through.url))
        nodes = [Node(each, through if site == "Leeds" else Proxy()) for site, each in world.site_dirs.items()]
        threads = [threading.Thread(target=node.run) for node in nodes]
        for thread in threads:
            thread.start()
        try:
            assert world.perform(world.submit(), grid=grid) == expected
        finally:
            for node, thread in zip(nodes, threads, strict=True):
                node.stop.set()
                thread.join()
    assert b"push-messages" in seen


def test_a_password_on_the_command_line_is_refused_and_not_repeated():
    with pytest.raises(InputError, match=PASSWORD_VARIABLE) as caught:
        Proxy("http://it:secret@proxy.invalid:3128").for_httpx()
    assert "secret" not in str(caught.value)


def test_a_failed_connection_mentions_the_option_where_proxy_variables_are_set(world, listener, monkeypatch):
    listener.close()
    monkeypatch.setattr("os.environ", {})
    assert "--proxy" not in trouble(world, Proxy())
    monkeypatch.setattr("os.environ", {"HTTPS_PROXY": "http://proxy.invalid:3128"})
    assert "--proxy URL" in trouble(world, Proxy())
