"""Bounded queries: those that a private study may ask, since one patient moves their totals by a known amount."""

import math
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Literal, NamedTuple, TypeAlias, final

import numpy as np
from pydantic import Field

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.contributions import SCALE, Contributions, Largest
from fedscore.federation.privacy.noise import Source, discrete_gaussian, exponential_choice, uniform
from fedscore.federation.query import Query, Total
from fedscore.federation.site import Site
from fedscore.study.bins import Binning
from fedscore.study.study import Study

Part: TypeAlias = Literal["all", "training", "held-out"]
"""The patients whom a query is about. Each is either in training or held out, and each part has the whole budget."""
HELD_OUT_ONE_IN = 5
"""A patient's chance of being held out for validation."""
LEAST_RHO = 1e-12
"""The noise for a smaller charge would not fit in a message."""
_BLOCK_ROWS = 8192
"""Rows are worked on so many at a time, so that the memory that a question needs does not rest on the patients."""


class Sums(NamedTuple):
    """A total in units of its bound: one patient moves it by an L2 length of at most 1."""

    total: Floats


class Choice(NamedTuple):
    """Each site's choice, as text."""

    chosen: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Known:
    """All that a row's contribution may rest on beside the row itself: what is public, or already noised."""

    site: str
    study: Study
    kept: Mapping[str, float]
    """What earlier `KeptQuery`s of this study left at this site."""
    agreed: StudyContext | None

    @property
    def context(self) -> StudyContext:
        """The study on the question's binning."""
        if self.agreed is None:
            raise RefusalError("no binning has been agreed")
        return self.agreed


class Noise(NamedTuple):
    """Where a site's noise comes from, and how many sites' shares make up the whole of it."""

    source: Source
    sharers: int
    """The participants, less those that may collude."""


class BoundedQuery(Query[Total]):
    """A query that says only what each row contributes. Clipping, summing and noise are not left to it."""

    rho: float = Field(ge=0, le=1e4)
    """Its charge. It is 0 in an exact study, and only there."""
    part: Part = "all"

    @abstractmethod
    def contributions(self, rows: Cohort, known: Known) -> Contributions:
        """Each row's contribution, which must rest on no other row. There may be no rows."""

    @abstractmethod
    def noised(self, site: Site, noise: Noise) -> Total:
        """The answer as it may leave the site."""

    @final
    def answer(self, site: Site) -> Total:
        raise RefusalError("a bounded query is answered only with its noise")

    @final
    def bounded_total(self, site: Site) -> Floats:
        """The site's total before noise, in whole units of 1 / `SCALE`.

        A fault of the question shows on no rows, and is raised. Any other lies in some rows, which then add nothing.
        """
        known, shares = _known(site), site.shares

        def summed(rows: Integers, cache: dict[object, Any] | None = None) -> Floats:
            try:
                with np.errstate(all="ignore"):
                    given = self.contributions(site.cohort.take(rows, cache), known)
                    if isinstance(given, Largest) != isinstance(self, ChoiceQuery):
                        raise TypeError("entries are clipped one by one for a choice, and only for a choice")
                    return given.total(shares[rows])
            except Exception:
                if not len(rows):
                    raise
                return sum(map(summed, np.array_split(rows, 2)), nothing) if len(rows) > 1 else nothing

        blocks = _blocks(site, self.part)
        nothing = summed(np.zeros(0, np.intp))
        return sum(starmap(summed, blocks), nothing)

    def _with_noise(self, total: Floats, source: Source, sharers: int) -> Floats:
        if self.rho:
            total = total + discrete_gaussian(source, noise_share(self.rho, sharers), len(total))
        return total / SCALE


class SummedQuery(BoundedQuery[Sums]):
    """Its total goes to the coordinator. Each site adds a share of the noise, under its masks."""

    Answer = Sums

    @final
    def noised(self, site: Site, noise: Noise) -> Sums:
        return Sums(self._with_noise(self.bounded_total(site), *noise))


class KeptQuery(BoundedQuery[Sums]):
    """Its total stays at the site, noised in full, so that later contributions may rest on it. Nothing is sent."""

    Answer = Sums

    @abstractmethod
    def keep(self, total: Floats, known: Known) -> dict[str, float]:
        """What the site keeps of its noised total."""

    @final
    def noised(self, site: Site, noise: Noise) -> Sums:
        with np.errstate(all="ignore"):
            kept = self.keep(self._with_noise(self.bounded_total(site), noise.source, 1), _known(site))
        site.kept.update({name: float(value) if math.isfinite(value) else 0.0 for name, value in kept.items()})
        return Sums(np.zeros(0))


class ChoiceQuery(BoundedQuery[Choice]):
    """Each site picks one of some public options by the exponential mechanism (McSherry and Talwar, FOCS 2007).

    An option's merit is its entry in the total. A patient moves the gap between two merits by at most 2, so at the
    temperature T a choice costs (2 / T)² / 8 (Cesar and Rogers, ALT 2021).
    """

    Answer = Choice

    @abstractmethod
    def options(self, known: Known) -> Sequence[str]:
        """The text that is sent for each entry of the total."""

    @final
    def noised(self, site: Site, noise: Noise) -> Choice:
        options, merits = self.options(_known(site)), self.bounded_total(site).astype(np.int64)
        if not options:
            return Choice(())
        place = exponential_choice(noise.source, merits, noise_share(self.rho, 1)) if self.rho else merits.argmax()
        return Choice((str(options[int(place)]),))


def noise_share(rho: float, sharers: int) -> int:
    """The σ, in whole units, of which so many sites' shares together are enough for a charge."""
    return math.floor(SCALE / math.sqrt(2 * max(rho, LEAST_RHO) * sharers)) + 1


def noised_answers(site: Site, queries: Sequence[Query[Any]], binning: Binning | None, noise: Noise) -> list[Any]:
    """A site's share of one round, with noise on each bounded query. A query may use what an earlier one kept."""
    with site.on(binning):
        return [each.noised(site, noise) if isinstance(each, BoundedQuery) else each.answer(site) for each in queries]


def draw_held_out(cohort: Cohort, source: Source) -> Flags:
    """Whether each row is held out. Each patient is drawn by themselves, with all their rows."""
    return np.asarray(uniform(source, HELD_OUT_ONE_IN, len(cohort))[cohort.patient_numbers] == 0)


def _blocks(site: Site, part: Part) -> list[tuple[Integers, dict[object, Any]]]:
    """A part's rows, a block at a time, each with a cache that lasts as long as the binning."""
    if (key := (_blocks, part)) not in site.cache:
        rows = _rows(site, part)
        site.cache[key] = [(rows[start : start + _BLOCK_ROWS], {}) for start in range(0, len(rows), _BLOCK_ROWS)]
    return list(site.cache[key])


def _rows(site: Site, part: Part) -> Integers:
    if part == "all":
        return np.arange(len(site.cohort))
    if site.held_out is None:
        raise RefusalError("it has held no patients out for this study")
    return np.flatnonzero(site.held_out == (part == "held-out"))


def _known(site: Site) -> Known:
    return Known(site.name, site.study, dict(site.kept), site.context if site.binning else None)
