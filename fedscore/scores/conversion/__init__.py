"""Converting a decision tree or a rules file to a card that agrees with it in every case."""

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
    """Convert a decision tree to a points card that agrees with it in every case.

    Parameters
    ----------
    tree : str, Path or fitted scikit-learn decision tree
        A rules file, or a tree with one outcome and at most 64 leaves.
    decimals : int, optional
        If a fitted tree's inputs are recorded to so many decimals, its cut points are written to as many.

    Returns
    -------
    Score
        A card with whole points, whose bands are the tree's decisions.

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> import fedscore
    >>> X = pd.DataFrame({"age": [50, 50, 80, 80], "lactate": [1, 5, 1, 5]})
    >>> tree = DecisionTreeClassifier(random_state=0).fit(X, ["home", "home", "home", "ward"])
    >>> fedscore.convert(tree, decimals=0).tabulate(X)
       points  band  missing
    0       0  home        0
    1       1  home        0
    2       1  home        0
    3       2  ward        0
    """
    if decimals is not None and isinstance(tree, str | Path | Rules):
        raise InputError("`decimals` is for a fitted tree; rules keep the cut points that they state")
    if isinstance(tree, str | Path):
        with explained(tree):
            return card_of(Rules.model_validate({"name": Path(tree).stem} | read_toml(tree)))
    with explained("the tree"):
        return card_of(tree if isinstance(tree, Rules) else rules_of(tree, decimals))
