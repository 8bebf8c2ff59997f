"""Whole reviews, in a browser."""

import json
import re

import httpx
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import fedscore
from fedscore.development.result import Result
from fedscore.errors import InputError
from fedscore_simulations.reviewing import open_review

SODIUM = "Na <b>(mmol/L)</b>"


def test_from_the_front_to_a_chosen_edited_card(visitor, serve, folder):
    address, fetched = serve(folder), []
    visitor.on("request", lambda request: fetched.append(request.url))
    visitor.goto(address)
    visitor.get_by_label("compare card-2", exact=True).check()
    visitor.get_by_label("compare card-6", exact=True).check()
    visitor.press("Compare")
    assert "Only card-6 asks for" in visitor.inner_text("main")
    visitor.follow("card-6")
    visitor.follow("Reshape")

    cut = visitor.get_by_label("cut point 1 of age")
    cut.select_option(index=cut.evaluate("select => select.selectedIndex") - 1)
    moved = float(cut.input_value())
    visitor.get_by_label("drop sex").check()
    visitor.get_by_label("add a variable").select_option(SODIUM)
    visitor.press("Apply and refit")
    assert visitor.inner_text("h1").split(maxsplit=1) == ["edit-1", "not cross-validated"]
    assert visitor.locator("main b").count() == 0
    visitor.get_by_label("points 3 of smoking").fill("9")
    visitor.press("Apply with my points")
    shown = float(visitor.locator("tr", has_text="AUC, pooled").locator("strong").first.inner_text())

    visitor.follow("Score")
    for label, text in {"name of band 1": "ward", "name of band 2": "ICU", "start of band 2": "62.5%"}.items():
        visitor.get_by_label(label).fill(text)
    visitor.get_by_label("action of band 2").fill("Call <now>")
    visitor.press("Set the bands")
    visitor.press("Grow the tree")
    assert visitor.locator(".flow .leaf").count() >= 4
    visitor.get_by_label("Your name").fill("The committee")
    visitor.get_by_label("Reason").fill("Sex should not count")
    visitor.press("Choose edit-2")

    card, patients = fedscore.load(folder / "chosen.json"), pd.concat(map(pd.read_csv, folder.glob("tables/*.csv")))
    points = {str(row.term): row.weight for row in card.terms}
    assert (points[f"age < {moved:g}"], points['smoking == "current"']) == (0, 9)
    assert SODIUM in card.variables
    assert "sex" not in card.variables
    assert (card.bands[1].from_risk, card.bands[1].action) == (0.625, "Call <now>")
    assert shown == pytest.approx(roc_auc_score(patients["death"], card.predict(patients)), abs=0.002)
    assert card.predict(patients).mean() == pytest.approx(patients["death"].mean(), abs=0.002)

    visitor.follow("One patient")
    visitor.press("Work it out")
    assert "there is no result" in visitor.inner_text("main")
    assert visitor.locator(".result").count() == 0
    visitor.get_by_label("age (years)").fill("95.25")
    visitor.get_by_label("smoking", exact=True).select_option("current")
    visitor.press("Work it out")
    expected = card.explain({"age": 95.25, "smoking": "current"})
    ends = (card.link.shown(expected.at(total)) for total in expected.possible[:2])
    assert visitor.inner_text(".large") == " to ".join(ends)
    assert "Band: ICU. Call <now>" in visitor.inner_text(".result")
    assert all(url.startswith(address) and "95.25" not in url.removeprefix(address) for url in fetched)

    visitor.goto(serve(folder))
    assert re.match(
        r"Chosen: edit-2 \(not cross-validated\), by The committee .* Sex should not count",
        visitor.inner_text(".chosen"),
    )


def test_each_point_of_the_front_links_to_its_score_within_the_security_policy(visitor, serve, folder):
    address, complaints = serve(folder), []
    visitor.on("console", lambda message: complaints.append(message.text))
    for member in Result.load(folder).front:
        assert "unsafe" not in visitor.goto(address).headers["content-security-policy"]
        with visitor.expect_navigation():
            visitor.get_by_role("link", name=f"{member.label}: ").click()
        assert visitor.url == f"{address}scores/{member.label}"
    assert complaints == []


