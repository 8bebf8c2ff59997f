"""Whole runs, from the search to the page."""

import json
import re
from xml.etree import ElementTree

import pytest
import statsmodels.api as sm

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.policy import Policy
from fedscore.report.drawing import row_labels
from fedscore.validation.strata.queries import Stratified
from fedscore_simulations.comparators import with_comparators
from fedscore_simulations.simulate import simulate

SMALL = {"forms": ["card"], "max_terms": 4}
ODD = '<b>&$x_1$ "é" 年'


def run(study, frame, **options):
    return develop(LocalConsortium(study, read_sites(study, frame), 0), study, 0, **options)


def saved(result, folder):
    result.save(folder)
    return {
        str(path.relative_to(folder).as_posix()): path.read_text("utf-8")
        for path in folder.rglob("*")
        if path.is_file()
    }


@pytest.fixture(scope="module")
def odd(draw, study):
    frame = draw(1200, 0).rename(columns={"age": ODD}).replace({"site": {"0": ODD}, "smoking": {"current": ODD}})
    predictors = {ODD: {"unit": "$/<i>$"}, "lactate": {}, "smoking": {"levels": ["never", "ever", ODD]}}
    declared = study(name=ODD, predictors=predictors, search=SMALL, subgroups={"smoking": [], ODD: []})
    return declared, frame, with_comparators(run(declared, frame, leave_sites_out=True), read_sites(declared, frame))


def test_names_stay_text_and_the_page_needs_nothing_else(odd, tmp_path):
    files = saved(odd[2], tmp_path)
    page, figures = files["report.html"], {name: text for name, text in files.items() if name.endswith(".svg")}
    assert {"figures/calibration.svg", "figures/forest-auc.svg", "figures/front-card.svg"} <= figures.keys()
    assert not re.search(r"<b>|<i>|<script|<link|<img|(src|href)=\"[^#]", page)
    assert ODD in "".join(ElementTree.fromstring(figures["figures/forest-auc.svg"]).itertext())
    assert all(svg in page for svg in figures.values())
    ids = re.findall(r' id="([^"]+)"', page)
    assert len(ids) == len(set(ids))
    assert set(re.findall(r'href="#([^"]+)"', page)) <= set(ids)
    assert re.search(r'id="summary".*?</section>', page, re.DOTALL)[0].count("<li>") == 5
    assert json.loads(files["validation.json"])["cross_validation"]["within_site"]["auc"].keys() == {
        "value",
        "low",
        "high",
    }


def test_a_loaded_result_gives_the_same_bytes_and_leaves_no_stale_figure(odd, tmp_path):
    first = saved(odd[2], tmp_path)
    for name in ("variable-9.svg", "mine.svg"):
        (tmp_path / "figures" / name).write_text("")
    assert saved(Result.load(tmp_path), tmp_path) == first | {"figures/mine.svg": ""}


def test_the_evidence_never_changes_the_score_and_estimators_gather_none(odd):
    declared, frame, result = odd

    class Frugal(LocalConsortium):
        def totals(self, queries, binning):
            assert not any(isinstance(query, Stratified) or query.demands().site_level for query in queries)
            return super().totals(queries, binning)

    assert develop(Frugal(declared, read_sites(declared, frame), 0), declared, 0, compare=False).score == result.score
    assert result.validation.repeats == 5 + 3
    assert result.validation.rounds <= 40


def test_the_rivals_are_measured(odd):
    validation = odd[2].validation
    assert {each.label for each in validation.alone} == {ODD, "1", "2"}
    assert all(0.6 < each.figure.value < 0.75 for each in (validation.boosting, *validation.alone))


def test_weights_equal_a_pooled_regression_on_the_scores_terms(draw, study):
    frame = draw(1000, 1)
    result = run(study(search=SMALL | {"baseline": "common", "select": "best"}), frame)
    rows = [each for each in result.score.terms if each.weight]
    alone = (result.score.model_copy(update={"terms": (row.model_copy(update={"weight": 1}),)}) for row in rows)
    design = frame[[]].assign(
        **{row.term: score.tabulate(frame).points for row, score in zip(rows, alone, strict=True)}
    )
    expected = sm.Logit(frame.died, sm.add_constant(design)).fit(disp=0).conf_int().iloc[1:].to_numpy().ravel()
    assert [end for each in result.validation.weights.values() for end in (each.low, each.high)] == pytest.approx(
        expected, abs=0.002
    )


@pytest.mark.parametrize(
    ("kind", "form", "figure"),
    [
        ("continuous", "formula", "forest-rmse"),
        ("ordinal", "card", "forest-c-index"),
        ("competing", "linear", "incidence"),
    ],
)
def test_every_outcome_and_form_gets_its_report(draw, study, tmp_path, kind, form, figure):
    files = saved(run(study(kind, search={"forms": [form], "max_terms": 3, "max_nodes": 9}), draw(700, 2)), tmp_path)
    assert f"figures/{figure}.svg" in files
    assert not re.search(r"\b(nan|None|inf)\b", files["report.html"])


def test_a_forbidden_predictor_still_gives_subgroups(draw, study):
    frame = draw(600, 6)
    declared = study(search=SMALL | {"forbidden": ["smoking", "age"]}, subgroups={"smoking": [], "age": [65]})
    found = {each.label: each.patients for own in run(declared, frame).validation.subgroups.values() for each in own}
    assert found == {**frame.smoking.value_counts(), "<65": (frame.age < 65).sum(), "≥65": (frame.age >= 65).sum()}


def test_nothing_is_developed_without_events(draw, study):
    with pytest.raises(InputError, match="no patient has the event in 'relapse'"):
        run(study("survival"), draw(200, 3).assign(relapse=0))


def test_noise_is_called_useless(draw, study, tmp_path):
    result = run(study(search=SMALL), draw(200, 3).assign(died=draw(200, 4).died))
    files = saved(result, tmp_path)
    assert "There is no useful score" in files["report.html"]
    assert result.validation.cross_validation.pooled["auc"].value == 0.5
    assert "figures/front-card.svg" in files
    assert not any("forest" in name or "calibration" in name for name in files)


def test_one_site_is_not_set_against_others(draw, study, tmp_path):
    result = run(study("continuous", search=SMALL), draw(300, 3, sites=1))
    assert not re.search("average error|these sites", saved(result, tmp_path)["report.html"])
    assert "pooled" not in str(result)


def test_default_policies_get_figures_by_site_without_leaving_any_out(draw, study):
    declared = study(search=SMALL)
    validation = simulate(
        declared, read_sites(declared, draw(600, 5)), policy=Policy(), leave_sites_out=False
    ).validation
    assert validation.leaving_sites_out is None
    assert len(validation.by_site.sites) == 3


def test_long_names_that_differ_only_at_their_ends_stay_apart_in_a_plot():
    trust = "St Bartholomew's University Hospitals NHS Foundation Trust"
    for start in (trust, trust * 3):
        labels = row_labels([f"{start} North", f"{start} South", "West"], 20)
        assert [label.split()[-1] for label in labels] == ["North", "South", "West"]
    assert row_labels([trust * 3, "West"], 20)[0].endswith("…")
