"""How the predictors depend on each other, and drawing synthetic patients' predictors from that.

Each predictor follows a multinomial logistic regression on some shapes of those before it. It is fitted so that the
shapes have their noised correlations, which gives the distribution of greatest entropy that does.
"""

import math
from collections.abc import Mapping

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from fedscore.arrays import Floats, Integers
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.contributions import lengths, products_of
from fedscore.federation.rounds import Procedure, ask
from fedscore.records import Record
from fedscore.study.bins import Binning
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.features import Matrix, as_matrix
from fedscore.synthesis.queries import NoisedProducts
from fedscore.synthesis.shapes import marginal

_FEWEST_SHAPES, _MOST_SHAPES = 6, 80
_WANTED_ERROR = 0.06
"""As many shapes are correlated as leave each correlation with this much noise."""
_UNCLIPPED = (0.85, 0.995)
"""The share of independent patients who would fit within the bound: with no room to spare, and with five times."""
_USUAL_WEIGHT, _LARGE_WEIGHT = 0.12, 2.0
"""The regressions' weights have a heavy-tailed prior between these scales, and a normal one beyond."""
_LEAST_ERROR = 0.01
"""Of a correlation, however little noise it has. It keeps the weights finite where one predictor determines another."""
_LONGEST_SINGLE_STEP = 8.0
"""In log odds, for any one patient and cell."""
_FITTED_ROWS, _STEPS, _LEVEL_STEPS, _LONGEST_STEP = 6000, 20, 3, 0.7
"""Newton's method for each regression: on so many synthetic patients, with steps of this length in log odds at most."""


class Conditional(Record):
    """One predictor's distribution, given the `shapes` of the predictors before it."""

    shapes: Matrix
    levels: tuple[float, ...]
    """Each cell's log odds for an average patient."""
    weights: Matrix
    """A line for each of its shapes, with an entry for each earlier one."""


Dependence = dict[str, Conditional]
"""In the order in which the predictors are drawn. Those that it lacks are independent of all others."""


def measure_dependence(
    context: StudyContext, basis: Basis, importance: Floats, allowance: Allowance
) -> Procedure[Dependence]:
    """One round: the correlations of the most important shapes, and the more exactly the more important."""
    binning = context.binning
    affordable = _WANTED_ERROR * binning.patients / allowance.sd
    count = int(np.clip(affordable, _FEWEST_SHAPES, min(_MOST_SHAPES, len(basis))))
    spare = affordable / count
    chosen = np.argsort(-importance, kind="stable")[:count]
    if len({basis.owners[place] for place in chosen}) < 2:
        return {}
    scales = importance[chosen] ** 0.25
    independent = draw_predictors(binning, {}, _FITTED_ROWS, np.random.default_rng(0))
    values = basis.features(np.eye(len(basis))[chosen]).values(binning, independent, _FITTED_ROWS)
    scales /= np.quantile(lengths(values * scales[:, None]), np.interp(spare, (1, 5), _UNCLIPPED))
    values *= scales[:, None]
    spreads = np.sqrt(np.mean(values**2 / np.maximum(lengths(values), 1) ** 2, axis=1) * binning.patients)
    # A shape that rests on a rare cell may hardly vary among so few synthetic patients.
    spreads = np.maximum(spreads, scales * math.sqrt(binning.patients) / 10)
    features = basis.features(np.eye(len(basis))[chosen] * scales[:, None])
    products = products_of((yield from ask(NoisedProducts(rho=allowance.rho, features=features))).total)
    spreads *= math.sqrt(np.clip(products.trace() / (spreads @ spreads), 0.7, 1))
    units = np.outer(spreads, spreads)
    errors = np.maximum(allowance.variance / 2 / units**2, _LEAST_ERROR**2)
    owned: dict[str, list[int]] = {}
    for line, place in enumerate(chosen):
        owned.setdefault(basis.owners[place], []).append(line)
    shapes = {name: np.array([basis.shapes[chosen[line]] for line in own]) for name, own in owned.items()}
    order = np.concatenate(list(owned.values()))
    return _fitted(binning, shapes, (products / units)[np.ix_(order, order)], errors[np.ix_(order, order)])


def draw_predictors(
    binning: Binning, dependence: Dependence, count: int, random: np.random.Generator
) -> dict[str, Floats]:
    """So many synthetic patients' predictors, as a cohort holds them."""
    columns, earlier = {}, np.zeros((0, count))
    for name in dict.fromkeys([*dependence, *binning.predictors]):
        values, shares = marginal(binning.predictors[name], binning.patients)
        ranks = _even_uniforms(count, random)
        if own := dependence.get(name):
            shapes = np.array(own.shapes)
            weights = np.array(own.weights).reshape(len(shapes), len(earlier))
            cells = _drawn(_chances(np.array(own.levels), shapes, weights, earlier), ranks)
            earlier = np.vstack([earlier, shapes[:, cells]])
            ranks = (shares.cumsum() - shares)[cells] + shares[cells] * random.random(count)
        columns[name] = values[(ranks * len(values)).astype(int).clip(0, len(values) - 1)]
    return columns


