"""Whether a column's text is dates or timestamps, and in which `formats`."""

from __future__ import annotations

import dataclasses
import re
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from lakewright.authoring.drafting.trial import attempt
from lakewright.conform.zones import DAY
from lakewright.contract import Column
from lakewright.contract.types import Primitive
from lakewright.landing.vectors import text_bytes, unwrap

Order = Literal["day", "month"]

_WIDENING = (("date", False), ("timestamp_ntz", False), ("timestamp", False))
_ROUNDING = (("timestamp_ntz", True), ("timestamp", True))
_MOST_FORMATS = 8
_EITHER_ORDER = r"^\s*[0-9]{1,2}[-/.] ?[0-9]{1,2}[-/.]"
_WORTH_TRYING = re.compile(r"\d[-/. ]+\w+[-/.,] ?\d|\d \d\d? \d|(?i:[a-z]{3})[^0-9]{0,8}\d|^\s*(19|20)\d{6}")
_SHAPE = re.compile(
    r"(?:(?P<iso>\d{4}(?P<dash>[-/.])\d\d?[-/.]\d\d?)"
    r"|\d\d?(?P<mark>[-/.] ?| )(?:\d\d?|(?P<name>[a-z]{3,9}))(?P=mark)(?P<year>\d{4}|\d\d))"
    r"(?:(?P<gap>T|,? |:) *\d\d?:\d\d(?P<second>:\d\d(?:(?P<point>[.,])\d+)?)?"
    r"(?P<half> ?[ap]m)?(?:(?P<space> ?)(?:(?P<offset>Z|[+-]\d\d(?::?\d\d)?)|(?P<zone>UTC|GMT)))?)?",
    re.IGNORECASE | re.ASCII,
)


@dataclass(frozen=True)
class Times:
    """One way to read a column as times, which has fitted every value so far."""

    order: Order | None = None
    """None for the spellings that mean one thing, and need no `formats`."""
    column: Column = Column(Primitive("date"))  # noqa: RUF009 - frozen
    first_day: int = 1 << 40
    last_day: int = -(1 << 40)

    def extend(self, text: pa.Array) -> Times | None:
        """This reading, widened to fit the text too; None if it cannot be. The text has no nulls."""
        first_value = text[0].as_py()
        if not _WORTH_TRYING.search(first_value) or (self.order is None and re.match(_EITHER_ORDER, first_value)):
            return None
        column: Column | None = self.column
        if self.column.type.kind == "date" and (text_bytes(text)[0] == ord(":")).any():
            column = dataclasses.replace(self.column, type=Primitive("timestamp_ntz"))
        if column and self.order and not column.formats:
            column = self._with_format(column, first_value)
        while column:
            trial = attempt(text, column)
            if trial.order_matters:
                return None
            if trial.fits:
                first, last = day_span(trial.values)
                return Times(self.order, column, min(first, self.first_day), max(last, self.last_day))
            column = self._widened(column, text[trial.rejected[0]].as_py())
        return None

    def _with_format(self, column: Column, value: str) -> Column | None:
        form = self.order and format_of(value.strip(), self.order)
        if not form or form in column.formats or len(column.formats) == _MOST_FORMATS:
            return None
        return dataclasses.replace(column, formats=(*column.formats, form))

    def _widened(self, column: Column, misfit: str) -> Column | None:
        """The narrowest column that takes the misfit, and all that this one took."""
        column = self._with_format(column, misfit) or column
        for kind, rounding in (*_WIDENING[[kind for kind, _ in _WIDENING].index(column.type.kind) :], *_ROUNDING):
            wider = dataclasses.replace(column, type=Primitive(kind), round=column.round or rounding)
            if (column.type.kind, kind) != ("timestamp", "timestamp_ntz") and attempt(pa.array([misfit]), wider).fits:
                return wider
        return None


def day_span(values: pa.Array) -> tuple[int, int]:
    """The first and last day of dates or timestamps, counted from 1970."""
    values = values.drop_null()
    numbers, unit = (unwrap(values, np.int32), 1) if values.type == pa.date32() else (unwrap(values, np.int64), DAY)
    return (int(numbers.min()) // unit, int(numbers.max()) // unit) if len(values) else (1 << 40, -(1 << 40))


def format_of(value: str, order: Order) -> str | None:
    """The strptime pattern that a value seems to be written in."""
    if not (shape := _SHAPE.fullmatch(value)):
        return None
    if shape["iso"]:
        form = shape["dash"].join(("%Y", "%m", "%d"))
    else:
        fields = ("%d", "%b") if shape["name"] else ("%d", "%m") if order == "day" else ("%m", "%d")
        form = shape["mark"].join((*fields, "%Y" if len(shape["year"]) == 4 else "%y"))
    if shape["gap"]:
        form += f"{shape['gap']}{'%I' if shape['half'] else '%H'}:%M{':%S' if shape['second'] else ''}"
        form += f"{shape['point']}%f" if shape["point"] else ""
        form += f"{shape['half'][:-2]}%p" if shape["half"] else ""
        form += f"{shape['space']}{'%z' if shape['offset'] else '%Z'}" if shape["offset"] or shape["zone"] else ""
    return form
