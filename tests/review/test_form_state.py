"""Nothing that was typed is dropped without a word, and nothing is done twice."""

import httpx
import pytest

import fedscore
from fedscore_server.review.review import Review

SIGNED = {"Your name": "Åse <b>", "Reason": "Short,\nand clear"}
BANDS = {"name of band 1": "ward", "name of band 2": "HDU", "name of band 3": "ICU"}


def points(address, label):
    text = httpx.get(f"{address}scores/{label}/export/json", trust_env=False).text
    return {str(row.term): row.weight for row in fedscore.Score.model_validate_json(text).terms}


def test_bands_and_a_reason_outlive_every_button_and_the_choice_has_the_bands(visitor, serve, folder):
    visitor.goto(serve(folder) + "scores/card-6")
    visitor.enter(typed := SIGNED | BANDS | {"start of band 2": "0.1", "start of band 3": "0.3"})
    visitor.field("Your name").press("Enter")
    visitor.press("Grow the tree")
    assert "not used: the bands; the name and reason" in visitor.reads("[role=status]")
    assert visitor.holds(typed)
    visitor.press("Choose")
    assert "Type 10% or 0.1%" in visitor.reads(".problem")
    visitor.reload()
    assert visitor.holds(typed) and not (folder / "chosen.json").exists()

    visitor.enter({"start of band 2": "0.001%", "start of band 3": "0.002%"})
    visitor.press("Set the bands")
    assert "No patient can fall in the bands ward, HDU" in visitor.reads(".caution")
    assert visitor.holds(SIGNED)
    visitor.enter({"start of band 2": "10", "start of band 3": "30"})
    visitor.double_click("Choose")
    assert [band.from_risk for band in fedscore.load(folder / "chosen.json").bands] == [None, 0.1, 0.3]
    assert visitor.holds({"Reason": "", "start of band 3": "30%"}) and not visitor.reads(".problem")
    visitor.follow("Front")
    assert visitor.reads().count("Chosen") == 1


def test_typed_points_are_kept_beside_whatever_is_added(visitor, serve, folder):
    visitor.goto((address := serve(folder)) + "scores/card-6/edit")
    visitor.enter(typed := {"points 3 of smoking": "17", "add a test": "age >= 75 and smoking == 'current'"})
    (cut := visitor.field("new cut point of age")).select_option(index=cut.locator("option").count() - 1)
    new_cut = float(cut.input_value())
    visitor.field("add a variable").select_option("weekend")
    for asked, answer in {
        f"age from {new_cut:g}": {"points from the new cut of age": "40"},
        "weekend": {"points 1 of weekend": "0", "points 2 of weekend": "2"},
        "the new condition": {"points of the new condition": "3"},
    }.items():
        visitor.press("Apply with my points")
        assert f"give those of {asked}," in visitor.reads(".problem") and visitor.holds(typed)
        visitor.enter(answer)
    visitor.double_click("Apply with my points")
    card, joint = points(address, "edit-1"), 'age >= 75 and smoking == "current"'
    assert [card[term] for term in ('smoking == "current"', f"age >= {new_cut:g}", 'weekend == "yes"', joint)] == [
        17,
        40,
        2,
        3,
    ]
    assert visitor.reads(".descent").startswith("From card-6: adds weekend; changes the rows of age")

    visitor.get_by_label("drop age").check()
    visitor.enter(unused := {"points 3 of smoking": "5", "formula": "log(age)"})
    visitor.press("Apply and refit")
    assert visitor.reads("h1").startswith("edit-2")
    assert not any("age" in term for term in points(address, "edit-2"))
    assert "not used: the points; the formula" in visitor.reads("[role=status]")
    visitor.follow("Go back to what you typed")
    assert visitor.holds(unused) and visitor.get_by_label("drop age").is_checked()

    visitor.follow("Front")
    visitor.field("compare card-2").check()
    visitor.press("put away edit-1")
    assert not visitor.field("compare edit-1").is_visible() and visitor.field("compare edit-2").is_visible()
    visitor.press("Compare")
    assert "you have ticked 1" in visitor.reads(".problem") and visitor.field("compare card-2").is_checked()
    visitor.locator("summary", has_text="put away").click()
    visitor.press("bring back edit-1")
    assert visitor.field("compare edit-1").is_visible()


def test_back_from_a_patients_result_shows_the_one_before(visitor, serve, folder):
    visitor.goto(serve(folder) + "scores/card-2/patient")
    results = []
    for age in ("41.25", "93.75"):
        visitor.enter({"age (years)": age})
        with visitor.expect_navigation():
            visitor.field("age (years)").press("Enter")
        results.append(visitor.reads(".result"))
        assert age not in visitor.url
    visitor.follow("Score")
    for result in reversed(results):
        visitor.go_back()
        assert visitor.reads(".result") == result
    assert visitor.holds({"age (years)": "41.25"}) and results[0] != results[1]


@pytest.mark.parametrize("error", [fedscore.FedscoreError("the sites are tired"), KeyError("a fault of our own")])
def test_work_that_fails_leads_back_to_what_was_typed(visitor, serve, folder, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(Review, "_asking", fail)
    said = "the sites are tired" if isinstance(error, fedscore.FedscoreError) else "the reason is in the terminal"
    visitor.goto((address := serve(folder)) + "scores/card-6/edit")
    visitor.enter(typed := {"points 3 of smoking": "17"})
    visitor.press("Apply with my points")
    assert said in visitor.reads(".problem").lower() and visitor.holds(typed)
    visitor.goto(address + "search?score=card-2")
    visitor.enter(typed := {"Most variables": "2"})
    visitor.get_by_label("begin from the terms of card-2").check()
    visitor.press("Search")
    assert said in visitor.reads(".problem").lower() and visitor.holds(typed)
    assert visitor.get_by_label("begin from the terms of card-2").is_checked()


def test_leaving_asks_first_only_while_something_typed_is_unused(visitor, serve, folder):
    def leaving_asks():
        asked.clear()
        visitor.get_by_role("link", name="Reshape").click(no_wait_after=True)
        while not (asked or visitor.url.endswith("/edit")):
            visitor.wait_for_timeout(20)
        return bool(asked)

    asked = []
    visitor.on("dialog", lambda dialog: (dialog.dismiss(), asked.append(dialog.type)))
    visitor.goto(serve(folder) + "scores/card-2")
    visitor.enter(typed := {"Reason": "Short"})
    assert leaving_asks() and visitor.holds(typed)
    visitor.press("Choose")
    assert "give your name" in visitor.reads(".problem") and leaving_asks()
    visitor.enter({"Your name": "Ada"})
    visitor.press("Choose")
    assert str(folder / "chosen.json") in visitor.reads(".chosen") and not leaving_asks()
