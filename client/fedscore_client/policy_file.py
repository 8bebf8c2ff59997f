"""Reading a hospital's policy file."""

from pathlib import Path

from fedscore.federation.privacy.policy import Policy
from fedscore.queries import QUERIES
from fedscore.records import explained, suggestion
from fedscore.study.study import read_toml

_RETIRED_QUERIES = {"contest", "refit"}
"""Nobody can ask these any more, but a stored policy may refuse them."""


def load_policy(path: Path) -> Policy:
    """The policy in a TOML file. A query that it refuses must exist, or a misspelling would allow the query."""
    with explained(path):
        policy = Policy.model_validate(read_toml(path))
        for name in sorted(set(policy.refused_queries) - QUERIES.keys() - _RETIRED_QUERIES):
            raise ValueError(f"refused_queries: there is no query {name!r}{suggestion(name, list(QUERIES))}")
    return policy
