"""A result under review, and what can be done to it."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import TypeAlias

from fedscore.development.editing.refitting import Draft, Edit
from fedscore.development.result import Result
from fedscore.errors import InputError, RefusalError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.privacy.policy import NO_TYPED_TERMS
from fedscore.federation.rounds import Progress
from fedscore.scores.performance import Performance
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.scores.trees.risk_tree import Tree
from fedscore.study.study import Study
from fedscore_server.consortium import AskedConsortium
from fedscore_server.review.budget import ReviewBudget
from fedscore_server.review.review_log import Choice, ReviewLog, ReviewLogFile
from fedscore_server.review.work import work_on

Sites: TypeAlias = Callable[[Progress | None], AskedConsortium]
"""Opens a run across the sites that a result came from."""

NO_SITES = (
    "the sites cannot be asked; start the review with their tables (`fedscore review DIR TABLE...`), "
    "or with `--coordinator DIR`"
)
_NO_TYPED_TERMS = (
    "it allows only the agreed cut points, and conditions of two tests on up to three variables. Keep to those, or ask "
    "for more to be allowed (`typed_terms` in a hospital's policy)"
)


@dataclass(frozen=True)
class Candidate:
    """A member of a front, or an edit that began as one."""

    label: str
    score: Score
    result: Result
    search: int
    """The search that it comes from, counted from 0."""
    cross_validation: Performance | None = None
    begun_from: str | None = None
    """The score from whose terms its search began, which flatters its figures."""
    is_recommended: bool = False
    edit: Edit | None = None
    parent: "Candidate | None" = None
    is_put_away: bool = False

    @property
    def origin(self) -> "Candidate":
        """The member of a front that it began as."""
        return self.parent.origin if self.parent else self

    @property
    def context(self) -> StudyContext:
        return study_context(self.result.study, self.result.binning)


class Review:
    """The review of one result. The sites do one thing at a time, so work is refused while other work runs."""

    def __init__(self, folder: Path, result: Result, sites: Sites | None) -> None:
        self.folder, self.sites, self.log_file = folder, sites, ReviewLogFile(folder, result.front)
        self.work = work_on(result, self.log_file)
        self.stage = ""
        """What the sites are being asked, if anything."""
        self._first, self._load, self._busy = result, cache(Result.load), threading.Lock()
        self._tree_cards: dict[str, Score] = {}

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
            begun_from = self._begun_from(review_log, number, result)
            for member in result.front.listed:
                label, is_recommended = labelled(number, member.label), member.label == result.front.recommended
                score = banded(label, member.score)
                found[label] = Candidate(
                    label, score, result, number, member.cross_validation, begun_from, is_recommended
                )
        for label, edit in review_log.edits.items():
            parent, score, is_put_away = found[edit.parent], banded(label, edit.score), label in review_log.put_away
            found[label] = Candidate(
                label, score, parent.result, parent.search, edit=edit, parent=parent, is_put_away=is_put_away
            )
        return found

    def _begun_from(self, review_log: ReviewLog, search: int, result: Result) -> str | None:
        if set(result.study.search.start) <= set(self._first.study.search.start):
            return None
        return review_log.begun_from.get(review_log.searches[search - 1], "an earlier score")

    def edit(self, parent: Candidate, draft: Draft) -> str:
        """Refit a draft across the sites, and give its label. One that has been fitted already is not fitted again."""
        with self._asking() as sites:
            for label, earlier in self.log_file.read().edits.items():
                if earlier.draft == draft.digest and parent.label in (earlier.parent, label):
                    self.put_away(label, False)
                    return label
            edit = self.work.edit(sites, parent.context, draft, parent.label, parent.score)
            with self.log_file.amended() as review_log:
                label = f"edit-{len(review_log.edits) + 1}"
                review_log.edits[label] = edit.model_copy(update={"draft": draft.digest})
        return label

    def put_away(self, label: str, away: bool) -> None:
        """Take an edit off the front's list, or bring it back. It is kept either way."""
        with self.log_file.amended() as review_log:
            if label not in review_log.edits:
                raise InputError(f"there is no edit {label!r}")
            review_log.put_away[:] = [each for each in review_log.put_away if each != label] + [label] * away

    def tree(self) -> Tree:
        """Grow the risk tree, and keep it."""
        with self._asking() as sites:
            tree = self.work.tree(sites)
            with self.log_file.amended() as review_log:
                if tree not in review_log.trees:
                    review_log.trees.append(tree)
        return tree

    def tree_card(self, tree: Tree) -> Score:
        """A tree's equivalent card, which takes up to a second to work out."""
        if (key := tree.to_json()) not in self._tree_cards:
            self._tree_cards[key] = tree.card()
        return self._tree_cards[key]

    def set_bands(self, candidate: Candidate, bands: Sequence[Band]) -> None:
        """Give a score risk bands, and keep them."""
        checked = candidate.score.with_bands(bands).bands
        with self.log_file.amended() as review_log:
            review_log.bands[candidate.label] = checked

    def choose(self, candidate: Candidate, by: str, reason: str) -> None:
        """Record a decision for a score, which also writes it as the chosen score's file."""
        time = datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")
        validated = bool(candidate.cross_validation) and not candidate.begun_from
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

    def search_under(self, study: Study) -> int | None:
        """The further search that has been run under this very study, if one has."""
        return next((number for number, each in enumerate(self.results()) if number and each.study == study), None)

    def search_again(self, study: Study, begun_from: str | None = None) -> int:
        """Search under the clinicians' constraints, perhaps from a score's terms, and give the search's number."""
        with self._asking() as sites:
            return self._keep_search(self.work.search(sites, study), begun_from)

    def _keep_search(self, result: Result, begun_from: str | None) -> int:
        with self.log_file.amended() as review_log:
            name = f"search-{len(review_log.searches) + 2}"
            if begun_from:
                review_log.begun_from[name] = begun_from
                notes = (*result.validation.notes, begun_from_caveat(begun_from))
                result = replace(result, validation=result.validation.model_copy(update={"notes": notes}))
            result.save(self.log_file.folder / name)
            review_log.searches.append(name)
        return len(review_log.searches)

    def _show_round(self, number: int, stage: str) -> None:
        self.stage = f"{stage}: round {number}"

    @contextmanager
    def _asking(self) -> Iterator[AskedConsortium]:
        if self.sites is None:
            raise InputError(NO_SITES)
        if not self._busy.acquire(blocking=False):
            raise InputError("the hospitals are busy with other work of this review; try again when that has finished")
        try:
            yield self.sites(self._show_round)
        except RefusalError as refusal:
            reasons = str(refusal).replace(NO_TYPED_TERMS, _NO_TYPED_TERMS)
            raise RefusalError(f"nothing was changed, since not every hospital answered.\n{reasons}") from None
        finally:
            self.stage = ""
            self._busy.release()


def begun_from_caveat(label: str) -> str:
    """Why the figures of a search that began from this score's terms are too good."""
    return (
        f"This search began from the terms of {label}. Those were chosen in the light of all the patients, also the "
        "ones who then measured it, so its figures are somewhat too good."
    )


def labelled(search: int, label: str) -> str:
    """What a member of the front of some search, counted from 0, is called in the review."""
    return f"search-{search + 1}.{label}" if search else label
