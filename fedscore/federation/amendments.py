"""What differs between a proposal and the earlier one of the same study."""

import json
from collections.abc import Iterator
from typing import Any

from fedscore.federation.directory import Directory
from fedscore.federation.health import in_minutes
from fedscore.federation.messages import Proposal, printable, text_digest


def amendment(directory: Directory, proposal: Proposal) -> list[str]:
    """For a proposal that follows another of its name: its date, and a line for each difference. Else nothing."""
    known = list(directory.proposals().values())
    earlier = [each for each in known[: known.index(proposal)] if each.study.name == proposal.study.name]
    if proposal.continues or not (earlier := [each for each in earlier if not each.continues]):
        return []
    changes = list(_differences(_settings(earlier[-1]), _settings(proposal), ())) or ["nothing but a fresh budget"]
    heading = f"Proposed on {in_minutes(directory.proposed_at(proposal))}. It differs from {earlier[-1].label} in:"
    return [heading, *(f"  {printable(change)}" for change in changes)]


def _settings(proposal: Proposal) -> dict[str, Any]:
    options = proposal.model_dump(mode="json", exclude={"study", "roster", "repeat"})
    if score := proposal.against:
        options["against"] = f"{score.name} ({text_digest(score.to_json().encode())[:8]})"
    roster = {member.name: member.fingerprint for member in proposal.roster}
    return proposal.study.model_dump(mode="json") | options | {"roster": roster}


def _differences(old: Any, new: Any, place: tuple[str, ...]) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            if key in old and key in new:
                yield from _differences(old[key], new[key], (*place, key))
            else:
                yield f"{'.'.join((*place, key))}: {'added' if key in new else 'removed'}"
    elif old != new:
        was, now = ("not set" if each is None else json.dumps(each, ensure_ascii=False) for each in (old, new))
        yield f"{'.'.join(place)}: {now}, where it was {was}"
