"""Whom a deployment's questions go to, and under which roster, as hospitals leave, join and change their keys."""

from collections.abc import Collection, Mapping

from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.policy import FEWEST_MASKED
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.roll import last_roll
from fedscore_server.transport.link import Link


class Rosters:
    """A deployment's rosters, with what the hospitals have said of each, and who is online."""

    def __init__(
        self,
        coordinator_dir: CoordinatorDirectory,
        proposal: Proposal,
        online: Collection[str],
        stances: Mapping[str, Mapping[str, Stance]],
    ) -> None:
        self.proposals = coordinator_dir.rosters(proposal)
        self._members, self._online, self._stances = coordinator_dir.register().members, online, stances

    @classmethod
    def live(cls, coordinator_dir: CoordinatorDirectory, proposal: Proposal, link: Link) -> "Rosters":
        """As the running coordinator knows them."""
        stances = {site: presence.stances for site, presence in link.presences.items()}
        return cls(coordinator_dir, proposal, set(link.online), stances)

    @classmethod
    def stored(cls, coordinator_dir: CoordinatorDirectory, proposal: Proposal) -> "Rosters":
        """As a command finds them in the coordinator's folder."""
        roll = last_roll(coordinator_dir)
        return cls(coordinator_dir, proposal, roll.online if coordinator_dir.is_running() else (), roll.stances)

    @property
    def everyone(self) -> list[str]:
        """Each hospital that has ever been on the roster."""
        return sorted({site for proposal in self.proposals for site in proposal.members})

    def sites(self, proposal: Proposal) -> set[str]:
        """The hospitals that can be asked under one roster now. One that the latest roster leaves out is not asked."""
        return {
            site
            for site, member in proposal.members.items()
            if site in self._online and site in self.proposals[-1].members and self._members.get(site) == member
            if self._stance(site, proposal) == "approved"
        }

    def reachable(self) -> list[tuple[Proposal, set[str]]]:
        """Every hospital that can be asked, once, under the latest roster that it has approved."""
        found, taken = [], set[str]()
        for proposal in reversed(self.proposals):
            if sites := self.sites(proposal) - taken:
                found.append((proposal, sites))
                taken |= sites
        return found

    def current(self, among: Collection[str] | None = None) -> tuple[Proposal, set[str]]:
        """The latest of the rosters under which most hospitals, or most of those `among`, can add their sums up."""
        choices = [(each, self.sites(each)) for each in reversed(self.proposals)]
        choices = [(each, sites if among is None else sites.intersection(among)) for each, sites in choices]
        return max(choices, key=lambda choice: len(choice[1]))

    def absences(self) -> dict[str, str]:
        """Why each hospital that has ever been on the roster takes no part at present, if it does not."""
        present = self.current()[1]
        return {site: self._absence(site) for site in self.everyone if site not in present}

    def shortfall(self, among: Collection[str] | None = None) -> str:
        """Why no evidence can be pooled at present, or from those `among`; empty if it can."""
        proposal, sites = self.current(among)
        # A roster that is smaller still was approved under policies that allow it.
        needed = max(
            min(FEWEST_MASKED, *(len(each.roster) for each in self.proposals)), colluders(len(proposal.roster)) + 1
        )
        return f"{len(sites)} of its hospitals can be asked, and {needed} are needed" if len(sites) < needed else ""

    def _stance(self, site: str, proposal: Proposal) -> Stance | None:
        return self._stances.get(site, {}).get(proposal.digest)

    def departure(self, site: str) -> str:
        """Why a hospital is no longer asked, whether it is online or not; empty if it still is."""
        latest = self.proposals[-1]
        if site not in latest.members:
            return "has left the roster"
        if site not in self._members:
            return "is revoked"
        if self._members[site] != latest.members[site]:
            return "has a new key; use `fedscore server change-roster`"
        stance = self._stance(site, latest)
        approves_one = any(self._stance(site, each) == "approved" for each in self.proposals)
        return f"has {stance}" if stance in ("withdrawn", "refused") and not approves_one else ""

    def _absence(self, site: str) -> str:
        stance = self._stance(site, self.proposals[-1])
        if departure := self.departure(site):
            return departure
        if stance in ("withdrawn", "refused"):
            return f"has {stance}"
        if site not in self._online:
            return "is offline"
        return "waits for the others to approve the roster" if stance == "approved" else "has yet to approve the roster"
