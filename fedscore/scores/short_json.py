"""The score file's compact JSON layout."""

import json
from collections.abc import Mapping

_LISTED = ("terms", "predictors", "bands")
_NEW_LINE = "\n    "


def short_json(entries: Mapping[str, object]) -> str:
    """An object with a line for each key, and for each of its terms, predictors, imputed terms and bands."""
    lines = (f'  "{key}": {_laid_out(key, value)}' for key, value in entries.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _laid_out(key: str, value: object) -> str:
    if key == "imputation" and isinstance(value, dict):
        parts = (f'"{name}": {_inline(part, _NEW_LINE * (name == "terms"))}' for name, part in value.items())
        return "{" + ", ".join(parts) + "}"
    return _inline(value, _NEW_LINE * (key in _LISTED))


def _inline(value: object, start: str = "") -> str:
    if isinstance(value, dict):
        brackets, parts = "{}", [f"{_inline(key)}: {_inline(item)}" for key, item in value.items()]
    elif isinstance(value, list):
        brackets, parts = "[]", [_inline(item) for item in value]
    else:
        return json.dumps(value, ensure_ascii=False).removesuffix(".0")
    return brackets[0] + start + f",{start or ' '}".join(parts) + start[:-2] + brackets[1]
