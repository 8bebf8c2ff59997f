"""Reading a sheet of an Excel or OpenDocument workbook."""

import zlib
from collections.abc import Set
from pathlib import Path
from typing import TypeAlias
from xml.etree.ElementTree import ParseError
from xml.parsers.expat import ExpatError
from zipfile import BadZipFile

import pandas as pd

from fedscore.data.readers.header import FIRST_ROWS, find_header, matches
from fedscore.data.readers.table import Table, check_size
from fedscore.data.readers.workbook_limits import Span, check_workbook
from fedscore.data.readers.workbook_xml import Place, sheet_details
from fedscore.records import suggestion
from fedscore.study.layout import Layout
from fedscore.study.spelling import ACROSS_COLUMNS, MISSING, as_text, fold, listed

Rows: TypeAlias = list[list[object]]
Merges: TypeAlias = list[tuple[Place, Place]]


def read_workbook(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read the declared sheet, or the only one that has the expected columns."""
    from python_calamine import CalamineError, CalamineWorkbook, CellError

    # calamine lists the merged cells of every format but this one.
    lists_merges = path.suffix.lower() != ".ods"

    def is_wanted(title: str) -> bool:
        return not layout.sheet or fold(title) == fold(layout.sheet)

    try:
        check_workbook(path, is_wanted)
        with path.open("rb") as file:
            workbook = CalamineWorkbook.from_filelike(file)
        titles = list(filter(is_wanted, workbook.sheet_names))
        if not titles:
            hint = suggestion(layout.sheet or "", workbook.sheet_names)
            raise ValueError(f"no sheet {layout.sheet!r}{hint}; it has {listed(workbook.sheet_names)}")
        loaded = {title: workbook.get_sheet_by_name(title, load_merged_cells=lists_merges) for title in titles}
    except (CalamineError, BadZipFile, ExpatError, ParseError, KeyError, zlib.error) as error:
        raise ValueError(f"not a workbook that can be read: {error}") from None
    sheets = {title: sheet for title, sheet in loaded.items() if sheet.height}
    for title, sheet in sheets.items():
        # The binary formats can be measured only now.
        Span(title, sheet.total_height + 1, sheet.total_width + 1, filled=sheet.height * sheet.width).check()
    starts = {
        title: [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=FIRST_ROWS)]
        for title, sheet in sheets.items()
    }
    title = _choose_sheet(starts, expected)
    details = sheet_details(path, title)
    if lists_merges:
        details.merged += sheets[title].merged_cell_ranges
    rows: Rows = [
        [cell.value if isinstance(cell, CellError) else cell for cell in row]
        for row in sheets[title].to_python(skip_empty_area=False, preserve_errors=True)
    ]
    _mark(rows, details.faulty)
    header, skipped = (layout.names, 0) if layout.names else _header(rows, details.merged, expected)
    if len(header) != len(rows[0]):
        raise ValueError(f"{len(rows[0])} columns, but {len(header)} `names` are declared")
    _spread(rows, [merge for merge in details.merged if merge[0][0] >= skipped])
    cells = pd.DataFrame(rows[skipped:], columns=range(len(header)), dtype=object)
    name = f"{name}, sheet {title!r}" if len(workbook.sheet_names) > 1 else name
    return Table(name, header, cells, cells.index + skipped + 1, layout, day_zero=details.day_zero)


def _choose_sheet(starts: dict[str, list[list[str]]], expected: Set[str]) -> str:
    if not starts:
        raise ValueError("the file is empty")
    found = {title: max(matches(rows, expected)) for title, rows in starts.items()}
    best = [title for title in starts if found[title] == max(found.values())]
    if len(best) > 1:
        raise ValueError(
            f"the patients may be on sheet {listed(best)}; name one with --sheet, or `sheet` under [table]"
        )
    return best[0]


def _mark(rows: Rows, faulty: dict[Place, str]) -> None:
    """Write these texts in. They may lie beyond the last cell that has a value."""
    if not faulty:
        return
    height, width = (max(places) + 1 for places in zip(*faulty, (0, len(rows[0]) - 1), strict=True))
    check_size(height, width)
    rows += [[] for _ in range(height - len(rows))]
    for line in rows:
        line += [""] * (width - len(line))
    for (row, column), text in faulty.items():
        rows[row][column] = text


def _header(rows: Rows, merges: Merges, expected: Set[str]) -> tuple[tuple[str, ...], int]:
    """The names, and the rows up to the last that holds one. In a header of two rows, the lower name counts."""
    texts = [list(map(as_text, row)) for row in rows[:FIRST_ROWS]]
    found = find_header(texts, expected)
    tall = [(top, bottom) for (top, _), (bottom, _) in merges if top <= found <= bottom]
    first, last = min([found, *(top for top, _ in tall)]), max([found, *(bottom for _, bottom in tall)])
    names = zip(*texts[first : last + 1], strict=True)
    return tuple(next(filter(None, reversed(column)), "") for column in names), last + 1


def _spread(rows: Rows, merges: Merges) -> None:
    """Give a merged cell's value to each patient beside it. Across columns, nothing tells whose value it is."""
    # A row that has nothing of its own only makes the row above it taller.
    used = [any(cell != "" for cell in row) for row in rows] if merges else []
    for (top, left), (bottom, right) in merges:
        if top >= len(rows) or left >= len(rows[0]):
            continue
        value, columns = rows[top][left], range(left, min(right + 1, len(rows[0])))
        if len(columns) > 1 and as_text(value).lower() not in MISSING:
            value = ACROSS_COLUMNS
        for row in filter(used.__getitem__, range(top, min(bottom + 1, len(rows)))):
            rows[row][columns.start : columns.stop] = [value] * len(columns)
