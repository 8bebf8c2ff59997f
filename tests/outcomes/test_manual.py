import re
import tomllib
from pathlib import Path

import pytest
from lifelines import CoxPHFitter

from fedscore.study.outcome import Declaration

TEXT = (Path(__file__).parents[2] / "docs" / "outcomes.md").read_text(encoding="utf-8")


def test_the_declarations_are_valid():
    blocks = re.findall(r"(?s)```toml\n(.*?)```", TEXT)
    kinds = [Declaration.model_validate(tomllib.loads(block)["outcome"]).kind for block in blocks]
    assert kinds == ["survival", "competing", "ordinal"]


def test_the_example_runs():
    (example,), names = re.findall(r"(?s)```python\n(.*?)```", TEXT), {}
    exec(example, names)
    reference = CoxPHFitter().fit(names["table"], "time", "event")
    assert names["model"].coef_["fin"] == pytest.approx(reference.params_["fin"], abs=1e-4)
