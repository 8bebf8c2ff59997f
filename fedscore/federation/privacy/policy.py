"""The hospital's own rules on what may be asked of it. The client's `policy.toml` explains each."""

from collections.abc import Set
from typing import Any, Literal

from pydantic import Field, PositiveInt, model_validator

from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal, Question
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.bounded import LEAST_RHO
from fedscore.federation.privacy.needs import Needs
from fedscore.records import Record
from fedscore.terms import Term

FEWEST_MASKED = 3
"""The fewest sites among which masks hide one. Of two, either can subtract its own sums from the total."""
NO_TYPED_TERMS = (
    "its policy does not allow `typed_terms`, so a term must keep to the agreed bins, and join at most two tests and "
    "three predictors"
)


class Policy(Record):
    """A policy file."""

    format: Literal[1] = 1
    most_epsilon: float = Field(10, ge=0)
    allow_exact: bool = False
    fewest_sites: PositiveInt = FEWEST_MASKED
    site_level: bool = True
    typed_terms: bool = False
    refused_queries: tuple[str, ...] = ()
    confirmed_units: tuple[str, ...] = ()
    patience_days: float = Field(0, ge=0, le=10_000)
    most_rounds: PositiveInt = 500
    most_queries: PositiveInt = 2000
    most_sums: PositiveInt = 8_000_000
    most_scores: PositiveInt = 2000
    most_nodes: PositiveInt = 150

    @model_validator(mode="before")
    @classmethod
    def _without_retired_keys(cls, given: Any) -> Any:
        """Stored policies may hold `leaving_sites_out`, which `allow_exact` now covers."""
        if isinstance(given, dict):
            return {key: value for key, value in given.items() if key != "leaving_sites_out"}
        return given

    def judge_proposal(self, proposal: Proposal) -> None:
        """Refuse a proposal whose roster or options this policy does not allow."""
        if (sites := len(proposal.roster)) < self.fewest_sites:
            raise RefusalError(f"its policy sets `fewest_sites` to {self.fewest_sites}, and the roster has {sites}")
        if not (proposal.study.is_private or self.allow_exact):
            raise RefusalError("the study is exact, with no noise, and its policy does not set `allow_exact = true`")
        if proposal.study.is_private and proposal.leave_sites_out:
            raise RefusalError("only an exact study can leave sites out")
        self._allow("site_level", proposal.site_level)
        # A score from elsewhere splits patients where the agreed bins do not.
        self._allow("typed_terms", bool(proposal.against) and not proposal.study.is_private)

    def judge(self, question: Question, needs: Needs, proposal: Proposal, deployed: Set[Term]) -> None:
        """Refuse a question that this policy, or the proposal as approved, does not allow.

        The terms of the `deployed` score do not count as typed: its cut points may lie on an earlier binning.
        """
        self.judge_proposal(proposal)
        self._judge_participants(len(question.among(proposal)), len(proposal.roster))
        _judge_charges(needs, private=proposal.study.is_private)
        self.limit("most_rounds", question.round)
        self.limit("most_queries", len(question.query_texts))
        for name in {name for name, _ in question.query_texts}.intersection(self.refused_queries):
            raise RefusalError(f"its policy refuses the query {name!r}")
        if needs.leaves_sites_out and not proposal.leave_sites_out:
            raise RefusalError("the study that it approved does not leave sites out")
        if needs.site_level and not proposal.site_level:
            raise RefusalError("the study that it approved has no figures for single sites")
        if not (proposal.study.is_private or self.typed_terms or needs.typed_terms <= deployed):
            raise RefusalError(NO_TYPED_TERMS)
        self.limit("most_scores", needs.scores)
        self.limit("most_nodes", needs.nodes)

    def limit(self, key: str, asked: int) -> None:
        """Refuse a question that needs more than the policy's `key` allows."""
        if asked > getattr(self, key):
            raise RefusalError(f"its policy sets `{key}` to {getattr(self, key):,}, and the question needs {asked:,}")

    def _judge_participants(self, sites: int, roster: int) -> None:
        if sites < self.fewest_sites:
            raise RefusalError(f"its policy sets `fewest_sites` to {self.fewest_sites}, and the question has {sites}")
        if sites <= (colluding := colluders(roster)):
            raise RefusalError(f"the question has {sites} participant(s), and {colluding} of this roster may collude")

    def _allow(self, key: str, needed: bool) -> None:
        if needed and not getattr(self, key):
            raise RefusalError(f"its policy does not allow `{key}`")


def _judge_charges(needs: Needs, *, private: bool) -> None:
    """Every query that reads a private study's patients is bounded and pays. None pays in an exact study."""
    if not private and needs.noised:
        raise RefusalError("the study that it approved is exact, and has no budget to charge")
    if private and (free := [name for name, rho in needs.charges.items() if rho < LEAST_RHO]):
        raise RefusalError(f"the study that it approved is private, and the query {free[0]!r} has no bound and noise")
