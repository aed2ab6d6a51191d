"""One column of single values: the fast path for all, then the careful path for what it left."""

import dataclasses

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform import numbers, times, typed
from lakewright.conform.fast import lengths
from lakewright.conform.place import Doubts, Place
from lakewright.contract.arrow import to_arrow
from lakewright.contract.types import TIMES, Decimal, Scalar
from lakewright.landing.arrow_values import as_text, is_utf8
from lakewright.landing.values import Scalars
from lakewright.landing.vectors import Index, Mask, is_true, is_valid, matches, only, scatter, take

_TRUE, _FALSE = ["true", "t", "yes", "y", "1"], ["false", "f", "no", "n", "0"]
_SPACES = " \t\r\n\u00a0\u202f"


def carried_type(type_: Scalar) -> pa.DataType:
    """The type in memory. Decimals that fit travel as 64-bit integers, as Parquet stores them."""
    if isinstance(type_, Decimal) and type_.precision <= 18:
        return pa.decimal64(type_.precision, type_.scale)
    return to_arrow(type_)


def convert(scalars: Scalars, type_: Scalar, place: Place) -> pa.Array:
    """The values as the type. Those that it cannot hold exactly are rejected, and null here."""
    array, bare, is_int96 = scalars
    target = carried_type(type_)
    if array.null_count == len(array):
        return pa.nulls(len(array), target)
    if is_int96:
        text = pc.ascii_rtrim(array, "Z") if type_.kind == "timestamp_ntz" else array
        return _convert_spelled_times(Scalars(text), type_, place)
    if array.type == pa.binary() and type_.kind != "binary":
        array = _decode(array, place)
    if array.type != pa.string():
        return _convert_typed(array, type_, place)
    text = without_nulls(array, place)
    if type_.kind in ("string", "binary"):
        return text.cast(target)
    if type_.kind == "boolean":
        values = _booleans(text)
    elif type_.kind in TIMES:
        values = times.quick(text, target, place)
    else:
        values = numbers.quick(text, bare, target, place)
    if values.null_count == text.null_count:
        return values
    left = is_valid(text) & ~is_valid(values)
    groups = [(left, False)] if bare is None else [(left & ~bare, False), (left & bare, True)]
    parts = [_careful(text, np.flatnonzero(mask), is_bare, type_, place) for mask, is_bare in groups if mask.any()]
    return scatter(len(text), [(None, values), *parts])


def without_nulls(text: pa.Array, place: Place) -> pa.Array:
    """The text after `trim`, and null where it is one of `source.null_values`."""
    spellings, trim = place.notes.source.null_values, place.rules.trim
    if trim:
        text = pc.utf8_trim(_null_if(text, spellings), _SPACES if trim is True else trim)
    return _null_if(text, spellings)


def means_null(text: pa.Array, place: Place) -> Mask:
    """For anything but a string: the values that are empty or a spelling of null, with or without spaces."""
    trimmed = without_nulls(pc.utf8_trim(without_nulls(text, place), _SPACES), place)
    empty: Mask = lengths(trimmed) == 0
    return ~is_valid(trimmed) | empty


def _null_if(text: pa.Array, spellings: tuple[str, ...]) -> pa.Array:
    return only(text, ~is_true(pc.is_in(text, pa.array(spellings)))) if spellings else text


def _careful(text: pa.Array, rows: Index, bare: bool, type_: Scalar, place: Place) -> tuple[Index, pa.Array]:
    trim, target = place.rules.trim, carried_type(type_)
    text = _null_if(pc.utf8_trim(take(text, rows), _SPACES), place.notes.source.null_values)
    text = pc.utf8_trim(text, _SPACES + trim) if isinstance(trim, str) else text
    if not (filled := is_valid(text) & (lengths(text) > 0)).all():
        rows, text = rows[filled], take(text, np.flatnonzero(filled))
    if not len(rows):
        return rows, pa.nulls(0, target)
    doubts = Doubts(text, rows, place)
    if type_.kind == "boolean":
        values = _booleans(pc.ascii_lower(doubts.text))
        doubts.fail(~is_valid(values), "is not a boolean: true, false, t, f, yes, no, y, n, 1 or 0")
    elif type_.kind in TIMES:
        values = times.careful(doubts, target)
    else:
        values = numbers.careful(doubts, bare, target, str(type_))
    return rows, doubts.spread(values)


def _booleans(text: pa.Array) -> pa.Array:
    return pc.less(pc.index_in(text, pa.array(_TRUE + _FALSE)), len(_TRUE))


def _decode(array: pa.Array, place: Place) -> pa.Array:
    try:
        return array.cast(pa.string())
    except pa.ArrowInvalid:
        good = is_true(is_utf8(array))
        rows = np.flatnonzero(is_valid(array) & ~good)
        place.reject(rows, as_text(take(array, rows)), "is bytes that are not UTF-8 text. Declare the column as binary")
        return pc.if_else(pa.array(good), array, None).cast(pa.string())


def _convert_typed(array: pa.Array, type_: Scalar, place: Place) -> pa.Array:
    if place.notes.source.null_values and array.type != pa.binary():
        array = only(array, ~typed.is_spelled_null(array, place.notes.source.null_values))
    values = typed.quick(array, carried_type(type_), place)
    if values.null_count == array.null_count:
        return values
    rows = np.flatnonzero(is_valid(array) & ~is_valid(values))
    text = Scalars(typed.spell(take(array, rows), values.type), bare=np.ones(len(rows), bool))
    rest = _convert_spelled_times if pa.types.is_temporal(array.type) else convert
    return scatter(len(array), [(None, values), (rows, rest(text, type_, place.inside(None, rows.take)))])


def _convert_spelled_times(text: Scalars, type_: Scalar, place: Place) -> pa.Array:
    """Arrow spelled them, so the column's `formats` do not apply."""
    beyond = np.flatnonzero(matches(text.array, "^<value out of range"))
    place.reject(beyond, take(text.array, beyond), "is outside the calendar")
    return convert(text, type_, dataclasses.replace(place, rules=dataclasses.replace(place.rules, formats=())))
