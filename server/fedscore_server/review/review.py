"""A result under review, and what can be done to it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TypeAlias

from fedscore.development.editing.refitting import Draft, Edit
from fedscore.development.result import Result
from fedscore.errors import FedscoreError, InputError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Progress
from fedscore.scores.performance import Performance
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.scores.trees.risk_tree import Tree
from fedscore.study.study import Study
from fedscore_server.consortium import AskedConsortium
from fedscore_server.review.budget import ReviewBudget
from fedscore_server.review.review_log import Choice, ReviewLogFile
from fedscore_server.review.work import work_on

Sites: TypeAlias = Callable[[Progress | None], AskedConsortium]
"""Opens a run across the sites that a result came from."""

NO_SITES = (
    "the sites cannot be asked; start the review with their tables (`fedscore review DIR TABLE...`), "
    "or with `--coordinator DIR`"
)


@dataclass(frozen=True)
class Candidate:
    """A member of a front, or an edit that began as one."""

    label: str
    score: Score
    result: Result
    cross_validation: Performance | None = None
    edit: Edit | None = None

    @property
    def context(self) -> StudyContext:
        return study_context(self.result.study, self.result.binning)


@dataclass
class Searching:
    """How far a further search has come."""

    study: Study
    text: str = "Starting"
    found: int | None = None
    """Its number among the review's results, once it has finished."""
    problem: str | None = None

    @property
    def over(self) -> bool:
        return bool(self.found or self.problem)


class Review:
    """The review of one result. The sites do one thing at a time, so work is refused while other work runs."""

    def __init__(self, folder: Path, result: Result, sites: Sites | None) -> None:
        self.folder, self.sites, self.log_file = folder, sites, ReviewLogFile(folder, result.front)
        self.work = work_on(result, self.log_file)
        self.searching: Searching | None = None
        self._first, self._load, self._busy = result, cache(Result.load), threading.Lock()

    def results(self) -> list[Result]:
        """The result, and then those of further searches."""
        return [self._first, *(self._load(self.log_file.folder / name) for name in self.log_file.read().searches)]

    def budget(self) -> ReviewBudget | None:
        """What a private study has left for this review."""
        return self.work.budget(self.sites(None) if self.sites and self._first.study.is_private else None)

    def candidates(self) -> dict[str, Candidate]:
        """Every score by its label, with the bands that it has been given."""
        review_log, found = self.log_file.read(), dict[str, Candidate]()

        def banded(label: str, score: Score) -> Score:
            return score.model_copy(update={"bands": review_log.bands.get(label, score.bands)})

        for number, result in enumerate(self.results()):
            for member in result.front.listed:
                label = labelled(number, member.label)
                found[label] = Candidate(label, banded(label, member.score), result, member.cross_validation)
        for label, edit in review_log.edits.items():
            found[label] = Candidate(label, banded(label, edit.score), found[edit.parent].result, edit=edit)
        return found

    def edit(self, parent: Candidate, draft: Draft) -> str:
        """Refit a draft across the sites, and give the label that it is kept under."""
        with self._asking() as sites:
            edit = self.work.edit(sites, parent.context, draft, parent.label, parent.score)
        with self.log_file.amended() as review_log:
            review_log.edits[label := f"edit-{len(review_log.edits) + 1}"] = edit
        return label

    def tree(self) -> Tree:
        """Grow the risk tree, and keep it."""
        with self._asking() as sites:
            tree = self.work.tree(sites)
        with self.log_file.amended() as review_log:
            if tree not in review_log.trees:
                review_log.trees.append(tree)
        return tree

    def set_bands(self, candidate: Candidate, bands: Sequence[Band]) -> None:
        """Give a score risk bands, and keep them."""
        checked = candidate.score.with_bands(bands).bands
        with self.log_file.amended() as review_log:
            review_log.bands[candidate.label] = checked

    def choose(self, candidate: Candidate, by: str, reason: str) -> None:
        """Record a decision for a score, which also writes it as the chosen score's file."""
        if not (by.strip() and reason.strip()):
            raise InputError("a choice needs the name of who made it, and a reason")
        time, validated = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"), bool(candidate.cross_validation)
        with self.log_file.amended() as review_log:
            review_log.choices.append(
                Choice(
                    label=candidate.label,
                    by=by,
                    reason=reason,
                    time=time,
                    cross_validated=validated,
                    score=candidate.score,
                )
            )

    def search_again(self, study: Study) -> None:
        """Start a further search, under a study that holds the clinicians' constraints."""
        self._check_free()
        if self.sites is None:
            raise InputError(NO_SITES)
        searching = self.searching = Searching(study)

        def progress(number: int, stage: str) -> None:
            searching.text = f"{stage}: round {number}"

        def work() -> None:
            try:
                with self._asking(progress) as sites:
                    result = self.work.search(sites, study)
                with self.log_file.amended() as review_log:
                    result.save(self.log_file.folder / (name := f"search-{len(review_log.searches) + 2}"))
                    review_log.searches.append(name)
                searching.found = len(review_log.searches)
            except FedscoreError as error:
                searching.problem = str(error)
            finally:
                if not searching.over:
                    searching.problem = "it failed; the reason is in the terminal that runs the review"

        threading.Thread(target=work, daemon=True).start()

    def _check_free(self) -> None:
        if self.searching and not self.searching.over:
            raise InputError("the sites are busy with a search; try again when it has finished")

    @contextmanager
    def _asking(self, progress: Progress | None = None) -> Iterator[AskedConsortium]:
        if self.sites is None:
            raise InputError(NO_SITES)
        if progress is None:
            self._check_free()
        with self._busy:
            yield self.sites(progress)


def labelled(search: int, label: str) -> str:
    """What a member of the front of some search, counted from 0, is called in the review."""
    return f"search-{search + 1}.{label}" if search else label
