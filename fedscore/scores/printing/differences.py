"""What differs between two scores: in a few phrases, and as their printed parts with the differences marked."""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import TypeVar

from fedscore.scores.printing.document import Block, Formula, Table, body, title
from fedscore.scores.printing.layout import in_words, label_of
from fedscore.scores.score import Score, Weighted
from fedscore.terms import Term

OLD, NEW = "-", "+"
_Line = TypeVar("_Line", str, tuple[str, ...])


def change_phrases(old: Score, new: Score) -> list[str]:
    """What was done to the predictors and rows. It is empty if only the calibration or the bands differ."""
    predictors = old.predictors | new.predictors

    def phrase(verb: str, names: Sequence[str]) -> list[str]:
        return [f"{verb} {', '.join(label_of(name, predictors) for name in names)}"] if names else []

    kept = [name for name in new.variables if name in old.variables]
    found = [f"becomes a {new.form}"] * (old.form != new.form)
    found += phrase("drops", [name for name in old.variables if name not in kept])
    found += phrase("adds", [name for name in new.variables if name not in kept])
    if old.form == new.form:
        rows, worth = ("rows", "points") if new.has_points else ("terms", "weight")
        pairs = {name: (_own_rows(old, name), _own_rows(new, name)) for name in kept}
        reshaped = [name for name, (before, after) in pairs.items() if before.keys() != after.keys()]
        found += phrase(f"changes the {rows} of", reshaped)
        reweighted = [name for name, (before, after) in pairs.items() if before != after and name not in reshaped]
        found += phrase(f"changes the {worth} of", reweighted)
        before, after = _joint_rows(old), _joint_rows(new)
        for term in before | after:
            if before.get(term) != after.get(term):
                verb = "adds" if term not in before else "drops" if term not in after else f"changes the {worth} of"
                found.append(f"{verb} “{in_words(term, predictors)}”")
    return found + [
        f"lets {label_of(name, predictors)} be {new.predictors[name].direction or 'in any direction'}"
        for name in kept
        if old.predictors[name].direction != new.predictors[name].direction
    ]


def effect_sentences(old: Score, new: Score) -> list[str]:
    """What a card with the same rows now does otherwise: what each total gives, and the band that it falls in."""
    if change_phrases(old, new) or not new.has_points:
        return []
    before, after = ({each.role: each.rows for each in body(score) if isinstance(each, Table)} for score in (old, new))
    sentences = []
    if (old.intercept, old.scale, old.link) != (new.intercept, new.scale, new.link):
        sentences.append(f"The {new.link.quantity} for a total changes.")
    if before.get("bands") != after.get("bands"):
        sentences.append("The bands change, so some patients may get another action.")
    return sentences


def _own_rows(score: Score, name: str) -> dict[Term, Weighted]:
    return {row.term: _bare(row) for row in score.terms if row.term.variables == {name}}


def _joint_rows(score: Score) -> dict[Term, Weighted]:
    return {row.term: _bare(row) for row in score.terms if len(row.term.variables) > 1}


def _bare(row: Weighted) -> Weighted:
    return Weighted(term=row.term, weight=row.weight, competing=row.competing)


def marked_differences(old: Score, new: Score, names: tuple[str, str]) -> list[Block]:
    """Both scores as printed: what only the old one has is marked -, and the new one +. Risks stand side by side."""
    blocks: list[Block] = []
    before, after = ([title(score), *body(score)] for score in (old, new))
    matcher = SequenceMatcher(None, list(map(_kind, before)), list(map(_kind, after)), autojunk=False)
    for tag, start, end, first, last in matcher.get_opcodes():
        if tag == "equal":
            for pair in zip(before[start:end], after[first:last], strict=True):
                blocks += _compared(*pair, names)
        else:
            blocks += (_whole(block, OLD) for block in before[start:end])
            blocks += (_whole(block, NEW) for block in after[first:last])
    return blocks


def _kind(block: Block) -> tuple[str, ...]:
    """Blocks of one kind are compared line by line."""
    if isinstance(block, Table):
        return ("totals",) if _is_by_total(block) else tuple(block.rows[0])
    return ("formula",) if isinstance(block, Formula) else ("text", block)


def _is_by_total(table: Table) -> bool:
    return table.role == "risks" and table.rows[0][0] == "total"


def _compared(old: Block, new: Block, names: tuple[str, str]) -> Iterator[Block]:
    if isinstance(old, Table) and isinstance(new, Table):
        if _is_by_total(new):
            yield _side_by_side(old, new, names)
        else:
            yield _marked_table(new, _marked(_rows(old), _rows(new)))
    elif isinstance(old, Formula) and isinstance(new, Formula):
        yield Formula([f"{mark:1} {line}" for mark, line in _marked(old.lines, new.lines)])
    else:
        yield new


def _whole(block: Block, mark: str) -> Block:
    if isinstance(block, Table):
        return _marked_table(block, [(mark, row) for row in _rows(block)])
    return Formula([f"{mark} {line}" for line in block.lines]) if isinstance(block, Formula) else f"{mark} {block}"


def _rows(table: Table) -> list[tuple[str, ...]]:
    """The rows below the header. Each names its item, so that like answers of two items are not taken for one."""
    rows, item = [], ""
    for first, *others in table.rows[1:]:
        rows.append((item := first or item, *others))
    return rows


def _marked(old: Sequence[_Line], new: Sequence[_Line]) -> list[tuple[str, _Line]]:
    """Each run of old lines comes whole, before the new ones that replace it."""
    lines: list[tuple[str, _Line]] = []
    for tag, start, end, first, last in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        lines += (("" if tag == "equal" else OLD, line) for line in old[start:end])
        lines += ((NEW, line) for line in new[first:last] if tag != "equal")
    return lines


def _marked_table(like: Table, rows: Sequence[tuple[str, tuple[str, ...]]]) -> Table:
    return Table([("", *like.rows[0]), *((mark, *row) for mark, row in rows)], f"<{like.sides}", "marked")


def _side_by_side(old: Table, new: Table, names: tuple[str, str]) -> Table:
    """A row for each total that either card can reach. Intervals are left out, so that the pairs are neighbours."""
    totals = sorted({row[0] for table in (old, new) for row in table.rows[1:]}, key=float)
    columns = (
        [
            {"total": f"{heading}, {name}"} | {row[0]: row[place] for row in table.rows[1:]}
            for place, heading in enumerate(table.rows[0])
            if place and "interval" not in heading
        ]
        for table, name in zip((old, new), names, strict=True)
    )
    paired = [column for pair in zip_longest(*columns) for column in pair if column]
    rows = [(total, *(column.get(total, "") for column in paired)) for total in ("total", *totals)]
    return Table(rows, ">" * len(rows[0]), "risks")
