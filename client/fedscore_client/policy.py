"""The hospital's own rules on what may be asked of it. `policy.toml`, beside this file, explains each."""

from pathlib import Path
from typing import Literal

from pydantic import PositiveInt, field_validator

from fedscore.errors import RefusalError
from fedscore.queries.catalogue import QUERIES
from fedscore.records import Record, explained, suggestion
from fedscore.study.study import read_toml
from fedscore.wire.messages import Proposal, Question
from fedscore_client.needs import needs_of

FEWEST_MASKED = 3


class Policy(Record):
    """A policy file."""

    format: Literal[1] = 1
    fewest_sites: PositiveInt = FEWEST_MASKED
    leaving_sites_out: bool = False
    site_level: bool = True
    typed_terms: bool = False
    refused_queries: tuple[str, ...] = ()
    confirmed_units: tuple[str, ...] = ()
    most_rounds: PositiveInt = 500
    most_queries: PositiveInt = 2000
    most_sums: PositiveInt = 8_000_000
    most_scores: PositiveInt = 2000
    most_nodes: PositiveInt = 150

    @field_validator("refused_queries")
    @classmethod
    def _known(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        for name in set(names) - QUERIES.keys():
            raise ValueError(f"there is no query {name!r}{suggestion(name, list(QUERIES))}")
        return names

    def judge_proposal(self, proposal: Proposal) -> None:
        if (sites := len(proposal.roster)) < self.fewest_sites:
            raise RefusalError(f"its policy sets `fewest_sites` to {self.fewest_sites}, and the roster has {sites}")
        self._allow("leaving_sites_out", proposal.leave_sites_out)
        self._allow("site_level", proposal.site_level)

    def judge(self, question: Question, proposal: Proposal) -> None:
        """Refuse a question that this policy, or the proposal as approved, does not allow."""
        self.judge_proposal(proposal)
        self.limit("most_rounds", question.round)
        self.limit("most_queries", len(question.query_texts))
        for name in {name for name, _ in question.query_texts}.intersection(self.refused_queries):
            raise RefusalError(f"its policy refuses the query {name!r}")
        needs = needs_of(question)
        if needs.leaves_sites_out and not proposal.leave_sites_out:
            raise RefusalError("the study that it approved does not leave sites out")
        if needs.site_level and not proposal.site_level:
            raise RefusalError("the study that it approved has no figures for single sites")
        self._allow("typed_terms", needs.typed_terms)
        self.limit("most_scores", needs.scores)
        self.limit("most_nodes", needs.nodes)

    def limit(self, key: str, asked: int) -> None:
        if asked > getattr(self, key):
            raise RefusalError(f"its policy sets `{key}` to {getattr(self, key):,}, and the question needs {asked:,}")

    def _allow(self, key: str, needed: bool) -> None:
        if needed and not getattr(self, key):
            raise RefusalError(f"its policy does not allow `{key}`")


def load_policy(path: Path) -> Policy:
    with explained(path):
        return Policy.model_validate(read_toml(path))
