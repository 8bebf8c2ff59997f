"""The report's paragraphs on delayed entry and on competing events."""

from fedscore.report.subject import Subject
from fedscore.terms.grammar import digits


def on_follow_up(subject: Subject) -> list[str]:
    """How entry and competing events were allowed for, if the study has either."""
    return [" ".join(sentences) for sentences in (_on_entry(subject), _on_competing(subject)) if sentences]


def _on_entry(subject: Subject) -> list[str]:
    declared, sentences = subject.study.outcome, []
    if declared.entry:
        sentences.append(
            f"Entry is delayed (left truncation): a row is at risk only after its {declared.entry}, and C compares a "
            "patient only with those then at risk. Where a patient has several rows, each is an interval, and counts "
            "of patients are of rows."
        )
    if start := getattr(subject.score.link, "start", None):
        sentences.append(f"Risks are those of a patient who has had no event by {declared.time} = {digits(start)}.")
    if declared.is_delayed:
        source = "each group's events and time at risk" if subject.private else "each site's own level and slope"
        sentences.append(
            f"An observed risk is what these patients would have had if followed throughout, by {source} along a "
            "shared baseline hazard. It assumes proportional hazards, and is no Kaplan–Meier estimate."
        )
    return sentences


def _on_competing(subject: Subject) -> list[str]:
    declared = subject.study.outcome
    if declared.is_cause_specific and subject.score.link.needs_competing:
        return [
            "The event and the competing events each have a Cox model on the score's terms, and a risk is the "
            "cumulative incidence that the two give together. Weights, losses and any test of proportional hazards are "
            "those of the event's cause-specific hazard. Other figures are of the risks."
        ]
    if not declared.is_fine_gray:
        return []
    sentences = ["Competing events are allowed for by Fine and Gray's model of the sub-distribution hazard."]
    if not subject.private:
        sentences.append("Its standard errors are the robust (sandwich) ones.")
    if declared.entry:
        sentences.append("Its weights (Geskus) assume that entry is unrelated to the predictors.")
    return sentences
