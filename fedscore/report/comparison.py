"""The section that sets the score against another, on the same patients."""

from fedscore.report.performance import figures_table, thresholds_table
from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.printing.document import Block, Table
from fedscore.validation.text import difference_rows


def comparison_section(subject: Subject) -> Section | None:
    """The paired differences, and both tables of thresholds."""
    validation, rival = subject.validation, subject.validation.rival
    if not rival or not validation.performance:
        return None
    paired = "on the same patients" if subject.private and not subject.has_events else "paired by patient"
    about = f"The differences are {paired}."
    if subject.has_events and validation.sites > 1:
        about += (
            f" Discrimination is {(rival.external.within_site and validation.within_sites) or 'pooled over the sites'}."
        )
    if subject.front is not None:
        about += (
            " The new score predicts only patients whom its search did not see, before its calibration. "
            "The other is taken as it stands, "
            "without recalibration, and is flattered if any of these patients helped to develop it."
        )
    rows = difference_rows(subject.short_name, validation.performance, rival)
    parts: list[Block | list[Figure]] = [about, Table(rows, "<".ljust(len(rows[0]), ">"))] if rows[1:] else []
    if subject.front is not None:
        own = validation.performance
        own = own if rival.external.within_site else own.model_copy(update={"within_site": {}})
        parts.append(figures_table({subject.short_name: own, rival.name: rival.external}, validation.within_sites))
    for name, calibration in (subject.short_name, validation.calibration), (rival.name, rival.calibration):
        if calibration and calibration.thresholds:
            parts += [f"Flagging everyone at or above a threshold of {name}:", thresholds_table(calibration)]
    return Section("comparison", f"Against {rival.name}", parts) if parts else None
