"""A front as a table, with its recommendation."""

from fedscore.scores.front import Front, Member
from fedscore.scores.performance import metric_title
from fedscore.scores.printing.document import score_text
from fedscore.scores.printing.text import aligned


def front_table(front: Front) -> list[list[str]]:
    """The column titles, and then a row for each score."""
    rows = [_row(front, member) for member in front.listed]
    titles = list(dict.fromkeys(title for row in rows for title in row))
    return [titles, *([row.get(title, "") for title in titles] for row in rows)]


def front_text(front: Front) -> str:
    """The table as plain text."""
    if not front.listed:
        return "  (empty)"
    table = front_table(front)
    return aligned(table, "<" + ">" * (len(table[0]) - 2) + "<")


def recommendation_text(front: Front) -> str:
    """The recommended score as text, or that there is none."""
    if front.recommended is None and front.private:
        return (
            "There is no useful score: no predictor stood out from chance and the privacy noise together. The noise "
            "may be what hides one. More patients, a larger epsilon or fewer predictors would help."
        )
    if front.recommended is None and not front.members:
        return "There is no useful score: the search found none that uses a predictor."
    if front.recommended is None:
        return (
            "There is no useful score: on patients whom they had not seen, the best gained no more than chance "
            "can give among so many candidates."
        )
    chosen = front[front.recommended]
    cards = [each for each in front if each.score.has_points and each.gain]
    line = f"Recommended: {chosen.label}"
    if cards and not chosen.score.has_points:
        line += f". To work by hand, the best card is --member {max(cards, key=lambda each: each.gain or 0).label}"
    return f"{line}\n\n{score_text(chosen.score)}"


def front_with_recommendation(front: Front) -> str:
    """The table as text, then the reason for the recommendation, and the recommended score."""
    is_smoothed = bool(front.private) and any(each.cross_validation for each in front.listed)
    smoothed = "Held-out figures are measured for a few scores, and smoothed along the front." * is_smoothed
    return "\n\n".join(filter(None, (front_text(front), smoothed, front.reason, recommendation_text(front))))


def _row(front: Front, member: Member) -> dict[str, str]:
    score, figures = member.score, member.cross_validation
    row = {"score": member.label, "size": str(score.size), "variables": str(len(score.variables))}
    row["expected loss" if front.private else "training loss"] = f"{member.loss:#.4g}"
    if member.aic is not None and not front.private:
        row["AIC over least"] = f"{member.aic - min(each.aic for each in front.listed if each.aic is not None):.0f}"
    row |= {name.replace("_", " "): f"{value:.4g}" for name, value in member.objectives.items() if name != "aic"}
    if figures:
        name = metric_title(figures.headline[0])
        row[f"held-out {name}" if front.private else f"out-of-fold {name} within sites"] = figures.headline[1].text()
    if figures and front.recommended and (most := max((each.gain or 0 for each in front), default=0)):
        row["expected gain kept" if front.private else "gain kept"] = f"{(member.gain or 0) / most:.0%}"
    chosen, compared = member.label == front.recommended, member is front.comparator or member is front.splines
    return row | {"": "<- recommended" if chosen else "for comparison" if compared else ""}
