"""Splitting CSV and its relatives into cells of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Set
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from fedscore.data.readers.header import FIRST_ROWS, find_header, matches
from fedscore.data.readers.table import NAME_THE_ENCODING, Table, check_size
from fedscore.errors import InputError
from fedscore.study.layout import Layout
from fedscore.study.limits import MOST_TEXT_BYTES

_BLOCK = 1 << 22
"""The bytes that are read or parsed at a time. A smaller file is not worth several threads."""
_SNIFFED_CHARACTERS = 1_000_000
"""The start of the text in which the separator and the header are looked for: enough for a very wide table."""


def read_delimited(path: Path, name: str, layout: Layout, expected: Set[str]) -> Table:
    """Read a text file, gzipped or not, with any of the usual separators."""
    text, assumed = _decode(_content(path), layout.encoding)
    start = text[:_SNIFFED_CHARACTERS]
    splits = {mark: list(_first_rows(start, mark)) for mark in "\t;,| "}
    separator = max(splits, key=lambda mark: _fit([row for row, _ in splits[mark]], mark, expected))
    rows = [row for row, _ in splits[separator]]
    if not any(map(any, rows)):
        raise ValueError("this is not a table" if start.strip() else "the file is empty")
    if layout.names:
        header, skipped = list(layout.names), 0
    else:
        skipped = find_header(rows, expected) + 1
        header = rows[skipped - 1]
    body = text[splits[separator][skipped - 1][1] if skipped else 0 :]
    if not layout.names and _has_row_names(header, rows[skipped:], body):
        header = ["", *header]
    header = _as_wide_as(header, rows[skipped:])
    check_size(0, len(header))
    cells, numbers, ragged = _split(body.encode(), separator, len(header), name, first=skipped + 1)
    unended = None if text.endswith(("\n", "\r", "\x1a")) else skipped + len(numbers) + len(ragged)
    faults = tuple(filter(None, ragged))
    table = Table(name, tuple(header), cells, numbers, layout, separator=separator, ragged=faults, unended=unended)
    return replace(table, encoding_assumed=assumed)


def _content(path: Path) -> bytes:
    """A file's bytes, unzipped. They are counted first, so that a file beyond the limit takes no memory."""
    compression = "gzip" if path.suffix.lower() == ".gz" else None
    size = path.stat().st_size
    if compression:
        with path.open("rb") as file, pa.input_stream(file, compression=compression) as stream:
            size = 0
            while size <= MOST_TEXT_BYTES and (block := stream.read(_BLOCK)):
                size += len(block)
    if size > MOST_TEXT_BYTES:
        raise ValueError(f"more than the limit of {MOST_TEXT_BYTES:,} bytes of text")
    with path.open("rb") as file, pa.input_stream(file, compression=compression) as stream:
        return bytes(stream.read())


def _decode(content: bytes, declared: str | None) -> tuple[str, bool]:
    """The text, and whether it was taken for Windows-1252 for want of a declaration."""
    encodings = [declared] if declared else ["utf_8", "utf_16", "cp1252"]
    # The library's measure of likely text is made for prose, and would turn down a table of codes and symbols.
    fitting = charset_normalizer.from_bytes(content, cp_isolation=encodings, threshold=100, preemptive_behaviour=False)
    match = min(fitting, key=lambda each: "utf_8" not in each.could_be_from_charset, default=None)
    if match is None:
        cause = f"not text in the encoding {declared!r}" if declared else "not a table in a known format"
        raise ValueError(f"{cause}; if it is text, {NAME_THE_ENCODING}")
    return str(match), not declared and match.encoding == "cp1252"


def _first_rows(text: str, separator: str) -> Iterator[tuple[list[str], int]]:
    """Each of the first rows, with where it ends in the text."""
    lines = io.StringIO(text, newline="")
    # Under the wrong separator, a wide table's line is one cell that is too long for the reader.
    with suppress(csv.Error):
        for row in islice(csv.reader(lines, delimiter=separator, skipinitialspace=separator != " "), FIRST_ROWS):
            yield row, lines.tell()


