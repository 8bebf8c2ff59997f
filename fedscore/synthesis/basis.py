"""The columns of the additive model: some shapes of each predictor, and any terms that join predictors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from fedscore.arrays import Flags, Floats, Integers
from fedscore.synthesis.features import Features, as_matrix
from fedscore.synthesis.shapes import Shapes
from fedscore.terms import Term


@dataclass(frozen=True, eq=False)
class Basis:
    """The columns are `mixing` times the shapes and then the terms. The first are the shapes themselves."""

    owners: tuple[str, ...]
    """The predictor that each shape is of."""
    shapes: tuple[Floats, ...]
    terms: tuple[Term, ...]
    mixing: Floats
    variances: Floats
    """Each column's share of its group's prior variance."""
    groups: Integers
    """The columns of one predictor share a group, and each column that joins predictors has its own."""
    joint_terms: tuple[Term, ...] = ()
    """The term that each column after the shapes is the joint part of."""

    @classmethod
    def of(cls, shapes: Mapping[str, Shapes]) -> Self:
        """Every shape of these predictors."""
        owners = tuple(name for name, own in shapes.items() for _ in own.variances)
        lines = tuple(line for own in shapes.values() for line in own.values)
        variances = np.array([variance for own in shapes.values() for variance in own.variances])
        groups = np.repeat(np.arange(len(shapes)), [len(own.variances) for own in shapes.values()])
        return cls(owners, lines, (), np.eye(len(owners)), variances, groups)

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def is_joint(self) -> Flags:
        """Whether each column joins predictors."""
        return np.arange(len(self)) >= len(self.shapes)

    def taking(self, places: Integers) -> Self:
        """Some of the columns, in rising order, of a basis that has only shapes."""
        owners, shapes = tuple(self.owners[at] for at in places), tuple(self.shapes[at] for at in places)
        return type(self)(owners, shapes, (), np.eye(len(places)), self.variances[places], self.groups[places])

    def joined(self, operands: tuple[Term, ...], terms: tuple[Term, ...], on_terms: Floats, on_columns: Floats) -> Self:
        """With a column for each new term: a combination of the operands and the terms, and of the present columns."""
        mixing = block_diag(self.mixing, on_terms)
        mixing[len(self) :, : self.mixing.shape[1]] = on_columns @ self.mixing
        variances = np.append(self.variances, np.ones(len(on_terms)))
        groups = np.append(self.groups, self.groups.max() + 1 + np.arange(len(on_terms)))
        return type(self)(
            self.owners, self.shapes, self.terms + operands + terms, mixing, variances, groups, self.joint_terms + terms
        )

    def features(self, combinations: Floats | None = None, centre: Floats | float = 0.0) -> Features:
        """The columns, or some combinations of them, with only the shapes and terms that they use."""
        mixing = self.mixing if combinations is None else np.atleast_2d(combinations) @ self.mixing
        used = np.asarray(mixing.any(axis=0))
        shapes: dict[str, list[Floats]] = {}
        for place in np.flatnonzero(used[: len(self.shapes)]):
            shapes.setdefault(self.owners[place], []).append(self.shapes[place])
        if combinations is not None and len(mixing) == 1:
            # One feature needs only one shape for each predictor.
            weights = iter(mixing[0, used])
            shapes = {name: [np.sum([next(weights) * line for line in own], axis=0)] for name, own in shapes.items()}
            mixing = np.concatenate([np.ones(len(shapes)), list(weights)])[None]
        else:
            mixing = mixing[:, used]
        terms = tuple(term for term, kept in zip(self.terms, used[len(self.shapes) :], strict=True) if kept)
        return Features(
            shapes={name: as_matrix(np.array(own)) for name, own in shapes.items()},
            terms=terms,
            mixing=as_matrix(mixing, rounded=sum(map(len, shapes.values()))),
            centre=tuple(np.atleast_1d(centre).tolist()),
        )
