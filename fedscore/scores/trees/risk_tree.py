"""A risk tree: a few questions, each of which depends on the answer to the one before."""

from collections.abc import Iterator, Sequence
from typing import Literal

from fedscore.records import Record
from fedscore.scores.conversion import Rules, convert
from fedscore.scores.performance import Performance
from fedscore.scores.printing.layout import in_words
from fedscore.scores.printing.text import counted, visible
from fedscore.scores.score import Score
from fedscore.scores.structure.conditions import opposite, path
from fedscore.scores.structure.rare_levels import rare_level_sentences, without_unscored
from fedscore.terms import Term, TermField

_ON_SYNTHETIC = (
    "The questions were chosen on synthetic patients, and the numbers of patients are approximate. The leaves were "
    "then refitted on the real patients, with noise."
)


class Node(Record):
    """A question with its two branches or, with neither, a leaf."""

    patients: int
    test: TermField | None = None
    branches: tuple["Node", ...] = ()
    """For no, and then for yes."""
    prediction: float | None = None


class Tree(Record):
    """The flowchart, and the same predictions as a score with a term for each leaf."""

    format: Literal[1] = 1
    root: Node
    score: Score
    figures: Performance
    """On the patients whom it was grown on."""
    private: bool | None = None
    """True if it was grown on a private study's synthetic patients. Its counts are then theirs, scaled to the real."""

    def leaves(self, node: Node | None = None, tests: Sequence[Term] = ()) -> Iterator[tuple[Term, Node]]:
        """Each leaf, with the condition for reaching it."""
        node = node or self.root
        if node.test is None:
            yield path(tests), node
            return
        for branch, test in zip(node.branches, (opposite(node.test, self.score.predictors), node.test), strict=True):
            yield from self.leaves(branch, [*tests, test])

    def question(self, test: Term) -> str:
        """A node's test in words."""
        return in_words(without_unscored(test, self.score.predictors), self.score.predictors)

    @property
    def remarks(self) -> list[str]:
        """How the tree treats levels that too few patients had, and what a private one rests on."""
        rare = [
            text
            for name, each in self.score.predictors.items()
            for text in rare_level_sentences(each.label or name, each)
        ]
        return [*rare, _ON_SYNTHETIC] if self.private else rare

    def card(self) -> Score:
        """An equivalent card, with a band for each prediction that the tree makes."""
        shown, leaves = self.score.link.shown, sorted(self.leaves(), key=lambda each: each[1].prediction or 0)
        rules = [{"when": way, "then": shown(leaf.prediction or 0)} for way, leaf in leaves]
        predictors = {name: each.model_copy(update={"fitted": None}) for name, each in self.score.predictors.items()}
        bands = list(dict.fromkeys(rule["then"] for rule in rules))
        card = convert(Rules.model_validate({"bands": bands, "predictors": predictors, "rules": rules}))
        return card.model_copy(update=self.score.model_dump(include={"name", "outcome", "label", "event", "non_event"}))

    def __str__(self) -> str:
        about = "about " if self.private else ""

        def lines(node: Node, indent: str) -> Iterator[str]:
            if node.test is None:
                yield f"{self.score.link.shown(node.prediction or 0)} ({about}{counted(node.patients, 'patient')})"
                return
            yield f"{visible(self.question(node.test))}?"
            for word, rail, branch in zip(("+- no:  ", "+- yes: "), ("|", " "), node.branches, strict=True):
                first, *others = lines(branch, indent + rail.ljust(len(word)))
                yield from (indent + word + first, *others)

        return "\n".join([f"{self.score.gives}: a tree\n", *lines(self.root, ""), *map(visible, self.remarks)])
