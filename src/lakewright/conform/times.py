"""Dates and timestamps: every spelling that can mean one thing, or the column's `formats`."""

import numpy as np
import pyarrow as pa

from lakewright.conform.calendar import Moments, Parts
from lakewright.conform.digits import PLAIN, low_bytes, outside, scale_digits
from lakewright.conform.fast import try_cast
from lakewright.conform.place import Doubts, Place
from lakewright.conform.spelling import ORDER
from lakewright.conform.zones import DAY, FIRST_DAY, LAST_DAY, to_utc
from lakewright.contract.patterns import EPOCHS, ZONE, time_regex
from lakewright.landing.vectors import Index, is_valid, matches, only, take, unwrap, wrap

_ISO_DATE = r"^[0-9]{4}-((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_ISO_TIME = r"[T ]([01][0-9]|2[0-3]):[0-5][0-9](:[0-5][0-9](\.[0-9]{1,6})?)?"
_ISO_ZONE = r"(Z|[+-]([01][0-9]|2[0-3]):?[0-5][0-9])"

_YEAR, _DAY, _NAME = "(?P<year>[0-9]{4})", "(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?", r"(?P<month>[a-z]{3,9})\.?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_CLOCK = (
    r"(?:(?:T|:|,? +(?:at +)?)(?P<hour>[0-9]{1,2})"
    r"(?::(?P<minute>[0-9]{2})(?::(?P<second>[0-9]{2})(?:[.,](?P<fraction>[0-9]+))?)?)?"
    rf"[ \x{{a0}}\x{{202f}}]*(?P<half>[ap]\.?m\.?)? *(?P<zone>{ZONE}))?"
)
_EITHER_ORDER = rf"(?i)^(?P<one>[0-9]{{1,2}})(?P<mark>[-/.]) ?(?P<two>[0-9]{{1,2}})[-/.] ?{_YEAR}{_CLOCK}$"
_ONE_MEANING = [
    f"(?i)^{pattern}$"
    for pattern in (
        rf"{_YEAR}[-/. 年](?P<month>[0-9]{{1,2}}|[a-z]{{3,9}})[-/. 月]{_DAY}日?{_CLOCK}",
        rf"(?P<year>(?:19|20)[0-9]{{2}})(?P<month>[0-9]{{2}})(?P<day>[0-9]{{2}}){_CLOCK}",
        rf"{_WEEKDAY}{_NAME} +{_DAY}{_CLOCK} {_YEAR}",
        rf"{_WEEKDAY}{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}{_CLOCK}",
        rf"{_WEEKDAY}{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}{_CLOCK}",
        r"(?P<year>(?:19|20)[0-9]{2})(?P<month>[0-9]{2})(?P<day>[0-9]{2})(?:T?(?P<hour>[0-9]{2})(?P<minute>[0-9]{2})"
        rf"(?P<second>[0-9]{{2}})(?:\.(?P<fraction>[0-9]+))?(?P<zone>{ZONE}))?",
    )
]
_EXCEL_1970, _EXCEL_FIRST_TRUE_DAY = 25_569, 61


def quick(text: pa.Array, type_: pa.DataType, place: Place) -> pa.Array:
    """ISO 8601, with offsets or without as the first value has it."""
    if place.rules.formats:
        return pa.nulls(len(text), type_)
    if type_ == pa.date32():
        return in_range(try_cast(text, type_, _ISO_DATE + "$"))
    first = int(is_valid(text).argmax())
    if type_.tz and matches(text[first : first + 1], ":.*[Z+-]").any():
        return in_range(try_cast(text, type_, f"{_ISO_DATE}{_ISO_TIME}{_ISO_ZONE}$"))
    return from_local(try_cast(text, pa.timestamp("us"), f"{_ISO_DATE}({_ISO_TIME})?$"), type_, place)


def from_local(local: pa.Array, type_: pa.DataType, place: Place) -> pa.Array:
    """Timestamps without a zone as the column's type; null for those that need a closer look."""
    micros, unclear = to_utc(unwrap(local, np.int64), place.rules.timezone if type_.tz else "UTC")
    return in_range(wrap(micros, type_, is_valid(in_range(local)) & ~unclear))


def in_range(values: pa.Array) -> pa.Array:
    numbers, unit = (unwrap(values, np.int32), 1) if values.type == pa.date32() else (unwrap(values, np.int64), DAY)
    return only(values, (numbers >= FIRST_DAY * unit) & (numbers < (LAST_DAY + 1) * unit))


