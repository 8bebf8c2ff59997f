"""How every command reads its options, so that none is dropped silently."""

import copy
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand, TyperOption

if TYPE_CHECKING:
    from fedscore.study.layout import Layout

Sheet = Annotated[str | None, typer.Option(help="The workbook's sheet.")]
Names = Annotated[list[str] | None, typer.Option(metavar="A,B", help="The columns of a file with no header.")]
Encoding = Annotated[str | None, typer.Option(help="The encoding of text that is not Unicode, such as cp1251.")]
Against = Annotated[Path | None, typer.Option(metavar="SCORE", help="Another score to measure on the same patients.")]
Epsilon = Annotated[float | None, typer.Option(metavar="E", help="Add the noise of differential privacy at this ε.")]
Delta = Annotated[float | None, typer.Option(metavar="D", help="Its δ; by default the study's, or 1e-6.")]


class StrictCommand(TyperCommand):
    """A command that refuses two different values for an option that takes one, and an empty value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        single = [each for each in self.params if isinstance(each, TyperOption) and not each.multiple]
        # The parser keeps an option's last value, so a copy in which every option is a list reads the words first.
        listing = copy.copy(self)
        listing.params = [_as_list(each) if each in single else each for each in self.params]
        given, _, _ = listing.make_parser(ctx).parse_args(list(args))
        for option in single:
            values = given.get(option.name, [])
            if option.default != "" and "" in values:
                raise typer.BadParameter("it is empty", ctx, option)
            if len({option.type_cast_value(ctx, value) for value in values}) > 1:
                said = [*option.opts, *option.secondary_opts] if option.is_flag else map(repr, values)
                raise typer.BadParameter(f"it takes one value, but was given {' and '.join(said)}", ctx, option)
        return super().parse_args(ctx, args)


def make_strict(app: typer.Typer) -> None:
    """Make every command of `app`, and of the groups within it, a `StrictCommand`."""
    for command in app.registered_commands:
        command.cls = StrictCommand
    for group in app.registered_groups:
        assert group.typer_instance
        make_strict(group.typer_instance)


def items(given: Sequence[str] | None) -> list[str]:
    """The items of a list option, which may be repeated, and may hold several items between commas."""
    return [item.strip() for text in given or () for item in text.split(",") if item.strip()]


def by_column(given: Sequence[str] | None, flag: str) -> dict[str, list[str]]:
    """The values for each column, from an option that is given as COL=A,B. Nothing after the = is the empty cell."""
    values: dict[str, list[str]] = {}
    for text in given or ():
        # REDCap's labels hold an = themselves, as in "Race (choice=Asian)".
        name, _, listed = text.rpartition("=")
        if not name.strip():
            raise typer.BadParameter(f"{text!r} names no column; give COL=VALUE", param_hint=flag)
        values.setdefault(name.strip(), []).extend(items([listed]) or [""])
    return values


def table_layout(
    table: Path,
    sheet: str | None,
    names: Sequence[str] | None,
    *,
    decimal: str | None = None,
    missing: Sequence[str] = (),
    encoding: str | None = None,
    where: dict[str, list[str]] | None = None,
) -> "Layout":
    """What the options say of a table. One that the table's format has no use for is refused."""
    from fedscore.data.readers.formats import READERS
    from fedscore.records import explained
    from fedscore.study.layout import Layout
    from fedscore.study.mapping import is_query

    reader, workbook = READERS.get(table.suffix.lower()), READERS[".xlsx"]
    if sheet and reader is not workbook:
        raise typer.BadParameter(f"{table} is not a workbook, so it has no sheets", param_hint="--sheet")
    if names and (reader not in (None, workbook) or is_query(table)):
        raise typer.BadParameter(f"a {table.suffix} file names its own columns", param_hint="--names")
    if encoding and reader in (workbook, READERS[".parquet"]):
        raise typer.BadParameter(f"a {table.suffix} file names its own encoding", param_hint="--encoding")
    # An empty name holds the place of a column that is not wanted.
    columns = [name for text in names for name in text.split(",")] if names else None
    with explained("options"):
        given = {"sheet": sheet, "names": columns, "decimal": decimal, "missing": missing}
        return Layout.model_validate(given | {"encoding": encoding, "where": where or None})


def _as_list(option: Any) -> Any:
    listed = copy.copy(option)
    listed.multiple = True
    return listed
