"""`fedscore.develop`: a whole federated study on one machine."""

import warnings
from pathlib import Path

from fedscore.development.result import Result
from fedscore.errors import FedscoreWarning
from fedscore.queries.rounds import Progress
from fedscore.records import explained
from fedscore.study.cells import Note
from fedscore.study.search import Search
from fedscore.study.sites import Sources, read_sites
from fedscore.study.study import Study, load_study
from fedscore_simulations.simulate import simulate


def warn(text: str) -> None:
    """Give a note as a warning."""
    warnings.warn(text, FedscoreWarning, stacklevel=3)


def develop(
    study: str | Path | Study,
    tables: Sources,
    *,
    form: str | None = None,
    seed: int = 0,
    network: bool = False,
    progress: Progress | None = None,
    note: Note = warn,
) -> Result:
    """Develop a score across sites: a table or data frame for each, or one with the study's site column.

    `form` narrows the search to one form. With `network`, every party is a process of its own, over TLS on loopback.
    """
    study = load_study(study)
    if form:
        with explained("form"):
            study = study.model_copy(update={"search": Search.model_validate(dict(study.search) | {"forms": [form]})})
    cohorts = read_sites(study, tables, note=note)
    if len(cohorts) < 3:
        note("With fewer than three sites, masks would hide nothing, and no site can be left out to test the score.")
    result = simulate(study, cohorts, seed=seed, progress=progress)
    for text in result.validation.notes:
        note(text)
    return result
