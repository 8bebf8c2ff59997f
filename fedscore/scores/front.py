"""The Pareto front: the scores that no other score of their form beats on every objective."""

from collections.abc import Iterator, Sequence
from typing import Literal

from fedscore.errors import InputError
from fedscore.notebook import ShownAsText
from fedscore.records import Record, suggestion
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score
from fedscore.study.search import MAXIMISED

_EQUAL_WITHIN = 1e-9
"""Objectives that differ by this share or less differ only by rounding."""


class Member(Record):
    """A score on the front, with its performance.

    Attributes
    ----------
    label : str
        Its form and size, such as "card-3".
    score : Score
        The score.
    loss : float
        The mean loss on the patients that it was fitted on, before calibration.
    aic : float or None
        Akaike's criterion; for a time to an event, on the partial likelihood.
    objectives : dict of str to float
        Further objectives that the study names, on the same patients.
    cross_validation : Performance or None
        Its out-of-fold metrics, if folds were run; in a private study, its held-out ones.
    gain : float or None
        The out-of-fold log likelihood, recalibrated, less that of using no predictor; for cards and formulas, smoothed
        along the front. In a private study, the gain that the training patients' noised sums lead one to expect.
    shrinkage : float or None
        What calibration multiplied the score's weights by, after rounding: 1 if it left them as they were.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> member = result.front["card-1"]
    >>> member.score.variables, round(member.loss, 1)
    (['worst radius'], 0.3)
    """

    label: str
    score: Score
    loss: float
    aic: float | None = None
    objectives: dict[str, float] = {}  # noqa: RUF012
    cross_validation: Performance | None = None
    gain: float | None = None
    shrinkage: float | None = None

    @property
    def costs(self) -> tuple[float, ...]:
        """Everything that the front minimises."""
        named = (-value if name in MAXIMISED else value for name, value in self.objectives.items())
        return self.loss, len(self.score.variables), self.score.size, *named


class Front(Record, ShownAsText):
    """The Pareto front: the scores worth choosing from, with an ordinary regression beside them.

    It prints as a table. Loop over it for its members, or index it by a label or a position.

    Attributes
    ----------
    members : tuple of Member
        The scores that no other of their form beats on every objective.
    recommended : str or None
        The recommended member's label; None if no score is useful.
    reason : str or None
        Why it was recommended, in the words and figures of the rule that chose it.
    comparator : Member or None
        The ordinary regression, if one was fitted for comparison.
    splines : Member or None
        The same with restricted cubic splines for the numbers, if any has enough cut points for its knots.
    private : bool or None
        True if a private study found it. Its metrics are then from held-out patients, and smoothed along the front.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> [member.label for member in result.front]
    ['card-1', 'card-2', 'card-3']
    >>> result.front[result.front.recommended].score == result.score
    True
    """

    format: Literal[1] = 1
    members: tuple[Member, ...]
    recommended: str | None = None
    reason: str | None = None
    comparator: Member | None = None
    splines: Member | None = None
    private: bool | None = None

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
        """The members and then the regressions."""
        return (*self.members, *(each for each in (self.comparator, self.splines) if each))

    def __str__(self) -> str:
        from fedscore.scores.printing.front import front_text

        return front_text(self)


def undominated(members: Sequence[Member]) -> list[Member]:
    """The Pareto-optimal members: those that none of the same form matches or beats on every objective.

    Of equals, the first is kept. Forms do not displace each other: only a card can be worked by hand, and their sizes
    are not alike.
    """
    costs = [member.costs for member in members]

    def displaces(other: int, index: int) -> bool:
        as_good = all(
            theirs <= mine + _EQUAL_WITHIN * abs(mine) for theirs, mine in zip(costs[other], costs[index], strict=True)
        )
        return as_good and members[other].score.form == members[index].score.form

    return [
        member
        for index, member in enumerate(members)
        if not any(
            displaces(other, index) and (other < index or not displaces(index, other)) for other in range(len(costs))
        )
    ]
