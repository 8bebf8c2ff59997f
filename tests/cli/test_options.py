"""No option is dropped silently."""

import io
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer.main
from typer.testing import CliRunner

import fedscore
from fedscore.cli import build
from fedscore.errors import InputError


def leaves(command, path=()):
    for name, each in command.commands.items():
        yield from leaves(each, (*path, name)) if hasattr(each, "commands") else [((*path, name), each)]


COMMANDS = dict(leaves(typer.main.get_command(build())))
INIT = "init patients.csv --out study.toml --outcome"
DAYS = ("2024-01-01", "2024-01-02")
TWO_VALUES = {"--share": ("0.1", "0.2"), "--since": DAYS, "--before": DAYS}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(0)
    table = pd.DataFrame({name: random.normal(60, 9, 200).round() for name in ("age", "a", "b", "c", "days")})
    table.assign(state=random.choice(["home", "ward", "dead"], 200)).to_csv("patients.csv", index=False)
    terms = [{"term": "age >= 60", "weight": 1}]
    fedscore.Score(outcome="y", form="card", intercept=-1, terms=terms, predictors={"age": {}}).save("score.json")


def run(words):
    return CliRunner().invoke(build(), words, catch_exceptions=False)


def drafted(words):
    assert run(f"{INIT} {words} --force").exit_code == 0
    return tomllib.loads(Path("study.toml").read_text())


@pytest.mark.parametrize("path", COMMANDS, ids=" ".join)
def test_every_option_is_a_list_or_refuses_a_second_value(path):
    for option in COMMANDS[path].params:
        if option.param_type_name != "option":
            continue
        assert option.multiple or option.metavar != "A,B"
        if option.multiple or (option.is_flag and not option.secondary_opts):
            continue
        name = option.opts[0]
        first, second = TWO_VALUES.get(name, "12")
        given = [name, *[first] * option.nargs, name, *[second] * option.nargs]
        twice = [name, *option.secondary_opts] if option.is_flag else given
        ran = run([*path, *twice])
        assert ran.exit_code == 2
        assert f"'{name}'" in ran.stderr
        assert "it takes one value" in ran.stderr


def test_lists_accumulate():
    study = drafted("state --ignore a --ignore b,c --event dead --event ward --missing -9 --missing 999")
    assert list(study["predictors"]) == ["age", "days"]
    assert (sorted(study["outcome"]["event"]), study["table"]["missing"]) == (["dead", "ward"], [-9, 999])
    assert drafted("state --levels home --levels ward,dead")["outcome"]["levels"] == ["home", "ward", "dead"]
    Path("bare.csv").write_text("1,70\n2,50\n")
    ran = run("predict score.json bare.csv --names id --names age")
    assert pd.read_csv(io.StringIO(ran.stdout))["points"].tolist() == [1, 0]


def test_the_same_value_may_be_repeated():
    assert drafted("a --outcome a --force")["outcome"]["column"] == "a"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (f"{INIT} a --site ''", "'--site': it is empty"),
        (f"{INIT} a --sheet first", "has no sheets"),
        ("predict score.json patients.csv --sheet first", "has no sheets"),
        ("predict score.json patients.parquet --names a,b", "names its own columns"),
        ("predict score.json patients.csv --between 0 0.3", "no effect without --scale"),
        ("benchmark data --out results --again --no-fedscore", "no effect with --no-fedscore"),
        ("benchmark data --out results --fasterrisk python --no-peers", "no effect with --no-peers"),
    ],
)
def test_an_option_with_no_effect_is_refused(words, message):
    ran = run(words)
    assert ran.exit_code == 2
    assert message in ran.stderr


@pytest.mark.parametrize(
    ("words", "option"),
    [
        ("a --kind continuous --event 60", "--event"),
        ("state --levels home,ward,dead --event dead", "--event"),
        ("state --levels home,ward,dead --event dead --time days", "--levels"),
        ("a --levels 1,2 --kind continuous", "--levels"),
    ],
)
def test_init_refuses_codes_that_the_outcome_has_no_use_for(words, option):
    with pytest.raises(InputError, match=f"{option} has no effect"):
        run(f"{INIT} {words}")
    assert not Path("study.toml").exists()


def test_a_start_is_refused_for_a_regression():
    drafted("a")
    with pytest.raises(InputError, match="`start` has no effect"):
        run("simulate study.toml patients.csv --out result --form linear --start score.json")


@pytest.mark.parametrize(
    ("marker", "words"),
    [("charter.json", "--coordinator other"), ("run.json", "patients.csv --coordinator other")],
)
def test_a_review_has_one_source_of_patients(marker, words):
    Path(marker).touch()
    with pytest.raises(InputError, match="no effect"):
        run(f"tree . {words}")