def test_a_form_may_have_thousands_of_fields_but_no_file(serve, folder):
    address, choice = serve(folder) + "scores/card-2", {"do": "choose", "by": "Åse", "reason": "Shortest"}
    assert httpx.post(address, data=choice, files={"by": b"x"}, trust_env=False).status_code == 400
    assert not (folder / "chosen.json").exists()
    others = {f"use-{place}": "" for place in range(5000)}
    assert "by Åse on" in httpx.post(address, data=choice | others, trust_env=False, follow_redirects=True).text


def test_a_mistyped_formula_is_marked_and_loses_nothing(visitor, serve, folder):
    visitor.goto(serve(folder) + "scores/card-6/edit")
    visitor.get_by_label("points 2 of smoking").fill("7")
    for typed, marked in {
        "age +\nlog(lactat)": "lactat)",
        "age + * lactate": "*",
        "age + log(lactate - 5)": "log(lactate",
    }.items():
        visitor.get_by_label("formula").fill(typed)
        visitor.press("Fit the formula")
        assert visitor.inner_text("mark") == marked
        assert visitor.get_by_label("formula").input_value() == typed
        assert visitor.get_by_label("points 2 of smoking").input_value() == "7"
    visitor.get_by_label("formula").fill("age + log(lactate)")
    visitor.press("Fit the formula")
    assert re.search(r"\+ [\d.]+\*age\s+\+ [\d.]+\*log\(lactate\)", visitor.inner_text("pre"))


def test_searching_again_under_an_edits_constraints(visitor, serve, folder):
    visitor.goto((address := serve(folder)) + "scores/card-6/edit")
    visitor.get_by_label("drop smoking").check()
    visitor.get_by_label("add a variable").select_option("height")
    visitor.press("Apply and refit")
    visitor.follow("Search again under these constraints")
    visitor.get_by_label("direction of height").select_option("decreasing")
    visitor.get_by_label("Most rows").fill("3")
    visitor.get_by_label("begin from the terms").check()
    visitor.double_click("Search")
    assert visitor.url.startswith(f"{address}?search=2&"), visitor.reads(".problem")
    front = Result.load(next(folder.glob("review/*/search-2"))).front
    assert len(front) and not list(folder.glob("review/*/search-3"))
    for member in front:
        assert member.cross_validation
        assert "smoking" not in member.score.variables
        heights = [row.weight for row in member.score.terms if "height" in row.term.variables]
        assert heights[0] > heights[-1]
    visitor.follow(f"search-2.{front[0].label}")
    assert visitor.inner_text("h1 .badge") == "only partly cross-validated"
    assert "began from the terms of edit-1" in visitor.reads(".caution")
    assert "began from the terms of edit-1" in next(folder.glob("review/*/search-2/report.html")).read_text("utf-8")

    visitor.goto(f"{address}?search=2")
    assert visitor.reads(".descent") == (
        "Against search 1, this one requires height; leaves out smoking; makes height decreasing; "
        "sets “Most rows with points” to 3, from 6."
    )
    assert not visitor.field("compare edit-1").is_visible()
    visitor.field(f"compare search-2.{front[0].label}").check()
    visitor.locator("summary", has_text="Search 1").click()
    visitor.field("compare card-2").check()
    visitor.press("Compare")
    assert visitor.reads("h1") == f"card-2 beside search-2.{front[0].label}"


