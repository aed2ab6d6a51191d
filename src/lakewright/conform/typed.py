"""The fast path for values that arrive typed. What it leaves null goes through the rules for text."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform import times
from lakewright.conform.digits import quick_number, wrap_decimals
from lakewright.conform.place import Place
from lakewright.landing.arrow_values import as_text
from lakewright.landing.binary import INT96_ZONE
from lakewright.landing.vectors import Mask, is_true, is_valid, only, scatter, take, unwrap, wrap

_PER_MICROSECOND = {"s": 1_000_000, "ms": 1000, "us": 1}


def quick(array: pa.Array, type_: pa.DataType, place: Place) -> pa.Array:
    found, types = array.type, pa.types
    if types.is_timestamp(found) and types.is_timestamp(type_) and (type_.tz or found.tz in (None, INT96_ZONE)):
        micros = _microseconds(array)
        return times.in_range(micros.view(type_)) if found.tz else times.from_local(micros, type_, place)
    if found == type_ and not types.is_decimal(found):
        return times.in_range(array) if found == pa.date32() else array
    if types.is_integer(found) or types.is_floating(found):
        if types.is_floating(type_):
            values = array.cast(type_, safe=False)
            return pc.if_else(pc.equal(pc.is_inf(values), pc.is_inf(array)), values, None)
        if types.is_integer(type_):
            return _whole_numbers(array, type_)
    if types.is_decimal(found) and types.is_decimal(type_):
        return _decimals(array, type_)
    return pa.nulls(len(array), type_)


def spell(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """Values as text for the rules of a type. The shortest digits of a large float are not its true ones."""
    text = as_text(array)
    if pa.types.is_floating(array.type) and (pa.types.is_integer(type_) or pa.types.is_decimal(type_)):
        size = np.abs(unwrap(array.cast(pa.float64()), np.float64))
        large = np.flatnonzero((size >= 2.0 ** (24 if array.type == pa.float32() else 53)) & (size < 1e70))
        digits = take(array, large).cast(pa.float64()).cast(pa.decimal256(76, 0)).cast(pa.string())
        return scatter(len(text), [(None, text), (large, digits)])
    return text


def is_spelled_null(array: pa.Array, spellings: tuple[str, ...]) -> Mask:
    """`-999.0` stands for the number -999 too."""
    found = is_true(pc.is_in(as_text(array), pa.array(spellings)))
    if pa.types.is_floating(array.type) or pa.types.is_decimal(array.type):
        kind = array.type if pa.types.is_floating(array.type) else pa.decimal128(38, min(array.type.scale, 38))
        found |= is_true(pc.is_in(as_text(array), as_text(quick_number(pa.array(spellings), kind).drop_null())))
    return found


def _decimals(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """The values that fit 64 bits, whatever precision the file claims for them."""
    shift = type_.scale - array.type.scale
    if not 0 <= shift <= 18 or array.type.byte_width < 8:
        return pa.nulls(len(array), type_)
    words = unwrap(array, np.dtype((np.int64, (array.type.byte_width // 8,))))
    low, limit = words[:, 0], 10 ** max(min(type_.precision, 18) - shift, 0)
    fits = (low > -limit) & (low < limit) & is_valid(array)
    for word in words.T[1:]:
        fits &= word == low >> 63
    return wrap_decimals(low * 10**shift, type_, fits)


def _microseconds(array: pa.Array) -> pa.Array:
    ticks, valid = unwrap(array, np.int64), is_valid(array)
    if array.type.unit == "ns":
        return wrap(ticks // 1000, pa.timestamp("us"), valid & (ticks % 1000 == 0))
    factor = _PER_MICROSECOND[array.type.unit]
    limit = (1 << 62) // factor
    return wrap(ticks * factor, pa.timestamp("us"), valid & (ticks > -limit) & (ticks < limit))


def _whole_numbers(array: pa.Array, type_: pa.DataType) -> pa.Array:
    kind = "f" if pa.types.is_floating(array.type) else "i" if pa.types.is_signed_integer(array.type) else "u"
    numbers, limit = unwrap(array, f"{kind}{array.type.byte_width}"), 1 << type_.bit_width - 1
    with np.errstate(invalid="ignore"):
        whole = numbers.astype(f"i{type_.byte_width}")
        fits = (whole == numbers) & (numbers >= -limit) & (numbers < limit)
    return only(wrap(whole), fits & is_valid(array))
