"""A contract's expectations, checked and sorted by how much data a verdict needs."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Contract, Expectation
from lakewright.contract.arrow import arrow_schema
from lakewright.contract.names import suggest
from lakewright.quality import library
from lakewright.quality.results import columns_of
from lakewright.quality.values import Field, Fields, frame_of, row_filter

_REFUSED = {
    "like_pattern": "needs a SQL database. Use `expect_column_values_to_match_regex`",
    "query|unexpected_rows|other_table": "needs a SQL database. Use a Dagster check that calls `Project.query`",
    "creasing": "depends on the order of the rows, which a table does not keep. Remove it",
    "type": "would judge pandas' types. The types in `columns` are enforced on every load, so remove it",
}
_ON_NAMES = re.compile("table_column|column_to_exist")
_ON_NEIGHBOURS = re.compile("(values|compound_columns)_to_be_unique$|z_scores|outliers")
_STATISTIC = re.compile("mean|median|stdev|quantile|z_scores|outliers|column_sum")
_BOUNDS_ARE_VALUES = re.compile("column_(values|min|max)_to_be_between")


@dataclass(frozen=True)
class Rule:
    declared: Expectation
    expectation: Any
    """The library's."""
    scope: Literal["row", "file", "names"]
    """What one verdict depends on: a row alone, a delivery's rows together, or the names of the columns."""
    fields: tuple[Field, ...]
    where: pc.Expression | None
    columns: tuple[str, ...]
    """To read: those of `fields` and of `where`."""

    @property
    def is_statistic(self) -> bool:
        return bool(_STATISTIC.search(self.declared.type))

    def select(self, rows: pa.Table) -> pa.Table:
        return rows if self.where is None else rows.filter(self.where)


def rules_of(contract: Contract) -> list[Rule]:
    """Raises ContractError, with the line, for an expectation that could never give a verdict."""
    return [_Reader(contract, number).rule() for number in range(len(contract.expectations))]


class _Reader:
    def __init__(self, contract: Contract, number: int) -> None:
        self.contract, self.number = contract, number
        self.declared, self.fields = contract.expectations[number], Fields(contract)

    @contextlib.contextmanager
    def at(self, *keys: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, re.error, library.NoVerdict, pa.ArrowException) as error:
            raise self.contract.origin.error(("expectations", self.number, *keys), str(error)) from None

    def rule(self) -> Rule:
        type_, kwargs = self.declared.type, dict(self.declared.kwargs)
        self.check_names()
        with self.at("kwargs"):
            fields = tuple(self.fields[name] for name in columns_of(self.declared))
        with self.at("kwargs", "row_condition"):
            condition = kwargs.pop("row_condition", None)
            where = None if condition is None else row_filter(condition, self.fields)
        exact = dict(self.exact_values(fields))
        with self.at("kwargs"):
            expectation = library.build(type_, kwargs, exact)
            by_row = getattr(expectation, "map_metric", None) and not _ON_NEIGHBOURS.search(type_)
            columns = tuple(dict.fromkeys(each.path[0] for each in self.fields.used.values()))
            scope: Any = "names" if _ON_NAMES.search(type_) else "row" if by_row else "file"
            rule = Rule(self.declared, expectation, scope, fields, where, columns)
            self.try_out(rule)
        return rule

    def check_names(self) -> None:
        type_ = self.declared.type
        with self.at("type"):
            if type_ not in (known := library.known_types()):
                raise ValueError(f"Great Expectations has no `{type_}`. {suggest(type_, known)}")
            for pattern, reason in _REFUSED.items():
                if re.search(pattern, type_):
                    raise ValueError(f"`{type_}` {reason}")
        known = [name for name in library.kwargs_of(type_) if name != "condition_parser"]
        for name, value in self.declared.kwargs.items():
            with self.at("kwargs", name):
                if name not in known:
                    hint = "Put it beside `type`." if name == "severity" else suggest(name, known)
                    raise ValueError(f"`{name}` is not a kwarg of `{type_}`. {hint}")
                if isinstance(value, dict) and "$PARAMETER" in value:
                    raise ValueError("a load has no suite parameters. Write the value here")

    def exact_values(self, fields: tuple[Field, ...]) -> Iterator[tuple[str, Any]]:
        for name, given in self.declared.kwargs.items() if fields else ():
            with self.at("kwargs", name):
                if name in ("min_value", "max_value") and given is not None:
                    if _BOUNDS_ARE_VALUES.search(self.declared.type):
                        yield name, fields[0].value(given)
                elif name == "value_set":
                    yield name, fields[0].members(given)
                elif name in ("regex", "regex_list"):
                    for pattern in given if isinstance(given, list) else [given]:
                        re.compile(str(pattern))
                elif name == "sum_total":
                    yield name, fields[0].value(given)
                elif name == "value_pairs_set":
                    if not isinstance(given, list) or not all(isinstance(p, list) and len(p) == 2 for p in given):
                        raise ValueError("expected a list of pairs, such as [[1, a], [2, b]]")
                    yield name, [tuple(map(_or_null, fields, pair)) for pair in given]

    def try_out(self, rule: Rule) -> None:
        """Some faults, such as bounds in the wrong order, show without any row."""
        rows = frame_of(rule.select(arrow_schema(self.contract).empty_table()), rule.fields)
        if rule.scope == "row":
            library.judge_rows(rule.expectation, rows)
        elif rule.is_statistic and not any(is_kind(rows.schema.types[0]) for is_kind in _NUMBERS):
            raise ValueError(f"`{self.declared.type}` is for numbers, and `{rule.fields[0].name}` holds none")


_NUMBERS = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)


def _or_null(field: Field, given: Any) -> Any:
    return None if given is None else field.value(given)
