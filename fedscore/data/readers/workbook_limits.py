"""Measuring a workbook before it is loaded, since a small file can stand for more cells or text than memory holds."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from xml.parsers import expat
from zipfile import ZipFile, is_zipfile

from fedscore.data.readers.table import check_size
from fedscore.data.readers.workbook_xml import column_number, sheet_parts
from fedscore.study.limits import FEWEST_FILLED_SHARE, MOST_SHEET_CELLS, MOST_SPARSE_CELLS, MOST_WORKBOOK_BYTES

_SHARED_STRINGS = "xl/sharedStrings.xml"


@dataclass
class Span:
    """The cells of a sheet from A1 to its last row and column that hold a value. A reader lays all of them out."""

    title: str
    rows: int = 0
    columns: int = 0
    filled: int = 0
    characters: int = 0
    """The length of its text, with each repeat written out."""

    def add(self, row: int, column: int, cells: int = 1) -> None:
        """Count cells that hold a value, of which the last is in this row and column."""
        self.filled += cells
        # This runs for every cell, and `max` takes twice as long.
        if row > self.rows:
            self.rows = row
        if column > self.columns:
            self.columns = column

    def check(self) -> None:
        """Refuse a sheet beyond the limits."""
        cells = self.rows * self.columns
        reach = f"sheet {self.title!r} reaches row {self.rows:,} and column {self.columns:,}, which is {cells:,} cells"
        if cells > MOST_SPARSE_CELLS and self.filled < cells * FEWEST_FILLED_SHARE:
            raise ValueError(
                f"{reach}, and only {self.filled:,} hold a value. The limit for so empty a sheet is "
                f"{MOST_SPARSE_CELLS:,} cells; delete the stray cells far from the table"
            )
        if cells > MOST_SHEET_CELLS:
            raise ValueError(f"{reach}, but the limit is {MOST_SHEET_CELLS:,}; save the table as CSV")
        _check_bytes(self.characters, f"the text of sheet {self.title!r} comes to")
        check_size(self.rows, self.columns)


def check_workbook(path: Path, is_wanted: Callable[[str], bool]) -> None:
    """Refuse a zipped workbook that is too large, or has a wanted sheet that is. Only one cell is held at a time."""
    if not is_zipfile(path):
        return
    with ZipFile(path) as archive:
        _check_bytes(sum(part.file_size for part in archive.infolist()), "the workbook unzips to")
        # A part that is longer than the archive says fails its checksum.
        if damaged := archive.testzip():
            raise ValueError(f"not a workbook that can be read: its part {damaged!r} is damaged")
        spans = []
        if "xl/workbook.xml" in archive.namelist():
            lengths = _shared_lengths(archive) if _SHARED_STRINGS in archive.namelist() else []
            parts = {title: part for title, part in sheet_parts(archive).items() if is_wanted(title)}
            spans = [_excel_span(archive, part, Span(title), lengths) for title, part in parts.items()]
        elif "content.xml" in archive.namelist():
            # This format's sheets are all loaded when it is opened.
            spans = _open_document_spans(archive)
    for span in spans:
        span.check()


def _check_bytes(count: int, what: str) -> None:
    if count > MOST_WORKBOOK_BYTES:
        raise ValueError(f"{what} {count:,} bytes, but the limit is {MOST_WORKBOOK_BYTES:,}; save the table as CSV")


def _scan(
    archive: ZipFile, part: str, start: Callable[[str, dict[str, str]], None], text: Callable[[str], None]
) -> None:
    parser = expat.ParserCreate()
    parser.buffer_text, parser.StartElementHandler, parser.CharacterDataHandler = True, start, text
    with archive.open(part) as xml:
        parser.ParseFile(xml)


def _shared_lengths(archive: ZipFile) -> list[int]:
    """The length of each text that Excel stores once, however many cells hold it."""
    lengths = [0]

    def start(tag: str, attributes: dict[str, str]) -> None:
        if tag.rpartition(":")[2] == "si":
            lengths.append(0)

    def text(characters: str) -> None:
        lengths[-1] += len(characters)

    _scan(archive, _SHARED_STRINGS, start, text)
    return lengths[1:]


def _excel_span(archive: ZipFile, part: str, span: Span, lengths: list[int]) -> Span:
    row, column, shared = 0, 0, False

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, shared
        tag = tag.rpartition(":")[2]
        if tag == "c":
            letters = (reference := attributes.get("r", "")).rstrip("0123456789")
            row, column = int(reference[len(letters) :] or row), column_number(letters) or column + 1
            shared = attributes.get("t") == "s"
        elif tag in ("v", "is", "f"):
            span.add(row, column)
        elif tag == "row":
            row, column = int(attributes.get("r", row + 1)), 0

    def text(characters: str) -> None:
        if shared and characters.isdecimal() and int(characters) < len(lengths):
            span.characters += lengths[int(characters)]

    _scan(archive, part, start, text)
    return span


def _open_document_spans(archive: ZipFile) -> list[Span]:
    spans = [Span("")]
    row, column, height, width = 0, 0, 1, 1

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, height, width
        if tag == "table:table":
            spans.append(Span(attributes.get("table:name", "")))
            row = 0
        elif tag == "table:table-row":
            height = int(attributes.get("table:number-rows-repeated", 1))
            row, column = row + height, 0
        elif tag in ("table:table-cell", "table:covered-table-cell"):
            width = int(attributes.get("table:number-columns-repeated", 1))
            column += width
            if "office:value-type" in attributes or "table:formula" in attributes:
                spans[-1].add(row, column, height * width)

    def text(characters: str) -> None:
        spans[-1].characters += len(characters.strip()) * height * width

    _scan(archive, "content.xml", start, text)
    return spans
