"""What a private study sets out to cost, and how each aim is judged."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from fedscore.study.privacy import DEFAULT_EPSILON
from fedscore_simulations.benchmark.datasets import Task
from fedscore_simulations.benchmark.plan import Suite
from fedscore_simulations.benchmark.studies import WholeStudy, on_sample
from fedscore_simulations.benchmark.targets import Target, Verdict

GENERATED = "generated"
"""The row of the generated studies, which give the intervals' coverage and the forecast's constants."""

PEERS = ("DP-EBM", "diffprivlib")
FULL = ("splines", "boosting")
PEERS_EPSILON = 1.0
EPSILONS, EVENTS = (0.25, 0.5, PEERS_EPSILON, 4.0), (200, 600)
POINTS = (*((epsilon, None) for epsilon in EPSILONS), *((PEERS_EPSILON, events) for events in EVENTS))
"""The ε and the sample's events at each point of the plots."""

_SAMPLED = 800
_MOST_ROUNDS = 20
_TIMED: tuple[Task, ...] = ("survival", "competing")

STUDIES = {
    str(study): study
    for study in (
        *(WholeStudy(form, epsilon) for form in ("card", "formula") for epsilon in (None, DEFAULT_EPSILON)),
        *(WholeStudy("card", epsilon, events=_SAMPLED) for epsilon in (None, DEFAULT_EPSILON)),
        *(WholeStudy("card", own, True, events) for epsilon, events in POINTS for own in (None, epsilon)),
        WholeStudy("formula", PEERS_EPSILON, best=True),
    )
}
"""fedscore's methods, by name."""


def peer_at(peer: str, epsilon: float, events: int | None = None) -> str:
    """The name of a private peer's method."""
    return f"{peer}, ε = {epsilon:g}{on_sample(events)}"


def at_point(epsilon: float, events: int | None) -> tuple[str, ...]:
    """The methods at a point of the plots: the private card, the exact one, and the peers."""
    cards = (str(WholeStudy("card", own, True, events)) for own in (epsilon, None))
    return (*cards, *(peer_at(peer, epsilon, events) for peer in PEERS))


def _loss(measure: str, most: float, private: pd.DataFrame, exact: pd.DataFrame) -> Verdict:
    lost = exact[measure] - private[measure]
    return f"loses {lost.mean():z.4f} ({private[measure].mean():.4f} against {exact[measure].mean():.4f})", (
        lost.mean() <= most
    )


def _slope(private: pd.DataFrame, exact: pd.DataFrame) -> Verdict:
    own, theirs = (
        " to ".join(dict.fromkeys(f"{end:.2f}" for end in each["slope"].agg(["min", "max"])))
        for each in (private, exact)
    )
    return f"{own} (exact: {theirs})", bool(private["slope"].between(0.9, 1.1).all())


def _quicker(private: pd.DataFrame, exact: pd.DataFrame) -> Verdict:
    share, rounds = (private["cpu_s"] / exact["cpu_s"]).max(), private["rounds"].max()
    return f"at most {rounds:.1f} rounds, and {share:.2f} of the CPU time", rounds <= _MOST_ROUNDS and share < 1


def _cost(
    row: str, form: str, most: float, *, timed: bool = False, events: int | None = None, seeds: int = 1
) -> list[Target]:
    methods = tuple(str(WholeStudy(form, epsilon, events=events)) for epsilon in (DEFAULT_EPSILON, None))
    measure, title = ("c_index", "C-index") if timed else ("auc", "AUC")
    aims: dict[str, Callable[..., Verdict]] = {
        f"{title} within {most:g} of the exact one's": partial(_loss, measure, most),
        "calibration slope of 0.9 to 1.1": _slope,
        f"at most {_MOST_ROUNDS} rounds, and quicker than exact": _quicker,
    }
    subject, tasks = form.capitalize() + on_sample(events), _TIMED if timed else ("binary",)
    return [Target(row, f"{subject}: {aim}", methods, judge, tasks, seeds=seeds) for aim, judge in aims.items()]


def _better(measure: str, card: pd.DataFrame, formula: pd.DataFrame) -> tuple[str, pd.Series]:
    """The form with the lower log loss over all the data sets, and its figures."""
    name, better = min({"card": card, "formula": formula}.items(), key=lambda each: each[1]["log_loss"].mean())
    return name, better[measure]


def _excess(card: pd.DataFrame, formula: pd.DataFrame, peer: pd.DataFrame, *full: pd.DataFrame) -> Verdict:
    name, own = _better("log_loss", card, formula)
    best = pd.concat([each["log_loss"] for each in full], axis=1).min(axis=1)
    ours, theirs = (own - best).mean(), (peer["log_loss"] - best).mean()
    share = f"{ours / theirs:.2f} of it" if theirs > 0 else "the peer has none"
    return f"{name}: {share} ({ours:.4f} against {theirs:.4f})", ours <= max(theirs / 2, 0)


def _near(allowed: float | None, card: pd.DataFrame, formula: pd.DataFrame, peer: pd.DataFrame) -> Verdict:
    name, own = _better("auc", card, formula)
    lead = own.mean() - peer["auc"].mean()
    text = f"{name}: {lead:+.4f} ({own.mean():.4f} against {peer['auc'].mean():.4f})"
    return text, None if allowed is None else lead >= -allowed


def _side_by_side(*frames: pd.DataFrame) -> Verdict:
    return ", ".join(f"{each['auc'].mean():.4f}" for each in frames), None


_FORMS = tuple(str(WholeStudy(form, PEERS_EPSILON, best=True)) for form in ("card", "formula"))
_EBM, _REGRESSION = (peer_at(peer, PEERS_EPSILON) for peer in PEERS)

_TARGETS = (
    *_cost("cards", "card", 0.005),
    *_cost("samples", "card", 0.01, events=_SAMPLED),
    *_cost("formulas", "formula", 0.01),
    *_cost("small", "card", 0.02, seeds=4),
    *_cost("survival", "card", 0.01, timed=True),
    Target(
        "peers", "At ε = 1, the better form: at most half of DP-EBM's excess log loss", (*_FORMS, _EBM, *FULL), _excess
    ),
    Target("peers", "At ε = 1, the better form: DP-EBM's AUC to within 0.003", (*_FORMS, _EBM), partial(_near, 0.003)),
    Target(
        "peers", "At ε = 1, the better form: AUC against diffprivlib's", (*_FORMS, _REGRESSION), partial(_near, None)
    ),
    *(
        Target(
            "plots",
            f"At ε = {epsilon:g}{on_sample(events)}: AUC of the private card, the exact one, {' and '.join(PEERS)}",
            at_point(epsilon, events),
            _side_by_side,
        )
        for epsilon, events in POINTS
    ),
)

_STANDARD = (
    (("support2", "ist_14d", "gusto", "crash2", "covid_mexico", "diabetes130"), ("cards",)),
    (("support2", "ist_14d", "gusto", "crash2", "covid_mexico"), ("samples",)),
    (("support2", "crash2", "gusto"), ("formulas",)),
    (("heart",), ("small",)),
    (("ist_survival", "rotterdam", "metabric"), ("survival",)),
    (("support2", "ist_14d", "gusto"), ("peers", "plots")),
)

PRIVACY = Suite(_TARGETS, _STANDARD, without_data=(GENERATED,))
