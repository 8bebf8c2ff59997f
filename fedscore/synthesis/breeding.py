"""Genetic programming in a private study: terms that join predictors are bred in public, and scored on the patients.

The coordinator breeds from the strongest predictors, and the offspring join the model's next gradient. A large site
also breeds offspring of its own, and picks one by the exponential mechanism.
"""

from collections.abc import Sequence
from functools import lru_cache
from random import Random

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.bounded import Choice, ChoiceQuery, Known
from fedscore.federation.privacy.contributions import Largest, row_product
from fedscore.federation.query import Demands
from fedscore.fitting.design import designs_of
from fedscore.search.cards.interactions import interactions
from fedscore.search.constraints import COUNT, constraints_of
from fedscore.search.formulas.starting import formula_start
from fedscore.search.formulas.variation import variation_of
from fedscore.search.formulas.vocabulary import vocabulary_of
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.population import Population
from fedscore.synthesis.posterior import Posterior
from fedscore.synthesis.queries import AtAdditiveModel
from fedscore.terms import Program, Term, TermField

_PARENTS = 7
"""The strongest predictors. Their 21 pairs are about as many columns as one gradient can afford."""
_BRED, _BRED_AT_A_SITE, _KEPT = 400, 300, 24
"""Offspring. Most join the same predictors in like ways, and only a few are kept."""
_LEAST_NEW = 0.5
"""The share of an offspring's joint part that those kept before it must leave unexplained."""
_LEAST_JOINT = 2e-3
"""The share of an offspring's variance that no sum of single predictors' effects must be able to give."""
_PROMISING = 2.5
"""Standard errors from which a joint term is a parent in the next generation."""
_TYPICAL_SIZE = 1.5
"""In a site's choice, a joint part counts as at most so many standard deviations."""


class ChooseOffspring(AtAdditiveModel[Choice], ChoiceQuery):
    """Not masked: one term, which the site picks with noise from offspring that it breeds without its patients."""

    name = "choose offspring"

    parents: tuple[TermField, ...] = Field(max_length=100)
    seed: int

    def options(self, known: Known) -> Sequence[str]:
        return 2 * _own_offspring(known.context, self.parents, f"{self.seed} {known.site}")[0]

    def contributions(self, rows: Cohort, known: Known) -> Largest:
        _, program, mixing, centre = _own_offspring(known.context, self.parents, f"{self.seed} {known.site}")
        joint = row_product(mixing, program.run(rows.columns, np.arange(len(rows)))) - centre[:, None]
        residuals = known.context.outcome.rows.residuals(rows, self.eta(rows, known), self.nuisance)
        merits = (joint / _TYPICAL_SIZE).clip(-1, 1) * residuals / self.nuisance.limit
        return Largest(np.vstack([merits, -merits]))

    def demands(self) -> Demands:
        return Demands(self.model.all_terms + self.parents, scores=1)


@lru_cache(maxsize=4)
def _own_offspring(
    context: StudyContext, parents: tuple[Term, ...], seed: str
) -> tuple[tuple[Term, ...], Program, Floats, Floats]:
    """A site's offspring, and what turns them and their operands into their standardised joint parts."""
    plain = vocabulary_of(context).plain
    offspring = _offspring(context, [*parents, *plain], plain, _BRED_AT_A_SITE, Random(seed))
    terms = tuple(dict.fromkeys([*offspring, *(arg for term in offspring for arg in term.args)]))
    program, synthetic = Program.of(terms, context.binning.variables), designs_of(context).synthetic
    values = program.run(synthetic, np.arange(len(next(iter(synthetic.values())))))
    means, mixing = values.mean(axis=1), np.eye(len(offspring), len(terms))
    values -= means[:, None]
    for line, term in enumerate(offspring):
        operands = [terms.index(arg) for arg in term.args]
        mixing[line, operands] -= np.linalg.lstsq(values[operands].T, values[line])[0]
    mixing /= np.maximum((mixing @ values).std(axis=1), 1e-3 * values[: len(offspring)].std(axis=1) + 1e-300)[:, None]
    return offspring, program, mixing, mixing @ means


