"""The roll: who is online, when each hospital was last heard, and what it said then. It outlives a restart."""

from typing import Literal, Self

from pydantic import AwareDatetime, Field

from fedscore.federation.directory import read_record
from fedscore.federation.health import heard_at, in_minutes, is_silent
from fedscore.federation.messages import Held, Stance, Standing
from fedscore.records import Record
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.transport.link import Link

ROLL_FILE = "roll.json"


class Roll(Record):
    """The sites that were online at the last roll call, and what each last said of its decisions and budgets."""

    format: Literal[1] = 1
    online: tuple[str, ...] = ()
    """It means nothing while the coordinator is not running."""
    stances: dict[str, dict[str, Stance]] = Field(default_factory=dict)
    standings: dict[str, dict[str, Standing]] = Field(default_factory=dict)
    heard: dict[str, AwareDatetime] = Field(default_factory=dict)
    """When each site last answered a roll call or a question, by the coordinator's clock."""
    versions: dict[str, str] = Field(default_factory=dict)
    """Of fedscore."""
    held: dict[str, dict[str, Held]] = Field(default_factory=dict)

    def updated(self, link: Link) -> Self:
        """With what the link has heard. A site that has been away since a restart keeps what it last said."""
        return type(self)(
            online=tuple(sorted(link.online)),
            stances=self.stances | {site: presence.stances for site, presence in link.presences.items()},
            standings=self.standings | link.standings,
            heard=self.heard | {site: heard_at(when) for site, when in link.heard.items()},
            versions=self.versions | link.versions,
            held=self.held | {site: presence.held for site, presence in link.presences.items()},
        )

    def is_silent(self, site: str) -> bool:
        """Whether a site has not been heard for too long. One that hangs may be online all the same."""
        return is_silent(self.heard.get(site))

    def last_heard(self, site: str) -> str:
        """When a site was last heard, for a reader; empty if that is not known."""
        return in_minutes(self.heard.get(site))


def last_roll(coordinator_dir: CoordinatorDirectory) -> Roll:
    """The roll as the running coordinator last wrote it."""
    return read_record(Roll, path) if (path := coordinator_dir.path / ROLL_FILE).exists() else Roll()
