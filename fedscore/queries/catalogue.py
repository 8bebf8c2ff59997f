"""The known queries: those that this package defines. A site answers no other."""

import importlib
import inspect
import pkgutil
import re
from typing import Any

import fedscore.queries
from fedscore.queries.query import Query

QUERIES: dict[str, type[Query[Any]]] = {
    re.sub(r"(?<=.)(?=[A-Z])", " ", name).lower(): query
    for module in pkgutil.iter_modules(fedscore.queries.__path__, "fedscore.queries.")
    for name, query in vars(importlib.import_module(module.name)).items()
    if inspect.isclass(query) and issubclass(query, Query) and name.isidentifier() and not inspect.isabstract(query)
}
"""By name: `BinScreen` is "bin screen"."""
