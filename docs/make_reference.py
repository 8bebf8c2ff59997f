"""Write reference.md from the public API's docstrings: `python docs/make_reference.py`."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import fedscore
from fedscore.development.result import Result
from fedscore.scores.bedside.explanation import Explanation
from fedscore.scores.front import Front, Member
from fedscore.scores.performance import Estimate, Performance
from fedscore.study.study import Study
from fedscore.validation.external.validate import Validated
from fedscore.validation.findings import Validation
from fedscore_simulations import experiments

PAGE = Path(__file__).with_name("reference.md")

RETURNED: dict[str, tuple[type, ...]] = {
    "Score": (Explanation,),
    "develop": (Result, Front, Member, Validation, Performance, Estimate),
    "load_study": (Study,),
    "validate": (Validated,),
}
"""The objects that users get from a public name, and do not make themselves."""

ONLY_METHODS = {
    "Score": ("predict", "tabulate", "explain", "importance", "with_bands", "export", "save", "to_json"),
    "CalibrationMonitor": ("update", "update_many"),
    "TrackedScore": ("learn_one", "predict_proba_one"),
    "Estimate": (),
    "Explanation": (),
}
"""The public methods of the classes that also have methods for fedscore's own use."""

INTRODUCTION = """# Python reference

Every public name, as `help()` shows it. [Python](python.md) is the introduction. Each example runs as a test; that of
a method, or of an object that is returned, continues the example of its class or function.

`python docs/make_reference.py` makes this page from the docstrings, so edit those."""


class Entry(NamedTuple):
    """A documented class, function or method."""

    name: str
    target: Any
    returned: bool = False


def groups() -> Iterator[list[Entry]]:
    """Each public name, followed by its methods and by the objects that it returns."""
    for module in (fedscore, experiments):
        for name in sorted(module.__all__, key=str.lower):
            entries = [Entry(f"{module.__name__}.{name}", getattr(module, name))]
            entries += [Entry(each.__name__, each, returned=True) for each in RETURNED.get(name, ())]
            yield [each for entry in entries for each in (entry, *_methods(entry.target))]


def _methods(target: Any) -> list[Entry]:
    if not inspect.isclass(target):
        return []
    # scikit-learn adds methods of its own to an estimator's class.
    own = [
        name
        for name in vars(target)
        if not name.startswith("_") and inspect.isroutine(each := getattr(target, name))
        if each.__module__ == target.__module__
    ]
    return [
        Entry(f"{target.__name__}.{name}", getattr(target, name)) for name in ONLY_METHODS.get(target.__name__, own)
    ]


def sections(target: Any) -> dict[str, str]:
    """A numpydoc docstring's sections by title. The text before the first is under ""."""
    first, *rest = re.split(r"(?m)^(\w+)\n-{3,}\n", inspect.cleandoc(target.__doc__ or ""))
    return {title: text.strip() for title, text in zip(["", *rest[::2]], [first, *rest[1::2]], strict=True)}


def items(section: str) -> list[tuple[str, str]]:
    """Each heading of a section, such as `seed : int`, with its description."""
    return [(head, " ".join(text.split())) for head, text in re.findall(r"(?m)^(\S.*)((?:\n +.*)*)", section)]


def _markdown(entry: Entry, level: int) -> Iterator[str]:
    yield f"{'#' * level} `{entry.name}`"
    for title, text in sections(entry.target).items():
        if title in ("Parameters", "Attributes"):
            rows = [(*head.split(" : "), meaning) for head, meaning in items(text)]
            lines = [f"| `{name}` | {kind} | {meaning} |" for name, kind, meaning in rows]
            yield "\n".join([f"| {title.lower().removesuffix('s')} | type | meaning |", "|---|---|---|", *lines])
        elif title == "Returns":
            yield from (f"**Returns** {kind}. {meaning}" for kind, meaning in items(text))
        elif title == "Examples":
            yield f"```pycon\n{text[text.index('>>>') :]}\n```"
        else:
            yield text


def page() -> str:
    """The text of reference.md."""
    paragraphs, links = [], []
    for head, *others in groups():
        links.append(f"[`{head.name.split('.')[-1]}`](#{head.name.replace('.', '').lower()})")
        paragraphs += [*_markdown(head, 2), *(text for entry in others for text in _markdown(entry, 3))]
    return "\n\n".join([INTRODUCTION, " ·\n".join(links), *paragraphs]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
