"""The report's summary, in five sentences: what the score is, how good, where it is worst, and what to beware of."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from fedscore.report.subject import Subject, in_words, sentence_case
from fedscore.scores.links import Grades
from fedscore.scores.performance import TRANSFORMED, Estimate, Performance, metric_title
from fedscore.scores.printing.front import recommendation_text
from fedscore.scores.printing.text import counted
from fedscore.scores.structure.rare_levels import untested_in_words

_FEWEST_EVENTS = 100
"""For an external validation (Collins et al., Stat Med 2016)."""
_HETEROGENEOUS = 0.75
"""An I² above this is conventionally called high."""
_LEAST_FAIR_SLOPE = 0.9
"""A calibration slope that is surely under this is mentioned, as in Riley's criterion for shrinkage."""
_SIGNIFICANT = 0.05
"""The level at which a departure from proportional hazards is mentioned."""


def summary(subject: Subject) -> list[str]:
    """The sentences, in the order in which a reader would ask."""
    cautions = cautions_text(subject)
    if subject.front is not None and subject.useless:
        return [
            _basis(subject),
            recommendation_text(subject.front),
            "The saved score therefore uses no predictor, and says the same of everyone.",
            "It tells patients apart at no site.",
            "Beware: any score on the front may fit only noise, and must not be used.",
        ]
    if not (performance := subject.validation.performance):
        unknown = ("How well it tells patients apart", "Whether its predictions are right", "Where it does worst")
        return [_basis(subject), *(f"{each} is not known, since it was not validated." for each in unknown), cautions]
    return [
        _basis(subject),
        _discrimination(subject, performance),
        _calibration(subject, performance),
        _worst(subject, performance),
        cautions,
    ]


def cautions_text(subject: Subject) -> str:
    """The last of those sentences."""
    return f"Beware: {'; '.join(_cautions(subject))}."


def _basis(subject: Subject) -> str:
    validation, about = subject.validation, subject.validation.about
    events = validation.overall and validation.overall.events
    which = f" ({subject.score.named_event})" if subject.score.named_event and subject.front is not None else ""
    had = (
        f", of whom {about}{events:,} had the event{which}{' by the horizon' * bool(validation.horizon)}"
        if events
        else ""
    )
    if events and isinstance(link := subject.score.link, Grades):
        had = f", of whom {about}{events:,} had grade {link.main} or higher"
    verb = "developed" if subject.front is not None else "tested"
    return f"The score was {verb} on {validation.basis}{had}."


def _discrimination(subject: Subject, performance: Performance) -> str:
    (name, figure), front, rival = performance.headline, subject.front, subject.validation.rival
    who = "In patients whom the search had not seen" if front is not None else "In these patients"
    if front is not None and subject.private:
        who = f"In about {counted(subject.validation.measured or 0, 'patient')} who were held out of the search"
    if figure.value is None:
        return f"{who}, its {metric_title(name)} is not estimable{_hidden(subject)}."
    several = bool(subject.validation.within_sites)
    if subject.has_events:
        pairs = "pairs from one site" if several and not subject.private else "pairs"
        text = f"it put {figure.value:.0%} of {pairs} in the right order of risk"
        text += subject.within_sites * subject.private
    else:
        text = f"its prediction of {subject.quantity} was typically out by {figure.text(interval=False)}"
        text += f" on the {subject.score.link.scale_name} scale" * name.startswith(TRANSFORMED)
        text += ", leaving aside the differences between sites' average errors" * several
    text += f" ({metric_title(name)} {figure.text(interval=False)}, 95% interval {figure.ends()})"
    if front is not None and front.comparator and front.comparator.cross_validation and subject.score.form != "linear":
        regression = front.comparator.cross_validation.headline[1].text(interval=False)
        text += (
            f", against {regression} for an ordinary regression on "
            f"{counted(len(front.comparator.score.variables), 'variable')}"
        )
        if front.splines and front.splines.cross_validation:
            text += f" ({front.splines.cross_validation.headline[1].text(interval=False)} with splines)"
        text += ", which was fitted under the same noise and may do better without it" * subject.private
    if rival and front is None:
        text += f", against {rival.external.headline[1].text(interval=False)} for {rival.name}"
    elif rival:
        pooled = several and not rival.external.within_site
        own = f"pooled over the sites, it has {performance.pooled[name].text(interval=False)} and " if pooled else ""
        text += f"; {own}{rival.name} has {rival.external.headline[1].text(interval=False)}"
        if difference := rival.difference.get(name):
            text += f", a difference of {difference.text()}"
    return f"{who}, {text}."


