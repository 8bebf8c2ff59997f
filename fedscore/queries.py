"""The registry of queries. A hospital answers these, and no other."""

from typing import Any

from fedscore.binning.census import Census
from fedscore.binning.gaps import GapSpread, NoisedGapSpread, OwnGaps
from fedscore.binning.life_table import NoisedLifeTable, OwnFollowUp
from fedscore.binning.noised_census import NoisedCensus
from fedscore.binning.noised_hazards import NoisedExposure
from fedscore.binning.weighting import WeightSums
from fedscore.development.objective_queries import Classification, Distillation
from fedscore.federation.query import Query
from fedscore.fitting.baseline_queries import BaselineSums, HazardShapeSums
from fedscore.fitting.causes import CompetingDerivatives
from fedscore.fitting.derivatives import Derivatives, Recalibration
from fedscore.fitting.intercept import InterceptSums
from fedscore.imputation.moments import TermProducts
from fedscore.monitoring.queries import DeploymentStatus, DriftStatus
from fedscore.monitoring.shadow.queries import BatchSummary, ShadowGradient, ShadowHessian
from fedscore.recalibration.out_of_fold import OwnScoreSums
from fedscore.recalibration.spread import SpreadEvidence
from fedscore.search.formulas.proposals import Evolve
from fedscore.search.mrmr_queries import Redundancy, Relevance
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.synthesis.baseline import NoisedBaseline
from fedscore.synthesis.breeding import ChooseOffspring
from fedscore.synthesis.calibration import NoisedCalibration
from fedscore.synthesis.queries import NoisedGradient, NoisedProducts, NoisedResidualSizes, OwnIntercept
from fedscore.synthesis.time_trend import NoisedTimeTrend
from fedscore.validation.external.queries import Applicability, Contrast
from fedscore.validation.instability import PredictionMoments
from fedscore.validation.life_table import LifeTable
from fedscore.validation.net_benefit import NetBenefitSums
from fedscore.validation.private.query import NoisedTable
from fedscore.validation.private.site_levels import SiteLevels
from fedscore.validation.proportional_hazards import Proportionality
from fedscore.validation.queries import PerformanceSums, PredictionHistogram
from fedscore.validation.residuals import ResidualHistogram
from fedscore.validation.site_queries import MissingCounts, SiteSizes
from fedscore.validation.strata.queries import StratumMeasurement, StratumRecalibration, StratumSums
from fedscore.validation.table_one import CharacteristicSums

_REGISTERED: tuple[type[Query[Any]], ...] = (
    Census,
    GapSpread,
    OwnGaps,
    NoisedGapSpread,
    WeightSums,
    NoisedCensus,
    OwnFollowUp,
    NoisedLifeTable,
    NoisedExposure,
    NoisedBaseline,
    NoisedTimeTrend,
    NoisedGradient,
    NoisedProducts,
    NoisedResidualSizes,
    OwnIntercept,
    ChooseOffspring,
    NoisedCalibration,
    TermProducts,
    Derivatives,
    Recalibration,
    InterceptSums,
    HazardShapeSums,
    CompetingDerivatives,
    BaselineSums,
    Relevance,
    Redundancy,
    BinScreen,
    TermScreen,
    Evolve,
    Classification,
    Distillation,
    PredictionHistogram,
    PredictionMoments,
    PerformanceSums,
    ResidualHistogram,
    StratumSums,
    StratumMeasurement,
    StratumRecalibration,
    LifeTable,
    SiteSizes,
    MissingCounts,
    Proportionality,
    SpreadEvidence,
    OwnScoreSums,
    Applicability,
    Contrast,
    NetBenefitSums,
    CharacteristicSums,
    NoisedTable,
    SiteLevels,
    DriftStatus,
    DeploymentStatus,
    BatchSummary,
    ShadowGradient,
    ShadowHessian,
)

QUERIES = {query.name: query for query in _REGISTERED}
"""By the name that policies, messages and audit logs know each by."""
