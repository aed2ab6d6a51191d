"""The named parts of dates and times, as days and microseconds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.fast import lengths
from lakewright.conform.zones import DAY, SECOND
from lakewright.landing.vectors import Index, Mask, is_valid, matches, only, take, unwrap

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTHS.split(), 1)
    for spelling in (name, name[:3], str(number), f"{number:02}")
} | {"sept": 9}
_PIVOT_YEAR = 69


@dataclass
class Moments:
    """One reading for each of some texts."""

    read: Mask
    local: Index
    """Microseconds since 1970 on the clock that the text shows."""
    zoned: Mask
    offset: Index
    finer: Mask
    """Whether digits below a microsecond were cut off."""

    @classmethod
    def none(cls, count: int) -> Moments:
        flags, numbers = np.zeros((3, count), bool), np.zeros((2, count), np.int64)
        return cls(flags[0], numbers[0], flags[1], numbers[1], flags[2])

    def fill(self, rows: Index, other: Moments) -> None:
        for name, values in vars(other).items():
            getattr(self, name)[rows[other.read]] = values[other.read]


class Parts:
    """The groups of a pattern, for the texts that match it."""

    def __init__(self, text: pa.Array, pattern: str) -> None:
        self.rows = np.flatnonzero(matches(text, pattern))
        self.groups: dict[str, pa.Array] = {}
        if len(self.rows):
            found = pc.extract_regex(take(text, self.rows), pattern)
            self.groups = {field.name: group for field, group in zip(found.type, found.flatten(), strict=True)}

    def has(self, name: str) -> Mask:
        return lengths(self.groups[name]) > 0 if name in self.groups else np.zeros(len(self.rows), bool)

    def number(self, name: str, default: int = 0) -> Index:
        if not (given := self.has(name)).any():
            return np.full(len(self.rows), default)
        return np.where(given, unwrap(only(self.groups[name], given).cast(pa.int64()), np.int64), default)

    def month(self) -> Index:
        if "month" not in self.groups:
            return self.number("month", 1)
        known = pc.index_in(pc.ascii_lower(self.groups["month"]), pa.array(list(_MONTH_NUMBERS)))
        return np.array([*_MONTH_NUMBERS.values(), 0])[np.where(is_valid(known), unwrap(known, np.int32), -1)]

    def moments(self, month: Index, day: Index) -> Moments:
        year = self.number("year")
        year = np.where(lengths(self.groups["year"]) == 2, year + np.where(year < _PIVOT_YEAR, 2000, 1900), year)
        months = (year - 1970) * 12 + month - 1
        span, day = (12, self.number("yearday")) if "yearday" in self.groups else (1, day)
        first, following = (each.astype("M8[M]").astype("M8[D]").astype(np.int64) for each in (months, months + span))
        read = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= following - first)
        clock, on_clock = self._clock()
        offset, known_zone = self._offset()
        micros, finer = self._fraction()
        local = (first + day - 1) * DAY + clock * SECOND + micros
        return Moments(read & on_clock & known_zone, local, self.has("zone"), offset * SECOND, finer)

    def _clock(self) -> tuple[Index, Mask]:
        hour, minute, second = (self.number(name) for name in ("hour", "minute", "second"))
        valid = (hour < 24) & (minute < 60) & (second < 60)
        if (halved := self.has("half")).any():
            valid &= ~halved | ((hour >= 1) & (hour <= 12))
            hour = np.where(halved, hour % 12 + 12 * matches(self.groups["half"], "[Pp]"), hour)
        return hour * 3600 + minute * 60 + second, valid

    def _fraction(self) -> tuple[Index | int, Mask]:
        if not (given := self.has("fraction")).any():
            return 0, given
        digits = self.groups["fraction"]
        micros = pc.ascii_rpad(pc.utf8_slice_codeunits(digits, 0, 6), 6, "0").cast(pa.int64())
        return unwrap(micros, np.int64), lengths(pc.ascii_rtrim(digits, "0")) > 6

    def _offset(self) -> tuple[Index, Mask]:
        offset, valid = np.zeros(len(self.rows), np.int64), np.ones(len(self.rows), bool)
        if self.has("zone").any():
            zones = self.groups["zone"].dictionary_encode()
            parts = Parts(zones.dictionary, "(?P<sign>[+-])(?P<hours>[0-9]{1,2}):?(?P<minutes>[0-9]{2})?$")
            if len(parts.rows):
                hours, minutes = parts.number("hours"), parts.number("minutes")
                offset[parts.rows] = np.where(matches(parts.groups["sign"], "-"), -60, 60) * (hours * 60 + minutes)
                valid[parts.rows] = (hours < 24) & (minutes < 60)
            codes = unwrap(zones.indices, np.int32)
            return offset[codes], valid[codes]
        return offset, valid
