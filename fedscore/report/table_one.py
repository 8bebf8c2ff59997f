"""The section with Table 1: the patients' characteristics, by outcome and by site."""

from collections.abc import Iterator, Sequence

from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.printing.document import Block, Table
from fedscore.terms.grammar import digits
from fedscore.validation.findings import Characteristic, Summary, TableOne

_MOST_SITES = 6
"""Columns that fit on a page. More sites go into several tables, of the score's variables alone."""
_WITHHELD = "–"
_INDENT = "\N{EM SPACE}"


def table_one_section(subject: Subject) -> Section | None:
    """Each predictor in all patients and by outcome, and then by site."""
    table, sites = subject.validation.table_1, subject.validation.table_1_by_site
    if not table or not table.rows:
        return None
    parts: list[Block | list[Figure]] = [
        " ".join(_about(subject, table)),
        _table(subject, table, table.rows, range(len(table.columns))),
    ]
    if sites:
        count = len(sites.columns)
        rows = sites.rows if count <= _MOST_SITES else [each for each in sites.rows if each.name in subject.variables]
        parts.append("By site." if count <= _MOST_SITES else "The score's variables by site; validation.json has all.")
        parts += [
            _table(subject, sites, rows, range(count)[start : start + _MOST_SITES])
            for start in range(0, count, _MOST_SITES)
            if rows
        ]
    return Section("characteristics", "Table 1", parts)


def _about(subject: Subject, table: TableOne) -> Iterator[str]:
    summary = "median (quartiles)" if subject.private else "mean (standard deviation)"
    yield f"A number has its {summary}, and a level its share, among the patients who have a value."
    if subject.study.weight:
        yield "Means and shares use the sampling weights."
    if table.columns[1:] and subject.validation.horizon:
        yield "Events are those by the horizon. The other column includes patients who were censored before it."
    elif table.columns[1:] and not subject.has_events:
        yield f"The columns divide the patients by {subject.quantity}."
    elif table.columns[1:] and subject.study.outcome.levels:
        yield "The event is to reach the grade in the title."
    if not subject.private:
        yield f"A dash ({_WITHHELD}) stands for under ten patients, or for a figure that would give them away."
        yield "Missing values are from counts that are rounded to tens."
        return
    yield "Every figure holds noise, and quartiles are read from coarse histograms."
    if table.noise is None:
        yield "The noise is too large for columns by outcome."
    else:
        yield (
            "The columns by outcome show a number in bands, and only as many predictors as the noise allows. It moves "
            f"a share in the smaller one by up to about {200 * table.noise:.2g} percentage points, and more "
            "for a predictor that many patients lack."
        )


def _table(subject: Subject, table: TableOne, rows: Sequence[Characteristic], places: range) -> Table:
    header = (
        "",
        *(
            f"{table.columns[place]} (n {'≈' if subject.private else '='} {table.patients[place]:,})"
            for place in places
        ),
    )
    lines = (line for row in rows for line in _lines(subject, row, [row.columns[place] for place in places]))
    return Table([header, *lines], "<" + ">" * len(places))


def _lines(subject: Subject, row: Characteristic, columns: Sequence[Summary]) -> Iterator[tuple[str, ...]]:
    title, is_number = subject.heading(row.name), not subject.study.predictors[row.name].levels
    absent = "" if subject.private else _WITHHELD

    def shares(level: int) -> Iterator[str]:
        return (_percent(each.shares[level], subject.private) if each.shares else absent for each in columns)

    if is_number or len(row.levels) != 2:
        decimals = max(
            (len(digits(value).partition(".")[2]) for each in row.columns for value in (each.mean, each.sd) if value),
            default=0,
        )
        yield title, *(_number(each, decimals) or absent * is_number for each in columns)
        yield from ((_INDENT + level, *shares(place)) for place, level in enumerate(row.levels))
    else:
        yield f"{title}: {row.levels[1]}", *shares(1)
    if any(each.missing for each in columns):
        yield f"{_INDENT}(missing)", *(_missing(each.missing) for each in columns)


def _number(summary: Summary, decimals: int) -> str:
    if summary.quartiles:
        low, median, high = map(digits, summary.quartiles)
        return f"{median} ({low} to {high})"
    return "" if summary.mean is None else f"{summary.mean:z,.{decimals}f} ({summary.sd:,.{decimals}f})"


def _missing(share: float | None) -> str:
    if not share:
        return "n < 10"
    return "<1%" if share < 0.01 else f"{share:.0%}"


def _percent(share: float | None, noised: bool) -> str:
    if share is None:
        return _WITHHELD
    return f"{share:.1%}" if 0 < share < 0.0995 and not noised else f"{share:.0%}"
