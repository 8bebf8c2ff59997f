"""A score as LaTeX, in tables that stay within the margins of a page or of a column."""

import math
from collections.abc import Iterator, Sequence

from fedscore.scores.exports.documents import TEMPLATE_FOLDER
from fedscore.scores.exports.latex_text import OTHER_LETTER, latex_text, width
from fedscore.scores.printing.document import Block, Formula, Table, body, title
from fedscore.scores.score import Score

_LINE = 44
"""The characters in a line of one column of two, the narrowest that is planned for. Widths are shares of a line."""
_PADDING = 3
"""The characters' worth of space around a cell."""
_SHORT_WORD = 7
"""A column is wide enough for a word of this length, such as ">99.9%", so that no such word is broken."""
_WIDE_CELL = 24
"""A longer cell takes no more of the table's width, and runs over several lines."""
_PAGE = 36
"""The lines of a table that are sure to fit on a page. A tabular cannot be broken, so a longer one is divided."""

Rows = Sequence[Sequence[str]]


def latex(score: Score) -> str:
    """Paragraphs and tabulars to `\\input`. They need no package."""
    parts = [
        f"\\textbf{{{_prose(title(score))}}}\\par\\nopagebreak",
        *(part for block in body(score) for part in _written(block)),
    ]
    text = "\n\n\\medskip\n".join(parts)
    letters = (TEMPLATE_FOLDER / "letters.tex").read_text(encoding="utf-8") if OTHER_LETTER in text else ""
    return f"\\par\\begingroup\\raggedright\n{letters}{text}\n\\par\\endgroup"


def _prose(text: str) -> str:
    return latex_text(text, _LINE // 2)


def _written(block: Block) -> Iterator[str]:
    if isinstance(block, Formula):
        yield "\\par\n".join(
            "\\hangindent3em " + "\\quad" * line.startswith(" ") + f"\\texttt{{{_prose(line.strip())}}}"
            for line in block.lines
        )
    elif isinstance(block, Table):
        for places in _column_groups(block.rows):
            rows = [[row[place] for place in places] for row in block.rows]
            yield from _tabulars(rows, [block.sides[place] for place in places])
    else:
        yield _prose(block)


def _least_width(cells: Sequence[str]) -> int:
    return _PADDING + min(_SHORT_WORD, max(math.ceil(width(word)) for cell in cells for word in cell.split(" ")))


def _column_groups(rows: Rows) -> list[list[int]]:
    """The columns that fit side by side. Each group starts with the first, which says what a row is."""
    widths, groups = [_least_width(cells) for cells in zip(*rows, strict=True)], [[0]]
    for place in range(1, len(widths)):
        if sum(widths[each] for each in (*groups[-1], place)) > _LINE:
            groups.append([0])
        groups[-1].append(place)
    return groups


def _widths(rows: Rows) -> list[float]:
    """Each column's characters of a line: the least that it needs, and a share of the rest by its longest cell."""
    columns = list(zip(*rows, strict=True))
    least = [_least_width(cells) for cells in columns]
    longest = [max(1, min(_WIDE_CELL, max(map(len, cells)))) for cells in columns]
    return [own + (_LINE - sum(least)) * wanted / sum(longest) for own, wanted in zip(least, longest, strict=True)]


def _tabulars(rows: Rows, sides: Sequence[str]) -> Iterator[str]:
    widths = _widths(rows)
    rooms = [int(each) - _PADDING for each in widths]
    shares = (math.floor(1000 * each / _LINE) / 1000 for each in widths)
    columns = "".join(f"p{{\\dimexpr{share}\\linewidth-2\\tabcolsep}}" for share in shares)

    def line(row: Sequence[str]) -> str:
        cells = (
            f"\\ragged{'right' if side == '<' else 'left'} {latex_text(cell, room)}"
            for cell, side, room in zip(row, sides, rooms, strict=True)
        )
        return " & ".join(cells) + " \\tabularnewline"

    for page in _pages(rows[1:], rooms):
        lines = [f"\\begin{{tabular}}{{{columns}}}", "\\hline", line(rows[0]), "\\hline", *map(line, page), "\\hline"]
        yield "\n".join([*lines, "\\end{tabular}"])


def _pages(rows: Rows, rooms: Sequence[int]) -> list[list[Sequence[str]]]:
    """The rows in parts that fit on a page. One that starts within a card's item names the item again."""
    pages, used, item = [list[Sequence[str]]()], 0, ""
    for row in rows:
        item = row[0] or item
        lines = max(1, *(math.ceil(width(cell) / max(1, room)) for cell, room in zip(row, rooms, strict=True)))
        if used and used + lines > _PAGE:
            pages.append([])
            used = 0
        pages[-1].append(row if used else [item, *row[1:]])
        used += lines
    return pages
