"""Small files that stand for more than memory holds are refused, in a process whose memory is capped."""

import gzip
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import openpyxl
import pytest

from fedscore.data.readers import workbook_limits
from fedscore.data.readers.tables import read_table
from fedscore.study.layout import Layout
from fedscore.study.study import load_study

CAPPED = """
import resource, sys
import pyarrow, python_calamine
from fedscore.data.readers.tables import read_table
from fedscore.errors import InputError
from fedscore.study.study import load_study

used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 1_500_000_000,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for path in sys.argv[1:]:
    try:
        (load_study if path.endswith(".toml") else read_table)(path)
    except InputError as error:
        print(error)
"""


def workbook(path, stray=None):
    made = openpyxl.Workbook()
    for row in (["age", "death"], [70, 1], ["old", 0]):
        made.active.append(row)
    if stray:
        made.create_sheet("Notes")[stray] = 1
    made.save(path)
    return path


def rewritten(path, changes):
    with ZipFile(path) as saved:
        parts = {name: saved.read(name) for name in saved.namelist()}
    with ZipFile(path, "w", ZIP_DEFLATED, compresslevel=1) as saved:
        for name, content in (parts | changes).items():
            with saved.open(name, "w") as part:
                for block in [content] if isinstance(content, bytes) else content:
                    part.write(block)
    return path


def open_document(path, rows, columns):
    cell = f'<table:table-cell table:number-columns-repeated="{columns}" office:value-type="float" office:value="1"/>'
    with ZipFile(path, "w") as made:
        row = f'<table:table-row table:number-rows-repeated="{rows}">{cell}</table:table-row>'
        made.writestr("content.xml", f'<table:table table:name="a">{row}</table:table>')
    return path


@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_each_is_refused_at_its_limit(tmp_path, write):
    sheet, strings = "xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"
    shared = {
        strings: b"<sst><si><t>" + b"x" * 1_000_000 + b"</t></si></sst>",
        sheet: b"<worksheet><sheetData>" + b'<row><c t="s"><v>0</v></c></row>' * 5_000 + b"</sheetData></worksheet>",
    }
    causes = {
        rewritten(workbook(tmp_path / "long.xlsx"), {strings: [b" " * 10_000_000] * 51}): "limit is 500,000,000",
        rewritten(workbook(tmp_path / "shared.xlsx"), shared): "comes to 5,000,000,000 bytes",
        workbook(tmp_path / "stray.xlsx", "Z1048576"): "delete the stray cells",
        workbook(tmp_path / "corner.xlsx", "XFD1048576"): "row 1,048,576 and column 16,384",
        open_document(tmp_path / "repeated.ods", 1_000_000, 1_000): "limit is 20,000,000",
        write("a = " + "[" * 10_000 + "]" * 10_000, "lists.toml"): "nested 10,000 deep, but the limit is 32",
        write("a = " + "{a=" * 10_000 + "1" + "}" * 10_000, "tables.toml"): "nested 10,000 deep",
        write("a." * 100_000 + "a = 1", "keys.toml"): "nested 100,000 deep",
        write("#" * 10_000_001, "long.toml"): "limit for a TOML file is 10,000,000",
    }
    ran = subprocess.run([sys.executable, "-c", CAPPED, *causes], capture_output=True, text=True, check=True)
    for (path, cause), message in zip(causes.items(), ran.stdout.splitlines(), strict=True):
        assert str(path) in message and cause in message


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's")
def test_text_that_unzips_beyond_the_limit_is_never_held(write):
    path = write(gzip.compress(b"1,2\n" * 25_000_000) * 21, "long.csv.gz")
    ran = subprocess.run([sys.executable, "-c", CAPPED, path], capture_output=True, text=True, check=True)
    assert "limit of 2,000,000,000 bytes" in ran.stdout


def test_a_sheet_that_is_not_read_does_not_count(tmp_path):
    assert len(read_table(workbook(tmp_path / "book.xlsx", "Z1048576"), Layout(sheet="Sheet"))) == 2


def test_a_full_sheet_is_not_taken_for_stray_cells(tmp_path, monkeypatch):
    monkeypatch.setattr(workbook_limits, "MOST_SPARSE_CELLS", 2)
    assert len(read_table(workbook(tmp_path / "book.xlsx"))) == 2


def test_a_damaged_workbook_is_refused(tmp_path, refusal):
    for part in ("xl/worksheets/sheet1.xml", "xl/workbook.xml"):
        assert "not a workbook" in refusal(read_table, rewritten(workbook(tmp_path / "book.xlsx"), {part: b"<a><b"}))


def test_brackets_and_dots_in_text_are_no_nesting(write):
    name = "[." * 50
    text = f"""name = '{name}'  # {name}
outcome = {{ kind = "continuous", column = "\\"{name}" }}
predictors = {{ age = {{ cuts = [{", ".join(f"{each}.5" for each in range(50))}] }} }}
"""
    assert load_study(write(text, "study.toml")).name == name
