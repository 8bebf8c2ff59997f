"""Decision trees as cards that agree with them in every case."""

from pathlib import Path
from typing import Any

from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.scores.conversion.card import card_of
from fedscore.scores.conversion.fitted import rules_of
from fedscore.scores.conversion.rules import Rules
from fedscore.scores.score import Score
from fedscore.study.study import read_toml

__all__ = ["Rules", "convert"]


def convert(tree: "str | Path | Rules | Any", *, decimals: int | None = None) -> Score:
    """A card with whole points, whose bands are what a rules file or a fitted scikit-learn tree decides.

    If a fitted tree's inputs are recorded to so many `decimals`, its cut points are written to as many.
    """
    if decimals is not None and isinstance(tree, str | Path | Rules):
        raise InputError("`decimals` is for a fitted tree; rules keep the cut points that they state")
    if isinstance(tree, str | Path):
        with explained(tree):
            return card_of(Rules.model_validate({"name": Path(tree).stem} | read_toml(tree)))
    with explained("the tree"):
        return card_of(tree if isinstance(tree, Rules) else rules_of(tree, decimals))
