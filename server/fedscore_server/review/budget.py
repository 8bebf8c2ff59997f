"""What a private study has left for its review, counted in edits."""

import math
from dataclasses import dataclass

from fedscore.errors import InputError
from fedscore.federation.privacy.accounting import study_rho
from fedscore.scores.printing.text import counted
from fedscore.study.study import Study

EDITS = 10
"""The share that a study keeps pays for so many edits. With more, the noise would swamp each one's figures."""
EDIT, TREE, SEARCH = 1, 2, 4
"""What each kind of work costs, in edits."""
_ROUNDING = 1e-5
"""Of an edit: so much may be lacking from the last one."""


def kept_for_review(study: Study) -> float:
    """The ρ that a study keeps for its review."""
    return study_rho(study) * study.privacy.edits if study.privacy else 0.0


@dataclass(frozen=True)
class ReviewBudget:
    """The ρ that was kept for the review, and that which is left."""

    kept: float
    left: float
    simulated: bool

    @property
    def edits(self) -> int:
        """How many more there is room for."""
        return max(math.floor(EDITS * self.left / self.kept + _ROUNDING), 0) if self.kept else 0

    def rho(self, cost: int) -> float:
        """What work of this cost may spend, or an error if there is no room for it."""
        if self.lacks(cost):
            raise InputError(self.lacks(cost))
        return min(cost * self.kept / EDITS, self.left)

    def lacks(self, cost: int) -> str:
        """Why work of this cost cannot be done, and the way forward; empty if it can be."""
        if cost <= self.edits:
            return ""
        short = f"This takes as much of the privacy budget as {cost} edits, and there is {self}."
        spent = "The privacy budget for this review is spent." if self.kept else "This study kept no budget for edits."
        afresh = (
            "simulate the study again into a new folder"
            if self.simulated
            else "ask the coordinator to propose the study again (`fedscore server propose --again`), which each "
            "hospital must approve"
        )
        return (
            f"{short if self.edits else spent} Every score can still be compared, banded, chosen and exported. To go "
            f"on, {afresh}. Put what you have learnt in its study file; a larger `edits` under [privacy] there makes "
            "each edit more exact."
        )

    def __str__(self) -> str:
        return f"room for {counted(self.edits, 'more edit')}" if self.edits else "no room for more edits"
