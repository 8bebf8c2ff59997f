import pytest

from fedscore.errors import InputError
from fedscore.study.study import Study


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def study_of():
    def study_of(predictors=None, **keys):
        outcome = {"kind": "binary", "column": "death", "event": 1, "non_event": 0}
        return Study.model_validate({"name": "t", "outcome": outcome, "predictors": predictors or {"age": {}}} | keys)

    return study_of


@pytest.fixture
def refusal():
    def refusal(read, *args, **keys):
        with pytest.raises(InputError) as error:
            read(*args, **keys)
        return str(error.value)

    return refusal
