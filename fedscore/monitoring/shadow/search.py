"""A new search for terms on recent batches, for when new weights on the tracked terms may not be enough."""

from typing import Literal

from fedscore.development.procedure import develop
from fedscore.federation.privacy.accounting import epsilon_of, study_rho
from fedscore.federation.rounds import Consortium
from fedscore.monitoring.batches import SEARCH_SHARE
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms, steps_of
from fedscore.monitoring.versions import Evidence, Version
from fedscore.records import Record, stored_as
from fedscore.scores.score import Score
from fedscore.study.privacy import Privacy
from fedscore.study.study import Study
from fedscore.terms import parse

_MOST_STARTING = 200
"""The most terms that a study may start from."""
_WITHIN = 0.999
"""Of the search's share, so that the way from ρ to ε and back cannot overdraw it."""
_EVENTS_A_RHO = 50.0
"""A private search needs this many more events, over its ρ, before it finds much: about 650 at ε = 4."""


class Verdict(Record):
    """The file `verdict.json`: what a search found. The shadow then weighs those terms on later patients."""

    format: Literal[1] = 1
    found: Score | None = None
    offered: TrackedTerms | None = None
    evidence: Evidence | None = None
    candidate: Version | None = stored_as("challenger", None)
    """These two are from the first release, whose jobs tested updates themselves."""

    def __str__(self) -> str:
        return (
            f"The shadow will follow the terms of this score:\n\n{self.found}"
            if self.found
            else "No new term was found."
        )


def events_needed(study: Study) -> float:
    """The expected events among the recent patients that a search waits for."""
    return study.monitoring.fresh_events + (
        _EVENTS_A_RHO / (SEARCH_SHARE * study_rho(study)) if study.is_private else 0
    )


def search_again(consortium: Consortium, study: Study, deployed: Version, seed: int) -> Verdict:
    """Develop a score of the deployed form on the consortium's patients, within the share that batches keep for it."""
    score = deployed.score
    start = tuple(dict.fromkeys((*steps_of(score), *map(parse, deployed.front_terms))))[:_MOST_STARTING]
    search = study.search.model_copy(update={"start": start, "forms": (score.form,), "objectives": ()})
    declared = score.link.declaring(study.outcome)
    # Recent patients have been followed only to the shortest horizon.
    outcome = declared.model_copy(update={"horizon": tuple(sorted(declared.horizon)[:1])})
    privacy = study.privacy
    if privacy and study.is_private:
        epsilon = epsilon_of(_WITHIN * SEARCH_SHARE * study_rho(study), privacy.delta)
        privacy = Privacy.model_construct(epsilon=epsilon, delta=privacy.delta, edits=0.0)
    narrowed = study.model_copy(update={"search": search, "outcome": outcome, "privacy": privacy})
    result = develop(consortium, narrowed, seed, site_level=False, compare=False)
    if not result.useful:
        return Verdict()
    return Verdict(found=result.score, offered=TrackedTerms.offered(result.score, result.binning, search.forbidden))
