"""The single values at one place in the records, and every reading that all of them have fitted."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.authoring.drafting.numbers import BIGINT, DOUBLE, Numbers, has_marks, measure
from lakewright.authoring.drafting.times import Times, day_span
from lakewright.authoring.drafting.trial import Mark, attempt
from lakewright.conform.fast import lengths
from lakewright.contract import Column
from lakewright.contract.arrow import from_arrow
from lakewright.contract.types import FLOATS, INTEGERS, TIMES, Decimal, Primitive, Scalar
from lakewright.landing.values import Scalars
from lakewright.landing.vectors import is_true, take, text_bytes

STRING, BOOLEAN = Primitive("string"), Primitive("boolean")
SURE_NULLS = ("NULL", "null", "\\N", "#N/A", "<NA>", "(null)")
LIKELY_NULLS = ("NA", "N/A", "n/a", "na", "n.a.", "None", "none", "Null", "nil", "NaT", "missing", "?", "–", "—")
_NULLS = (*SURE_NULLS, *LIKELY_NULLS, *(mark * count for mark in "-.*" for count in range(1, 6)))
_LONGEST_NULL = max(len(spelling.encode()) for spelling in _NULLS)
_WORTH_A_TRIAL = 4096
_PROBE = 32
"""Most readings fail on the first few values, and failing on a whole block is slow."""


@dataclass
class Leaf:
    """Text, from CSV or JSON."""

    count: int = 0
    """The values that are not null, blank or a likely spelling of null."""
    quoted: bool = False
    """Whether any is text, as against a JSON number or boolean."""
    longest: int = 0
    nulls: set[str] = field(default_factory=set)
    numbers: dict[Mark, Numbers] = field(default_factory=lambda: {".": Numbers(), ",": Numbers()})
    times: list[Times] = field(default_factory=lambda: [Times(), Times("day"), Times("month")])
    booleans: set[bool] | None = field(default_factory=set)
    _waiting: list[Scalars] = field(default_factory=list)
    _waiting_values: int = 0

    def observe(self, scalars: Scalars) -> None:
        """Small files cost more in calls than in values, so values wait for company. `settle` ends the wait."""
        self._waiting.append(scalars)
        self._waiting_values += len(scalars.array)
        if self._waiting_values >= _WORTH_A_TRIAL:
            self.settle()

    def settle(self) -> None:
        waiting, self._waiting, self._waiting_values = self._waiting, [], 0
        if not waiting:
            return
        text = pa.concat_arrays([each.array for each in waiting]) if len(waiting) > 1 else waiting[0].array
        bare = np.concatenate([np.zeros(len(each.array), bool) if each.bare is None else each.bare for each in waiting])
        groups = [(text, bool(bare.any()))]
        if bare.any() and not bare.all():
            groups = [(text.filter(pa.array(bare)), True), (text.filter(pa.array(~bare)), False)]
        for group, is_bare in groups:
            if len(group := self._without_nulls(group.drop_null() if group.null_count else group)):
                for part in [group[:_PROBE], group] if not self.count and len(group) > _PROBE else [group]:
                    self._try_readings(part, is_bare)
                self.count, self.quoted = self.count + len(group), self.quoted or not is_bare
                self.longest = max(self.longest, int(lengths(group).max()))

    def _without_nulls(self, text: pa.Array) -> pa.Array:
        data, offsets = text_bytes(text)
        if not len(data):
            return text[:0]
        sizes, last = np.diff(offsets), data.take(offsets[1:] - 1, mode="clip")
        padded = (last <= ord(" ")) | (data.take(offsets[:-1], mode="clip") <= ord(" ")) | (last == 0xA0)
        suspects = np.flatnonzero((sizes == 0) | padded | ((sizes <= _LONGEST_NULL) & (last - ord("0") > 9)))
        short = text if len(suspects) == len(text) else take(text, suspects)
        short = pc.utf8_trim(short, " \t\r\n\u00a0") if padded.any() else short
        if not (null := is_true(pc.is_in(short, pa.array(("", *_NULLS))))).any():
            return text
        self.nulls |= set(short.filter(pa.array(null)).unique().to_pylist()) - {""}
        keep = np.ones(len(text), bool)
        keep[suspects[null]] = False
        return text.filter(pa.array(keep))

    def _try_readings(self, text: pa.Array, bare: bool) -> None:
        if self.numbers:
            alike = bare or not has_marks(text)
            shared = measure(text, ".") if alike else None
            merged = {mark: seen.merge(shared if alike else measure(text, mark)) for mark, seen in self.numbers.items()}
            self.numbers = {mark: numbers for mark, numbers in merged.items() if numbers}
        self.times = [times for times in (each.extend(text) for each in self.times) if times]
        if self.times and self.times[0].order is None:
            del self.times[1:]
        if self.booleans is not None:
            # Numbers other than 0 and 1 spare the trial.
            flags = all(0 <= seen.low <= seen.high <= 1 for seen in self.numbers.values())
            trial = attempt(text, Column(BOOLEAN)) if flags else None
            self.booleans = self.booleans | set(trial.values.unique().to_pylist()) if trial and trial.fits else None


@dataclass
class TypedLeaf:
    """Values from Avro, ORC or Parquet, which keep their own type where every one of them fits it."""

    column: Column | None = None
    changed: bool = False
    """Whether the column cannot have the type that the files give it."""
    unfit: int = 0
    """Values that no type holds, such as a time outside the calendar."""
    first_day: int = 1 << 40
    last_day: int = -(1 << 40)

    def observe(self, array: pa.Array) -> None:
        if array.null_count == len(array) and array.type == pa.string():
            return
        own = _nearest_type(array.type)
        known = self.column or Column(own)
        self.changed |= known.type != own
        column = dataclasses.replace(known, type=_common_type(known.type, own))  # type: ignore[arg-type]
        rounding = [dataclasses.replace(column, round=True)] if column.type.kind in TIMES else []
        for candidate in (column, *rounding, Column(STRING), Column(Primitive("binary"))):
            if (trial := attempt(array, candidate)).fits:
                break
        else:
            trial = attempt(array, candidate := column)
            self.unfit += len(trial.rejected)
        self.column, self.changed = candidate, self.changed or candidate.type != own
        if candidate.type.kind in TIMES:
            first, last = day_span(trial.values)
            self.first_day, self.last_day = min(first, self.first_day), max(last, self.last_day)


def _nearest_type(type_: pa.DataType) -> Scalar:
    if pa.types.is_unsigned_integer(type_):
        return Decimal(20, 0) if type_.bit_width == 64 else Primitive(INTEGERS[type_.byte_width.bit_length()])
    if pa.types.is_decimal(type_) and 0 <= type_.scale <= 38 < type_.precision:
        return Decimal(38, type_.scale)
    try:
        found = from_arrow(pa.date32() if pa.types.is_date(type_) else type_)
    except ValueError:
        return STRING
    return found if isinstance(found, Scalar) else STRING


def _common_type(one: Scalar, other: Scalar) -> Scalar:
    kinds = {one.kind, other.kind}
    if one == other:
        return one
    for family in (INTEGERS, FLOATS, ("date", "timestamp_ntz", "timestamp"), ("string", "binary")):
        if kinds <= set(family):
            return Primitive(max(kinds, key=family.index))
    if kinds <= {*INTEGERS, "decimal"}:
        exact = [each if isinstance(each, Decimal) else Decimal(19, 0) for each in (one, other)]
        scale, whole = max(each.scale for each in exact), max(each.precision - each.scale for each in exact)
        return Decimal(whole + scale, scale) if whole + scale <= 38 else STRING
    return DOUBLE if kinds <= {*INTEGERS, *FLOATS} - {BIGINT.kind} else STRING
