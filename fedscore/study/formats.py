"""Readers for the formats that are not text. Each imports its library only when it is needed."""

from collections.abc import Callable, Set
from pathlib import Path

import pandas as pd

from fedscore.records import suggestion
from fedscore.study.header import FIRST_ROWS, find_header, matches
from fedscore.study.layout import Layout
from fedscore.study.spelling import as_text, fold, listed
from fedscore.study.table import Table, check_size


def read_workbook(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read the declared sheet, or the only one that has the expected columns."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with path.open("rb") as file:
            book = CalamineWorkbook.from_filelike(file)
        titles = [title for title in book.sheet_names if not layout.sheet or fold(title) == fold(layout.sheet)]
        if not titles:
            hint = suggestion(layout.sheet or "", book.sheet_names)
            raise ValueError(f"no sheet {layout.sheet!r}{hint}; it has {listed(book.sheet_names)}")
        loaded = {title: book.get_sheet_by_name(title, load_merged_cells=False) for title in titles}
    except CalamineError as error:
        raise ValueError(f"not a workbook that can be read: {error}") from None
    sheets = {title: sheet for title, sheet in loaded.items() if sheet.height}
    for sheet in sheets.values():
        check_size(sheet.height, sheet.width)
    starts = {
        title: [list(map(as_text, row)) for row in sheet.to_python(skip_empty_area=False, nrows=FIRST_ROWS)]
        for title, sheet in sheets.items()
    }
    title = _choose_sheet(starts, expected)
    skipped = 0 if layout.names else find_header(starts[title], expected) + 1
    header = layout.names or tuple(starts[title][skipped - 1])
    if len(header) != len(starts[title][0]):
        raise ValueError(f"{len(starts[title][0])} columns, but {len(header)} `names` are declared")
    rows = sheets[title].to_python(skip_empty_area=False, preserve_errors=True)[skipped:]
    cells = pd.DataFrame(rows, columns=range(len(header)), dtype=object)
    name = f"{name}, sheet {title!r}" if len(book.sheet_names) > 1 else name
    return Table(name, header, cells, cells.index + skipped + 1, layout)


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


def read_parquet(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read a Parquet file. An index that pandas stored in it is a column like any other."""
    import pyarrow.parquet

    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
        cells = parquet.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(name, tuple(cells.columns), cells, cells.index + 1, layout)


def read_statistical(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read a Stata, SPSS or SAS file, with its value labels."""
    import pyreadstat

    kind = path.suffix.lower()[1:]
    read = getattr(pyreadstat, "read_" + {"zsav": "sav", "xpt": "xport"}.get(kind, kind))
    try:
        cells, about = read(str(path), encoding=layout.encoding)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"cannot be read: {error}") from None
    cells = cells.astype(
        {
            column: "float32"
            for column, held in about.readstat_variable_types.items()
            if held == "float" and cells[column].dtype == float
        }
    )
    labels = {
        column: {as_text(code): label.strip() for code, label in meanings.items()}
        for column, meanings in about.variable_value_labels.items()
    }
    return Table(name, tuple(cells.columns), cells, cells.index + 1, layout, labels=labels)


READERS: dict[str, Callable[[Path, str, Layout, Set[str]], Table]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys((".dta", ".sav", ".zsav", ".sas7bdat", ".xpt"), read_statistical),
}
