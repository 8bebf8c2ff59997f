"""A fitted scikit-learn tree as rules."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fedscore.errors import InputError
from fedscore.scores.conversion.rules import Rule, Rules, check_count
from fedscore.scores.structure.conditions import opposite, path
from fedscore.study.bins import Variable
from fedscore.study.spelling import as_text
from fedscore.terms import Term, apply, number, variable


def rules_of(estimator: Any, decimals: int | None) -> Rules:
    """A rule for each leaf. The bands are a classifier's classes, or the values that a regressor predicts."""
    tree = getattr(estimator, "tree_", None)
    if tree is None or tree.n_outputs != 1:
        raise InputError(f"{type(estimator).__name__} is not a fitted decision tree with one outcome")
    check_count(tree.n_leaves)
    names = [str(name) for name in getattr(estimator, "feature_names_in_", [f"x{i}" for i in range(tree.n_features)])]
    if hasattr(estimator, "classes_"):
        bands, decided = estimator.classes_, estimator.classes_[tree.value[:, 0].argmax(axis=1)]
    else:
        decided = tree.value[:, 0, 0]
        bands = np.unique(decided[tree.children_left < 0])

    def leaves(node: int, tests: list[Term]) -> Iterator[Rule]:
        if tree.children_left[node] < 0:
            yield Rule(when=path(tests) if tests else None, then=as_text(decided[node]))
            return
        left = _goes_left(names[tree.feature[node]], float(tree.threshold[node]), decimals)
        yield from leaves(tree.children_left[node], [*tests, left])
        yield from leaves(tree.children_right[node], [*tests, opposite(left, {})])

    predictors = dict.fromkeys(names, Variable())
    return Rules(name="tree", bands=tuple(map(as_text, bands)), predictors=predictors, rules=tuple(leaves(0, [])))


def _goes_left(name: str, threshold: float, decimals: int | None) -> Term:
    """scikit-learn rounds a value to single precision before it compares, which moves each cut point a little."""
    if not math.isfinite(threshold):
        raise InputError(f"the tree splits on whether {name!r} is missing, which a converted card cannot do")
    near = np.float32(threshold)
    last = near if float(near) <= threshold else np.nextafter(near, np.float32(-np.inf))
    cut = (float(last) + float(np.nextafter(last, np.float32(np.inf)))) / 2
    if np.float32(cut) == last:
        cut = math.nextafter(cut, math.inf)
    if decimals is not None:
        rounded = round(cut, decimals)
        cut = rounded if rounded >= cut else round(rounded + 10.0**-decimals, decimals)
    return apply("<", variable(name), number(cut))
