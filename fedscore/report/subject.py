"""What a report is about, and what its sections are made of."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fedscore.scores.front import Front
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import heading
from fedscore.scores.score import Score
from fedscore.study.bins import Variable
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study
from fedscore.validation.external.adapting import name_in
from fedscore.validation.findings import Group, Stratum, Validation


@dataclass(frozen=True)
class Subject:
    """A score with its findings: from development if there is a `front`, and else from an external validation."""

    score: Score
    validation: Validation
    study: Study
    front: Front | None = None
    rival: Score | None = None

    @property
    def useless(self) -> bool:
        """Whether a search found no useful score."""
        return self.front is not None and self.front.recommended is None

    @property
    def private(self) -> bool:
        """Whether the figures come from noised totals."""
        return self.validation.privacy is not None

    @property
    def shrinking(self) -> str:
        """A sentence, with a space before it, on what calibration did to the score; empty if that is not recorded."""
        member = self.front[self.front.recommended] if self.front is not None and self.front.recommended else None
        if member is None or member.shrinkage is None:
            return ""
        if member.shrinkage == 1:
            return " The published score was not shrunk."
        return f" The published score's weights were then multiplied by {member.shrinkage:g}."

    @property
    def within_sites(self) -> str:
        """The words that qualify a figure, where there is more than one site."""
        words = self.validation.within_sites
        return words and f"{',' * self.private} {words}"

    @property
    def has_events(self) -> bool:
        """Whether the outcome is an event, and not a measurement."""
        return self.score.link.quantity != "prediction"

    @property
    def quantity(self) -> str:
        """What is observed, for an axis or a column."""
        if self.has_events:
            return "risk"
        declared = self.study.outcome
        return heading(self.score.outcome, Predictor(label=self.score.label or declared.label, unit=declared.unit))

    @property
    def short_name(self) -> str:
        """What the score is called beside others."""
        return self.score.name if self.front is None else "the new score"

    @property
    def variables(self) -> dict[str, Variable]:
        """The predictors that the score asks for, by their names in the study."""
        return {
            name_in(self.study.predictors, name) or name: self.score.predictors[name] for name in self.score.variables
        }

    def heading(self, name: str) -> str:
        """One of the study's predictors, with its label and unit. The score supplies any that the study lacks."""
        read = self.study.predictors[name]
        own = self.variables.get(name, read)
        return heading(name, Predictor(label=read.label or own.label, unit=read.unit or own.unit))

    def label(self, name: str) -> str:
        """What the study, or else the score, calls a predictor."""
        declared = (each.get(name) for each in (self.study.predictors, self.score.predictors))
        return next((each.label for each in declared if each and each.label), name)

    @property
    def basis(self) -> str:
        """Where the figures come from."""
        if self.front is None:
            return "In these patients"
        return "In the held-out patients" if self.private else "Out of fold"

    def shown(self, value: float) -> str:
        """A risk or a measurement as it is printed."""
        return f"{value:.1%}" if self.has_events else Estimate(value=value).text()

    def with_interval(self, estimate: Estimate) -> str:
        """The same for an estimate."""
        return percent(estimate) if self.has_events else estimate.text()


class Figure(NamedTuple):
    """A figure as SVG, which is also saved as `figures/NAME.svg`."""

    name: str
    svg: str
    caption: str


class Section(NamedTuple):
    """A section of the page, with its HTML anchor. A list among its parts is a row of figures."""

    anchor: str
    title: str
    parts: list[Block | list[Figure]]


def percent(estimate: Estimate) -> str:
    """A share with its interval."""
    if estimate.value is None or estimate.low is None or estimate.high is None:
        return "not estimable"
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f} to {100 * estimate.high:.1f})"


def counts(group: Group | Stratum) -> tuple[str, str]:
    """The cells for patients and for events."""
    return f"{group.patients:,}", "" if group.events is None else f"{group.events:,}"


def without_empty_columns(rows: Sequence[Sequence[str]], alignment: str, role: str = "") -> Table:
    """A table without the columns that have nothing under their heading."""
    kept = [place for place in range(len(alignment)) if any(row[place] for row in rows[1:])]
    return Table([[row[place] for place in kept] for row in rows], "".join(alignment[place] for place in kept), role)


def in_words(names: Sequence[str]) -> str:
    """A list as a sentence has it: a, b and c."""
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def sentence_case(text: str) -> str:
    """The text with a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]
