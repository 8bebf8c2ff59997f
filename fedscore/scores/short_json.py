"""The score file's compact JSON layout."""

import json
from collections.abc import Mapping

_LISTED = ("terms", "predictors", "bands")


def short_json(entries: Mapping[str, object]) -> str:
    """An object with a line for each key, and for each of its terms, predictors and bands."""
    lines = (f'  "{key}": {_listed(value) if key in _LISTED else _inline(value)}' for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _listed(value: object) -> str:
    return _inline(value, "\n    ")


def _inline(value: object, start: str = "") -> str:
    if isinstance(value, dict):
        brackets, parts = "{}", [f"{_inline(key)}: {_inline(item)}" for key, item in value.items()]
    elif isinstance(value, list):
        brackets, parts = "[]", [_inline(item) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False).removesuffix(".0")
    return brackets[0] + start + f",{start or ' '}".join(parts) + start[:-2] + brackets[1]
