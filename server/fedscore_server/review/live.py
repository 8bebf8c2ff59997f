"""Reviewing a real consortium's result, through its running coordinator."""

from functools import partial
from pathlib import Path

from fedscore.development.result import RUN_FILE, Result
from fedscore.errors import InputError
from fedscore_server.jobs.queue import Ticket, tickets
from fedscore_server.review.relay import RelayedConsortium
from fedscore_server.review.review import Sites
from fedscore_server.seat import Seat


def _developed(seat: Seat) -> list[Ticket]:
    return [ticket for ticket in reversed(tickets(seat)) if (ticket.result / RUN_FILE).exists()]


def latest_result(seat: Seat) -> Path | None:
    """The folder of the coordinator's last finished study."""
    return next((ticket.result for ticket in _developed(seat)), None)


def live_sites(seat: Seat, result: Result) -> Sites:
    """The hospitals that approved the study behind a result."""
    for ticket in _developed(seat):
        if Result.load(ticket.result).front == result.front:
            return partial(RelayedConsortium, seat, seat.proposals()[ticket.order().proposal])
    raise InputError(f"{seat.path}: this coordinator did not develop that result")
