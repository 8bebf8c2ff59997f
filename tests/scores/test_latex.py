"""The LaTeX export is compiled by pdflatex, with no package, and must stay within the margins."""

import re
import shutil
import subprocess

import pytest

from fedscore.scores.score import Score
from fedscore.terms import level

LONG = "highest_serum_creatinine_in_the_first_24_hours_after_admission"
PREDICTORS = {
    "platelets": {"unit": "10⁹/L", "typical": 200},
    LONG: {"unit": "μmol/L", "typical": 80, "fitted": [20, 900]},
    "SpO₂": {"unit": "%", "typical": 96},
    "temperature": {"unit": "°C", "typical": 37},
    "Größe": {"levels": ["≥ 2 µg·kg⁻¹", "Wąż «þ» -- ½", "Ж", "W" * 60], "typical": "Ж"},
}
ROWS = {"platelets < 100": 1, f"{LONG} >= 170": 2, "`SpO₂` < 92": 4, "temperature >= 38.3": 8}
ROWS |= {level("Größe", [each]): 16 * at for at, each in enumerate(PREDICTORS["Größe"]["levels"])}
BANDS = [{"name": "low"}, {"name": "high", "from_risk": 0.3, "action": "Call the outreach team & repeat in 1 h. " * 4}]
GRADES = {"kind": "grades", "grades": list("0123456"), "thresholds": [0, 1, 2, 3, 4, 5], "main": "3"}


def make(form, weights, **fields):
    terms = [{"term": term, "weight": weight, "error": 0.0123} for term, weight in weights.items()]
    return Score(outcome="death", form=form, terms=terms, predictors=PREDICTORS, intercept=-3, **fields)


@pytest.fixture
def compile_(tmp_path):
    """Gives pdflatex's log for some LaTeX."""
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not installed")

    def compile_(text, options=""):
        (tmp_path / "score.tex").write_text(text, encoding="utf-8")
        paper = (
            f"\\documentclass[{options}]{{article}}\\begin{{document}}Before.\\input{{score}}After.\\end{{document}}"
        )
        (tmp_path / "paper.tex").write_text(paper)
        command = ["pdflatex", "-halt-on-error", "-no-shell-escape", "-interaction=batchmode", "paper"]
        ran = subprocess.run(command, cwd=tmp_path, capture_output=True)
        log = (tmp_path / "paper.log").read_text(errors="replace")
        assert ran.returncode == 0, log[-2000:]
        return log

    return compile_


@pytest.mark.parametrize("options", ["", "twocolumn", "12pt,a4paper"])
def test_every_score_compiles_within_the_margins(compile_, scores, options):
    known = {"centre": -1, "at_centre": 0.1, "of_slope": 0.05}
    wide = [
        make("card", ROWS, scale=0.15, bands=BANDS, uncertainty=known),
        make("card", ROWS, scale=0.15, link=GRADES, uncertainty=known),
        make("formula", {f"log({LONG})*sqrt({LONG})/(platelets + `SpO₂`*temperature)": 0.123}),
        make("linear", ROWS),
    ]
    log = compile_("".join(score.export("latex") for score in [*wide, *scores.values()]), options)
    assert re.findall(r"Overfull.*|Missing character.*", log) == []
    assert set(re.findall(r"no letter (U\+\w+)", log)) == {"U+0416"}


def test_units_and_signs_are_typeset():
    text = make("card", ROWS).export("latex")
    for wanted in (r"10\textsuperscript{9}/L", r"\ensuremath{\mu}mol/L", r"SpO\textsubscript{2}", r"\ensuremath{\geq}"):
        assert wanted in text


def test_any_character_compiles_as_text(compile_):
    spans = [(1, 0x530), (0x1E00, 0x1F00), (0x2000, 0x2300), (0x3380, 0x33E0), (0x4E00, 0x4E03), (0xFF01, 0xFF5F)]
    characters = "".join(chr(code) for span in spans for code in range(*span))
    name = " ".join([*re.findall("(?s).{1,3}", characters), r"^^5cstop \stop \end{document} \input{absent} 🙂"])
    score = Score(outcome=name, form="card", intercept=0)
    log = compile_(score.export("latex") + r"\typeout{reached the end}")
    assert "reached the end" in log
    assert re.findall(r"Overfull \\hbox.*|Missing character.*", log) == []
