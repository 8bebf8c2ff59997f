"""The review of a private study, whose simulated hospitals keep ledgers as real ones do."""

import httpx
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedscore
from fedscore.development.editing.refitting import Draft
from fedscore.errors import InputError
from fedscore.federation.privacy.accounting import study_rho
from fedscore.study.study import Study
from fedscore.terms import parse
from fedscore_server.review.forms.constraints import constrained_study, search_fields
from fedscore_server.review.forms.editor import card_draft, editor_parts
from fedscore_server.review.forms.fields import first_shown
from fedscore_simulations.reviewing import open_review

OUTCOMES = {
    "binary": {"column": "death", "event": 1, "non_event": 0},
    "continuous": {"column": "latent"},
    "ordinal": {"column": "grade", "levels": [0, 1, 2]},
    "survival": {"column": "ended", "time": "days", "event": 1, "non_event": 0, "horizon": 5},
    "competing": {"column": "cause", "time": "days", "event": 1, "non_event": 0, "competing": [2], "horizon": 5},
}


def drawn(patients, random):
    table = pd.DataFrame(
        {
            "age": random.normal(65, 10, patients).round(),
            "sex": random.choice(["female", "male"], patients),
            "pulse": random.normal(80, 12, patients).round(),
        }
    )
    eta = (0.09 * (table["age"] - 65) + 1.2 * (table["sex"] == "male") - 1).to_numpy()
    latent, times = (
        eta + random.logistic(size=patients),
        random.exponential([20 + 0 * eta, 10 / np.exp(eta), 30 + 0 * eta]),
    )
    cause = times.argmin(axis=0)
    outcomes = {"death": latent > 0, "grade": np.digitize(latent, [-1, 1]), "ended": cause == 1, "cause": cause}
    return table.assign(latent=latent, days=times.min(axis=0) + 0.01, **{key: 1 * own for key, own in outcomes.items()})


def develop(folder, kind, epsilon=4, **search):
    predictors = {"age": {}, "sex": {"levels": ["female", "male"]}, "pulse": {}}
    search = {"forms": ["card"], "max_terms": 4} | search
    study = Study(name="private", outcome={"kind": kind, **OUTCOMES[kind]}, predictors=predictors, search=search)
    (folder / "tables").mkdir()
    random = np.random.default_rng(0)
    for name in ("north", "south", "west"):
        drawn(1000, random).to_csv(folder / "tables" / f"{name}.csv", index=False)
    fedscore.develop(study, sorted(folder.glob("tables/*.csv")), epsilon=epsilon, note=print).save(folder)
    return folder


@pytest.fixture(scope="module")
def developed(tmp_path_factory):
    return develop(tmp_path_factory.mktemp("private"), "binary")


def opened(folder):
    review, _ = open_review(folder, (), None, print)
    return review, review.candidates()[review.results()[0].front.recommended]


def patients(folder):
    return pd.concat(map(pd.read_csv, sorted(folder.glob("tables/*.csv"))), ignore_index=True)


def draft_of(card, fields=(), refit=True):
    return card_draft(card, first_shown(editor_parts(card)) | dict(fields), refit=refit)


def without(name, card):
    return draft_of(card, {f"drop-{card.score.variables.index(name)}": "on"})


def searched(review, **fields):
    study = review.results()[0].study
    review.search_again(constrained_study(None, study, search_fields(None, study, None) | fields))
    return review.results()[-1]


def test_an_edit_is_calibrated_and_its_loss_on_synthetic_patients_is_the_real_one(folder):
    (review, card), table = opened(folder), patients(folder)
    label = review.edit(card, without("sex", card))
    edit = review.candidates()[label].edit
    after, before = (roc_auc_score(table["death"], each.predict(table)) for each in (edit.score, card.score))
    own, parents = (each.headline[1].value for each in edit.on_synthetic)
    assert own - parents == pytest.approx(after - before, abs=0.02) and own < parents
    assert edit.figures.headline[1].value == pytest.approx(after, abs=0.07)
    assert edit.score.predict(table).mean() == pytest.approx(table["death"].mean(), abs=0.04)


