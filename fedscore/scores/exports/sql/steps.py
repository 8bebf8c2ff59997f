"""A query's working columns, each of which is computed once a row, in the first step that can hold it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from sqlglot import exp, parse_one

from fedscore.scores.exports.sql.dialects import Dialect

_STANDARD = "postgres"
"""The dialect in which sqlglot reads standard SQL, with no escapes in its literals."""

_EVERY_ROW = 10**18
"""A limit and an offset keep an engine from merging the steps, which would compute a column again at every use."""

_LONGEST_LINE = 400
"""A column's SQL beyond this length is spread over lines, which Oracle's client limits."""


@dataclass(frozen=True)
class _Column:
    expression: exp.Expr
    uses: frozenset[str]
    step: int


@dataclass
class Steps:
    """The working columns of a query on the table `patients`. Their names are short, and hold no text of a user's."""

    dialect: Dialect
    _columns: dict[str, _Column] = field(default_factory=dict)
    _names: dict[str, str] = field(default_factory=dict)
    """By the SQL that they were made from."""

    def add(self, role: str, sql: str) -> str:
        """The name of a column that holds this standard SQL, in which earlier columns may be named."""
        if sql not in self._names:
            expression = parse_one(sql, read=_STANDARD)
            self._add(role, sql, expression, _uses(expression))
        return self._names[sql]

    def add_native(self, role: str, pattern: str, **columns: str) -> str:
        """The name of a column that holds one of the dialect's own patterns, filled in with these columns."""
        sql = pattern.format(**columns)
        if sql not in self._names:
            self._add(role, sql, exp.Var(this=sql), frozenset(columns.values()))
        return self._names[sql]

    def select(self, shown: Mapping[str, str], comment: str = "") -> str:
        """The query in its dialect, given the standard SQL of each column of the result by its name."""
        lines: list[str] = []

        def line(text: str) -> exp.Var:
            # sqlglot lays out the steps around a placeholder, and so leaves each column's text as it is.
            lines.append(text)
            return exp.Var(this=f"{{{len(lines) - 1}}}")

        quoted = self.dialect.names(shown)
        results = [parse_one(f"{sql} AS {quoted[name]}", read=_STANDARD) for name, sql in shown.items()]
        needed, steps = frozenset[str]().union(*map(_uses, results)), list[exp.Select]()
        last = max(self._columns[name].step for name in needed)
        for step in range(last, 0, -1):
            own = {name: each for name, each in self._columns.items() if name in needed and each.step == step}
            carried = [name for name in self._columns if name in needed and name not in own]
            computed = (exp.alias_(line(self._written(each.expression)), name) for name, each in own.items())
            select = exp.select(*carried, *computed).from_(f"step{step - 1}" if step > 1 else "patients")
            steps.append(select.limit(_EVERY_ROW, copy=False).offset(0, copy=False))
            needed = frozenset(carried).union(*(each.uses for each in own.values()))
        scored = exp.select("*").from_(f"step{last}")
        for step, select in enumerate(reversed(steps), 1):
            scored.with_(f"step{step}", select, copy=False)
        query = exp.select(*(line(self._written(each)) for each in results)).from_(scored.subquery("scored"))
        first, rest = query.sql(self.dialect.writer, pretty=True).format(*lines).split("\n", 1)
        # The clients of Oracle and SQL Server would substitute for these two, even in a comment.
        return f"{first} -- {re.sub('[&$]', '?', comment)}\n{rest}" if comment else f"{first}\n{rest}"

    def _written(self, expression: exp.Expr) -> str:
        text = expression.sql(self.dialect.writer)
        if len(text) <= _LONGEST_LINE:
            return text
        return expression.sql(self.dialect.writer, pretty=True, max_text_width=_LONGEST_LINE)

    def _add(self, role: str, sql: str, expression: exp.Expr, uses: frozenset[str]) -> None:
        name = self._names[sql] = f"{role}_{1 + sum(each.startswith(f'{role}_') for each in self._columns)}"
        self._columns[name] = _Column(expression, uses, 1 + max((self._columns[each].step for each in uses), default=0))


def _uses(expression: exp.Expr) -> frozenset[str]:
    return frozenset(column.name for column in expression.find_all(exp.Column) if not column.table)
