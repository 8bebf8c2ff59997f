"""The likelihood of a site's patients at a model, for the queries that fit and search."""

from fedscore.arrays import Flags, Floats
from fedscore.federation.context import derived
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms
from fedscore.study.search import Baseline
from fedscore.terms import Imputation, Term


def site_likelihood(
    site: Site, subsets: tuple[Subset, ...], baseline: Baseline | None = None, population: bool = False
) -> Likelihood:
    """The likelihood of the rows of these subsets, on the study's baseline unless another is named.

    It is the search's, unless the one that is weighted to the `population` is asked for.
    """
    outcome = site.context.outcome
    key = subsets, baseline or site.study.search.baseline, population and outcome.is_weighted
    known = _likelihoods(site)
    if key not in known:
        rows = site.rows(*subsets)
        likelihood = outcome.likelihood if population else outcome.search_likelihood
        known[key] = likelihood(site.cohort, rows, key[1]) if len(rows) else _no_patients
    return known[key]


def stratum_likelihoods(
    site: Site, subset: Subset, lacking: tuple[str, ...], population: bool
) -> list[tuple[slice | Flags, Likelihood]]:
    """The places among a subset's rows, and the likelihood, of those who lack any of some predictors and of the rest.

    A stratum with no rows is left out.
    """
    rows, outcome = site.rows(subset), site.context.outcome
    if not lacking:
        return [(slice(None), site_likelihood(site, (subset,), population=population))] * bool(len(rows))
    likelihood, lacks = outcome.likelihood if population else outcome.search_likelihood, site.cohort.lacks_any(lacking)
    return [(own, likelihood(site.cohort, rows[own], "site")) for own in (lacks[rows], ~lacks[rows]) if own.any()]


def term_values(
    site: Site, terms: tuple[Term, ...], subset: Subset, held: bool = True, imputation: Imputation | None = None
) -> Floats:
    """The terms as standardised columns, a line a term."""
    return designs_of(site.context).imputed(terms, imputation, held).values(site.cohort.columns, site.rows(subset))


def likelihood_at(site: Site, subset: Subset, model: Model, terms: tuple[Term, ...]) -> tuple[LikelihoodTerms, Floats]:
    """The likelihood at a model, and the columns of some terms, which include the model's."""
    values = term_values(site, terms, subset, imputation=model.imputation)
    return site_likelihood(site, (subset,))(model.weights_on(terms) @ values, model.nuisance), values


@derived
def _likelihoods(site: Site) -> dict[tuple[tuple[Subset, ...], Baseline, bool], Likelihood]:
    return {}


def _no_patients(eta: Floats, nuisance: Floats) -> LikelihoodTerms:
    """The likelihood of no rows, whatever the outcome."""
    return LikelihoodTerms(0.0, eta, eta, 0.0)
