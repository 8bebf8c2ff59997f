"""Keeping the rows that `where` under [table] asks for."""

import numpy as np
import pandas as pd

from fedscore.data.readers.table import Table
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.study.spelling import as_text, fold, listed


def selected_rows(table: Table, *, strict: bool = True) -> Table:
    """The rows that hold one of the wanted values in each of the columns. Unless it is `strict`, there may be none."""
    for name, wanted in (table.layout.where or {}).items():
        if len(places := table.positions(name)) != 1:
            hint = "" if places else suggestion(name, list(table.header))
            raise InputError(f"{table.name}: `where` needs one column {name!r}, but there are {len(places)}{hint}")
        codes, cells = pd.factorize(table.cells.iloc[:, places[0]])
        # A missing cell has the code -1, and so takes the last text.
        texts, labels = [*map(as_text, cells), ""], table.labels.get(table.header[places[0]], {})
        asked = set(map(fold, wanted))
        kept = np.array([fold(text) in asked or fold(labels.get(text, text)) in asked for text in texts])[codes]
        if strict and not kept.any():
            raise InputError(
                f"{table.name}, column {name!r}: no row holds {listed(wanted)}; it has {listed(texts[:-1])}"
            )
        table = table.where(kept)
    return table
