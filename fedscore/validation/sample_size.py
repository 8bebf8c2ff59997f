"""The sample size that a study's candidate predictors need (Riley et al., BMJ 2020)."""

from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.outcomes.sample_size import SampleSize


def sample_size(context: StudyContext, gain: float, risk: float | None) -> SampleSize | None:
    """From a score's out-of-fold gain in log likelihood, and the overall risk of the event."""
    binning = context.binning
    if context.study.weight:
        # The criteria are for patients who are sampled alike.
        return None
    return context.outcome.sample_size(len(plain_terms(binning)), 2 * gain / binning.patients, risk)
