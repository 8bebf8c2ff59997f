"""The columns of the additive model: some shapes of each predictor, and any terms that join predictors."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from fedscore.arrays import Flags, Floats, Integers
from fedscore.study.bins import Binning
from fedscore.synthesis.features import Features, as_matrix
from fedscore.synthesis.shapes import shapes_of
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
    joint_centres: tuple[float, ...] = ()
    """What is taken off each of those columns, so that its mean is 0 as a shape's is."""

    @classmethod
    def of(cls, binning: Binning) -> Self:
        """Every shape of every predictor."""
        shapes = {name: shapes_of(binned, binning.patients) for name, binned in binning.predictors.items()}
        owners = tuple(name for name, own in shapes.items() for _ in own.variances)
        lines = tuple(line for own in shapes.values() for line in own.values)
        variances = np.array([variance for own in shapes.values() for variance in own.variances])
        groups = np.array([group for group, own in enumerate(shapes.values()) for _ in own.variances], int)
        return cls(owners, lines, (), np.eye(len(owners)), variances, groups)

    def __len__(self) -> int:
        return len(self.variances)

    @property
    def is_joint(self) -> Flags:
        """Whether each column joins predictors."""
        return np.arange(len(self)) >= len(self.shapes)

    @property
    def _centres(self) -> Floats:
        return np.append(np.zeros(len(self.shapes)), self.joint_centres)

    def taking(self, places: Integers) -> Self:
        """Some of the columns, in rising order, of a basis that has only shapes."""
        owners, shapes = tuple(self.owners[at] for at in places), tuple(self.shapes[at] for at in places)
        return type(self)(owners, shapes, (), np.eye(len(places)), self.variances[places], self.groups[places])

    def joined(
        self, operands: tuple[Term, ...], terms: tuple[Term, ...], on_terms: Floats, on_columns: Floats, means: Floats
    ) -> Self:
        """With a column for each new term: a combination of the operands and the terms, and of the present columns.

        `means` are those combinations' means.
        """
        mixing = block_diag(self.mixing, on_terms)
        mixing[len(self) :, : self.mixing.shape[1]] = on_columns @ self.mixing
        centres = (*self.joint_centres, *(means + on_columns @ self._centres).tolist())
        variances = np.append(self.variances, np.ones(len(on_terms)))
        groups = np.append(self.groups, self.groups.max() + 1 + np.arange(len(on_terms)))
        return type(self)(
            self.owners,
            self.shapes,
            self.terms + operands + terms,
            mixing,
            variances,
            groups,
            self.joint_terms + terms,
            centres,
        )

    def features(self, combinations: Floats | None = None, centre: Floats | float = 0.0) -> Features:
        """The columns, or some combinations of them, with only the shapes and terms that they use."""
        combinations = np.eye(len(self)) if combinations is None else np.atleast_2d(combinations)
        mixing = combinations @ self.mixing
        used = np.asarray(mixing.any(axis=0))
        shapes: dict[str, list[Floats]] = {}
        for place in np.flatnonzero(used[: len(self.shapes)]):
            shapes.setdefault(self.owners[place], []).append(self.shapes[place])
        if len(mixing) == 1:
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
            centre=tuple((centre + combinations @ self._centres).tolist()),
        )
