"""Pages on paper, in Chromium and in Firefox."""

from pathlib import Path

import pytest

from fedscore import report
from fedscore.scores.exports.documents import fragment, html_of, templates_in
from fedscore.scores.printing.document import Table
from fedscore.scores.score import Score
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_simulations.replay import page as replay_page

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

TERMS = [{"term": f"x{place} >= 1", "weight": 1 + place % 5} for place in range(12)]
CARD = Score(
    outcome="death",
    form="card",
    intercept=-4,
    scale=0.2,
    terms=TERMS,
    predictors={f"x{place}": {"typical": 0} for place in range(12)},
    uncertainty={"centre": -1, "at_centre": 0.1, "of_slope": 0.05},
)
HIGHEST = f"33 {CARD.link.shown(CARD.explain(dict.fromkeys(CARD.variables, 1)).prediction)}"


def after_gaps(part, millimetres):
    """Under the report's and the replay's styles: the part again and again, each time further down a new sheet."""
    templates = templates_in(*(Path(each.__file__).with_name("templates") for each in (report, replay_page)))
    style = "".join(templates.get_template(name).render() for name in ("report.css", "replay.css"))
    parts = (f'<div style="break-before: page; height: {gap}mm">gap</div>{part}' for gap in millimetres)
    return f"<!doctype html><meta charset=utf-8><style>{style}</style><main>{''.join(parts)}</main>"


def holds(sheet, start):
    return any(start in line for line in sheet)


def assert_card_is_whole(sheets, copies=1):
    found = [[holds(sheet, text) for text in ("x0 ", "x11 ", HIGHEST)] for sheet in sheets]
    assert [each for each in found if any(each)] == [[True] * 3] * copies


def test_a_long_table_has_its_header_on_every_sheet_and_never_alone(printed):
    table = html_of([Table([("period", "patients"), *((f"week {each}", "100") for each in range(70))], "<>")])
    sheets = printed(after_gaps(f"<h2>Periods</h2>{table}", range(225, 262, 2)))
    found = {tuple(holds(sheet, text) for text in ("period patients", "week ")) for sheet in sheets}
    assert found == {(True, True), (False, False)}
    assert all(holds(sheet, "week ") for sheet in sheets if "Periods" in sheet)


def test_a_card_stays_with_its_table_of_risks(printed, serve, tmp_path):
    gaps = range(0, 260, 40)
    assert_card_is_whole(printed(after_gaps(f'<div class="score">{fragment(CARD)}</div>', gaps)), len(gaps))
    assert_card_is_whole([[line for line in sheet if "entered" not in line] for sheet in printed(CARD.export("html"))])
    with Registry(registry_path(tmp_path, "replay")) as registry:
        registry.deploy(CARD, "Ada", "first")
    address = serve(tmp_path)
    for page in ("deployed", "deployed/replay/1"):
        assert_card_is_whole(printed(address + page))
