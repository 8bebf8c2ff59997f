"""The coordinator as one process: the ServerApp, behind its own Fleet endpoint."""

from fedscore.wire.papers import host_and_port
from fedscore_client.running import log
from fedscore_server.coordinator import app
from fedscore_server.seat import Seat
from fedscore_server.transport.fleet import listen, serving
from fedscore_server.transport.mail_grid import context


def start(seat: Seat, address: str | None = None) -> None:
    """Run until interrupted. By default it listens on the charter's port, and on loopback alone if that is its host."""
    host, port = host_and_port(seat.charter.address)
    local = host in ("localhost", "127.0.0.1", "::1")
    address = address or (seat.charter.address if local else f"0.0.0.0:{port}")
    with listen(address) as listener, serving(seat, listener) as grid:
        log.info("%s is listening on %s", seat.charter.name, address)
        configured = context()
        configured.run_config["folder"] = str(seat.path)
        app(grid, configured)
