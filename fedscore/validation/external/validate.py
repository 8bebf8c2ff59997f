"""`fedscore.validate`: how a score from elsewhere does on a consortium's patients."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fedscore.data.sites import Sources, read_sites
from fedscore.data.values.cells import Note
from fedscore.errors import InputError, warn
from fedscore.federation.local import SimulatedLocally
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Consortium, Progress
from fedscore.federation.site import one_thread
from fedscore.notebook import ShownAsText
from fedscore.scores.files import FRONT_FILE, load
from fedscore.scores.score import Score
from fedscore.study.study import Study, load_study, with_privacy
from fedscore.validation.external.adapting import study_for
from fedscore.validation.external.private_procedure import validate_privately
from fedscore.validation.external.procedure import validate_externally
from fedscore.validation.findings import Validation
from fedscore.validation.text import comparison_text


@dataclass(frozen=True)
class Validated(ShownAsText):
    """What `fedscore.validate` returns. It prints as the command does.

    Attributes
    ----------
    scores : tuple of Score
        The score, and then the one that it was compared against, if any.
    validation : Validation
        Its `external` holds the first score's metrics.
    study : Study
        The study, as it was adapted to the scores.

    Examples
    --------
    With `validated` from the example of `fedscore.validate`:

    >>> print(validated)
    score, on 569 patients at 2 sites, with 95% intervals
    ...
    """

    scores: tuple[Score, ...]
    validation: Validation
    study: Study

    def save(self, folder: str | Path) -> None:
        """Write the report, its figures and `validation.json`.

        Parameters
        ----------
        folder : str or Path
            It is made if need be. One that holds a developed score is refused.

        Examples
        --------
        >>> validated.save("validation")
        >>> Path("validation/report.html").exists()
        True
        """
        from fedscore.report.page import save_report
        from fedscore.report.subject import Subject

        check_unused(Path(folder))
        rival = self.scores[1] if self.scores[1:] else None
        save_report(Subject(self.scores[0], self.validation, self.study, rival=rival), Path(folder), {})

    def __str__(self) -> str:
        validation, name = self.validation, self.scores[0].name
        assert validation.external
        paragraphs = [f"{name}, on {validation.basis}, with 95% intervals", validation.table(validation.external)]
        paragraphs += comparison_text(validation, name)
        paragraphs += filter(None, [validation.projection])
        if validation.proportional_hazards:
            paragraphs.append(validation.proportional_hazards.text(self.scores[0]))
        return "\n\n".join([*paragraphs, *validation.on_privacy])


def validate(
    score: Score | str | Path,
    study: Study | str | Path,
    tables: Sources,
    *,
    against: Score | str | Path | None = None,
    epsilon: float | None = None,
    delta: float | None = None,
    seed: int = 0,
    progress: Progress | None = None,
    note: Note = warn,
) -> Validated:
    """Validate a score externally, on patients whom it was not developed on.

    Parameters
    ----------
    score : Score, str or Path
        A score, its file or a result folder.
    study : str, Path or Study
        The study, which says how to read the outcome and the sites.
    tables : dict, list, data frame or path
        A data frame or file for each site, in a dict by its name or in a list; or one table with the study's site
        column.
    against : Score, str or Path, optional
        A second score, to compare on the same patients.
    epsilon, delta : float, optional
        Add the noise of (ε, δ)-differential privacy, in place of what the study's `[privacy]` says. A study without
        that table is exact. The noise is that of a real consortium, but rests on `seed`, so it protects nobody.
    seed : int, default=0
        The same seed gives the same noise.
    progress : callable, optional
        Called with the number and the stage of each round as it starts.
    note : callable, optional
        Called with the text of each note. By default a note is a `FedscoreWarning`.

    Returns
    -------
    Validated
        The scores with their validation.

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
    ...     intercept=-17,
    ...     terms=[{"term": "`worst radius`", "weight": 1}],
    ...     predictors={"worst radius": {}},
    ... )
    >>> table = load_breast_cancer(as_frame=True).frame
    >>> validated = fedscore.validate(score, "study.toml", {"north": table[0::2], "south": table[1::2]})
    >>> round(validated.validation.external.pooled["auc"].value, 2)
    0.97
    """
    scores = [each if isinstance(each, Score) else load(each) for each in (score, against) if each is not None]
    study = study_for(with_privacy(load_study(study), epsilon, delta), scores)
    consortium = SimulatedLocally(study, read_sites(study, tables, note=note), seed, progress)
    validated = validate_across(consortium, study, scores)
    for text in validated.validation.notes:
        note(text)
    return validated


def validate_across(
    consortium: Consortium,
    study: Study,
    scores: Sequence[Score],
    *,
    site_level: bool = True,
    allowance: Allowance | None = None,
) -> Validated:
    """The same for sites that keep their tables. A private study spends the `allowance`, or else its whole budget."""
    if len({score.name for score in scores}) < len(scores):
        scores = [
            score.model_copy(update={"name": f"{score.name} ({place})"})
            for place, score in zip(("first", "second"), scores, strict=True)
        ]
    with one_thread():
        validation = (
            validate_privately(consortium, study, scores, allowance or consortium.allowance(study))
            if study.is_private
            else validate_externally(consortium, study, scores, site_level)
        )
    return Validated(tuple(scores), validation, study)


def check_unused(folder: Path) -> None:
    """Refuse a folder whose report and figures a validation would replace with its own."""
    if (folder / FRONT_FILE).exists():
        raise InputError(f"{folder}: holds a developed score, whose report this would overwrite; give another folder")