def _fitted(binning: Binning, shapes: Mapping[str, Floats], correlations: Floats, errors: Floats) -> Dependence:
    random, earlier, fitted = np.random.default_rng(0), np.zeros((0, _FITTED_ROWS)), {}
    for name, own in shapes.items():
        shares = marginal(binning.predictors[name], binning.patients)[1]
        block = slice(len(earlier), len(earlier) + len(own)), slice(len(earlier))
        levels, weights = _regression(shares, own, earlier, correlations[block], errors[block])
        cells = _drawn(_chances(levels, own, weights, earlier), _even_uniforms(_FITTED_ROWS, random))
        earlier = np.vstack([earlier, own[:, cells]])
        fitted[name] = Conditional(shapes=as_matrix(own), levels=as_matrix(levels)[0], weights=as_matrix(weights))
    return fitted


def _regression(
    shares: Floats, shapes: Floats, earlier: Floats, wanted: Floats, errors: Floats
) -> tuple[Floats, Floats]:
    """The levels and weights that give a predictor its shares, and its shapes their correlations with earlier ones."""
    count, shares = earlier.shape[1], np.maximum(shares, 1e-30)
    levels, weights = np.log(shares), np.zeros_like(wanted)
    centred = earlier - earlier.mean(axis=1, keepdims=True)
    covariance, move, last_pull, pace = centred @ centred.T / count, weights, weights, 1.0
    for step in range(_STEPS * bool(len(earlier))):
        chances = _chances(levels, shapes, weights, earlier)
        for _ in range(_LEVEL_STEPS):
            ratios = shares / np.maximum(chances.mean(axis=1), 1e-35)
            levels, chances = levels + np.log(ratios), chances * ratios[:, None].astype(chances.dtype)
            chances /= chances.sum(axis=0)
        means = shapes @ chances
        within = (shapes * chances.mean(axis=1)) @ shapes.T - means @ means.T / count
        ridge = errors / (_USUAL_WEIGHT**2 + np.minimum(weights**2, _LARGE_WEIGHT**2) / 2)
        pull = wanted - means @ centred.T / count - ridge * weights
        if step == _STEPS - 1 or np.all(np.abs(pull) < np.maximum(np.sqrt(errors) / 3, _LEAST_ERROR)):
            break
        # The Hessian is only approximate where one predictor nearly determines another. So after a step that
        # overshoots, the next is shorter.
        pace = pace / 2 if np.sum(pull * move) < -np.sum(last_pull * move) / 2 else min(1.25 * pace, 1)
        move = _newton_step(within, covariance, ridge, pull)
        change = shapes.T @ (move @ centred)
        usual = math.sqrt(shares @ np.mean(change**2, axis=1))
        move *= pace / max(
            1, usual / _LONGEST_STEP, np.abs(change[shares > 1e-9]).max() / _LONGEST_SINGLE_STEP, np.abs(move).max()
        )
        weights, last_pull = weights + move, pull
    return levels, weights


def _newton_step(within: Floats, covariance: Floats, ridge: Floats, pull: Floats) -> Floats:
    """The Hessian is the Kronecker product of two covariances. Rounding may have left the first just indefinite."""
    values, vectors = np.linalg.eigh(within)
    hessian = np.kron((vectors * values.clip(0)) @ vectors.T, covariance)
    hessian[np.diag_indices_from(hessian)] += ridge.ravel()
    factor = cho_factor(hessian.T, lower=True, overwrite_a=True, check_finite=False)
    return np.asarray(cho_solve(factor, pull.ravel(), check_finite=False)).reshape(pull.shape)


def _chances(levels: Floats, shapes: Floats, weights: Floats, earlier: Floats) -> Floats:
    """A line for each cell, and a column for each patient."""
    odds = (shapes.T @ (weights @ earlier) + levels[:, None]).astype(np.float32)
    odds = np.exp(np.maximum(odds - odds.max(axis=0), -60))
    return np.asarray(odds / odds.sum(axis=0))


def _drawn(chances: Floats, uniforms: Floats) -> Integers:
    reached = chances.cumsum(axis=0)
    return np.asarray(np.sum(reached[:-1] < uniforms * reached[-1], axis=0))


def _even_uniforms(count: int, random: np.random.Generator) -> Floats:
    return (random.permutation(count) + 0.5) / count
