"""Logging and signals for a coordinator or a hospital that runs as a service."""

import logging
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from fedscore.errors import FedscoreError

log = logging.getLogger("fedscore")


def log_failure(doing: str, error: Exception) -> None:
    """Log an error, with a traceback unless it is one that a user can put right."""
    log.error("%s: %s", doing, error, exc_info=not isinstance(error, FedscoreError))


@contextmanager
def as_service() -> Iterator[None]:
    """Log to stderr, and end quietly on an interrupt or on a service manager's signal to stop."""
    stream = logging.StreamHandler()
    stream.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    log.addHandler(stream)
    log.setLevel(logging.INFO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield
