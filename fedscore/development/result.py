"""The result of developing a score, and the folder that it is saved in."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self, TypeVar

from fedscore.development.site_files import site_files, stored_own_scores
from fedscore.notebook import ShownAsText
from fedscore.records import Record, explained, stored_as
from fedscore.scores.files import FRONT_FILE, SCORE_FILE
from fedscore.scores.front import Front
from fedscore.scores.printing.front import front_with_recommendation
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.synthesis.patients import SyntheticModel
from fedscore.validation.findings import VALIDATION_FILE, Validation
from fedscore.validation.text import comparison_text

RUN_FILE = "run.json"

Stored = TypeVar("Stored", bound=Record)


class Run(Record):
    """What it takes to refit a result's scores without a new search."""

    format: Literal[1] = 1
    study: Study
    binning: Binning = stored_as("grid")
    seed: int
    tables: tuple[str, ...] = ()
    synthetic_model: SyntheticModel | None = None
    against: Score | None = None


@dataclass(frozen=True)
class Result(ShownAsText):
    """What `fedscore.develop` returns: the recommended score, its front and its validation. It prints as a summary.

    Attributes
    ----------
    score : Score
        The recommended score. Where no score is useful, one that predicts the same for everyone.
    front : Front
        Every score worth choosing from.
    validation : Validation
        The out-of-fold or held-out metrics, and all else that the report shows.
    useful : bool
        Whether any score did better than using no predictor.
    study : Study
        The study that was run.
    binning : Binning
        The cut points and the imputed values that the sites agreed.
    seed : int
        The seed of the folds and the search.
    tables : tuple of str
        The files that a simulation read, if it read files.
    own_scores : dict of str to Score
        Of a simulation: each site's own score, by its name. They are exact, also in a private study.
    synthetic_model : record or None
        Of a private study: what its synthetic patients are drawn from, for later edits and searches.
    against : Score or None
        The existing score that it was set against. `validation.rival` holds the comparison.
    without_predictors : Score or None
        The score that gives every patient the average. It is not saved.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> result.useful, result.score.form
    (True, 'card')
    """

    score: Score
    front: Front
    validation: Validation
    study: Study
    binning: Binning
    seed: int
    tables: tuple[str, ...] = ()
    own_scores: dict[str, Score] = field(default_factory=dict)
    synthetic_model: SyntheticModel | None = None
    against: Score | None = None
    without_predictors: Score | None = field(default=None, compare=False)

    @classmethod
    def load(cls, folder: str | Path) -> Self:
        """Read a result folder.

        Parameters
        ----------
        folder : str or Path
            What `save`, `fedscore simulate` or a coordinator wrote.

        Returns
        -------
        Result
            The result.

        Examples
        --------
        >>> result.save("result")
        >>> result.load("result").score == result.score
        True
        """

        def read(kind: type[Stored], name: str) -> Stored:
            with explained(path := Path(folder, name)):
                return kind.model_validate_json(path.read_bytes())

        run, validation = read(Run, RUN_FILE), read(Validation, VALIDATION_FILE)
        score, front = read(Score, SCORE_FILE), read(Front, FRONT_FILE)
        own = {each.own.site: each for each in stored_own_scores(Path(folder)).values() if each.own}
        return cls(
            score,
            front,
            validation,
            run.study,
            run.binning,
            run.seed,
            run.tables,
            own,
            run.synthetic_model,
            run.against,
        )

    @property
    def useful(self) -> bool:
        """Whether any score did better than using no predictor."""
        return self.front.recommended is not None

    def save(self, folder: str | Path) -> None:
        """Write the result folder, with its report. An earlier result stays whole unless all of this one is written.

        Parameters
        ----------
        folder : str or Path
            It is made if need be.

        Examples
        --------
        >>> result.save("result")
        >>> sorted(path.name for path in Path("result").iterdir())
        ['figures', 'front.json', 'report.html', 'run.json', 'score.json', 'sites', 'validation.json']
        """
        # Matplotlib is slow to import, and the estimators never save a report.
        from fedscore.report.page import save_report
        from fedscore.report.subject import Subject

        run = Run(
            study=self.study,
            binning=self.binning,
            seed=self.seed,
            tables=self.tables,
            synthetic_model=self.synthetic_model,
            against=self.against,
        )
        records = {SCORE_FILE: self.score, FRONT_FILE: self.front, RUN_FILE: run}
        others = {name: record.to_json() for name, record in records.items()} | site_files(self.own_scores)
        save_report(Subject(self.score, self.validation, self.study, self.front, self.against), Path(folder), others)
        for stale in stored_own_scores(Path(folder)).keys() - {Path(folder, name) for name in others}:
            stale.unlink()

    def __str__(self) -> str:
        validation = self.validation
        paragraphs = [f"The front, from {validation.basis}"]
        paragraphs.append(front_with_recommendation(self.front))
        if self.useful and (figures := validation.cross_validation):
            unseen = f"In about {validation.measured:,} held-out patients" if validation.privacy else "Out of fold"
            paragraphs += [
                f"{unseen}, with 95% intervals (the slope is from before any shrinkage)",
                validation.table(figures),
                *comparison_text(validation, "the new score"),
            ]
            paragraphs += filter(None, [validation.projection])
        if validation.instability:
            paragraphs.append(validation.instability.text(of_risks=self.score.link.quantity != "prediction"))
        if validation.proportional_hazards:
            paragraphs.append(validation.proportional_hazards.text(self.score))
        if self.useful:
            from fedscore.report.subject import Subject
            from fedscore.report.summary import cautions_text

            paragraphs.append(cautions_text(Subject(self.score, validation, self.study, self.front, self.against)))
        return "\n\n".join([*paragraphs, *validation.on_privacy])