def test_a_request_without_the_token_or_from_elsewhere_is_refused(serve, folder):
    address = serve(folder)
    origin, token = address.rstrip("/").rsplit("/", 1)
    choice = {"do": "choose", "by": "anyone", "reason": "any"}
    refused = [(f"{origin}/{prefix}", {}) for prefix in ("", f"{token[:-1]}/", f"{token}x/", "%C3%A2/")]
    refused += [(address, {"Origin": each}) for each in ("http://example.org", "null", "http://127.0.0.1:1")]
    refused += [
        (address, {"Host": each}) for each in ("example.org", "localhost.example.org", "localhost:@example.org")
    ]
    with httpx.Client(trust_env=False) as client:
        for start, headers in refused:
            for response in (
                client.get(start, headers=headers),
                client.post(f"{start}scores/card-2", data=choice, headers=headers),
            ):
                assert response.status_code == 403
                assert token not in response.text
        assert not (folder / "chosen.json").exists()
        assert client.post(f"{address}scores/card-2", data=choice, headers={"Origin": origin}).status_code == 303
    assert fedscore.load(folder / "chosen.json") == fedscore.load(folder, "card-2")


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("scores/card-6/edit", {"cut-0-1": "61.234"}, "not one of the agreed cut points"),
        ("scores/card-6/edit", {"points-0-0": "40"}, "are not increasing"),
        ("scores/card-6/edit", {"points-0-1": "nan"}, "must be a number"),
        ("scores/card-6/edit", {f"drop-{place}": "on" for place in range(9)}, "is left"),
        ("scores/card-6/edit", {"test": "age >= 70"}, "two or more variables"),
        ("scores/card-6", {"do": "bands", "band-0": "a", "band-1": "b", "from-1": "120"}, "between 0 and 100"),
        ("scores/card-6", {"do": "choose", "by": "The committee", "reason": " "}, "give a reason"),
        ("scores/card-6", {"do": "bands", "band-0": "a", "band-1": "a", "from-1": "20"}, "bands are named"),
        ("scores/card-6", {"do": "bands", "band-1": "b", "from-1": "20"}, "in the first row"),
        ("scores/card-6/edit", {"test": "age >= 200 and height >= 170"}, "true for nobody"),
        ("scores/card-6/edit", {"test": "age >= 70 and height >= 170", "drop-0": "on"}, "ticked to be dropped"),
        ("scores/card-6/edit", {"test-points": "2"}, "belong to no row"),
        ("scores/card-6/patient", {"value-age": "old"}, "is not a number"),
        ("search", {"card": ""}, "Tick cards, formulas or both"),
        ("search", {"max_terms": "99"}, "from 1 to 40"),
        ("scores/card-6/patient", {"value-age": "300"}, "outside the range"),
        ("search", {"card": "on", "max_terms": "1", "use-age": "required", "use-sex": "required"}, "do not fit"),
    ],
)
def test_a_slip_gets_its_cause(serve, folder, path, fields, message):
    response = httpx.post(serve(folder) + path, data={"do": "keep"} | fields, trust_env=False, follow_redirects=True)
    problem = re.search(r'role="alert">(.*?)</p>', response.text, re.DOTALL)[1]
    assert (response.status_code, message in problem) == (422, True)
    assert not re.search(r"`|<code>|_|Tuple|Input should|declare ", problem)
    assert not list(folder.glob("review/*/minutes.json"))


def test_other_tables_are_refused_and_none_leave_the_pages_readable(serve, folder):
    with pytest.raises(InputError, match="not the patients"):
        open_review(folder, sorted(folder.glob("tables/*.csv"))[:2], None, print)
    run = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps(run | {"tables": [str(folder / "gone.csv")]}))
    with httpx.Client(base_url=serve(folder), trust_env=False, follow_redirects=True) as client:
        assert "def score(" in client.get("scores/card-6/export/python").text
        assert "sites cannot be asked" in client.post("scores/card-6/edit", data={"do": "refit"}).text


def test_a_result_whose_binning_lacks_the_newer_keys_still_finds_its_patients(folder):
    run = json.loads((folder / "run.json").read_bytes())
    dropped = [each["spread"].pop("range", None) for each in run["grid"]["axes"].values()]
    (folder / "run.json").write_text(json.dumps(run))
    assert any(dropped)
    assert open_review(folder, (), None, print)[0].sites


def test_a_value_unlike_any_in_the_study_is_scored_with_a_warning(serve, folder):
    with httpx.Client(base_url=serve(folder), trust_env=False, follow_redirects=True) as client:
        usual, odd = (client.post("scores/card-2/patient", data={"do": "x", "value-age": age}) for age in ("70", "17"))
    assert "Check age (years): it is 17," in odd.text and odd.status_code == 200
    assert "Check age" not in usual.text


def test_a_tree_becomes_a_card_and_no_name_breaks_within_a_word_on_a_phone(visitor, serve, folder):
    visitor.set_viewport_size({"width": 320, "height": 700})
    visitor.goto(serve(folder) + "scores/card-6")
    lines_of_words = """cells => cells.flatMap(cell => [...cell.childNodes])
        .filter(node => /^\\w+$/.test(node.data ?? ""))
        .map(node => { const range = new Range(); range.selectNode(node); return range.getClientRects().length })"""
    assert set(visitor.locator(".items td:first-child").evaluate_all(lines_of_words)) == {1}
    visitor.press("Grow the tree")
    leaves = {each.inner_text() for each in visitor.locator(".leaf strong").all()}
    visitor.press("This tree as a card")
    assert set(visitor.locator(".bands td:first-child").all_inner_texts()) == leaves
