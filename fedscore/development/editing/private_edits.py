"""An edit in a private study: fitted on the synthetic patients, and calibrated and measured on the real ones."""

from collections.abc import Iterator

from fedscore.development.editing.refitting import Draft, Edit, fit_draft, inheriting, measured
from fedscore.development.private_refitting import refit_score
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.outcomes.cause_parts import part_of
from fedscore.outcomes.follow_up import COMPETING
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.study.spelling import listed
from fedscore.synthesis.calibration import calibrate_scores, levelled, with_scatter_of
from fedscore.synthesis.causes import with_competing
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.validation.private.score import measure_score

_REFIT_SHARE = 0.5
"""Of an edit's allowance, where its weights are refitted."""
_CALIBRATION_SHARE = 0.35
"""Of the rest. What remains measures the score."""
_LEAST_SLOPE = 0.75
"""On the synthetic patients. The real ones may have shown that the parent should be steeper, and so its edits too."""
_MOST_NOISE_RATIO = 2.0
"""Of a refit's variance from noise to that from sampling. With more, it would hardly move the synthetic weights."""


def refit_privately(
    synthetic: SyntheticPatients, allowance: Allowance, draft: Draft, label: str, parent: Score, *, adjusted: bool
) -> Procedure[Edit]:
    """Fit a draft that began as `parent`, in two or four rounds. One that cannot be fitted fails before the first.

    The synthetic patients' binning has the draft's directions.
    """
    score, points, notes = synthetic.run(fit_draft(synthetic.context, draft, parent, _LEAST_SLOPE))
    for_refit = allowance * _REFIT_SHARE
    if draft.refit and _refit_helps(synthetic, score, for_refit):
        score, _ = yield from refit_score(synthetic, score, points, for_refit)
        allowance *= 1 - _REFIT_SHARE
    elif draft.refit:
        notes += _notes_on_unseen_effects(synthetic, score, parent)
    score, figures = yield from calibrate_and_measure(synthetic, allowance, score, parent, adjusted=adjusted)
    score = with_scatter_of(synthetic, parent, inheriting(score, parent))
    compared = on_synthetic(synthetic, score), on_synthetic(synthetic, parent)
    return Edit(score=score, figures=figures, parent=label, on_synthetic=compared, notes=tuple(notes))


def calibrate_and_measure(
    synthetic: SyntheticPatients, allowance: Allowance, score: Score, like: Score, *, adjusted: bool
) -> Procedure[tuple[Score, Performance]]:
    """Two rounds on all the real patients. `like` is a score that has been calibrated on them already."""
    (score,) = yield from calibrate_scores(
        synthetic, [levelled(synthetic, score)], allowance * _CALIBRATION_SHARE, first_slope=True, like=like
    )
    score = with_competing(synthetic, score, part_of(like, COMPETING))
    rest = allowance * (1 - _CALIBRATION_SHARE)
    fields = yield from measure_score(
        synthetic.real, rest, synthetic.cohort, score, part="all", adjusted=adjusted, brief=True
    )
    return score, fields["cross_validation"]


def on_synthetic(synthetic: SyntheticPatients, score: Score) -> Performance:
    """A score's leading figure on the synthetic patients. It has no interval, since they are no sample of anyone."""
    name, figure = synthetic.run(measured(synthetic.context, score)).headline
    return Performance(within_site={name: Estimate(value=figure.value)}, pooled={})


def _refit_helps(synthetic: SyntheticPatients, score: Score, allowance: Allowance) -> bool:
    rows, eta = synthetic.real.outcome.rows, synthetic.eta(score)
    information = synthetic.real.binning.patients * float(rows.information(eta, rows.nuisance(eta)).mean())
    return len(score.terms) * allowance.variance < _MOST_NOISE_RATIO * information


def _notes_on_unseen_effects(synthetic: SyntheticPatients, score: Score, parent: Score) -> Iterator[str]:
    """The synthetic patients have only the effects that the study found, so they cannot weigh any other."""
    if added := [name for name in score.variables if name not in parent.variables]:
        yield (
            f"The weight of {listed(added)} rests on what the study learnt, with noise. Whatever is added gets some "
            "weight, so a small one is no sign of an effect."
        )
    known = {*synthetic.model.effects.terms, *(each.term for each in parent.terms)}
    if joint := [each.term for each in score.terms if len(each.term.variables) > 1 and each.term not in known]:
        yield (
            f"The synthetic patients show only the joint effects that the study found, so {'; '.join(joint)} may "
            "matter more than its weight says."
        )
