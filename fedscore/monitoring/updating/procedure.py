"""Updating a score by the smallest step that fresh patients support (after Vergouwe et al., Stat Med 2017)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal, get_args

from fedscore.binning.agreement import agree_binning
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Consortium, Procedure, both, together
from fedscore.federation.site import one_thread
from fedscore.monitoring.updating.candidates import SUBSETS, Fitting, searched
from fedscore.monitoring.updating.compare_updates import CandidateUpdate, compare_updates
from fedscore.monitoring.versions import STEP_TITLES, Evidence, Trial, Version
from fedscore.records import Record, stored_as
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.study.monitoring import UpdateStep
from fedscore.study.study import Study
from fedscore.terms import parse
from fedscore.validation.prediction_intervals import with_scatter

_MOST_STARTING = 200
_FITTED = ("link", "intercept", "intercept_error", "scale", "terms", "predictors", "uncertainty")
"""The rest of a score, such as its risk bands, is the clinicians', and passes from version to version."""


class Verdict(Record):
    """What the comparison of updates found, and the version that it puts forward, if any."""

    format: Literal[1] = 1
    evidence: Evidence
    candidate: Version | None = stored_as("challenger", None)

    def __str__(self) -> str:
        return f"{self.evidence}\n\n{self.candidate.score if self.candidate else 'No change is supported.'}"


def update_score(
    consortium: Consortium, study: Study, deployed: Version, alarming: Sequence[str], seed: int = 0
) -> Verdict:
    """Fit every step on the sites' `Arrivals`, and choose among them. `alarming` are the sites that raised an alarm."""
    start = (*(each.term for each in deployed.score.terms), *map(parse, deployed.front_terms))
    starting = study.search.model_copy(update={"start": tuple(dict.fromkeys(start))[:_MOST_STARTING]})
    study = study.model_copy(update={"outcome": deployed.score.link.declaring(study.outcome)})
    with one_thread():
        binning = consortium.run(agree_binning(study), "Agreeing on cut points").binning
        context = study_context(study.model_copy(update={"search": starting}), binning)
        return consortium.run(_update(context, deployed, tuple(alarming), seed), "Testing updates", binning)


def _update(context: StudyContext, deployed: Version, alarming: tuple[str, ...], seed: int) -> Procedure[Verdict]:
    score, allowed = deployed.score, _allowed(context.study, deployed.score)

    def fitted(step: UpdateStep, local: tuple[str, ...]) -> Procedure[CandidateUpdate]:
        fittings = [Fitting(context, subset, local) for subset in SUBSETS]
        if step == "site intercept":
            return CandidateUpdate(step, local, [score] * len(SUBSETS))
        if step == "search":
            return CandidateUpdate(step, local, *(yield from searched(fittings, score, seed)))
        fit: Callable[[Fitting, Score], Procedure[Score]] = getattr(Fitting, step)
        return CandidateUpdate(step, local, (yield from together(fit(each, score) for each in fittings)))

    levels: list[tuple[UpdateStep, tuple[str, ...]]] = [("intercept", ())]
    levels += [("site intercept", alarming), ("intercept", alarming)] if alarming else []
    lower = yield from together(fitted(step, local) for step, local in levels if step in allowed)
    results = yield from compare_updates(context, lower)
    if len(alarming) == 1:
        # One site's intercept and everyone's are equally small steps, so the better of the two goes first.
        lower[:2] = sorted(lower[:2], key=lambda each: -results.gain(each).value)
    local = chosen.local if (chosen := results.best(lower, score)) else ()

    flattened = together(Fitting(context, subset, local).flattened(score) for subset in SUBSETS)
    higher, flat = yield from both(together(fitted(step, local) for step in allowed[2:]), flattened)
    null = CandidateUpdate("intercept", local, flat)
    # A site's intercept may have stood in for what a larger step explains, so each is also tried without.
    plain = yield from together(_without_local(context, each) for each in higher if local)
    ranked = [*lower, *(each for pair in zip(plain or higher, higher, strict=True) for each in dict.fromkeys(pair))]
    results = yield from compare_updates(context, [*ranked, null])
    chosen = results.best(ranked, score, null)

    shown = {each.step: each for each in (*reversed(ranked), *filter(None, [chosen]))}
    trials = (Trial(step=step, gain=Estimate.around(*results.gain(shown[step]))) for step in allowed if step in shown)
    evidence = Evidence(patients=context.binning.patients, trials=tuple(trials), chosen=chosen and chosen.step)
    if not chosen:
        return Verdict(evidence=evidence)
    final = chosen.scores[0]
    local_sites = tuple(sorted({*deployed.local_sites, *chosen.local}))
    if chosen.step != "site intercept":
        final = yield from Fitting(context, SUBSETS[0]).with_uncertainty(final)
        final = final.model_copy(update={"link": final.link.covering(context.binning.outcome.range)})
        (final,) = yield from with_scatter(context, [final], local=local_sites)
    own = f"{'one of their own' if chosen.step == 'intercept' else 'a new intercept'} at {', '.join(chosen.local)}"
    reasons = [STEP_TITLES[chosen.step]] * (chosen.step != "site intercept") + [own] * bool(chosen.local)
    candidate = Version(
        number=deployed.number + 1,
        score=score.model_copy(update={name: getattr(final, name) for name in _FITTED}),
        reason=", and ".join(reasons),
        step=chosen.step,
        evidence=evidence,
        local_sites=local_sites,
        refitted_sites=chosen.local,
        front_terms=chosen.front_terms or deployed.front_terms,
    )
    return Verdict(evidence=evidence, candidate=candidate)


def _allowed(study: Study, score: Score) -> list[UpdateStep]:
    steps: list[UpdateStep] = list(get_args(UpdateStep))
    # Fresh patients have been followed only to the shortest horizon, and a new search would need the longest.
    unreached = len(score.link.declaring(study.outcome).horizon) > 1
    return [step for step in steps[: steps.index(study.monitoring.highest) + 1] if step != "search" or not unreached]


def _without_local(context: StudyContext, candidate: CandidateUpdate) -> Procedure[CandidateUpdate]:
    pairs = zip(SUBSETS, candidate.scores, strict=True)
    scores = yield from together(Fitting(context, subset).intercept(score) for subset, score in pairs)
    return replace(candidate, local=(), scores=scores)
