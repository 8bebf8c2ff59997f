"""A score's performance, its net benefit and its differences from another score, as tables of text."""

from collections.abc import Container, Sequence
from typing import TYPE_CHECKING

from fedscore.scores.performance import TRANSFORMED, Estimate, Performance, metric_title
from fedscore.scores.printing.text import aligned

if TYPE_CHECKING:
    from fedscore.validation.findings import NetBenefit, Rival, Validation

_MAIN = {"auc", "c_index", "rmse", "r2", "calibration_slope", "brier", "observed_to_expected", "mean_error"}
_MAIN |= {"uno_c", "scaled_brier"}
"""The rest are for the report."""


def performance_table(figures: Performance, within_title: str = "within sites") -> str:
    """The main figures: within sites and pooled, or in one column where those agree, as they do at one site."""
    within, pooled = (
        {name: each.text() for name, each in side.items() if name in _MAIN or _stands_in(name, side)}
        for side in (figures.within_site, figures.pooled)
    )
    if all(pooled.get(name, text) == text for name, text in within.items()):
        return aligned([(metric_title(name), text) for name, text in (within | pooled).items()], "<<")
    rows = [(metric_title(name), within.get(name, ""), pooled.get(name, "")) for name in within | pooled]
    return aligned([("", within_title, "pooled"), *rows], "<<<")


def _stands_in(name: str, figures: Container[str]) -> bool:
    """Whether a figure on the fitted scale takes the place of a main one, as in a private study."""
    plain = name.removeprefix(TRANSFORMED)
    return plain in _MAIN and plain not in figures


def difference_rows(name: str, figures: Performance, rival: "Rival") -> list[tuple[str, ...]]:
    """A header, and then each figure that is compared: of both scores, and their difference."""
    sides = [
        each.pooled | (each.within_site if rival.external.within_site else {}) for each in (figures, rival.external)
    ]
    rows = [
        (
            metric_title(figure),
            *(own[figure].text(interval=False) if figure in own else "" for own in sides),
            each.text(),
        )
        for figure, each in rival.difference.items()
    ]
    table = [("figure", name, rival.name, "difference (95% interval)"), *rows]
    return table if any(row[1] for row in rows) else [(row[0], row[-1]) for row in table]


def net_benefit_rows(name: str, benefits: Sequence["NetBenefit"], rival: "Rival | None") -> list[tuple[str, ...]]:
    """A header with each threshold, and then a row for each policy and for each difference."""

    def row(title: str, figures: Sequence[Estimate | None]) -> tuple[str, ...]:
        return title, *((each or Estimate()).text() for each in figures)

    rows = [
        ("net benefit at", *(f"{100 * each.threshold:g}%" for each in benefits)),
        row(name, [each.score for each in benefits]),
        row("treating all", [each.treat_all for each in benefits]),
        row("gain over treating all", [each.over_treat_all for each in benefits]),
    ]
    if rival and any(each.rival for each in benefits):
        rows.append(row(rival.name, [each.rival for each in benefits]))
        rows.append(row(f"gain over {rival.name}", [each.over_rival for each in benefits]))
    return rows


def comparison_text(validation: "Validation", name: str) -> list[str]:
    """Paragraphs on any rival, and on net benefit. `name` is what the first score is called."""
    paragraphs, rival = [], validation.rival
    if rival and validation.performance:
        pooled = ", pooled over the sites" * (validation.sites > 1 and not rival.external.within_site)
        rows = difference_rows(name, validation.performance, rival)
        paragraphs += [
            rival.name,
            validation.table(rival.external),
            f"{name} less {rival.name}{pooled}",
            aligned(rows, "<" * len(rows[0])),
        ]
    if benefits := validation.net_benefit:
        paragraphs.append(aligned(net_benefit_rows(name, benefits, rival), "<" * (len(benefits) + 1)))
    return paragraphs