def test_a_draft_that_cannot_be_fitted_is_free_and_what_is_spent_outlives_the_review(folder, serve):
    review, card = opened(folder)
    with pytest.raises(InputError, match="nothing is left"):
        review.edit(card, Draft("card", {}, {}, refit=False))
    assert str(review.budget()) == "room for 10 more edits"
    tree = review.tree()
    assert review.tree() == tree and review.budget().edits == 8
    table = patients(folder)
    risks = tree.score.predict(table)
    for _, leaf in tree.leaves():
        within = table["death"][np.isclose(risks, leaf.prediction)]
        assert leaf.patients == pytest.approx(len(within), rel=0.3, abs=40)
        assert leaf.prediction == pytest.approx(within.mean(), abs=0.15)
    assert "about" in str(tree) and tree.card().bands

    review, card = opened(folder)
    further = searched(review, **{"use-sex": "forbidden", "use-pulse": "required", "direction-age": "increasing"})
    assert set(further.score.variables) == {"age", "pulse"} and further.validation.cross_validation
    assert further.score.predictors["age"].direction == "increasing" and review.budget().edits == 4
    parent = review.candidates()[f"search-2.{further.front.recommended}"]
    for points in range(4):
        review.edit(parent, draft_of(parent, {"points-0-0": str(-points)}, refit=False))
    assert sum(review.log_file.read().charges) == pytest.approx(0.1 * study_rho(further.study), rel=1e-4)

    with httpx.Client(base_url=serve(folder)) as browser:
        for path in ("", "?search=2", "scores/edit-1", "scores/edit-1/edit", "search", "tree", "deployed"):
            assert "no room for more edits" in browser.get(path).text
        assert "on synthetic patients" in browser.get(f"compare?score=edit-1&score={card.label}").text
        refused = browser.post(f"scores/{card.label}/edit", data={"do": "refit"}, follow_redirects=True)
        assert refused.status_code == 422 and refused.text.count("simulate the study again") == 1
        chosen = browser.post("scores/edit-1", data={"do": "choose", "by": "Ada", "reason": "short"})
        assert chosen.status_code == 303


def test_neither_a_double_click_nor_the_same_work_again_is_paid_for_twice(folder, serve, visitor):
    address, card = serve(folder), opened(folder)[1].label
    for press in (visitor.double_click, visitor.press):
        visitor.goto(f"{address}scores/{card}/edit")
        visitor.field("drop sex").check()
        press("Apply and refit")
        assert visitor.reads("h1").startswith("edit-1") and "9 more edits" in visitor.reads(".budget")
    assert "not asked again" in visitor.reads("[role=status]")
    visitor.follow("Score")
    visitor.double_click("Grow the tree")
    assert "7 more edits" in visitor.reads(".budget") and not visitor.reads(".problem")
    visitor.follow("Search again")
    visitor.field("use of pulse").select_option("left out")
    visitor.double_click("Search")
    visitor.wait_for_url("**/?search=2&*")
    again = httpx.post(f"{address}search", data={"use-pulse": "forbidden"}, trust_env=False, follow_redirects=True)
    assert "not run again" in again.text and "3 more edits" in again.text


def test_other_tables_leave_the_review_without_sites(folder):
    pd.read_csv(folder / "tables/west.csv")[100:].to_csv(folder / "tables/west.csv", index=False)
    notes = []
    review, _ = open_review(folder, sorted(folder.glob("tables/*.csv")), None, notes.append)
    assert review.sites is None and "other patients" in notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", OUTCOMES)
def test_every_kind_is_edited_with_a_refit_grown_and_searched_again(tmp_path, kind):
    folder = develop(tmp_path, kind, epsilon=60, select="best" if kind == "ordinal" else "validated")
    (review, card), table = opened(folder), patients(folder)
    typed = Draft("formula", {parse("age"): 0, parse('sex == "male"'): 0}, {"age": "increasing"})
    labels = [review.edit(card, draft) for draft in (draft_of(card), typed)]
    assert len(review.log_file.read().charges) == 8
    scores = [review.candidates()[label].score for label in labels]
    expected = card.score.predict(table)
    for score in (*scores, review.tree().score, searched(review, **{"use-pulse": "forbidden"}).score):
        predicted = score.predict(table)
        assert np.corrcoef(predicted, expected)[0, 1] > 0.85
        assert predicted.mean() == pytest.approx(expected.mean(), abs=0.15 * expected.std())
    assert review.budget().edits == 2
    assert all(list(score.tabulate(table[:1])) == list(card.score.tabulate(table[:1])) for score in scores[:1])
