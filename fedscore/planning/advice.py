"""What `fedscore plan` prints: the sample size, the noise's cost, and what would help."""

import math
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import replace

from fedscore.outcomes.sample_size import CRITERIA
from fedscore.planning.forecast import Forecast, forecast
from fedscore.planning.planned import USUAL_SITES, Planned, candidate_parameters
from fedscore.scores.printing.text import aligned, counted, visible
from fedscore.study.study import Study

_SMALL_LOSS, _SMALL_CHANCE = 0.01, 0.05
"""A study within both is told that the noise costs little; any other, what would bring it there."""
_HOPELESS = 0.9
"""From this chance of no score, too few studies find one for its figures to be forecast."""
_WIDEST = 0.5
"""An interval that is wider says nothing, and is often not published."""
_MOST_EPSILON = 10
"""What the default policy lets a hospital spend over all its studies."""
_STEP, _STEPS = 1.1, 150
"""Sizes and budgets are tried in steps of a tenth, up to about a million times the planned one."""
_COLUMNS = 100


def advice(study: Study, patients: int, events: int | None, sites: int | None, expected: float | None) -> str:
    """The plan in plain words. It reads no patient."""
    planned = Planned.of(study, patients, events, sites, expected)
    parts = [_outline(study, planned, sites is None, expected is None), *_sample_size(study, planned)]
    if planned.privacy.exact:
        parts.append(_exact(planned))
    else:
        parts += [_cost(planned), *_remedies(planned), _limits(study)]
    return "\n\n".join(part if part.startswith(" ") else textwrap.fill(part, _COLUMNS) for part in parts)


def _outline(study: Study, planned: Planned, usual_sites: bool, usual_figure: bool) -> str:
    headline, privacy = planned.headline, planned.privacy
    guarantee = "exact" if privacy.exact else f"private at ε = {privacy.epsilon:g} and δ = {privacy.delta:g}"
    text = f"{visible(study.name)}: {_size(planned)}, {counted(planned.predictors, 'predictor')}, "
    text += f"{counted(planned.sites, 'site')}, {guarantee}. "
    text += f"An exact study is taken to reach {planned.expected:g} in {headline.title}"
    text += f"; if you expect otherwise, give --{'auc' if headline.has_events else 'r2'}." if usual_figure else "."
    if usual_sites and not privacy.exact:
        text += f" With more than {USUAL_SITES} sites there is less noise: give --sites."
    return text


def _sample_size(study: Study, planned: Planned) -> list[str]:
    if not (size := planned.sample_size(candidate_parameters(study))):
        return [f"Sample size. Riley's criteria give no figure at this {planned.headline.title} and so rare an event."]
    needed = max(size.needed.values())
    verdict = "You have enough." if planned.patients >= needed else "You have too few, even without noise."
    rows = [
        (CRITERIA[name], f"{count:,}", "met" if planned.patients >= count else "not met")
        for name, count in size.needed.items()
    ]
    about = f"For {counted(size.parameters, 'candidate parameter')}, Riley's criteria ask for {needed:,} patients."
    return [f"Sample size. {about} {verdict}", aligned(rows, "<><")]


def _exact(planned: Planned) -> str:
    found = forecast(planned)
    text = f"The study is exact, so there is no noise. The chance of no useful score is {_chance(found)}."
    if found.width:
        text += f" The {planned.headline.title}'s 95% interval will be {_wide(found.width)}."
    return text + " To see what privacy would cost, give --epsilon."


def _cost(planned: Planned) -> str:
    found, exact, title = forecast(planned), forecast(planned.exact()), planned.headline.title
    chances = f"The chance of no useful score is {_chance(found)}; in an exact study it is {_chance(exact)}."
    if not planned.validated:
        chances += ' With select = "best" a score is given all the same, and nothing tests it.'
    if found.no_score >= _HOPELESS:
        return f"The noise. This study is too small for its guarantee. {chances}"
    verdict = "It will cost little." if _is_cheap(planned) else "It will matter at this size."
    text = f"The noise. {verdict} Expect the card's {title} to be lower than an exact study's by {_loss(found.loss)}; "
    text += f"one study in ten loses more than {found.unlucky_loss:.3f}. {chances}"
    if found.width and exact.width:
        text += f" The published {title} rests on the fifth of the patients who are held out, so its 95% interval "
        text += f"will be {_wide(found.width)}; an exact study's would be {_wide(exact.width)}."
    return text


