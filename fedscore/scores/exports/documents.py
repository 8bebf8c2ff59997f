"""A score for people to read: Markdown and HTML."""

import re
from collections.abc import Iterable
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, select_autoescape
from markupsafe import Markup, escape

from fedscore.scores.printing.document import Block, Formula, Table, body, title
from fedscore.scores.printing.text import visible
from fedscore.scores.score import Score

TEMPLATE_FOLDER = Path(__file__).with_name("templates")
TEMPLATES = Environment(
    loader=FileSystemLoader(TEMPLATE_FOLDER),
    autoescape=select_autoescape(["html"]),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def templates_in(*folders: Path) -> Environment:
    """The templates of these folders, which may include a score's."""
    return TEMPLATES.overlay(loader=FileSystemLoader([*folders, TEMPLATE_FOLDER]))


def breakable(text: str) -> Markup:
    """Text whose lines may also break after the underscores of a column's name."""
    return escape(text).replace("_", Markup("_<wbr>"))


def html_of(blocks: Iterable[Block]) -> Markup:
    """Blocks as part of a page."""
    return Markup(TEMPLATES.get_template("blocks.html").render(blocks=blocks, breakable=breakable))


def fragment(score: Score) -> Markup:
    """All of a score but its title, as part of a page."""
    return html_of(body(score))


def markdown(score: Score) -> str:
    """With tables as GitHub and Pandoc read them."""

    def text(raw: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|#&~$@]|^[-+]|(?<=^\d)[.)](?= )|:(?=//)", r"\\\g<0>", visible(raw))

    def written(block: Block) -> str:
        if isinstance(block, Formula):
            return "\n".join(f"    {visible(line)}" for line in block.lines)
        if not isinstance(block, Table):
            return text(block)
        header, *rows = ([text(cell) for cell in row] for row in block.rows)
        rule = [":--" if side == "<" else "--:" for side in block.sides]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    return "\n\n".join([f"### {text(title(score))}", *map(written, body(score))])
