"""`fedscore.recalibrate`: a hospital's own score, from any score and the hospital's table."""

from pathlib import Path

import numpy as np

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.data.readers.tables import Source, is_path
from fedscore.data.sites import read_site, read_sites
from fedscore.data.values.cells import Note
from fedscore.errors import InputError, warn
from fedscore.federation.context import StudyContext
from fedscore.federation.local import LocalConsortium
from fedscore.recalibration.comparison import observed_and_expected
from fedscore.recalibration.local_fit import WIDE_INTERCEPT, leading
from fedscore.recalibration.own_score import own_score
from fedscore.recalibration.patients import Patients
from fedscore.records import suggestion
from fedscore.scores.files import load
from fedscore.scores.ownership import Own
from fedscore.scores.score import Score, Weighted
from fedscore.study.bins import SMALL_CELL
from fedscore.study.spelling import listed
from fedscore.study.study import Study, load_study
from fedscore.validation.external.adapting import adapted, study_for

_WIDE_SLOPE = 2.5
"""A weak prior on what one standard deviation of a card's total is worth (Gelman et al., Ann Appl Stat 2008)."""


def recalibrate(
    score: Score | str | Path,
    study: Study | str | Path,
    table: Source,
    *,
    site: str | None = None,
    mapping: str | Path | None = None,
    keep_points: bool = False,
    note: Note = warn,
) -> Score:
    """Fit a hospital's own score to its patients.

    The baseline becomes the hospital's, shrunk toward the score's by the spread between sites. The slope, and then
    the points or weights, move only where the patients show that they differ.

    Parameters
    ----------
    score : Score, str or Path
        The shared or published score, its file or a result folder.
    study : str, Path or Study
        The study, which says how to read the outcome, and gives the limits and directions that points must keep.
    table : data frame or path
        The hospital's patients, with their outcomes.
    site : str, optional
        The hospital's name. Where the study's site column names several, it picks one. By default, the name in that
        column, or else that of the file.
    mapping : str or Path, optional
        How the table differs from the study. With it, the whole table is the hospital's.
    keep_points : bool, default=False
        Fit only the table of risks, whatever the patients show.
    note : callable, optional
        Called with the text of each note. By default a note is a `FedscoreWarning`.

    Returns
    -------
    Score
        The hospital's own score. Its `own` says whose it is, and what has changed.

    Examples
    --------
    >>> from pathlib import Path
    >>> from sklearn.datasets import load_breast_cancer
    >>> import fedscore
    >>> _ = Path("study.toml").write_text('''
    ... name = "cytology"
    ... outcome = { kind = "binary", column = "target", event = 0, non_event = 1 }
    ... predictors = { "worst radius" = {} }
    ... ''')
    >>> score = fedscore.Score(
    ...     outcome="malignancy",
    ...     form="formula",
    ...     intercept=-19,
    ...     terms=[{"term": "`worst radius`", "weight": 1}],
    ...     predictors={"worst radius": {}},
    ... )
    >>> own = fedscore.recalibrate(score, "study.toml", load_breast_cancer(as_frame=True).frame, site="Madison")
    >>> own.own.site, own.own.changed, round(own.intercept)
    ('Madison', 'intercept', -17)
    """
    return recalibrated(score, study, table, site, mapping, keep_points, note)[0]


def recalibrated(
    score: Score | str | Path,
    study: Study | str | Path,
    table: Source,
    site: str | None,
    mapping: str | Path | None,
    keep_points: bool,
    note: Note,
) -> tuple[Score, list[str]]:
    """The same, with a sentence on how the patients' outcomes compare with both scores."""
    shared, study = score if isinstance(score, Score) else load(score), load_study(study)
    if site is not None and not site.strip():
        raise InputError("the site's name is empty")
    if shared.name != study.name:
        study = study_for(study, [shared]).model_copy(update={"search": study.search})
    adapted(shared, study, note)
    site, cohort = _read(study, table, site, mapping, note)
    if shared.own and shared.own.changed != "nothing":
        note(f"The starting point, called the shared score here, is the own score of {shared.own.site}.")
    if shared.link.predicts:
        own = own_score(shared, cohort, study, site, move_points=not keep_points)
    else:
        own = own_score(_with_risks(shared, cohort, study), cohort, study, site, move_points=False)
        own = own.model_copy(update={"own": Own(site=site, patients=len(cohort), changed="slope")})
    if own.own and own.own.changed == "nothing":
        raise _too_few(study)
    return own, observed_and_expected(shared, own, cohort, study)


def _read(study: Study, table: Source, site: str | None, mapping: str | Path | None, note: Note) -> tuple[str, Cohort]:
    if mapping:
        name = Path(str(table)).name.partition(".")[0] if is_path(table) else "table"
        return site or name, read_site(study, table, mapping, note=note)
    sites = read_sites(study, table, note=note)
    if len(sites) == 1:
        ((name, cohort),) = sites.items()
        return site or name, cohort
    if site not in sites:
        wrong = f"no site {site!r}{suggestion(site, list(sites))}" if site else "several sites"
        raise InputError(f"the table holds {wrong}; pick one of {listed(list(sites))} with --site")
    return str(site), sites[str(site)]


def _with_risks(card: Score, cohort: Cohort, study: Study) -> Score:
    """A card that gives only points, with the worth of a point and a rough baseline from these patients."""
    alone = study.model_copy(update={"privacy": None})
    binning = LocalConsortium(alone, {"site": cohort}, 0).run(agree_binning(alone), "Binning").binning
    outcome = StudyContext(alone, binning).outcome
    if not outcome.can_validate(card.link):
        raise InputError(f"{card.name!r} cannot be recalibrated on a {study.outcome.kind} outcome: it gives points")
    terms = tuple(Weighted(term=each.term, weight=each.weight * card.scale) for each in card.terms)
    level = {"intercept": float(outcome.start[:1].sum()), "scale": 0.0}
    flat = card.model_copy(update={"terms": terms, "link": outcome.link(outcome.start), **level})
    patients = Patients(flat, cohort, study)
    if not (lead := leading(patients.fits(flat))):
        raise _too_few(study)
    totals = np.array([each.weight for each in terms]) @ patients.values
    if not (spread := float(totals.std())):
        raise InputError(f"every patient has the same total on {card.name!r}, so no risks can be fitted to it")
    columns = np.array([np.ones(len(totals)), (totals - totals.mean()) / spread])
    shift, slope = lead.fit(columns, np.array([WIDE_INTERCEPT, _WIDE_SLOPE]))
    scale = float(np.sign(slope)) * flat.link.step(abs(slope) / spread)
    return flat.model_copy(update={"intercept": flat.intercept + shift - scale * totals.mean(), "scale": scale})


def _too_few(study: Study) -> InputError:
    followed = ", with some followed as far as one of the score's horizons" if study.outcome.time else ""
    return InputError(f"a hospital's own score needs {SMALL_CELL} or more patients{followed}")