def _calibration(subject: Subject, performance: Performance) -> str:
    if subject.score.link.quantity == "points":
        return "It gives points and no risks, so it has no calibration to check."
    slope = performance.within_site.get("calibration_slope", Estimate())
    name = _bias_metric(subject)
    level, what = performance.pooled.get(name, Estimate()), "risks" if subject.has_events else "predictions"
    if level.value is None or (slope.value is None and not subject.private):
        return f"Its calibration is not estimable{_hidden(subject)}."
    average = _compared_with(level, int(subject.has_events), "were too high", "were too low", "showed no clear bias")
    bias = f"Its {what} {average} on average ({metric_title(name)} {_in_brackets(level)})"
    if slope.value is None:
        return f"{bias}; its calibration slope is not estimable{_hidden(subject)}."
    spread = _compared_with(
        slope, 1, "were too extreme", "were too close together", "had no clear fault in their spread"
    )
    spread = _compared_with(slope, 0, "ran the wrong way", spread, spread)
    return f"{bias} and {spread} (calibration slope {_in_brackets(slope)}).{subject.shrinking}"


def _in_brackets(figure: Estimate) -> str:
    """A figure that should be 1, or 0, with its interval."""
    return figure.text(interval=False) + f", {figure.ends()}" * (figure.low is not None)


def _hidden(subject: Subject) -> str:
    return ", since the privacy noise hides it" * subject.private


def _compared_with(estimate: Estimate, ideal: float, under: str, over: str, neither: str) -> str:
    if estimate.low is None or estimate.high is None:
        return neither
    return under if estimate.high < ideal else over if estimate.low > ideal else neither


def _worst(subject: Subject, performance: Performance) -> str:
    """The site or subgroup with the worst discrimination, and that with the largest average error."""
    validation, (name, whole), level = subject.validation, performance.headline, _bias_metric(subject)
    if subject.private:
        # Its subgroups are not adjusted for site.
        whole = performance.pooled[name]
    strata = [
        _Stratum(f"where {subject.label(variable)} is {each.label}", each.figures, whole)
        for variable, own in validation.subgroups.items()
        for each in own
    ]
    # Sites that were left out in turn are measured on other searches, and so against another figure for the whole.
    left_out = validation.leaving_sites_out
    for site in validation.by_site.sites if validation.by_site else ():
        where = f"at {'site ' * site.label.isdigit()}{site.label}"
        strata.append(_Stratum(where, site.figures, (left_out or performance).headline[1], bool(left_out)))
    behind = [each for each in strata if each.shortfall(name) > 0]
    worst, clauses = max(behind, key=lambda each: each.shortfall(name), default=None), []
    if worst:
        basis = f"with sites left out of the search, its {metric_title(name)} is {worst.whole.text(False)} in all: "
        clauses.append(f"{basis * worst.left_out}it does worst {worst.where} {worst.text(name, worst.whole.value)}")
    elif any(each.has(name) for each in strata):
        sites = "" if subject.private else "at any site or "
        clauses.append(f"it tells patients apart no worse {sites}in any subgroup than in all")
    if known := [each for each in strata if each.has(level)]:
        furthest = max(known, key=lambda each: _badness(level, each.figures[level]))
        where = "there too" if furthest is worst else furthest.where
        clauses.append(f"it is furthest off on average {where} {furthest.text(level, int(subject.has_events))}")
    if clauses:
        return sentence_case(", and ".join(clauses)) + "."
    groups = validation.calibration.groups if validation.calibration else ()
    if subject.private:
        # The group that is furthest off is mostly that with the most noise.
        groups = tuple(each for each in groups if _compared_with(each.observed, each.predicted or 0, "off", "off", ""))
    misses = [(each.observed.value, each.predicted) for each in groups]
    if (pairs := [(seen, said) for seen, said in misses if seen is not None and said is not None])[
        not subject.private :
    ]:
        seen, said = map(subject.shown, max(pairs, key=lambda pair: abs(pair[0] - pair[1])))
        noise = "; the privacy noise may account for that" * subject.private
        return f"It is furthest off for patients to whom it gives about {said}, in whom {seen} was observed{noise}."
    return "Where it does worst is not known, since no site or subgroup has figures of its own."


