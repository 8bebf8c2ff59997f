"""The version of fedscore, which a coordinator and its hospitals must share."""

import re

__version__ = "0.2.0"

FIRST_RELEASE = "0.1.0"
"""It alone does not say which version it is."""


def who_must_upgrade(coordinator: str, site: str, at_site: str) -> str:
    """What to do about a site and a coordinator with these versions; empty if they agree."""
    if coordinator == at_site:
        return ""
    older = site if _numbers(at_site) < _numbers(coordinator) else "the coordinator"
    return f"{site} runs fedscore {at_site} and the coordinator {coordinator}, so {older} must upgrade"


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
