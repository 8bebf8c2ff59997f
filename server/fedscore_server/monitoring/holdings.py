"""Which version each hospital holds, as far as the coordinator knows, and what keeps it from taking part."""

import re
from dataclasses import dataclass
from typing import Self

from fedscore.federation.messages import Proposal
from fedscore.records import Record
from fedscore.scores.printing.text import counted
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.registry import Registry
from fedscore_server.monitoring.restores import held_at_sites, sites_ahead
from fedscore_server.monitoring.rosters import Rosters
from fedscore_server.roll import last_roll

SILENT = "does not reply"


class Holding(Record):
    """The version that a hospital last confirmed, and what was wrong when it was last polled."""

    version: int | None = None
    faults: tuple[str, ...] = ()
    refuses_polls: bool = False
    """If so it is in no batch."""

    @classmethod
    def stored(cls, registry: Registry, site: str) -> Self:
        """As the registry has it. The first release kept a phrase in place of the record."""
        text = registry.recall(f"site {site}") or "{}"
        if text.startswith("{"):
            return cls.model_validate_json(text)
        return cls(version=int(held[1])) if (held := re.match(r"has version (\d+)", text)) else cls(faults=(text,))

    def store(self, registry: Registry, site: str) -> None:
        registry.remember(f"site {site}", self.model_dump_json())


def willing_shortfall(registry: Registry, rosters: Rosters) -> str:
    """Why no evidence can be pooled from the hospitals that do not refuse the polls; empty if it can."""
    return rosters.shortfall([site for site in rosters.everyone if not Holding.stored(registry, site).refuses_polls])


@dataclass(frozen=True)
class HospitalState:
    """One hospital's line in the overview of a deployment."""

    site: str
    version: int | None
    last_heard: str
    faults: tuple[str, ...]
    has_left: bool
    """If so it is sent nothing, and what it uses now is not known."""
    is_ahead: bool = False
    """Whether its version came by a decision that the registry has lost. The number may then be another score's."""

    @property
    def holds(self) -> str:
        if self.version is None:
            return "has confirmed no version"
        lost = ", by a decision that is lost" * self.is_ahead
        return f"{'last had' if self.has_left else 'has'} version {self.version}{lost}"


@dataclass(frozen=True)
class Rollout:
    """How far the deployed version has reached the hospitals."""

    version: int
    hospitals: tuple[HospitalState, ...]
    is_running: bool

    @classmethod
    def of(cls, coordinator_dir: CoordinatorDirectory, registry: Registry, proposal: Proposal) -> Self:
        rosters, roll = Rosters.stored(coordinator_dir, proposal), last_roll(coordinator_dir)
        is_running, hospitals = coordinator_dir.is_running(), []
        absences = rosters.absences() if is_running else {}
        ahead = sites_ahead(registry, held_at_sites(coordinator_dir, roll, proposal))
        for site in rosters.everyone:
            holding, departure = Holding.stored(registry, site), rosters.departure(site)
            # What was wrong at a hospital's last poll is out of date once the polls no longer reach it.
            is_unreached = departure or (is_running and site not in roll.online)
            faults = tuple(filter(None, [departure or absences.get(site), *(() if is_unreached else holding.faults)]))
            if is_running and not faults and roll.is_silent(site):
                faults = (SILENT,)
            version = ahead.get(site, holding.version)
            hospitals.append(
                HospitalState(site, version, roll.last_heard(site), faults, bool(departure), site in ahead)
            )
        return cls(registry.deployed().number, tuple(hospitals), is_running)

    @property
    def expected(self) -> list[HospitalState]:
        """The hospitals that are sent each version."""
        return [each for each in self.hospitals if not each.has_left]

    @property
    def behind(self) -> list[HospitalState]:
        return [each for each in self.expected if each.version != self.version or each.is_ahead]

    @property
    def is_complete(self) -> bool:
        return bool(self.expected) and not self.behind

    def __str__(self) -> str:
        expected, behind = len(self.expected), len(self.behind)
        if self.is_complete:
            text = f"Version {self.version} is in use: every hospital that takes part has confirmed it."
        else:
            confirmed = f"{expected - behind} of {counted(expected, 'hospital')}"
            text = f"Version {self.version} is approved, but confirmed by {confirmed}."
        if behind and not self.is_running:
            text += " Nothing is sent until the coordinator is started."
        if left := [each.site for each in self.hospitals if each.has_left and each.version]:
            text += f" What is used at {', '.join(left)} is no longer known."
        return text