def careful(doubts: Doubts, type_: pa.DataType) -> pa.Array:
    moments, rules = Moments.none(len(doubts.text)), doubts.place.rules
    for form in rules.formats or (_EITHER_ORDER, *_ONE_MEANING):
        if not moments.read.all():
            moments.fill(*_read(only(doubts.text, ~moments.read), form, type_, doubts))
    if rules.formats:
        doubts.fail(~moments.read, f"is no date in the column's `formats` ({', '.join(rules.formats)}). Add its format")
    elif not moments.read.all():
        doubts.fail(
            ~moments.read & matches(doubts.text, PLAIN),
            f"is a number. Set `formats` on the column to say which: {', '.join(EPOCHS)}",
        )
        doubts.fail(
            ~moments.read & matches(doubts.text, r"^[0-9]{1,2}[-/. ]\w+[-/. ][0-9]{2}\b"),
            'has a year of two digits. Set `formats` on the column, such as ["%d/%m/%y"]',
        )
        doubts.fail(~moments.read, "is no date that exists, or has an unknown spelling. Set `formats` on the column")
    return _store(moments, type_, doubts)


def _store(moments: Moments, type_: pa.DataType, doubts: Doubts) -> pa.Array:
    rules, micros = doubts.place.rules, moments.local
    if type_ == pa.date32():
        timed = (micros % DAY != 0) | moments.finer | (moments.offset != 0)
        doubts.fail(timed, "has a time of day or an offset, which a date cannot keep. Declare a timestamp")
    elif not rules.round:
        doubts.fail(moments.finer, "is finer than a microsecond. Set `round: true` on the column")
    if type_ == pa.timestamp("us"):
        doubts.fail(moments.zoned, "has a zone, which timestamp_ntz cannot keep. Declare a timestamp")
    elif type_ != pa.date32():
        utc, unclear = to_utc(micros, rules.timezone)
        cause = f"is a local time that a clock change in {rules.timezone} skips or repeats. Have it sent with an offset"
        doubts.fail(unclear & ~moments.zoned, cause)
        micros = np.where(moments.zoned, micros - moments.offset, utc)
    doubts.fail((micros < FIRST_DAY * DAY) | (micros // DAY > LAST_DAY), "is outside the years 1 to 9999")
    return wrap((micros // DAY).astype(np.int32) if type_ == pa.date32() else micros, type_)


def _read(text: pa.Array, form: str, type_: pa.DataType, doubts: Doubts) -> tuple[Index, Moments]:
    if form in EPOCHS:
        rows = np.flatnonzero(matches(text, PLAIN))
        return rows, _counted(take(text, rows), EPOCHS[form], type_) if len(rows) else Moments.none(0)
    parts = Parts(text, time_regex(form) if doubts.place.rules.formats else form)
    if not len(parts.rows):
        return parts.rows, Moments.none(0)
    if form == _EITHER_ORDER:
        return parts.rows, _settle_order(parts, doubts)
    return parts.rows, parts.moments(parts.month(), parts.number("day", 1))


def _counted(plain: pa.Array, scale: int | None, type_: pa.DataType) -> Moments:
    """Times counted from 1970 in UTC, or Excel's local days, whose clock has whole milliseconds."""
    moments = Moments.none(len(plain))
    if scale is None:
        days = unwrap(plain.cast(pa.float64()), np.float64)
        moments.read = (days >= _EXCEL_FIRST_TRUE_DAY) & (days < 10_000_000)
        moments.local = np.rint((np.where(moments.read, days, 0) - _EXCEL_1970) * (DAY // 1000)).astype(np.int64) * 1000
        return moments
    micros, moments.finer, too_large = scale_digits(plain, scale, half_up=False)
    moments.read = ~too_large & ~outside(micros, -(1 << 62), 1 << 62)
    moments.local = low_bytes(micros, 8).view(np.int64).ravel() - (moments.finer & matches(plain, "^-"))
    moments.zoned[:] = type_ != pa.timestamp("us")
    return moments


def _settle_order(parts: Parts, doubts: Doubts) -> Moments:
    """`04.03.2026` has the day first unless the column says otherwise; `04/03/2026` needs the column to say."""
    one, two = parts.number("one"), parts.number("two")
    readings = {"day": parts.moments(two, one), "month": parts.moments(one, two)}
    spelling, column = doubts.place.notes.spelling, doubts.place.path

    def everywhere(mask: np.ndarray) -> np.ndarray:
        spread = np.zeros(len(doubts.text), bool)
        spread[parts.rows] = mask
        return spread

    if column in spelling.answers:
        return readings[spelling.answers[column]]
    for answer, other in (("day", "month"), ("month", "day")):
        if (proof := readings[answer].read & ~readings[other].read).any():
            spelling.prove(column, ORDER, answer, doubts.example(everywhere(proof)))
    both, dotted = readings["day"].read & readings["month"].read & (one != two), matches(parts.groups["mark"], r"\.")
    choice = "day"
    for mask, assumable in ((both & dotted, True), (both & ~dotted, False)):
        if mask.any():
            choice = spelling.choose(column, ORDER, doubts.example(everywhere(mask)), assumable=assumable)
    moments = readings["month" if choice == "day" else "day"]
    moments.fill(np.arange(len(one)), readings[choice])
    return moments
