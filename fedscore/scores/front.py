"""The Pareto front: the scores that no other score of their form beats on every objective."""

import html
from collections.abc import Iterator, Sequence
from typing import Literal

from fedscore.errors import InputError
from fedscore.records import Record, suggestion
from fedscore.scores.performance import Performance, metric_title
from fedscore.scores.score import Score
from fedscore.scores.text import aligned


class Member(Record):
    """A score on the front, with its figures."""

    label: str
    score: Score
    loss: float
    """The mean loss on the patients that it was fitted on, before calibration."""
    objectives: dict[str, float] = {}  # noqa: RUF012
    """Further objectives that the study names, each the better the lower it is."""
    cross_validation: Performance | None = None
    gain: float | None = None
    """The out-of-fold log likelihood, recalibrated, less that of using no predictor."""

    @property
    def costs(self) -> tuple[float, ...]:
        """Everything that the front minimises."""
        return self.loss, len(self.score.variables), self.score.size, *self.objectives.values()


class Front(Record):
    """The scores worth choosing from, with the ordinary regression beside them."""

    format: Literal[1] = 1
    members: tuple[Member, ...]
    recommended: str | None = None
    """The recommended member's label; none if no score is useful."""
    comparator: Member | None = None

    def __len__(self) -> int:
        return len(self.members)

    def __iter__(self) -> Iterator[Member]:  # type: ignore[override]
        return iter(self.members)

    def __getitem__(self, label: str | int) -> Member:
        if isinstance(label, int):
            return self.members[label]
        listed = {member.label: member for member in self.listed}
        if label not in listed:
            raise InputError(f"the front has no score {label!r}{suggestion(label, list(listed))}")
        return listed[label]

    @property
    def listed(self) -> tuple[Member, ...]:
        """The members and then the comparator."""
        return (*self.members, self.comparator) if self.comparator else self.members

    @property
    def verdict(self) -> str:
        """The recommended score as text, or that there is none."""
        if self.recommended is None:
            return "There is no useful score: none did better than chance on patients whom it had not seen."
        return f"Recommended: {self.recommended}\n\n{self[self.recommended].score}"

    def __str__(self) -> str:
        validated = [member.cross_validation for member in self.listed if member.cross_validation]
        most = max((member.gain or 0 for member in self.members), default=0)
        rows = [["score", "size", "variables", "training loss"]]
        if validated:
            rows[0] += [f"out-of-fold {metric_title(validated[0].headline[0])} within sites", "share of best gain"]
        rows[0].append("")
        for member in self.listed:
            row = [member.label, str(member.score.size), str(len(member.score.variables)), f"{member.loss:.4g}"]
            if member.cross_validation:
                share = f"{(member.gain or 0) / most:.0%}" if self.recommended else "-"
                row += [member.cross_validation.headline[1].text(), share]
            chosen, compared = member.label == self.recommended, member is self.comparator
            rows.append([*row, "<- recommended" if chosen else "for comparison" if compared else ""])
        return aligned(rows, "<" + ">" * (len(rows[0]) - 2) + "<")

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(str(self))}</pre>"


def undominated(members: Sequence[Member]) -> list[Member]:
    """The members that none of the same form matches or beats on every objective; of equals, the first.

    Forms do not displace each other: only a card can be worked by hand, and their sizes are not alike.
    """
    costs = [member.costs for member in members]

    def displaces(other: int, index: int) -> bool:
        as_good = all(
            theirs <= mine + 1e-9 * abs(mine) for theirs, mine in zip(costs[other], costs[index], strict=True)
        )
        return as_good and members[other].score.form == members[index].score.form

    return [
        member
        for index, member in enumerate(members)
        if not any(
            displaces(other, index) and (other < index or not displaces(index, other)) for other in range(len(costs))
        )
    ]
