import numpy as np
import pytest
import statsmodels.api as sm
from typer.testing import CliRunner

import fedscore
from fedscore.cli import build
from fedscore.development.result import Result
from fedscore.study.study import save_study

NAMES = {"site 0": "north", "site 1": "../St. Mary's/ward", "site 2": "../St. Mary's:Ward"}


def run(*words):
    return CliRunner().invoke(build(), list(map(str, words)), catch_exceptions=False)


@pytest.fixture(scope="module")
def simulation(binary, tmp_path_factory):
    folder, study = tmp_path_factory.mktemp("simulation"), binary.study(forms=["card"], max_terms=3, select="best")
    table = binary.sites(400, shift=[-1, 0, 1]).replace({"site": NAMES})
    table.to_csv(folder / "table.csv", index=False)
    save_study(study, folder / "study.toml")
    result = fedscore.develop(study, table)
    result.save(folder / "result")
    return folder, table, result


def test_a_simulation_saves_each_sites_own_score_whatever_its_name(simulation):
    folder, table, result = simulation
    files = sorted(path.name for path in (folder / "result" / "sites").iterdir())
    assert files == ["_._St. Mary's_Ward-2.json", "_._St. Mary's_ward.json", "north.json"]
    assert Result.load(folder / "result").own_scores == result.own_scores
    for site, own in table.groupby("site"):
        assert result.own_scores[site].predict(own).mean() == pytest.approx(own["died"].mean(), abs=0.01)


def test_saving_again_leaves_no_other_studys_own_score_and_none_of_the_users_files_go(simulation, tmp_path):
    result = simulation[2]
    (tmp_path / "sites").mkdir()
    result.own_scores["north"].save(tmp_path / "sites" / "gone.json")
    (tmp_path / "sites" / "addresses.json").write_text("{}")
    result.save(tmp_path)
    assert not (tmp_path / "sites" / "gone.json").exists()
    assert (tmp_path / "sites" / "addresses.json").exists()


def test_the_command_gives_what_the_simulation_gave_and_predict_says_whose_it_is(simulation, tmp_path, refusal):
    folder, _, result = simulation
    given, out = (folder / "result", folder / "study.toml", folder / "table.csv"), tmp_path / "own.json"
    done = run("recalibrate", *given, "--site", "north", "--out", out)
    assert fedscore.load(out) == result.own_scores["north"]
    assert "The shared score expects" in done.output
    assert (
        "is the own score of north"
        in run("recalibrate", out, *given[1:], "--site", "north", "--out", f"{out}2.json").stderr
    )
    assert "own score of north" in run("predict", out, given[2]).stderr
    assert "several sites" in refusal(fedscore.recalibrate, *given)
    assert "did you mean 'north'" in refusal(fedscore.recalibrate, *given, site="nort")


@pytest.mark.parametrize("name", ["result/score.json", "study.toml", "table.csv"])
def test_the_command_overwrites_none_of_its_inputs(simulation, name):
    folder = simulation[0]
    before = (folder / name).read_bytes()
    given = folder / "result", folder / "study.toml", folder / "table.csv"
    assert run("recalibrate", *given, "--site", "north", "--out", folder / name).exit_code
    assert (folder / name).read_bytes() == before


def test_a_published_score_needs_only_its_own_columns_however_they_are_spelt(binary, write):
    terms = [
        {"term": "Age >= 60", "weight": 1},
        {"term": "Age >= 75", "weight": 1},
        {"term": "Ward == 'Burns'", "weight": 2},
    ]
    predictors = {"Age": {}, "Ward": {"levels": ["Burns", "Medical"]}}
    published = binary.score(name="published", terms=terms, predictors=predictors)
    table = binary.table(4000, shift=1)[["age", "ward", "died"]]
    path = write(table.to_csv(index=False), "Leeds.csv")
    own = fedscore.recalibrate(published, binary.study().model_copy(update={"site": None}), path)
    assert (own.own.site, own.terms, own.predictors) == ("Leeds", published.terms, published.predictors)
    assert own.intercept == pytest.approx(-0.5, abs=0.1)


def test_points_can_be_kept_and_too_few_patients_are_refused(binary, refusal):
    study, table = binary.study().model_copy(update={"site": None}), binary.table(2000, burns=-1)
    assert fedscore.recalibrate(binary.score(), study, table).terms != binary.score().terms
    assert fedscore.recalibrate(binary.score(), study, table, keep_points=True).terms == binary.score().terms
    assert "10 or more patients" in refusal(fedscore.recalibrate, binary.score(), study, table[:9])


@pytest.mark.parametrize("kind", ["binary", "ordinal", "survival", "competing"])
def test_a_card_of_points_alone_gets_risks(known_of, kind):
    known = known_of(kind)
    card, table = known.score(link={"kind": "points"}, intercept=0, scale=1), known.table(5000)
    own = fedscore.recalibrate(card, known.study().model_copy(update={"site": None}), table)
    assert own.terms == card.terms
    assert np.abs(own.predict(table) - known.score().predict(table)).mean() < 0.02
    if kind == "binary":
        fitted = sm.Logit(table["died"], sm.add_constant(card.predict(table))).fit(disp=0)
        assert (own.intercept, own.scale) == pytest.approx(tuple(fitted.params), abs=0.005)
