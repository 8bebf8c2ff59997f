"""Measuring one score under a privacy guarantee: its discrimination, its calibration and its subgroups."""

from dataclasses import dataclass, replace

from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import Part
from fedscore.federation.rounds import Procedure, both, together
from fedscore.scores.performance import TRANSFORMED, Performance
from fedscore.scores.score import Score
from fedscore.validation.evidence import Fields
from fedscore.validation.findings import Stratum
from fedscore.validation.private.bands import Banded, Marks, banded
from fedscore.validation.private.columns import clear_subgroups, subgroups
from fedscore.validation.private.query import SiteAdjustment
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.table import Measuring, Table

_SUBGROUP_SHARE = 0.25
ADJUSTED_SHARE = 0.5
"""Of the rest, for the table that is adjusted for site. The other gives the calibration and the pooled figures."""
_WITHIN_SITE = {"c_index", "uno_c", "auc", "rmse", "r2", "calibration_slope"}


@dataclass(frozen=True)
class Measured:
    """A score's tables."""

    pooled: Banded
    within_site: Table
    """The pooled table itself, if sites are not adjusted for."""
    subgroups: dict[str, tuple[Stratum, ...]]

    def performance(self) -> Performance:
        """The figures."""
        pooled = self.pooled.table.figures()
        within = pooled if self.within_site is self.pooled.table else self.within_site.figures()
        return Performance(
            within_site={name: within[name] for name in within if name.removeprefix(TRANSFORMED) in _WITHIN_SITE},
            pooled=pooled,
        )

    def fields(self) -> Fields:
        """Those of a development's `Validation`."""
        return {
            "cross_validation": self.performance(),
            "calibration": self.pooled.calibration(),
            "net_benefit": self.pooled.net_benefit(),
            "subgroups": self.subgroups,
            "measured": self.pooled.table.patients,
            "site_adjusted": self.within_site is not self.pooled.table,
        }


def measure_score(
    context: StudyContext,
    allowance: Allowance,
    synthetic: Cohort,
    score: Score,
    *,
    part: Part,
    adjusted: bool,
    brief: bool = False,
) -> Procedure[Fields]:
    """One round. If `adjusted`, the sites have kept their levels; if `brief`, no subgroup is measured."""
    measuring = Measuring(context, score, Reference.of(context.outcome, score, synthetic), part)
    marks, adjustment = Marks.of_predictions(context.outcome, score), SiteAdjustment() if adjusted else None
    return (yield from measure_tables(measuring, allowance, marks, adjustment, brief=brief)).fields()


def measure_tables(
    measuring: Measuring, allowance: Allowance, marks: Marks, adjustment: SiteAdjustment | None, *, brief: bool = False
) -> Procedure[Measured]:
    """The tables of one round. Subgroups that the noise would swamp are not asked for."""
    clear = [] if brief else clear_subgroups(measuring, allowance * _SUBGROUP_SHARE)
    overall = allowance * (1 - _SUBGROUP_SHARE * bool(clear))
    pooling = banded(measuring, overall * (1 - ADJUSTED_SHARE * bool(adjustment)), marks, decides=True)
    adjusting = [replace(measuring, adjustment=adjustment).ranked(overall * ADJUSTED_SHARE)] if adjustment else []
    dividing = subgroups(measuring, allowance * _SUBGROUP_SHARE, clear)
    pooled, (adjusted, strata) = yield from both(pooling, both(together(adjusting), dividing))
    return Measured(pooled, adjusted[0][0] if adjusted else pooled.table, strata)
