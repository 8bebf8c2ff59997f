"""Genetic programming: one site breeds terms that would improve the shared formulas on its own patients."""

from collections.abc import Callable, Sequence
from random import Random

from fedscore.arrays import Floats
from fedscore.search.formulas.variation import Variation
from fedscore.terms import Term

GENERATIONS = 4
"""In one cycle. Terms are shallow, and the next cycle starts from the best of this one."""

_ELITES = 3
"""Terms of each size that the archive keeps as parents."""


def evolve(
    variation: Variation, seeds: Sequence[Term], fitness: Callable[[list[Term]], Floats], count: int, random: Random
) -> list[Term]:
    """Breed about `count` terms from the seeds, and return them with the fittest first."""
    judged: dict[Term, float] = {}
    parents = list(seeds)
    for _ in range(GENERATIONS):
        children = variation.offspring(parents, parents, count // GENERATIONS, {*seeds, *judged}, random)
        if not children:
            break
        judged.update(zip(children, fitness(children).tolist(), strict=True))
        archive: dict[int, list[Term]] = {}
        for term in sorted(judged, key=judged.__getitem__, reverse=True):
            archive.setdefault(term.size, []).append(term)
        parents = [*seeds, *(term for terms in archive.values() for term in terms[:_ELITES])]
    return sorted(judged, key=judged.__getitem__, reverse=True)
