"""`fedscore.develop`: a whole federated study on one machine."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from fedscore.cores import using_cores
from fedscore.data.sites import Sources, read_sites
from fedscore.data.values.cells import Note
from fedscore.development.result import Result
from fedscore.errors import InputError, warn
from fedscore.federation.rounds import Progress
from fedscore.recalibration.own_score import own_scores
from fedscore.records import explained
from fedscore.scores.files import load
from fedscore.scores.score import Score
from fedscore.storage import check_folder
from fedscore.study.search import Search
from fedscore.study.study import Study, load_study, with_privacy
from fedscore.validation.external.adapting import adapted
from fedscore.validation.external.existing import study_against
from fedscore_client.policy_file import load_policy
from fedscore_simulations.comparators import Comparators
from fedscore_simulations.simulate import POLICY, simulate
from fedscore_simulations.transcript import Transcript


@using_cores()
def develop(
    study: str | Path | Study,
    tables: Sources,
    *,
    form: str | None = None,
    seed: int = 0,
    start: Score | str | Path | None = None,
    against: Score | str | Path | None = None,
    policy: str | Path | None = None,
    network: bool = False,
    epsilon: float | None = None,
    delta: float | None = None,
    transcript: str | Path | None = None,
    progress: Progress | None = None,
    note: Note = warn,
) -> Result:
    """Develop a score across sites, by running a whole federated study on this machine.

    This is `fedscore simulate`: the Flower apps, secure aggregation and the sites' policy, in one process. On
    Linux, an exact study's searches are shared among the cores, unless there is a `policy` or a `transcript`.

    Parameters
    ----------
    study : str, Path or Study
        A study file, or a study from `load_study`.
    tables : dict, list, data frame or path
        A data frame or file for each site, in a dict by its name or in a list; or one table with the study's site
        column.
    form : {"card", "formula", "linear"}, optional
        Search only this form, in place of the study's `forms`.
    seed : int, default=0
        The same seed gives the same result.
    start : Score, str or Path, optional
        A score to begin the search from.
    against : Score, str or Path, optional
        An existing score, to measure beside the new one's out-of-fold or held-out predictions.
    policy : str or Path, optional
        A policy file for every site.
    network : bool, default=False
        Run every party as a process of its own, over TLS on loopback.
    epsilon, delta : float, optional
        Add the noise of (ε, δ)-differential privacy, in place of what the study's `[privacy]` says. A study without
        that table is exact. The noise rests on `seed`, so it protects nobody.
    transcript : str or Path, optional
        A file for every total that the coordinator saw, as JSON lines.
    progress : callable, optional
        Called with the number and the stage of each round as it starts.
    note : callable, optional
        Called with the text of each note. By default a note is a `FedscoreWarning`.

    Returns
    -------
    Result
        The recommended score, the front, the validation and each site's own score.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_breast_cancer
    >>> import fedscore
    >>> _ = Path("study.toml").write_text('''
    ... name = "cytology"
    ... outcome = { kind = "binary", column = "target", event = 0, non_event = 1 }
    ... predictors = { "worst radius" = {}, "worst texture" = {} }
    ... search = { max_terms = 3 }
    ... ''')
    >>> table = load_breast_cancer(as_frame=True).frame
    >>> sites = {"north": table[0::3], "south": table[1::3], "west": table[2::3]}
    >>> result = fedscore.develop("study.toml", sites, form="card")
    >>> result.score.variables
    ['worst radius', 'worst texture']
    """
    study, changes = with_privacy(load_study(study), epsilon, delta), dict[str, object]()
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
    existing = against if against is None or isinstance(against, Score) else load(against)
    if existing:
        study = study_against(study, existing, note)
    rules = load_policy(Path(policy)) if policy else POLICY
    if transcript:
        check_folder(Path(transcript).parent)
        if Path(transcript).is_dir():
            raise InputError(f"{transcript}: is a folder, where a file is needed")
    cohorts = read_sites(study, tables, note=note)
    if len(cohorts) < 3:
        note("With fewer than three sites, masks would hide nothing, and no site can be left out to test the score.")
    if network:
        from fedscore_simulations.loopback import simulate_on_loopback
    seen = Transcript()
    with Comparators(study, cohorts, seed) as comparators:
        run = simulate_on_loopback if network else partial(simulate, after_searches=comparators.start)
        observer = seen if transcript else None
        result = run(study, cohorts, seed=seed, progress=progress, policy=rules, against=existing, observer=observer)
        if transcript:
            seen.save(Path(transcript))
        for text in result.validation.notes:
            note(text)
        own = own_scores(result.score, cohorts, study)
        return replace(comparators.added_to(result), tables=_files(tables), own_scores=own)


def _files(tables: Sources) -> tuple[str, ...]:
    """The tables' paths, if they were given as paths alone."""
    given = [tables] if isinstance(tables, str | Path) else tables if isinstance(tables, list | tuple) else []
    return tuple(str(Path(path).resolve()) for path in given)
