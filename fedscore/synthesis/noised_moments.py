"""The moments for a private score's imputation: the synthetic patients', corrected by one noised total of products."""

from collections.abc import Iterable

import numpy as np

from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.contributions import lengths, products_of
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.design import designs_of, imputable_parts
from fedscore.imputation.moments import Layout, Moments, moments_of
from fedscore.synthesis.features import Features, as_matrix
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.queries import NoisedProducts
from fedscore.terms import Imputation, Term
from fedscore.terms.imputation import ImputedTerm

_SYNTHETIC_ERROR = 0.05
"""How far the synthetic patients put most correlations out. A total with more noise than that is not asked for."""

_UNCLIPPED = 0.99
"""The share of the patients who fit within the bound."""


def noised_moments(synthetic: SyntheticPatients, terms: Iterable[Term], allowance: Allowance) -> Procedure[Moments]:
    """One round, or none if the noise would swamp it. The moments count as many patients as their error is worth."""
    context, patients, parts = synthetic.context, synthetic.real.binning.patients, imputable_parts(terms)
    design, marks = designs_of(context).of(parts), Layout.of(context.binning, parts).as_terms()
    spreads = np.append(
        np.where(design.is_test, np.sqrt(np.abs(design.expected * (1 - design.expected))), 1), [1] * len(marks)
    )
    # Each term is taken about its mean, which is also what it counts as where it is missing.
    imputation = Imputation(
        terms={part: ImputedTerm(mean=mean) for part, mean in zip(parts, design.expected, strict=True)}
    )
    scales = spreads.clip(0.2) * np.append(design.scale, [1] * len(marks))
    centres = np.append(design.expected, [0] * len(marks)) / scales

    def features(bound: float) -> Features:
        mixing, centre = as_matrix(np.diag(1 / scales / bound), rounded=0), tuple((centres / bound).tolist())
        return Features(terms=(*parts, *marks), imputation=imputation, mixing=mixing, centre=centre)

    values = features(1).values(context.binning, synthetic.cohort.columns, synthetic.size)
    products, bound = values @ values.T / synthetic.size, float(np.quantile(lengths(values), _UNCLIPPED))
    error, noise = _SYNTHETIC_ERROR**2, allowance.variance / 2 * (bound**2 / patients) ** 2
    if noise < error:
        total = (yield from ask(NoisedProducts(rho=allowance.rho, features=features(bound)))).total
        clipped = values / np.maximum(lengths(values) / bound, 1)
        found = products_of(total) * bound**2 / patients - clipped @ clipped.T / synthetic.size
        # The synthetic patients miss a few correlations by far more than the rest, which the total itself shows.
        missed = np.maximum(error, found**2 - noise)
        products, error = products + found * missed / (missed + noise), error * noise / (error + noise)
    products *= np.outer(scales, scales) / (1 / patients + error)
    return moments_of(context, parts, True, products[None], design.expected, np.ones(len(parts)))
