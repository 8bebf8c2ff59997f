"""Readers for the formats that are not text. Each imports its library only when it is needed."""

from collections.abc import Callable, Set
from pathlib import Path

import pandas as pd

from fedscore.data.readers.statistical_dates import with_dates
from fedscore.data.readers.table import Table, check_size
from fedscore.data.readers.workbooks import read_workbook
from fedscore.study.layout import Layout
from fedscore.study.spelling import as_text

_STATISTICAL = {
    ".dta": ("Stata", "read_dta"),
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
"""The program that writes each kind of file, and pyreadstat's function for it."""


def read_parquet(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read a Parquet file. An index that pandas stored in it is a column like any other."""
    import pyarrow.parquet

    with path.open("rb") as file:
        parquet = pyarrow.parquet.ParquetFile(file)
        check_size(parquet.metadata.num_rows, parquet.metadata.num_columns)
        cells = parquet.read().to_pandas(ignore_metadata=True, integer_object_nulls=True)
    return Table(name, tuple(cells.columns), cells, cells.index + 1, layout)


def read_statistical(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read a Stata, SPSS or SAS file, with its variable and value labels."""
    import pyreadstat

    program, reader = _STATISTICAL[path.suffix.lower()]
    try:
        # pyreadstat converts only some display formats, and drops the hour from a date and the days from a duration.
        cells, about = getattr(pyreadstat, reader)(
            str(path), encoding=layout.encoding, disable_datetime_conversion=True
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError) as error:
        raise ValueError(f"cannot be read: {error}") from None
    displays = about.original_variable_types
    cells = pd.DataFrame({column: with_dates(held, program, displays[column] or "") for column, held in cells.items()})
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
    return Table(
        name,
        tuple(cells.columns),
        cells,
        cells.index + 1,
        layout,
        labels=labels,
        column_labels=about.column_names_to_labels,
    )


READERS: dict[str, Callable[[Path, str, Layout, Set[str]], Table]] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    **dict.fromkeys(_STATISTICAL, read_statistical),
}
