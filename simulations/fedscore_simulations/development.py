"""`fedscore.develop`: a whole federated study on one machine."""

from dataclasses import replace
from pathlib import Path

from fedscore.data.sites import Sources, read_sites
from fedscore.data.values.cells import Note
from fedscore.development.result import Result
from fedscore.errors import InputError, warn
from fedscore.federation.rounds import Progress
from fedscore.records import explained
from fedscore.scores.files import load
from fedscore.scores.score import Score
from fedscore.study.search import Search
from fedscore.study.study import Study, load_study
from fedscore.validation.external.adapting import adapted
from fedscore_client.policy_file import load_policy
from fedscore_simulations.comparators import with_comparators
from fedscore_simulations.simulate import POLICY, simulate


def develop(
    study: str | Path | Study,
    tables: Sources,
    *,
    form: str | None = None,
    seed: int = 0,
    start: Score | str | Path | None = None,
    policy: str | Path | None = None,
    network: bool = False,
    progress: Progress | None = None,
    note: Note = warn,
) -> Result:
    """Develop a score across sites: a table or data frame for each, or one with the study's site column.

    `form` narrows the search to one form, and `start` is a score to begin it from. `policy` is a policy file for every
    site. With `network`, every party is a process of its own, over TLS on loopback.
    """
    study, changes = load_study(study), dict[str, object]()
    if form:
        changes["forms"] = [form]
    if start:
        if set([form] if form else study.search.forms) == {"linear"}:
            raise InputError("`start` has no effect on the form 'linear', which uses every predictor")
        begun = adapted(start if isinstance(start, Score) else load(start), study, note)
        changes["start"] = list(
            dict.fromkeys([*study.search.start, *(each.term for each in begun.terms if each.weight)])
        )
    with explained("options"):
        study = study.model_copy(update={"search": Search.model_validate(dict(study.search) | changes)})
    rules = load_policy(Path(policy)) if policy else POLICY
    cohorts = read_sites(study, tables, note=note)
    if len(cohorts) < 3:
        note("With fewer than three sites, masks would hide nothing, and no site can be left out to test the score.")
    if network:
        from fedscore_simulations.loopback import simulate_on_loopback
    result = (simulate_on_loopback if network else simulate)(study, cohorts, seed=seed, progress=progress, policy=rules)
    for text in result.validation.notes:
        note(text)
    return replace(with_comparators(result, cohorts), tables=_files(tables))


def _files(tables: Sources) -> tuple[str, ...]:
    """The tables' paths, if they were given as paths alone."""
    given = [tables] if isinstance(tables, str | Path) else tables if isinstance(tables, list | tuple) else []
    return tuple(str(Path(path).resolve()) for path in given)
