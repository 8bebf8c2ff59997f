"""Dealing patients to made-up sites."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from fedscore.arrays import Floats, Integers
from fedscore.data.readers.data_frames import Frame, pandas_frame
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore_simulations.experiments.design import Sites


def site_names(sites: Sites) -> list[str]:
    """Names that sort as the sites are numbered."""
    count = len(_shares(sites))
    return [f"site {number:0{len(str(count))}}" for number in range(1, count + 1)]


def deal(sites: Sites, outcome: ArrayLike, case_mix: ArrayLike | None, seed: int) -> Integers:
    """Each patient's site, from 0.

    The patients queue by a mixture of chance and the normal scores of their outcome and case mix, in which each skew
    is the correlation. The sites then take their shares of the queue, in an order that depends on the seed alone.
    """
    generator, shares, count = np.random.default_rng([seed, 0]), _shares(sites), np.size(outcome)
    order = generator.permutation(len(shares))
    chance = np.sqrt(max(0, 1 - sites.outcome_skew**2 - sites.case_mix_skew**2))
    place = chance * generator.normal(size=count) + sites.outcome_skew * _normal_scores(outcome, generator)
    if case_mix is not None:
        place += sites.case_mix_skew * _normal_scores(case_mix, generator)
    sizes = np.diff(np.round(count * np.cumsum(shares[order])).astype(int), prepend=0)
    if not sizes.all():
        raise InputError(f"sites: {count:,} patients leave the smallest of {len(shares)} sites empty")
    return np.asarray(np.repeat(order, sizes)[place.argsort().argsort()])


def split_table(table: Frame, outcome: str, *, seed: int = 0, **settings: Any) -> dict[str, pd.DataFrame]:
    """Split one table's patients over simulated sites.

    Parameters
    ----------
    table : data frame
        A row a patient.
    outcome : str
        The outcome's column.
    seed : int, default=0
        The same seed gives the same sites.
    **settings : dict
        The keys of an experiment's `[sites]`: `count` with `size_ratio`, or `sizes`; and `outcome_skew`, `case_mix` and
        `case_mix_skew`.

    Returns
    -------
    dict of str to pandas.DataFrame
        Each site's rows, by its name.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> from fedscore_simulations.experiments import split_table
    >>> tables = split_table(load_breast_cancer(as_frame=True).frame, "target", sizes=[3, 1], outcome_skew=0.4)
    >>> {site: len(table) for site, table in tables.items()}
    {'site 1': 427, 'site 2': 142}
    """
    table = pandas_frame(table, "the table")
    with explained("sites"):
        sites = Sites.model_validate(settings)
        if not sites.dealt:
            raise ValueError("give a `count` or `sizes`")
        if absent := [name for name in (outcome, sites.case_mix) if name and name not in table]:
            raise ValueError(f"the table has no column {absent[0]!r}")
    dealt = deal(sites, table[outcome], table[sites.case_mix] if sites.case_mix else None, seed)
    return {name: table[dealt == code] for code, name in enumerate(site_names(sites))}


def _shares(sites: Sites) -> Floats:
    sizes = np.array(sites.sizes, float) if sites.sizes else np.geomspace(sites.size_ratio, 1, sites.count or 1)
    return np.asarray(sizes / sizes.sum())


def _normal_scores(values: ArrayLike, generator: np.random.Generator) -> Floats:
    """Ties are broken at random, and a missing value falls anywhere."""
    codes = pd.factorize(pd.Series(np.asarray(values)), sort=True)[0]
    codes = np.where(codes < 0, generator.choice(codes[codes >= 0] if codes.max() >= 0 else codes, len(codes)), codes)
    ranks = (codes + generator.random(len(codes))).argsort().argsort()
    return np.asarray(ndtri((ranks + 0.5) / len(ranks)))
