"""`fedscore plan`."""

import re
from dataclasses import replace

import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import InputError
from fedscore.outcomes.sample_size import for_measurement
from fedscore.planning.forecast import forecast
from fedscore.planning.headlines import HEADLINES
from fedscore.planning.planned import Planned
from fedscore.study.outcome import OUTCOME_KINDS
from fedscore.study.privacy import Privacy

OUTCOMES = {
    "binary": "event = 1, non_event = 0",
    "continuous": 'unit = "kg"',
    "ordinal": "levels = [1, 2, 3]",
    "survival": 'event = 1, non_event = 0, time = "days"',
    "competing": 'event = 1, non_event = 0, competing = 2, time = "days"',
}


@pytest.fixture
def plan(tmp_path):
    """What it prints, on one line, for a study of twelve numbers and a category of four levels."""

    def run(options, kind="binary", more=""):
        numbers = "".join(f"x{place} = {{}}\n" for place in range(12))
        text = f'name = "trial"\noutcome = {{ kind = "{kind}", column = "y", {OUTCOMES[kind]} }}\n{more}\n'
        (study := tmp_path / "study.toml").write_text(
            f"{text}[predictors]\n{numbers}ward = {{ levels = [1, 2, 3, 4] }}"
        )
        result = CliRunner().invoke(build(), ["plan", str(study), *options.split()], catch_exceptions=False)
        return " ".join(result.output.split())

    return run


@pytest.mark.parametrize("kind", OUTCOME_KINDS)
def test_every_kind_of_outcome_is_planned_as_a_private_study(plan, kind):
    text = plan("--patients 3000" + " --events 600" * (kind != "continuous"), kind)
    assert "private at ε = 4" in text and "15 candidate parameters" in text
    assert f"{HEADLINES[kind].title} lost" in text and "nan" not in text


def test_the_sample_size_is_rileys_for_the_allowed_predictors(plan):
    text = plan("--patients 200 --r2 0.2", "continuous", 'search = { forbidden = ["ward"] }')
    assert f"ask for {max(for_measurement(12, 0.2).needed.values())} patients. You have too few" in text


def test_the_size_that_it_advises_is_enough(plan):
    text = plan("--patients 400 --events 80")
    assert "It will cost little" not in text
    patients, events = re.search(r"need about ([\d,]+) patients with ([\d,]+) events", text.replace(",", "")).groups()
    assert "It will cost little" in plan(f"--patients {patients} --events {events}")


def test_an_exact_study_has_no_noise_unless_an_epsilon_is_given(plan):
    assert "there is no noise" in plan("--patients 900 --events 200", more="privacy = { exact = true }")
    assert "private at ε = 2" in plan("--patients 900 --events 200 --epsilon 2", more="privacy = { exact = true }")


@pytest.mark.parametrize(
    "options",
    [
        "--patients 3 --events 1 --auc 0.51 --epsilon 0.01 --delta 1e-15",
        "--patients 10000000000 --events 1 --auc 0.99 --sites 1",
        "--patients 10000000000 --events 9999999999 --epsilon 1000 --sites 5000",
    ],
)
@pytest.mark.parametrize("kind", ["binary", "survival"])
def test_extremes_get_an_answer(plan, options, kind):
    text = plan(options, kind)
    assert "What would help" in text and not re.search(r"\b(nan|inf)\b", text)


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ("--patients 90", "binary", "give --events"),
        ("--patients 90 --events 9", "continuous", "no effect"),
        ("--patients 90 --events 90", "survival", "below the 90 patients"),
        ("--patients 90 --events 9 --auc 75", "binary", "from 0.51 to 0.99"),
        ("--patients 90 --r2 nan", "continuous", "from 0.01 to 0.99"),
        ("--patients 90 --events 9 --sites 0", "binary", "0 sites"),
        ("--patients 90 --events 9 --epsilon 0", "binary", "epsilon"),
    ],
)
def test_wrong_numbers_are_refused(plan, options, kind, message):
    with pytest.raises(InputError, match=message):
        plan(options, kind)


def test_the_other_kinds_figure_is_refused(plan):
    assert "no effect, since the outcome is binary" in plan("--patients 90 --events 9 --r2 0.3")


@pytest.mark.parametrize("kind", ["binary", "survival", "continuous"])
def test_each_remedy_helps(kind):
    planned = Planned(HEADLINES[kind], HEADLINES[kind].usual, 1000, 300, 20, 3, Privacy(epsilon=2))
    before = forecast(planned)
    for changed in (
        planned.times(2),
        planned.with_privacy(epsilon=4),
        planned.with_privacy(edits=0),
        replace(planned, predictors=10),
        replace(planned, sites=9),
        replace(planned, validated=False),
        planned.exact(),
    ):
        after = forecast(changed)
        assert after.loss < before.loss and after.no_score < before.no_score and (after.width or 0) <= before.width
