"""Assembling the report's page from its sections, and writing its files."""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fedscore.cores import side_by_side
from fedscore.report.cohort import cohort_section
from fedscore.report.comparison import comparison_section
from fedscore.report.distribution import distribution_section
from fedscore.report.drawing import styled
from fedscore.report.forests import missing_values_section, sites_section, subgroups_section
from fedscore.report.front import front_section
from fedscore.report.methods import checklist, methods_section
from fedscore.report.own_scores import own_scores_section
from fedscore.report.performance import decisions_section, performance_section
from fedscore.report.safety import safety_section
from fedscore.report.subject import Subject
from fedscore.report.summary import summary
from fedscore.report.table_one import table_one_section
from fedscore.report.uncertainty import uncertainty_section
from fedscore.report.variables import variables_section
from fedscore.scores.exports.documents import fragment, html_of, templates_in
from fedscore.scores.printing.document import title
from fedscore.storage import write_files
from fedscore.validation.findings import VALIDATION_FILE

REPORT_FILE, FIGURES = "report.html", "figures"

_ON_THE_SCORE = (
    performance_section,
    decisions_section,
    comparison_section,
    sites_section,
    own_scores_section,
    subgroups_section,
    missing_values_section,
    distribution_section,
)
_ON_THE_STUDY = (
    front_section,
    cohort_section,
    table_one_section,
    variables_section,
    uncertainty_section,
    safety_section,
    methods_section,
)

_OWN_FIGURE = re.compile(
    r"(calibration|decision-curve|distribution|instability|incidence|variable-\d+|(front|forest)-[a-z-]+)\.svg"
)


def report_files(subject: Subject) -> dict[str, str]:
    """The page, its figures and its numbers, by their paths in a result folder."""
    with styled():
        makers = _ON_THE_STUDY if subject.useless else _ON_THE_SCORE + _ON_THE_STUDY
        sections = list(filter(None, side_by_side([partial(make, subject) for make in makers])))
    titles = {"summary": "Summary", "score": "The score"} | {section.anchor: section.title for section in sections}
    templates = templates_in(Path(__file__).with_name("templates"))
    page = templates.get_template(REPORT_FILE).render(
        subject=subject,
        summary=summary(subject),
        scores=[(score.name, title(score), fragment(score)) for score in (subject.score, subject.rival) if score],
        sections=sections,
        titles=titles,
        checklist=checklist(subject, titles),
        html_of=html_of,
    )
    figures = (figure for section in sections for part in section.parts if isinstance(part, list) for figure in part)
    files = {REPORT_FILE: page, VALIDATION_FILE: subject.validation.to_json()}
    return files | {f"{FIGURES}/{figure.name}.svg": figure.svg for figure in figures}


def save_report(subject: Subject, folder: Path, others: Mapping[str, str]) -> None:
    """Write the report with some other files, all or none, and take away the figures of an earlier one."""
    files = {folder / name: text for name, text in {**others, **report_files(subject)}.items()}
    write_files(files)
    for path in (folder / FIGURES).glob("*.svg"):
        if path not in files and _OWN_FIGURE.fullmatch(path.name):
            path.unlink()
