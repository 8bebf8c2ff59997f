import re
import tomllib
from pathlib import Path

import pytest

from fedscore.study.mapping import SiteMapping
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study

DOCS = Path(__file__).parents[2] / "docs"
TEXT = "".join((DOCS / name).read_text(encoding="utf-8") for name in ("study-file.md", "tables.md"))


@pytest.mark.parametrize("example", [tomllib.loads(block) for block in re.findall(r"(?s)```toml\n(.*?)```", TEXT)])
def test_each_example_is_a_valid_file(example, study_of):
    if "columns" in example:
        assert SiteMapping.model_validate(example).columns
    else:
        assert (Study.model_validate(example) if "name" in example else study_of(**example)).predictors


def test_each_key_of_a_predictor_is_described():
    assert [key for key in Predictor.model_fields if f"`{key}`" not in TEXT] == []