class _Stratum(NamedTuple):
    """A site or a subgroup."""

    where: str
    figures: dict[str, Estimate]
    whole: Estimate
    """The leading figure of the same predictions, over all patients."""
    left_out: bool = False

    def has(self, name: str) -> bool:
        """Whether a figure is estimable."""
        return self.figures.get(name, Estimate()).value is not None

    def shortfall(self, name: str) -> float:
        """How far the leading figure is worse than the whole's."""
        if not self.has(name) or self.whole.value is None:
            return 0
        return _badness(name, self.figures[name]) - _badness(name, self.whole)

    def text(self, name: str, expected: float | None) -> str:
        """A figure in brackets, with whether its interval holds the value that it is set against."""
        figure = self.figures[name]
        chance = "" if expected is None else _compared_with(figure, expected, "", "", "; this may be chance")
        interval = "" if figure.low is None else f", {figure.ends()}"
        return f"({metric_title(name)} {figure.text(interval=False)}{interval}{chance})"


def _badness(name: str, figure: Estimate) -> float:
    assert figure.value is not None
    if name == "observed_to_expected":
        return abs(math.log(figure.value)) if figure.value else math.inf
    return abs(figure.value) if name.removeprefix(TRANSFORMED) in ("rmse", "mean_error") else -figure.value


def _bias_metric(subject: Subject) -> str:
    """The name of the figure that says whether predictions are right on average."""
    return "observed_to_expected" if subject.has_events else "mean_error"


def _cautions(subject: Subject) -> Iterator[str]:
    validation = subject.validation
    if performance := validation.performance:
        name, figure = performance.headline
        figure, chance = (
            (figure, 0.5) if subject.has_events else (performance.within_site[name.replace("rmse", "r2")], 0)
        )
        if figure.value is not None and (figure.value if figure.low is None else figure.low) <= chance:
            yield f"it is not clearly better than {'chance' if subject.has_events else 'predicting the average'}"
        if figure.value is None and subject.private:
            yield "the privacy noise hides how well it does"
    if validation.short_sites:
        yield f"follow-up stops short of the horizon at {counted(validation.short_sites, 'site')}"
    if validation.sample_size and (needed := max(validation.sample_size.needed.values())) > validation.patients:
        yield f"Riley's criteria ask for at least {needed:,} patients"
    if subject.front is None and subject.has_events:
        events = (validation.overall and validation.overall.events) or 0
        if min(events, validation.patients - events) < _FEWEST_EVENTS:
            yield f"a firm validation needs {_FEWEST_EVENTS} patients with the event and as many without"
    if untested := {subject.label(name): levels for name, levels in subject.score.untested.items()}:
        yield f"too few patients showed whether it holds where {untested_in_words(untested)}"
    if lacking := list(validation.mostly_missing):
        yield f"{'some sites mostly' if validation.sites > 1 else 'most patients'} lack {_listed(subject, lacking)}"
    if unstable := [
        name for name in subject.score.variables if validation.chosen.get(name, 0) < validation.repeats / 2
    ]:
        yield f"most repeats of the search did not choose {_listed(subject, unstable)}"
    pooled = validation.by_site.pooled if validation.by_site else {}
    if any(
        name in pooled and len(validation.cohort) > 2 and pooled[name].i_squared > _HETEROGENEOUS
        for name in ("observed_to_expected", "mean_error")
    ):
        yield "its average error differs between sites, so a hospital should recalibrate it"
    if left_out := validation.leaving_sites_out:
        slope = left_out.within_site.get("calibration_slope", Estimate())
        if slope.high is not None and slope.high < _LEAST_FAIR_SLOPE:
            yield f"at sites left out of the search it was too extreme (calibration slope {_in_brackets(slope)})"
    if (hazards := validation.proportional_hazards) and hazards.score.p is not None and hazards.score.p < _SIGNIFICANT:
        yield f"its effect {'fades' if hazards.score.fading else 'grows'} with time"
    if subject.front is not None:
        yield f"it has not been tested outside {'these sites' if validation.sites > 1 else 'this site'}"
    else:
        yield "these figures are a fair test only if none of these patients helped to develop it"


def _listed(subject: Subject, names: list[str]) -> str:
    names = list(map(subject.label, names))
    return in_words([*names[:3], counted(len(names) - 3, "other")] if len(names) > 4 else names)
