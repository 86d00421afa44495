"""A query as named values, each made from earlier ones, and how each dialect lays those out."""

import csv
import re
from typing import Any, NamedTuple

from sqlglot import exp

from agrupa.context import Cost, current, hold
from agrupa.errors import OptionError
from agrupa.sql.terms import Term, case, node, text

_PREFIX = "_agrupa_"
_ROW = "t"
# About 3 MB of SQL, which takes a database seconds to plan.
_MOST_NODES = 300_000
# PostgreSQL allows 1,664 values in one SELECT, and SQLite 2,000.
_MOST_VALUES = 1_600
# Measured, for building a node and writing it.
_NODE_BYTES = 500
_NODE_WORK = 15_000
# These cannot leave columns out of `*`, so the steps go in a subquery for each row.
_WITHOUT_EXCEPT = ("sqlite", "postgres")


def inexpressible(reason: str) -> OptionError:
    """The refusal of a model. `reason` is one or more sentences."""
    return OptionError(
        f'{reason} For conditions that any database can apply, fit with `include: ["rules"]`; or use /assign.',
        code="not_exportable",
        option="model",
    )


def _too_large() -> OptionError:
    return inexpressible(
        "This model is too large for one query. Setting `missing` to mean or drop makes some much smaller."
    )


class _Value(NamedTuple):
    """`step` counts from 1, and is after those of the values that it `uses`."""

    expression: Any
    step: int
    uses: set[str]


class Query:
    """Values of one row of a table. Only those of the first step may use its cells."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect
        # Where any of these holds, /assign gives the row no label, or refuses it.
        self.faults: list[Term] = []
        self._values: dict[str, _Value] = {}
        self._nodes = 0

    def identifier(self, name: str) -> Any:
        """Snowflake finds a plain name in any case, but only if it is not quoted."""
        is_plain = self.dialect == "snowflake" and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        return exp.Identifier(this=name, quoted=not is_plain)

    def cell(self, name: str) -> Any:
        """A column of the table."""
        return exp.Column(this=self.identifier(name), table=exp.to_identifier(_ROW))

    def _spend(self, nodes: int) -> None:
        self._nodes += nodes
        if self._nodes > _MOST_NODES:
            raise _too_large()
        hold(Cost(_NODE_BYTES * nodes, _NODE_WORK * nodes))
        current().checkpoint()

    def let(self, term: Term) -> str:
        """The name of a value, which is computed once."""
        if isinstance(term, str):
            return term
        expression = node(term)
        parts = list(expression.walk())
        self._spend(len(parts))
        uses = {part.name for part in parts if isinstance(part, exp.Column) and not part.table}
        name = f"{_PREFIX}{len(self._values)}"
        self._values[name] = _Value(
            expression, 1 + max((self._values[own].step for own in uses), default=0), uses
        )
        return name

    def _steps(self, result: str) -> list[tuple[list[str], list[str]]]:
        """For each step that the result needs: the values that it hands on, and those that it makes."""
        steps = []
        needed = {result}
        for step in range(self._values[result].step, 0, -1):
            if len(needed) > _MOST_VALUES:
                raise _too_large()
            ordered = sorted(needed, key=lambda name: (len(name), name))
            made = [name for name in ordered if self._values[name].step == step]
            steps.append(([name for name in ordered if self._values[name].step < step], made))
            needed = needed.difference(made).union(*(self._values[name].uses for name in made))
        return steps[::-1]

    def _made(self, names: list[str]) -> list[Any]:
        return [exp.alias_(self._values[name].expression, name, copy=False) for name in names]

    def _table(self, name: str) -> Any:
        try:
            *schemas, own = parts = next(csv.reader([name], delimiter=".", strict=True))
        except (csv.Error, ValueError):
            parts = []
        if not 0 < len(parts) <= 3 or not all(parts):
            raise OptionError("`table` must be a name, after at most a catalog and a schema.", option="table")
        within = dict(zip(("db", "catalog"), map(self.identifier, reversed(schemas)), strict=False))
        return exp.Table(
            this=self.identifier(own), alias=exp.TableAlias(this=exp.to_identifier(_ROW)), **within
        )

    def _by_subquery(self, table: str, result: str, column: Any) -> Any:
        inner = exp.Select(expressions=[node(result)])
        source = None
        for place, (kept, made) in enumerate(self._steps(result), 1):
            self._spend(2 * len(kept))
            select = exp.Select(expressions=[*map(node, kept), *self._made(made)])
            if source:
                select.from_(source, copy=False)
            # With an offset, a step is not folded into the next, which would repeat its work for each use.
            select.limit(1, copy=False).offset(0, copy=False)
            source = f"{_PREFIX}step_{place}"
            inner.with_(source, as_=select, copy=False)
        inner.from_(str(source), copy=False)
        row = exp.Column(this=exp.Star(), table=exp.to_identifier(_ROW))
        labelled = exp.Select(expressions=[row, exp.Alias(this=exp.Subquery(this=inner), alias=column)])
        return labelled.from_(self._table(table), copy=False)

    def _by_steps(self, table: str, result: str, column: Any) -> Any:
        steps = [made for _, made in self._steps(result)]
        helpers = [node(name) for made in steps for name in made]
        labelled = exp.Select(
            expressions=[exp.Star(except_=helpers), exp.Alias(this=node(result), alias=column)]
        )
        source = self._table(table)
        for place, made in enumerate(steps, 1):
            select = exp.Select(expressions=[exp.Star(), *self._made(made)]).from_(source, copy=False)
            source = f"{_PREFIX}step_{place}"
            labelled.with_(source, as_=select, copy=False)
        return labelled.from_(source, copy=False)

    def sql(self, table: str, result: str, columns: tuple[str, str], names: dict[int, str]) -> str:
        """The table's rows with the `result` as the first of `columns` and, if it has `names`, those as the second."""
        build = self._by_subquery if self.dialect in _WITHOUT_EXCEPT else self._by_steps
        select = build(table, result, self.identifier(columns[0]))
        if names:
            named = case(
                ((number, text(name)) for number, name in names.items()), subject=self.cell(columns[0])
            )
            outer = exp.Select(
                expressions=[exp.Star(), exp.Alias(this=named, alias=self.identifier(columns[1]))]
            )
            select = outer.from_(select.subquery(_ROW, copy=False), copy=False)
        written: str = select.sql(self.dialect, copy=False)
        return written
