"""Merged cells, formulas and errors."""

import re
from zipfile import ZipFile

import numpy as np
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904

from fedscore.data.columns import read_columns
from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.data.readers.tables import read_table
from fedscore.data.sites import read_site, read_sites
from fedscore.study.predictor import Predictor

NUMBER, WARD = Predictor(), Predictor(levels=["icu", "ward"], other="rest")


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, merged=(), result=None, epoch=None):
        """A workbook whose first sheet is not the table. `result` is the XML of what each formula last gave."""
        made, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
        made.epoch = epoch or made.epoch
        sheet = made.create_sheet("Patients")
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        made.save(path)
        if result:
            with ZipFile(path) as saved:
                parts = {name: saved.read(name).decode() for name in saved.namelist()}
            with ZipFile(path, "w") as saved:
                for name, xml in parts.items():
                    saved.writestr(name, re.sub(r"><f>[^<]*</f><v ?(/>|></v>)", result, xml))
        return path

    return workbook


def read(path, **predictors):
    columns = read_columns(read_table(path, expected=predictors), predictors)
    return {name: [None if np.isnan(each) else each for each in values] for name, values in columns.items()}


def test_a_cell_merged_down_holds_for_each_patient(workbook):
    rows = [["Export"], ["unit", "age"], ["icu", 50], [None, 60], ["ward", 70], [None, None], [None, 80]]
    path = workbook(rows, ["A1:B1", "A3:A4", "A5:A6", "B5:B6"])
    assert read(path, unit=WARD, age=NUMBER) == {"unit": [0, 0, 1, None], "age": [50, 60, 70, 80]}


@pytest.mark.parametrize("names", [["age"], ["na", "k"], ["age", "na", "k"]])
def test_a_header_may_take_two_rows(workbook, names):
    path = workbook([["age", "Laboratory"], [None, "na", "k"], [50, 140, 4]], ["A1:A2", "B1:C1"])
    table = read_table(path, expected=names)
    assert (table.header, list(table.rows)) == (("age", "na", "k"), [3])


def test_a_cell_merged_across_columns_is_missing_or_is_refused(workbook, refusal):
    path = workbook([["age", "sbp", "dbp"], [50, "not done"], [60, 120, 80]], ["B2:C2"])
    assert read(path, dbp=NUMBER) == {"dbp": [None, 80]}
    path = workbook([["age", "sbp", "dbp"], [50, 120], [60, 120, 80]], ["B2:C2"])
    assert "'dbp', row 2: the cell is merged across columns" in refusal(read, path, dbp=NUMBER)
    assert read(path, age=NUMBER) == {"age": [50, 60]}


@pytest.mark.parametrize("result", [None, "><f>A2</f><v>0</v>"], ids=["openpyxl", "XlsxWriter"])
@pytest.mark.parametrize("declared", [NUMBER, WARD])
def test_a_formula_with_no_result_is_refused(workbook, refusal, declared, result):
    path = workbook([["age", "x"], [50, "=A2"], [60, None], ["=A3", "=A4", "=A4"]], result=result)
    assert "'x', rows 2, 4: the formula has no stored result" in refusal(read, path, x=declared)


@pytest.mark.parametrize(("result", "value"), [("><f>A2</f><v>50</v>", 50), (' t="str"><f>""</f><v></v>', None)])
def test_a_formulas_stored_result_is_read(workbook, result, value):
    assert read(workbook([["age", "x"], [50, "=A2"]], result=result), x=NUMBER) == {"x": [value]}


@pytest.mark.parametrize("declared", [NUMBER, WARD])
def test_an_error_is_neither_missing_nor_a_level_unless_declared(workbook, write, refusal, declared):
    for path in (workbook([["age", "x"], [50, "#DIV/0!"], [60, "#N/A"]]), write("age,x\n50,#DIV/0!\n60,#N/A\n")):
        assert "row 2: '#DIV/0!' is a spreadsheet's error" in refusal(read, path, x=declared)
        assert read(path, x=declared.with_missing(("#DIV/0!",))) == {"x": [None, None]}


@pytest.mark.parametrize("role", ["site", "patient"])
def test_an_error_names_no_site_or_patient(workbook, study_of, refusal, role):
    path = workbook([["age", "death", "key"], [50, 0, "#REF!"]])
    assert "'#REF!'" in refusal(read_sites, study_of(**{role: "key"}), path)


def test_a_day_number_counts_from_the_workbooks_own_day_zero(workbook, study_of):
    path = workbook([["age", "death", "day"], [50, 0, 45385 - 1462]], epoch=CALENDAR_MAC_1904)
    assert read_site(study_of(date="day"), path).date == [np.datetime64("2024-04-03")]


def test_an_open_document_sheet_is_read_alike(tmp_path, refusal):
    def text(word, more=""):
        return f'<table:table-cell office:value-type="string" {more}><text:p>{word}</text:p></table:table-cell>'

    five = '<table:table-cell office:value-type="float" office:value="5"/>'
    rows = [
        text("unit") + text("x") + text("y"),
        text("icu", 'table:number-rows-spanned="2"') + five + '<table:table-cell table:formula="of:=1"/>',
        "<table:covered-table-cell/>" + text("#DIV/0!", 'office:string-value="" calcext:value-type="error"') + five,
    ]
    spaces = [
        f'xmlns:{each}="urn:oasis:names:tc:opendocument:xmlns:{each}:1.0"' for each in ("office", "table", "text")
    ]
    spaces += ['xmlns:calcext="urn:org:documentfoundation:names:experimental:calc:xmlns:calcext:1.0"']
    with ZipFile(path := tmp_path / "book.ods", "w") as made:
        made.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        made.writestr("META-INF/manifest.xml", "<manifest/>")
        made.writestr(
            "content.xml",
            f'<office:document-content {" ".join(spaces)}><office:body><office:spreadsheet><table:table table:name="a">'
            + "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
            + "</table:table></office:spreadsheet></office:body></office:document-content>",
        )
    assert read(path, unit=WARD) == {"unit": [0, 0]}
    assert "row 3: '#DIV/0!'" in refusal(read, path, x=NUMBER)
    assert "row 2: the formula has no stored result" in refusal(read, path, y=NUMBER)


def test_a_draft_takes_no_error_for_a_level_and_says_why_it_leaves_formulas_out(workbook):
    rows = [[row % 2, ["icu", "ward", "#REF!"][row % 3], "=A2"] for row in range(60)]
    notes = []
    study = draft_study(workbook([["death", "unit", "bmi"], *rows]), OutcomeOptions("death"), note=notes.append)
    assert {name: each.all_levels for name, each in study.predictors.items()} == {"unit": ("icu", "ward")}
    assert any("'bmi'" in note and "no stored result" in note for note in notes)
