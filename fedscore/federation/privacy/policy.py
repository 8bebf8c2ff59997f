"""The hospital's own rules on what may be asked of it. The client's `policy.toml` explains each."""

from collections.abc import Set
from typing import Literal

from pydantic import PositiveInt

from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal, Question
from fedscore.federation.privacy.needs import Needs
from fedscore.records import Record
from fedscore.terms import Term

FEWEST_MASKED = 3
"""The fewest sites among which masks hide one. Of two, either can subtract its own sums from the total."""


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

    def judge_proposal(self, proposal: Proposal) -> None:
        """Refuse a proposal whose roster or options this policy does not allow."""
        if (sites := len(proposal.roster)) < self.fewest_sites:
            raise RefusalError(f"its policy sets `fewest_sites` to {self.fewest_sites}, and the roster has {sites}")
        self._allow("leaving_sites_out", proposal.leave_sites_out)
        self._allow("site_level", proposal.site_level)

    def judge(self, question: Question, needs: Needs, proposal: Proposal, deployed: Set[Term]) -> None:
        """Refuse a question that this policy, or the proposal as approved, does not allow.

        The terms of the `deployed` score do not count as typed: its cut points may lie on an earlier binning.
        """
        self.judge_proposal(proposal)
        self.limit("most_rounds", question.round)
        self.limit("most_queries", len(question.query_texts))
        for name in {name for name, _ in question.query_texts}.intersection(self.refused_queries):
            raise RefusalError(f"its policy refuses the query {name!r}")
        if needs.leaves_sites_out and not proposal.leave_sites_out:
            raise RefusalError("the study that it approved does not leave sites out")
        if needs.site_level and not proposal.site_level:
            raise RefusalError("the study that it approved has no figures for single sites")
        self._allow("typed_terms", not needs.typed_terms <= deployed)
        self.limit("most_scores", needs.scores)
        self.limit("most_nodes", needs.nodes)

    def limit(self, key: str, asked: int) -> None:
        """Refuse a question that needs more than the policy's `key` allows."""
        if asked > getattr(self, key):
            raise RefusalError(f"its policy sets `{key}` to {getattr(self, key):,}, and the question needs {asked:,}")

    def _allow(self, key: str, needed: bool) -> None:
        if needed and not getattr(self, key):
            raise RefusalError(f"its policy does not allow `{key}`")
