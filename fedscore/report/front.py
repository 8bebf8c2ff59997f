"""The section on the front: what each size of score achieves."""

import numpy as np
from matplotlib.ticker import MaxNLocator

from fedscore.federation.subsets import FOLDS
from fedscore.report.drawing import BLUE, GREEN, GREY, ORANGE, PURPLE, as_svg, ends, legend_below, panels
from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.front import Front, Member
from fedscore.scores.performance import Estimate, metric_title
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.front import front_table, recommendation_text

_SIZES = {"card": "Terms on the card", "formula": "Nodes in the formula"}


def front_section(subject: Subject) -> Section | None:
    """The members against their size, with whatever stands beside them."""
    front, validation = subject.front, subject.validation
    if front is None or not front.listed:
        return None
    choice = (
        (front.reason or f"{front.recommended} is recommended.") if front.recommended else recommendation_text(front)
    )
    header, *rows = front_table(front)
    parts: list[Block | list[Figure]] = [
        f"{choice} {_basis(subject, front)}",
        front_figures(subject, front),
        Table(
            [header, *([cell.removeprefix("<- ") for cell in row] for row in rows)], "<" + ">" * (len(header) - 2) + "<"
        ),
    ]
    if front.splines:
        parts.append(
            "The row linear is an ordinary regression on every predictor. The row splines gives each number a "
            "restricted cubic spline of three or four knots, at agreed cut points. The better of the two shows what a "
            "short score loses."
        )
    if boosting := validation.boosting:
        how = "cross-validated without noise" if subject.private else "in the same folds"
        parts.append(
            f"Only a simulation can pool the rows. Gradient boosting on them, untuned and {how}, gives "
            f"{metric_title(headline(front.listed[0])[0])} {boosting.figure.text()}."
        )
    if validation.alone and not subject.useless:
        alone = [
            (each.label, str(each.size), each.figure.text(), each.recommended.text(False) if each.recommended else "")
            for each in validation.alone
        ]
        name = metric_title(headline(front.listed[0])[0])
        limit = ", here no larger than the recommended one" * (subject.score.has_points)
        parts += [
            f"Had a site gone it alone, it would have found a card of its own{limit}. "
            "Each is measured within the other sites, beside the recommended score, which was fitted on them too.",
            Table([("developed at", "terms", f"its {name}", f"the recommended score's {name}"), *alone], "<>>>"),
        ]
    return Section("front", "The choice of score", parts)


def _basis(subject: Subject, front: Front) -> str:
    """Where the table's figures come from."""
    unvalidated = "Nothing here is validated, so it is optimistic."
    if not subject.private:
        folds = f"Out-of-fold figures come from repeating the whole search in {FOLDS} folds."
        aic = "AIC is on the patients that a score was fitted on, and does not count the search."
        return f"{folds if subject.validation.cross_validation else unvalidated} {aic}"
    expected = "Losses and gains are those that the noised sums of the search lead one to expect."
    held_out = (
        f"Held-out figures{subject.within_sites}{',' * bool(subject.within_sites)} are measured for a few scores and "
        "smoothed along the front, since neighbours differ by less than the noise. Most of their error is shared, so "
        "they differ from each other more surely than their intervals suggest."
    )
    return f"{expected} {held_out if _is_validated(front) else unvalidated}"


def _is_validated(front: Front) -> bool:
    return any(member.cross_validation for member in front.listed)


def front_figures(subject: Subject, front: Front) -> list[Figure]:
    """For each form, a figure of its members' performance against their size."""
    forms = {member.score.form for member in front if headline(member)[1].value is not None}
    return [_plot(subject, front, form) for form in _SIZES if form in forms]


def point_id(member: Member) -> str:
    """The id of the SVG group that holds an invisible disc over a member's point, for a page to make a link of."""
    return f"point-{member.label}"


def headline(member: Member) -> tuple[str, Estimate]:
    """A member's leading metric on unseen patients, with its name; or its loss, where it was not validated."""
    return member.cross_validation.headline if member.cross_validation else ("loss", Estimate(value=member.loss))


def _up_to(member: Member, members: list[Member]) -> list[Member]:
    return [each for each in members if each.score.size <= member.score.size]


def _plot(subject: Subject, front: Front, form: str) -> Figure:
    (axes,), validation = panels(3.2), subject.validation
    members = [member for member in front if member.score.form == form]
    best = [each for each in members if each is min(_up_to(each, members), key=lambda other: other.loss)]
    value, low, high = ends([headline(member)[1] for member in best])
    axes.fill_between([member.score.size for member in best], low, high, color=BLUE, alpha=0.15, linewidth=0)
    axes.plot([member.score.size for member in best], value, color=BLUE, marker="o", label="Best fit of each size")
    for member in members:
        place = [member.score.size], ends([headline(member)[1]])[0]
        axes.plot(*place, "o", color="none", markersize=9, zorder=5, gid=point_id(member))
        if member.label == front.recommended:
            axes.plot(*place, "*", color=ORANGE, markersize=12, label="Recommended", zorder=4)
        elif member not in best:
            axes.plot(*place, "o", color=BLUE, markerfacecolor="white")
    regression = front.comparator and headline(front.comparator)[1]
    boosting = validation.boosting and validation.boosting.figure
    for estimate, colour, dashes, label in (
        (regression, GREEN, "--", "Regression"),
        (front.splines and headline(front.splines)[1], GREEN, "-.", "With splines"),
        (boosting, PURPLE, ":", "Gradient boosting"),
    ):
        if estimate and estimate.value is not None:
            axes.axhline(estimate.value, color=colour, linestyle=dashes, linewidth=1.1, label=label)
    if form == "card" and (alone := [each for each in validation.alone if each.size]):
        figures = ends([each.figure for each in alone])[0]
        axes.plot(np.array([each.size for each in alone]), figures, "x", color=GREY, label="One site alone")
    # Both forms are drawn on one scale, so that they can be compared by eye.
    everything = ends(
        [headline(member)[1] for member in front] + [Estimate(value=each.figure.value) for each in validation.alone]
    )
    axes.update_datalim(np.array([(members[0].score.size, end) for end in everything.ravel()]))
    axes.autoscale_view()
    name = metric_title(headline(members[0])[0])
    unseen, loss = ("Held-out", "Expected loss") if subject.private else ("Out-of-fold", "Training loss")
    axes.set(xlabel=_SIZES[form], ylabel=f"{unseen} {name}{subject.within_sites}" if _is_validated(front) else loss)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.grid(axis="y")
    legend_below(axes)
    band = ", with 95% intervals" if _is_validated(front) else ""
    others = (
        " Hollow blue points do better on another objective, such as fewer variables."
        if len(best) < len(members)
        else ""
    )
    if form == "card" and validation.alone:
        others += " Each cross is measured on different patients: those of the other sites."
    return as_svg(axes, f"front-{form}", f"{form.capitalize()}s by size{band}.{others}")
