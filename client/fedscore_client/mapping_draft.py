"""A mapping file for a hospital to fill in."""

from pathlib import Path

import tomlkit

from fedscore.errors import InputError
from fedscore.storage import write_files
from fedscore.study.study import Study


def save_mapping_draft(study: Study, path: Path) -> None:
    """Write a mapping that changes nothing yet: each column under the study's own name, spellings and unit."""
    if path.exists():
        raise InputError(f"{path}: exists already")
    outcome = study.outcome
    levels = {name: each.all_levels for name, each in study.inputs.items()} | {outcome.column: tuple(outcome.codes)}
    units = {name: each.unit for name, each in study.inputs.items()} | {outcome.time or outcome.column: outcome.unit}
    units |= {outcome.entry: outcome.unit} if outcome.entry else {}
    sections = [
        "# `name` is the column's name in your table. Under `values`, your spelling is on the left.\n"
        "# The study's value is yours × `factor` + `offset`. `missing` lists codes for a missing value, as [-9].\n"
        "format = 1\n"
    ]
    for name in study.columns:
        if name == study.site:
            continue
        entry: dict[str, object] = {"name": name}
        if levels.get(name):
            entry["values"] = {level: level for level in levels[name]}
        elif name in units:
            entry |= {"factor": 1, "offset": 0}
        unit = f"# The study's unit is {units[name]!r}.\n" if units.get(name) else ""
        sections.append(unit + tomlkit.dumps({"columns": {name: entry}}))
    write_files({path: "\n".join(sections)})
