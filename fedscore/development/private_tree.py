"""A private study's risk tree: grown on the synthetic patients, with its leaves refitted on the real ones."""

from dataclasses import replace

from fedscore.development.editing.private_edits import calibrate_and_measure
from fedscore.development.tree import NO_TREE, choose_splits, fit_leaves, tree_of
from fedscore.errors import InputError
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.fitting.fitted import score_of
from fedscore.fitting.model import Model
from fedscore.scores.score import Score
from fedscore.scores.trees.risk_tree import Tree
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.refitting import refit_weights

_REFIT_SHARE = 0.5
"""The rest calibrates and measures the tree."""


def grow_tree_privately(
    synthetic: SyntheticPatients, allowance: Allowance, like: Score, *, adjusted: bool
) -> Procedure[Tree]:
    """Four rounds. `like` is a score that has been calibrated on the real patients."""
    if not synthetic.model.beyond_chance:
        raise InputError(NO_TREE)
    context = synthetic.real
    stands_for = context.binning.patients / synthetic.size
    # Where the synthetic patients are the fewer, it is among them that a split must be beyond chance.
    splits = synthetic.run(choose_splits(synthetic.context, weight=min(stands_for, 1)))
    start = synthetic.run(fit_leaves(synthetic.context, splits))
    refitted = yield from refit_weights(synthetic, start, allowance * _REFIT_SHARE)
    model = Model(terms=start.terms, parameters=(*start.nuisance.tolist(), *refitted.weights.tolist()))
    score, figures = yield from calibrate_and_measure(
        synthetic,
        allowance * (1 - _REFIT_SHARE),
        score_of(synthetic.context, model, "formula"),
        like,
        adjusted=adjusted,
    )
    patients = {way: round(round(count * stands_for), -1) for way, count in splits.patients.items()}
    tree = tree_of(context, replace(splits, patients=patients), score, figures)
    return tree.model_copy(update={"private": True})
