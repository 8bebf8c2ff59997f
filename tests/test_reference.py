"""The public API's docstrings are complete, their examples run, and the reference page is made from them."""

import doctest
import importlib
import inspect
import re
import runpy
from pathlib import Path
from types import SimpleNamespace

import pytest

import fedscore

ROOT = Path(__file__).parents[1]
reference = SimpleNamespace(**runpy.run_path(str(ROOT / "docs/make_reference.py")))
GROUPS = list(reference.groups())
ENTRIES = [entry for group in GROUPS for entry in group]
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
    for package in (ROOT / "fedscore", *sorted(ROOT.glob("*/fedscore_*")))
    for path in sorted(package.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def named(target, title):
    heads = [head for head, _ in reference.items(reference.sections(target).get(title, ""))]
    return [name.lstrip("*") for head in heads for name in head.split(" : ")[0].split(", ")]


def run(example):
    report = []
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS)
    assert not runner.run(example, out=report.append, clear_globs=False).failed, "".join(report)
    return example.globs


def run_docstring(entry, names):
    return run(doctest.DocTestParser().get_doctest(entry.target.__doc__, names, entry.name, None, None))


def test_the_page_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "run `python docs/make_reference.py`"


def test_the_packages_help_lists_every_name():
    assert sorted(re.findall(r"(?m)^    (\w+)  ", fedscore.__doc__)) == sorted(fedscore.__all__)


@pytest.mark.parametrize("entry", ENTRIES, ids=lambda entry: entry.name)
def test_a_public_name_has_its_sections(entry):
    target, sections = entry.target, reference.sections(entry.target)
    assert sections[""]
    assert ">>> " in sections["Examples"]
    assert all(
        meaning for title in sections.keys() - {"", "Examples"} for _, meaning in reference.items(sections[title])
    )
    if entry.returned:
        fields = {*dir(target), *inspect.get_annotations(target)}
        assert set() < set(named(target, "Attributes")) <= fields
    elif not (inspect.isclass(target) and issubclass(target, Exception)):
        signature = inspect.signature(target)
        parameters = getattr(target, "model_fields", signature.parameters)
        assert named(target, "Parameters") == [name for name in parameters if name != "self"]
        assert ("Returns" in sections) == (inspect.isroutine(target) and signature.return_annotation is not None)


@pytest.mark.parametrize("group", GROUPS, ids=lambda group: group[0].name)
def test_the_public_examples_run(group, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = run_docstring(group[0], {})
    for entry in group[1:]:
        run_docstring(entry, names)


@pytest.mark.parametrize("name", ["ScoreClassifier", "ScoreOrdinal", "ScoreRegressor", "ScoreSurvival"])
def test_an_estimator_describes_every_fitted_attribute(name):
    estimator = getattr(fedscore, name)
    model = run_docstring(reference.Entry(name, estimator), {})["model"]
    fitted = {each for each in (*dir(estimator), *vars(model)) if re.fullmatch(r"[a-z]\w*_", each)}
    assert set(named(estimator, "Attributes")) == fitted


def test_the_examples_in_other_docstrings_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public = {f"{entry.target.__module__}.{entry.target.__qualname__}" for entry in ENTRIES}
    found = [
        each for name in MODULES_WITH_EXAMPLES for each in doctest.DocTestFinder().find(importlib.import_module(name))
    ]
    others = [each for each in found if each.examples and each.name not in public]
    assert others
    for example in others:
        run(example)