def parents_of(population: Population, posterior: Posterior) -> tuple[Term, ...]:
    """For each of the strongest predictors, the plain term that follows its effect best; and promising joint terms."""
    basis, weights = population.basis, posterior.weights
    owners = np.array(basis.owners)
    effects = {name: np.flatnonzero(owners == name) for name in dict.fromkeys(basis.owners)}
    strongest = sorted(effects, key=lambda name: -np.sum(weights[effects[name]] ** 2))[:_PARENTS]
    parents = []
    for name in strongest:
        if plain := [term for term in vocabulary_of(population.context).plain if term.name == name]:
            values = _standard(_values(population, plain))
            parents.append(
                plain[np.argmax(np.abs(values @ (weights[effects[name]] @ population.values[effects[name]])))]
            )
    promising = np.abs(weights) > _PROMISING * np.sqrt(posterior.covariance.diagonal())
    return (*parents, *(term for term, kept in zip(basis.joint_terms, promising[basis.is_joint], strict=True) if kept))


def with_offspring(population: Population, posterior: Posterior, proposed: Sequence[Term], random: Random) -> Basis:
    """The basis with the joint parts of the study's starting terms, the sites' choices, and new offspring."""
    context, basis = population.context, population.basis
    parents = parents_of(population, posterior)
    candidates = list(interactions(context, parents)) if "card" in context.study.search.forms else []
    if "formula" in context.study.search.forms:
        wanted = variation_of(context).sensible([*formula_start(context), *proposed])
        candidates = [*wanted, *_offspring(context, parents, parents, _BRED, random), *candidates]
    candidates = [term for term in dict.fromkeys(candidates) if len(term.variables) > 1 and term not in basis.terms]
    if not candidates:
        return basis
    operands = tuple(dict.fromkeys(arg for term in candidates for arg in term.args if len(arg.variables) == 1))
    known = np.vstack([population.values, _values(population, operands)])
    known_means, known_spreads = known.mean(axis=1), _spreads(known)
    known, values = _standard(known), _values(population, candidates)
    on_known = np.linalg.solve(
        known @ known.T + 1e-6 * known.shape[1] * np.eye(len(known)), known @ _standard(values).T
    ).T
    joint = _standard(values) - on_known @ known
    kept = _distinct(joint)
    if not kept:
        return basis
    scales = 1 / joint[kept].std(axis=1)[:, None]
    on_known = -on_known[kept] / known_spreads * scales
    on_terms = np.hstack([on_known[:, len(basis) :], np.diag(1 / _spreads(values)[kept]) * scales])
    means = on_known @ known_means + on_terms[:, len(operands) :] @ values[kept].mean(axis=1)
    terms = tuple(candidates[place] for place in kept)
    return basis.joined(operands, terms, on_terms, on_known[:, : len(basis)], means)


def _offspring(
    context: StudyContext, parents: Sequence[Term], mates: Sequence[Term], count: int, random: Random
) -> tuple[Term, ...]:
    """Those that join predictors other than by adding them, and are moderate in every corner; the shortest first."""
    born = variation_of(context).offspring(parents, mates, count, set(parents), random)
    joining = tuple(
        term
        for term in born
        if len(term.variables) > 1 and term.op not in ("+", "-") and constraints_of(context).kind(term) != COUNT
    )
    moderate = designs_of(context).make(joining).moderate if joining else ()
    return tuple(
        sorted((term for term, kept in zip(joining, moderate, strict=True) if kept), key=lambda term: term.size)
    )


def _distinct(joint: Floats) -> list[int]:
    """The first few joint parts that are not mere rounding, and that add to those before them."""
    left = joint @ joint.T / joint.shape[1]
    own, kept = left.diagonal().copy(), list[int]()
    for place in range(len(left)):
        if len(kept) < _KEPT and left[place, place] > max(_LEAST_NEW * own[place], _LEAST_JOINT):
            kept.append(place)
            left -= np.outer(left[place], left[place] / left[place, place])
    return kept


def _values(population: Population, terms: Sequence[Term]) -> Floats:
    return Program.of(terms, population.context.binning.variables).run(population.columns, np.arange(population.size))


def _spreads(values: Floats) -> Floats:
    return np.asarray(np.where((spreads := values.std(axis=1)) > 0, spreads, 1))


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean(axis=1, keepdims=True)) / _spreads(values)[:, None])
