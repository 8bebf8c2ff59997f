"""The section on the patients."""

from fedscore.outcomes.sample_size import CRITERIA, SampleSize
from fedscore.report.subject import Section, Subject, counts, in_words, without_empty_columns
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.text import counted
from fedscore.validation.findings import Group


def cohort_section(subject: Subject) -> Section:
    """Patients, events and missing values by site, and whether the patients are enough."""
    validation, parts = subject.validation, list[Block]()
    if validation.overall:
        is_mean = not (subject.has_events or subject.score.link.scale_name)
        header = [
            "site",
            "patients",
            "events",
            f"{'mean' if is_mean else 'observed'} {subject.quantity} (95% interval)",
            "missing",
        ]
        rows = [[*_row(subject, each.group), _missing_shares(subject, each.missing)] for each in validation.cohort]
        rows = [
            header,
            *(rows if rows[1:] else ()),
            [*_row(subject, validation.overall), rows[0][-1] if len(rows) == 1 else ""],
        ]
        parts.append(without_empty_columns(rows, "<>>><", "totalled"))
    elif not subject.private:
        parts.append("There are too few patients, or too few with or without the event, for any count to be shown.")
    remarks = []
    if validation.overall and validation.horizon:
        remarks.append("Events are those by the horizon, and the observed risk allows for censoring.")
        remarks += filter(None, [validation.projection])
    if validation.overall and (scale := subject.score.link.scale_name):
        remarks.append(f"The outcome's mean is taken on the {scale} scale, and turned back.")
    if validation.overall and subject.study.weight:
        counted_by = (
            "In a count, each weight is a share of its bound"
            if subject.private
            else "The counts, and the shares that are missing, are not"
        )
        remarks.append(f"What was observed is weighted to the population that was sampled. {counted_by}.")
    if validation.overall and subject.study.outcome.levels:
        remarks.append("The event is to reach the grade in the title.")
    for slot in (each for each in validation.cohort if 1 < len(each.sites) < validation.sites):
        short = " with the event, or fewer than ten without" * subject.has_events
        remarks.append(
            f"One line is shared by {in_words(slot.sites)}. All but one of them have fewer than ten patients{short}, "
            "and a line for that one would give the others' counts away by subtraction."
        )
    if any(any(each.missing.values()) for each in validation.cohort):
        remarks.append("Missing values are those of the score's variables, from counts that each site rounds to tens.")
    if subject.private:
        by_site = ", and no figures for single sites" * (validation.sites > 1)
        remarks.append(f"The counts hold noise. A private study's report has no counts of missing values{by_site}.")
    elif len(validation.cohort) < 2 <= validation.sites:
        remarks.append("No site's figures are shown apart: the sites are too small, or the study does not allow it.")
    parts.append(" ".join(remarks))
    if lacking := [(subject.label(name), ", ".join(sites)) for name, sites in validation.mostly_missing.items()]:
        parts.append(Table([("variable", "mostly missing at"), *lacking], "<<"))
    if validation.sample_size:
        parts += _sample_size(subject, validation.sample_size)
    return Section("cohort", "The patients", [*parts])


def _row(subject: Subject, group: Group) -> list[str]:
    return [group.label, *counts(group), subject.with_interval(group.observed)]


def _missing_shares(subject: Subject, missing: dict[str, float]) -> str:
    return ", ".join(f"{subject.label(name)} {share:.0%}" for name, share in missing.items() if share)


def _sample_size(subject: Subject, size: SampleSize) -> list[Block]:
    patients = subject.validation.patients
    rows = [
        (CRITERIA[name], f"{count:,}", "met" if patients >= count else "not met") for name, count in size.needed.items()
    ]
    if size.r2 is None:
        explained = f"the R² that the score {'is expected to reach' if subject.private else 'reaches out of fold'}"
    elif size.highest_r2 is None:
        explained = f"an R² of {size.r2:#.3g}"
    else:
        explained = f"a Cox–Snell R² of {size.r2:#.3g} (of a possible {size.highest_r2:.3f})"
    about = (
        f"Riley's criteria for sample size, for {counted(size.parameters, 'candidate parameter')} and {explained}, "
        f"set against {subject.validation.about}{counted(patients, 'patient')}."
    )
    if size.r2 is not None:
        span = " over all follow-up" * bool(subject.validation.horizon)
        gain = (
            f"expected gain{span}"
            if subject.private
            else f"out-of-fold gain{span}, once its slope and baseline are refitted"
        )
        about += f" That R² is from the score's {gain}."
    if subject.private:
        about += " The criteria do not allow for the privacy noise."
    if subject.score.form != "linear":
        about += " The search also tries cut points and transformations, so these are lower bounds."
    return [about, Table([("so that", "patients needed", "verdict"), *rows], "<><")]
