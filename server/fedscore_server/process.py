"""The coordinator as one process: the ServerApp, behind its own Fleet endpoint."""

from fedscore.errors import InputError
from fedscore.federation.enrolment import host_and_port
from fedscore.federation.health import certificate_events
from fedscore.federation.service import log
from fedscore_server.coordinator import app
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.transport.fleet import listen, serving
from fedscore_server.transport.mail_grid import context


def start(coordinator_dir: CoordinatorDirectory, address: str | None = None) -> None:
    """Run until interrupted. By default it listens on the charter's port, and on loopback alone if that is its host."""
    for event in certificate_events(coordinator_dir.certificate_expires()):
        if event.fault:
            raise InputError(event.text)
        log.warning("%s", event.text)
    host, port = host_and_port(coordinator_dir.charter.address)
    local = host in ("localhost", "127.0.0.1", "::1")
    address = address or (coordinator_dir.charter.address if local else f"0.0.0.0:{port}")
    with listen(address) as listener, serving(coordinator_dir, listener) as grid:
        log.info("%s is listening on %s", coordinator_dir.charter.name, address)
        configured = context()
        configured.run_config["folder"] = str(coordinator_dir.path)
        app(grid, configured)
