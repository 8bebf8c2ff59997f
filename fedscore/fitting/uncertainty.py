"""The standard errors of a score's calibration intercept and slope, from which its predictions get intervals."""

from collections.abc import Sequence

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.baseline_hazard import projection_errors
from fedscore.fitting.slopes import evaluate
from fedscore.scores.score import Score, Uncertainty


def uncertainties(context: StudyContext, scores: Sequence[Score]) -> Procedure[list[Uncertainty | None]]:
    """For each score, on all patients. There is none where its predictions do not vary."""
    if context.outcome.has_causes:
        # The error of one total's line would leave out that of the competing hazard.
        return [None] * len(scores)
    outcome, found = context.outcome, []
    lines, errors = yield from both(evaluate(context, EVERYONE, scores, "common"), projection_errors(context, scores))
    for score, line, error in zip(scores, lines, errors, strict=True):
        dispersion = outcome.dispersion(line.objective, line.patients)
        known = outcome.uncertainty(line.hessian / dispersion)
        if known and outcome.robust:
            known = outcome.uncertainty(np.linalg.pinv(line.covariance(dispersion), hermitian=True))
        known = known and known.model_copy(update={"at_centre": max(known.at_centre, round(error, 6))})
        found.append(known and known.widened(score.term_count))
    return found
