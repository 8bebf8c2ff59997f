"""What fedscore sets out to do against the peers, and how each aim is judged."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import pandas as pd
from scipy.stats import gmean

from fedscore.study.privacy import DEFAULT_EPSILON
from fedscore_simulations.benchmark.datasets import Task
from fedscore_simulations.benchmark.methods import POOLED
from fedscore_simulations.benchmark.studies import WholeStudy

Verdict: TypeAlias = tuple[str, bool | None]
"""The measured figure in words, and whether it meets the target, if there is one."""


@dataclass(frozen=True)
class Target:
    """A line of the table."""

    row: str
    """The name by which it and its neighbours are chosen."""
    aim: str
    methods: tuple[str, ...]
    judge: Callable[..., Verdict]
    """Given a frame for each of `methods`: a row a data set, and a column for each measure's mean over the folds."""
    tasks: tuple[Task, ...] = ("binary",)
    only: str | None = None
    """The one data set that a published figure is for."""
    seeds: int = 1
    """How many times each fold is run."""


def _ratio(measure: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> Verdict:
    ratio = (ours[measure] / theirs[measure]).mean()
    return f"{ratio:.4f} of it ({ours[measure].mean():.4f} against {theirs[measure].mean():.4f})", ratio <= 1


def _on_every_set(measure: str, ours: pd.DataFrame, theirs: pd.DataFrame) -> Verdict:
    """The log loss of the sites' own scores, against one of the peer's."""
    ratios = ours["own_log_loss"] / theirs[measure]
    text = ", ".join(f"`{name}` {ratio:.3f}" for name, ratio in ratios.items())
    return f"{ratios.mean():.3f} of it: {text}", bool((ratios < 1).all())


def _best(measure: str, frames: tuple[pd.DataFrame, ...]) -> pd.Series:
    return pd.concat([each[measure] for each in frames], axis=1).max(axis=1)


def _lead(measure: str, ours: pd.DataFrame, *peers: pd.DataFrame, margin: float = 0) -> Verdict:
    own, theirs = ours[measure].mean(), _best(measure, peers).mean()
    return f"{own - theirs:+.4f} ({own:.4f} against {theirs:.4f})", own >= theirs - margin


def _gap(ours: pd.DataFrame, *others: pd.DataFrame) -> Verdict:
    full, peer_auc = _best("auc", others[-len(_FULL) :]), _best("auc", others[: -len(_FULL)])
    own, theirs = (full - ours["auc"]).sum(), (full - peer_auc).sum()
    share = f"{own / theirs:.2f} of it" if theirs > 0 else "the peer has no gap"
    return f"{share} ({own:.4f} against {theirs:.4f})", own <= max(theirs / 2, 0)


def _faster(times: float, ours: pd.DataFrame, theirs: pd.DataFrame) -> Verdict:
    ratios = theirs["cpu_s"] / ours["cpu_s"]
    return f"{gmean(ratios):.0f} times ({ratios.min():.0f} to {ratios.max():.0f})", bool(gmean(ratios) >= times)


def _at_most(measure: str, limit: float, text: str, ours: pd.DataFrame) -> Verdict:
    return text.format(ours[measure].max()), ours[measure].max() <= limit


def _federation(*frames: pd.DataFrame) -> Verdict:
    losses = [pooled["auc"] - over_sites["auc"] for over_sites, pooled in zip(frames[::2], frames[1::2], strict=True)]
    mean, single = max(each.mean() for each in losses), max(each.max() for each in losses)
    return f"the worst kind of score loses {mean:.4f} (on one data set, {single:.4f})", mean <= 0.003


_FULL = ("linear", "splines", "EBM", "boosting")
_OPERON = ("Operon", "Operon taught")
_FEDERATED = ("card 5", "card 10", "card of 5 variables", "formula 25", "formula 50")
_TIMED: tuple[Task, ...] = ("survival", "competing")

DEFAULT_STUDIES = {
    title: WholeStudy(form, DEFAULT_EPSILON, own_baselines=True)
    for title, form in (("A default study", None), ("The same with cards alone", "card"))
}
"""What a consortium really gets, by its title."""

TARGETS = (
    *(
        Target(
            "consortium",
            f"{title}: log loss under that of FasterRisk's 10 terms{peer}, on every set",
            (str(study), "FasterRisk 10"),
            partial(_on_every_set, measure),
        )
        for title, study in DEFAULT_STUDIES.items()
        for peer, measure in (("", "log_loss"), (" with site intercepts", "own_log_loss"))
    ),
    *(
        Target(
            "cards",
            f"Card of {terms} terms: log loss no worse than FasterRisk's",
            (f"card {terms}", f"FasterRisk {terms}"),
            partial(_ratio, "log_loss"),
        )
        for terms in (5, 10)
    ),
    Target(
        "autoscore",
        "Card of 5 variables: at most half of the AutoScore recipe's AUC gap to the best full model",
        ("card of 5 variables", "AutoScore", *_FULL),
        _gap,
    ),
    Target(
        "speed",
        "Card of 10 terms on one table: 50 times as fast as FasterRisk",
        ("card 10" + POOLED, "FasterRisk 10"),
        partial(_faster, 50),
    ),
    Target(
        "speed",
        "Card of 10 terms over the sites: 120 times as fast as FasterRisk",
        ("card 10", "FasterRisk 10"),
        partial(_faster, 120),
    ),
    Target("speed", "Card of 10 terms: at most 16 rounds", ("card 10",), partial(_at_most, "rounds", 16, "{:.3g}")),
    Target(
        "formulas",
        "Formula of 25 nodes: AUC at least that of Operon's better formula of about 50",
        ("formula 25", *_OPERON),
        partial(_lead, "auc"),
    ),
    Target(
        "formulas",
        "Formula of 25 nodes: 1.5 CPU s, against Operon's 10",
        ("formula 25",),
        partial(_at_most, "cpu_s", 1.5, "{:.2f} s on the slowest data set"),
    ),
    Target(
        "formulas",
        "Formula of 50 nodes: at most half of Operon's AUC gap to the best full model",
        ("formula 50", *_OPERON, *_FULL),
        _gap,
    ),
    Target(
        "federation",
        "Over the sites: within 0.003 AUC of the same search on one table",
        tuple(name + ending for name in _FEDERATED for ending in ("", POOLED)),
        _federation,
    ),
    Target(
        "continuous",
        "Formula of 50 nodes: RMSE no worse than Operon's",
        ("formula 50", "Operon"),
        partial(_ratio, "rmse"),
        ("regression",),
    ),
    Target(
        "continuous",
        "Card of 20 terms: RMSE under 0.653, the figure published for GBRS on other splits",
        ("card 20",),
        partial(_at_most, "rmse", 0.653, "{:.4f}"),
        ("regression",),
        only="wine_red",
    ),
    Target(
        "survival",
        "Formula of 25 nodes: C-index at least that of Cox on all predictors",
        ("formula 25", "linear"),
        partial(_lead, "c_index"),
        _TIMED,
    ),
    Target(
        "survival",
        "Formula of 50 nodes: C-index within 0.002 of that of Cox with splines",
        ("formula 50", "splines"),
        partial(_lead, "c_index", margin=0.002),
        _TIMED,
    ),
    *(
        Target(
            "distillation",
            f"Card of 16 items: {title} at least that of {peer}",
            ("card of 16 variables", method),
            partial(_lead, measure),
            ("regression",),
        )
        for method, peer in (("lasso 16", "the lasso"), ("lasso 16 refitted", "least squares on the lasso's items"))
        for measure, title in (("r2", "R²"), ("kendall_tau", "Kendall's tau"))
    ),
)
