"""The values in an expectation, as values of the column that they are compared with."""

from __future__ import annotations

import functools
import operator
import zoneinfo
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Contract
from lakewright.contract.arrow import to_arrow
from lakewright.contract.names import suggest

_COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_EXAMPLE = "{type: comparison, column: status, operator: '==', parameter: paid}"


@dataclass(frozen=True)
class Field:
    """A column, or with a dotted name a field of a struct."""

    name: str
    path: tuple[str, ...]
    type: pa.DataType
    timezone: str

    def of(self, rows: pa.Table) -> pa.ChunkedArray:
        column = rows[self.path[0]]
        return pc.struct_field(column, list(self.path[1:])) if self.path[1:] else column

    def value(self, given: Any) -> Any:
        """`given` in the column's kind, with all its digits. Raises ValueError if it is of another kind."""
        kind, types = self.type, pa.types
        try:
            if types.is_timestamp(kind):
                return self._moment(given)
            if types.is_date(kind):
                return date.fromisoformat(str(given))
            if types.is_floating(kind):
                return float(np.float32(str(given)) if kind == pa.float32() else str(given))
            if types.is_integer(kind) or types.is_decimal(kind):
                number = Decimal(str(given))
                return int(number) if types.is_integer(kind) and number == number.to_integral_value() else number
        except (ValueError, OverflowError, InvalidOperation):
            pass
        else:
            if (type(given), kind) in ((str, pa.string()), (bool, pa.bool_())):
                return given
        hint = "Put quotes around it" if kind == pa.string() else "Give a value of the column's type"
        raise ValueError(f"{given!r} cannot be compared with `{self.name}`. {hint}")

    def members(self, given: Any) -> list[Any]:
        """The values of a set. Raises ValueError for one that the column could never hold."""
        if not isinstance(given, list):
            raise ValueError(f"expected a list, found {given!r}")
        values = [self.value(each) for each in given if each is not None]
        try:
            held = pa.array(values, self.type).to_pylist()
        except (pa.ArrowException, OverflowError):
            held = None
        if held != values and not pa.types.is_floating(self.type):
            raise ValueError(f"one of these values does not fit the type of `{self.name}`. Remove it")
        return held or []

    def _moment(self, given: Any) -> datetime:
        moment = datetime.combine(given, time()) if type(given) is date else datetime.fromisoformat(str(given))
        if not self.type.tz:
            if moment.tzinfo:
                raise ValueError
            return moment
        return moment.replace(tzinfo=moment.tzinfo or zoneinfo.ZoneInfo(self.timezone)).astimezone(UTC)


class Fields:
    """A contract's columns by name. Remembers the ones asked for."""

    def __init__(self, contract: Contract) -> None:
        self.all: dict[str, Field] = {}
        self.used: dict[str, Field] = {}
        for name, column in contract.stored_columns.items():
            self._add((name,), to_arrow(column.type), column.timezone)

    def _add(self, path: tuple[str, ...], type_: pa.DataType, timezone: str) -> None:
        self.all[".".join(path)] = Field(".".join(path), path, type_, timezone)
        for inner in type_ if pa.types.is_struct(type_) else ():
            self._add((*path, inner.name), inner.type, timezone)

    def __getitem__(self, name: str) -> Field:
        if name not in self.all:
            raise ValueError(f"`{name}` is not a declared column. {suggest(name, self.all)}")
        return self.used.setdefault(name, self.all[name])


def row_filter(condition: Any, fields: Fields) -> pc.Expression:
    """A `row_condition` as a filter. A comparison with null selects no row, as in SQL."""

    def field(named: Any) -> Field:
        return fields[str(named.get("name") if isinstance(named, Mapping) else named)]

    match condition:
        case {"type": "and" | "or" as join, "conditions": [_, *_] as parts}:
            combine: Callable[[Any, Any], Any] = operator.and_ if join == "and" else operator.or_
            return functools.reduce(combine, (row_filter(part, fields) for part in parts))
        case {"type": "nullity", "column": named, "is_null": bool(is_null)}:
            return pc.field(field(named).path).is_null() == is_null
        case {"type": "comparison", "column": named, "operator": "IN" | "NOT_IN" as sign, "parameter": given}:
            column = pc.field(field(named).path)
            inside = column.isin(pa.array(field(named).members(given), field(named).type))
            return column.is_valid() & (inside == (sign == "IN"))
        case {"type": "comparison", "column": named, "operator": str(sign), "parameter": given} if sign in _COMPARISONS:
            return _COMPARISONS[sign](pc.field(field(named).path), pc.scalar(field(named).value(given)))
        case {"type": "column_comparison", "column": named, "operator": str(sign), "other_column": other} if (
            sign in _COMPARISONS
        ):
            return _COMPARISONS[sign](pc.field(field(named).path), pc.field(field(other).path))
    raise ValueError(f"write the condition as a mapping, such as {_EXAMPLE}")


def frame_of(rows: pa.Table, fields: Sequence[Field]) -> pa.Table:
    """The fields as columns of their declared types."""
    return pa.table({each.name: each.of(rows).cast(each.type) for each in fields}) if fields else rows.select([])
