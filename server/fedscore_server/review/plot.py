"""Where each member of a front stands on the page's plot."""

from dataclasses import dataclass

from matplotlib.ticker import MaxNLocator

from fedscore.scores.front import Front, Member
from fedscore.scores.performance import Estimate, metric_title

LEFT, RIGHT, TOP, BOTTOM = 48, 410, 12, 222


@dataclass(frozen=True)
class Dot:
    member: Member
    x: float
    y: float
    ends: tuple[float, float]
    text: str


@dataclass(frozen=True)
class Panel:
    """One form's members. Forms have their own panels, since their sizes are not alike."""

    form: str
    dots: list[Dot]
    sizes: list[tuple[float, str]]


@dataclass(frozen=True)
class Plot:
    title: str
    panels: list[Panel]
    levels: list[tuple[float, str]]
    comparator: float | None


def plot(front: Front) -> Plot | None:
    """The out-of-fold figure against size or, where there were no folds, the training loss."""
    if not front.members:
        return None
    headlines = {each.label: each.cross_validation.headline for each in front.listed if each.cross_validation}
    figures = {label: figure for label, (_, figure) in headlines.items() if figure.value is not None}
    if len(figures) == len(front.listed):
        title = f"{metric_title(headlines[front.members[0].label][0])} within sites, out of fold"
    else:
        title, figures = "Training loss", {each.label: Estimate(value=each.loss) for each in front.listed}
    values = [
        each for figure in figures.values() for each in (figure.value, figure.low, figure.high) if each is not None
    ]
    levels = list(MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(min(values), max(values)))

    def height(value: float | None) -> float:
        return round(float(BOTTOM - (BOTTOM - TOP) * ((value or 0) - levels[0]) / (levels[-1] - levels[0])), 1)

    def panel(form: str) -> Panel:
        members = [each for each in front if each.score.form == form]
        widest = max(each.score.size for each in members) * 1.05
        across = (RIGHT - LEFT) / widest
        dots = [
            Dot(
                each,
                round(LEFT + across * each.score.size, 1),
                height(own.value),
                (height(own.low or own.value), height(own.high or own.value)),
                own.text(),
            )
            for each in members
            for own in [figures[each.label]]
        ]
        sizes = MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]).tick_values(0, widest)
        return Panel(
            form, dots, [(round(LEFT + across * size, 1), f"{size:g}") for size in sizes if 0 < size <= widest]
        )

    panels = [panel(form) for form in dict.fromkeys(each.score.form for each in front)]
    compared = height(figures[front.comparator.label].value) if front.comparator else None
    return Plot(title, panels, [(height(level), f"{level:.4g}") for level in levels], compared)
