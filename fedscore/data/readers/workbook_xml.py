"""What a workbook's XML holds and calamine leaves out: formulas with no result, the day zero, and an ODS's merges."""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import TypeAlias
from xml.etree import ElementTree
from zipfile import ZipFile, is_zipfile

from fedscore.study.limits import MOST_COLUMNS
from fedscore.study.spelling import NO_RESULT

Place: TypeAlias = tuple[int, int]
"""A row and a column, from 0."""

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_OFFICE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}"
_CALC = "{urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0}"


@dataclass
class SheetDetails:
    """The details of one sheet."""

    day_zero: str = "1899-12-30"
    faulty: dict[Place, str] = field(default_factory=dict)
    """The text for each cell that calamine would take for an empty one, or for 0."""
    merged: list[tuple[Place, Place]] = field(default_factory=list)


def sheet_details(path: Path, title: str) -> SheetDetails:
    """Look into a sheet. The binary formats always store a formula's result."""
    if not is_zipfile(path):
        return SheetDetails()
    with ZipFile(path) as archive:
        if "xl/workbook.xml" in archive.namelist():
            return _excel(archive, title)
        return _open_document(archive, title) if "content.xml" in archive.namelist() else SheetDetails()


def sheet_parts(archive: ZipFile) -> dict[str, str]:
    """Where each sheet of an Excel workbook is in its archive, by title."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {each.get("Id"): str(PurePosixPath("/xl", each.attrib["Target"])).lstrip("/") for each in links}
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind("{*}sheets/{*}sheet")
    return {
        sheet.attrib["name"]: targets[link]
        for sheet in sheets
        for key, link in sheet.attrib.items()
        if key.endswith("}id") and link
    }


def _excel(archive: ZipFile, title: str) -> SheetDetails:
    about = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    settings = {key for each in about for key, value in each.attrib.items() if value in ("1", "true")}
    details = SheetDetails("1904-01-01") if "date1904" in settings else SheetDetails()
    xml = archive.read(sheet_parts(archive)[title])
    if re.search(rb"[<:]f[ />]", xml):
        results = _formula_results(xml)
        # XlsxWriter, which pandas uses, stores 0 for every formula and asks for them to be worked out on opening.
        unworked = "fullCalcOnLoad" in settings and set(results.values()) == {"0"}
        details.faulty = {place: NO_RESULT for place, result in results.items() if result is None or unworked}
    return details


def _formula_results(xml: bytes) -> dict[Place, str | None]:
    results, row = {}, 0
    for _, line in ElementTree.iterparse(BytesIO(xml)):
        if line.tag.endswith("}row"):
            row, column, space = int(line.get("r", row + 1)), 0, line.tag.removesuffix("row")
            for cell in line:
                column = column_number(cell.get("r", "").rstrip("0123456789")) or column + 1
                if cell.find(f"{space}f") is not None:
                    stored = cell.findtext(f"{space}v") or cell.findtext(f"{space}is")
                    # A formula may give an empty text, which is a true missing value.
                    empty_text = cell.get("t") in ("str", "inlineStr") and len(cell) > 1
                    results[row - 1, column - 1] = stored or ("" if empty_text else None)
            line.clear()
    return results


@lru_cache(maxsize=MOST_COLUMNS)
def column_number(letters: str) -> int:
    """A column's number from its letters: A is 1, and no letter is 0."""
    return sum((ord(letter) - ord("A") + 1) * 26**power for power, letter in enumerate(reversed(letters.upper())))


def _open_document(archive: ZipFile, title: str) -> SheetDetails:
    details, within, row = SheetDetails(), False, 0
    with archive.open("content.xml") as xml:
        for event, part in ElementTree.iterparse(xml, ("start", "end")):
            if part.tag == f"{_TABLE}null-date":
                details.day_zero = part.get(f"{_TABLE}date-value", details.day_zero)[:10]
            elif part.tag == f"{_TABLE}table" and event == "start":
                within = part.get(f"{_TABLE}name") == title
            elif part.tag == f"{_TABLE}table-row" and event == "end":
                if within:
                    rows = range(row, row := row + int(part.get(f"{_TABLE}number-rows-repeated", 1)))
                    _note_cells(details, part, rows)
                part.clear()
    return details


def _note_cells(details: SheetDetails, line: ElementTree.Element, rows: range) -> None:
    start = 0
    for cell in line:
        columns = range(start, start := start + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
        height, width = (int(cell.get(f"{_TABLE}number-{each}-spanned", 1)) for each in ("rows", "columns"))
        if height * width > 1:
            details.merged += [((row, columns[0]), (row + height - 1, columns[0] + width - 1)) for row in rows]
        if cell.get(f"{_CALC}value-type") == "error":
            text = "".join(cell.itertext()).strip()
        elif f"{_TABLE}formula" in cell.attrib and f"{_OFFICE}value-type" not in cell.attrib and not len(cell):
            text = NO_RESULT
        else:
            continue
        details.faulty |= {(row, column): text for row in rows for column in columns}