def _remedies(planned: Planned) -> list[str]:
    rows = [("", f"{planned.headline.title} lost", "interval's width", "no useful score", "")]
    for change, changed, price in _changes(planned):
        found = forecast(changed)
        width = "none" if found.width is None else f"{found.width:.3f}" if found.width < _WIDEST else "too wide"
        loss = f"{found.loss:.3f}"
        if found.no_score >= _HOPELESS:
            loss = width = "–"
        rows.append((change, loss, width, _chance(found), price))
    return [f"What would help. {_enough(planned)}".strip(), aligned(rows, "<>>><")]


def _changes(planned: Planned) -> Iterator[tuple[str, Planned, str]]:
    """The study as planned, and then each change by itself, with what it asks in return."""
    epsilon = planned.privacy.epsilon or 0
    yield "as planned", planned, ""
    yield "twice the patients", planned.times(2), ""
    if (larger := min(2 * epsilon, _MOST_EPSILON)) > epsilon:
        yield f"ε = {larger:g}", planned.with_privacy(epsilon=larger), "a weaker guarantee"
    if half := planned.predictors // 2:
        yield counted(half, "predictor"), replace(planned, predictors=half), "if the others add nothing"
    if planned.privacy.edits:
        yield "edits = 0", planned.with_privacy(edits=0), "no budget for edits"
    yield "exact = true", planned.exact(), "no guarantee"


def _enough(planned: Planned) -> str:
    """The size, or the ε, at which the noise would cost little."""
    factor = _least_factor(planned.times)
    if _is_cheap(planned) or not factor:
        return ""
    text = f"To lose under {_SMALL_LOSS:g}, with under a {_SMALL_CHANCE:.0%} chance of no score, you need about "
    text += _size(planned.times(factor), figures=2)
    epsilon = planned.privacy.epsilon or 0
    raised = _least_factor(lambda each: planned.with_privacy(epsilon=each * epsilon), _MOST_EPSILON / epsilon)
    return text + (f", or ε = {raised * epsilon:.2g}." if raised else f". No ε up to {_MOST_EPSILON} would do instead.")


def _least_factor(changed: Callable[[float], Planned], most: float = math.inf) -> float | None:
    factors = (_STEP**step for step in range(1, _STEPS))
    return next((each for each in factors if each <= most and _is_cheap(changed(each))), None)


def _is_cheap(planned: Planned) -> bool:
    found = forecast(planned)
    return found.loss < _SMALL_LOSS and found.no_score < _SMALL_CHANCE


def _limits(study: Study) -> str:
    text = "These are forecasts for a card, from generated studies, and the loss can be three times as large."
    if study.outcome.levels:
        text += " They treat the outcome as the main grade or worse, and ignore what the other grades add."
    return text + " With similar patients at hand, `fedscore simulate --epsilon` measures the cost."


def _size(planned: Planned, figures: int = 15) -> str:
    patients, events = (max(round(float(f"{each:.{figures}g}")), 1) for each in (planned.patients, planned.events))
    return counted(patients, "patient") + f" with {counted(events, 'event')}" * planned.headline.has_events


def _loss(loss: float) -> str:
    return f"about {loss:.3f}" if loss >= 0.001 else "less than 0.001"


def _wide(width: float) -> str:
    return f"about {width:.3f} wide" if width < _WIDEST else "too wide to say anything"


def _chance(found: Forecast) -> str:
    return (
        "under 1%" if found.no_score < 0.01 else "over 90%" if found.no_score >= _HOPELESS else f"{found.no_score:.0%}"
    )