def _fit(rows: list[list[str]], separator: str, expected: Set[str]) -> tuple[int, int]:
    """How well a separator fits: the names that it brings out, then the rows that it gives one width."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    # Spaces are within cells of all kinds, so they separate only where the header shows it.
    return max(matches(rows, expected), default=0), -1 if separator == " " else max(widths.values(), default=0)


def _has_row_names(header: list[str], rows: list[list[str]], body: str) -> bool:
    """Whether each row starts with a name that has no heading, as R's `write.table` writes them."""
    rows = [row for row in rows if any(row)]
    longer = {len(row) for row in rows} == {len(header) + 1} and any(row[-1] for row in rows)
    names = [row[0] for row in rows]
    # Bare numbers could as well be ids, under a header that has lost its last name.
    numbered = names == [str(row + 1) for row in range(len(rows))] and not re.search(r"(?i)id|n[or]\b", header[0])
    return longer and len(set(names)) == len(names) and (body.startswith('"') or numbered)


def _as_wide_as(header: list[str], rows: list[list[str]]) -> list[str]:
    """The header, allowing for a separator that ends only its line, or only the others."""
    width = Counter(len(row) for row in rows if any(row)).most_common(1)
    if not width or any(any(row[min(width[0][0], len(header)) :]) for row in (header, *rows)):
        return header
    return (header + [""] * width[0][0])[: width[0][0]]


def _split(body: bytes, separator: str, width: int, name: str, first: int) -> tuple[pd.DataFrame, pd.Index, list[str]]:
    """The cells, their rows' numbers, and each ragged line's fault, which is empty for a blank line."""
    ragged: list[pa.csv.InvalidRow] = []

    def skip(row: pa.csv.InvalidRow) -> str:
        ragged.append(row)
        return "skip"

    quoted = b'"' in body
    if quoted and separator != " " and f'{separator} "'.encode() in body[:100_000]:
        # Arrow takes a quotation mark after a space for text. Quoted cells are matched first, and kept as they are.
        body = re.sub(b' *("[^"]*")', rb"\1", body)
    names = [str(position) for position in range(width)]
    parsing = pa.csv.ParseOptions(
        delimiter=separator, newlines_in_values=quoted, ignore_empty_lines=False, invalid_row_handler=skip
    )
    as_text = pa.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()), check_utf8=False)
    # Arrow numbers the ragged rows only when it reads on one thread.
    for threads in (len(body) > _BLOCK, False):
        ragged.clear()
        reading = pa.csv.ReadOptions(column_names=names, use_threads=threads, block_size=_BLOCK)
        arrow = pa.csv.read_csv(pa.BufferReader(body or b"\n"), reading, parsing, as_text)
        if not (threads and ragged):
            break
    faults = [
        f"{name}, row {row.number + first - 1}: {row.actual_columns} cells, but the header has {width}"
        if row.text.strip(f" \t\x1a{separator}")
        else ""
        for row in ragged
    ]
    numbers = pd.RangeIndex(first, first + len(arrow) + len(ragged)).delete([row.number - 1 for row in ragged])
    cells = arrow.to_pandas(types_mapper=pd.ArrowDtype)
    if quoted and body.count(b"\n") > len(cells) + len(ragged):
        _refuse_swallowed_rows(cells.set_axis(numbers), separator, name)
    return cells, numbers, faults


def _refuse_swallowed_rows(cells: pd.DataFrame, separator: str, name: str) -> None:
    """A quotation mark that is left open takes the rows after it into its own cell."""
    row_within = f"\\n(?:[^\\n{separator}]*[{separator}]){{{min(cells.shape[1] - 1, 100)}}}"
    for _, column in cells.items():
        if len(rows := column.index[column.str.contains(row_within)]):
            raise InputError(f"{name}, row {rows[0]}: a quotation mark is not closed, so later rows run into this one")
