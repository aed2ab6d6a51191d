"""Plain numbers (`-12.50`, `1.2e1`) as exact integers, decimals and floats."""

import decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.fast import lengths, try_cast, within
from lakewright.conform.place import Doubts
from lakewright.landing.vectors import (
    Index,
    Mask,
    concat_text,
    cut,
    is_true,
    is_valid,
    matches,
    only,
    text_bytes,
    unwrap,
    wrap,
)

PLAIN = r"^-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?$"
_PARTS = r"^(?P<sign>-?)(?P<whole>[0-9]*)\.?(?P<fraction>[0-9]*)(?:[eE](?P<exponent>[-+]?[0-9]+))?$"
_WIDE = pa.decimal256(60, 0)
_DOUBLE_DIGITS = 15


def quick_number(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """The values that Arrow reads exactly; null for the others."""
    if pa.types.is_floating(type_):
        values = try_cast(text, type_, PLAIN)
        return only(values, np.isfinite(unwrap(values, f"f{type_.byte_width}")))
    text = only(text, within(text, "-", "9"))
    if pa.types.is_integer(type_):
        wide = unwrap(values := try_cast(text, pa.int64(), "^-?[0-9]{1,18}$"), np.int64)
        narrow = wide.astype(f"i{type_.byte_width}", copy=False)
        return values if narrow is wide else wrap(narrow, valid=is_valid(values) & (narrow == wide))
    longest = lengths(text).max(initial=0)
    if longest <= _DOUBLE_DIGITS and type_.scale <= _DOUBLE_DIGITS:
        return _through_double(text, type_)
    whole = type_.precision - type_.scale
    fits = matches(text, rf"^-?(0|[0-9]{{0,{whole}}})(\.[0-9]{{0,{type_.scale}}})?$") & matches(text, "[0-9]")
    return try_cast(only(text, fits), type_, PLAIN)


def _through_double(text: pa.Array, type_: pa.DataType) -> pa.Array:
    """Two decimals of up to 15 digits never share a double, so a value that comes back the same is exact."""
    values = try_cast(text, pa.float64(), PLAIN)
    doubles, unit = unwrap(values, np.float64), 10.0**type_.scale
    with np.errstate(all="ignore"):
        scaled = np.rint(doubles * unit)
        exact = (scaled / unit == doubles) & (np.abs(scaled) < 10.0 ** min(type_.precision, _DOUBLE_DIGITS))
        unscaled = scaled.astype(np.int64)
    return wrap_decimals(unscaled, type_, exact & is_valid(values))


def wrap_decimals(unscaled: Index, type_: pa.DataType, valid: Mask) -> pa.Array:
    return wrap(np.column_stack([unscaled, unscaled >> 63]) if type_.byte_width == 16 else unscaled, type_, valid)


def exact_number(plain: pa.Array, type_: pa.DataType, doubts: Doubts, among: Mask, name: str) -> pa.Array:
    """Work out `plain`, which is null outside `among`, digit by digit, and reject what the type cannot hold."""
    if pa.types.is_floating(type_):
        values = plain.cast(type_)
        doubts.fail(is_true(pc.is_inf(values)) & ~matches(plain, "(?i)inf"), f"is too large for {name}. Widen the type")
        return values
    if pa.types.is_decimal(type_):
        unscaled, cut_off, too_large = scale_digits(plain, type_.scale, half_up=True)
        if not doubts.place.rules.round:
            remedy = "Widen the type, or set `round: true` on the column"
            doubts.fail(among & cut_off, f"has more than the {type_.scale} decimal places of {name}. {remedy}")
        low, high = 1 - 10**type_.precision, 10**type_.precision - 1
    else:
        unscaled, cut_off, too_large = scale_digits(plain, 0, half_up=False)
        doubts.fail(among & cut_off, f"is not a whole number, as {name} needs. Declare a decimal")
        low, high = -(1 << type_.bit_width - 1), (1 << type_.bit_width - 1) - 1
    doubts.fail(among & (too_large | outside(unscaled, low, high)), f"is too large for {name}. Widen the type")
    return wrap(low_bytes(unscaled, type_.byte_width), type_, among)


def scale_digits(plain: pa.Array, scale: int, *, half_up: bool) -> tuple[pa.Array, Mask, Mask]:
    """Each number times 10**scale as a whole number, whether digits were cut off, and whether it has over 40."""
    sign, whole, fraction, exponent = pc.extract_regex(plain.fill_null("0"), _PARTS).flatten()
    power = np.clip(unwrap(only(exponent, lengths(exponent) > 0).fill_null("0").cast("f8"), np.float64), -1e12, 1e12)
    digits = pc.ascii_ltrim(concat_text(whole, fraction), "0")
    data, offsets = text_bytes(pc.ascii_rtrim(digits, "0"))
    count = np.diff(offsets)
    size = np.where(count > 0, lengths(digits) + power.astype(np.int64) - lengths(fraction) + scale, 0)
    kept = np.clip(size, 0, np.minimum(count, 40))
    zeros = pc.binary_repeat("0", wrap(np.clip(size, kept, 40) - kept))
    unscaled = concat_text("0", cut(data, offsets[:-1], offsets[:-1] + kept), zeros).cast(_WIDE)
    cut_off = size < count
    if half_up and cut_off.any():
        carry = cut_off & (size >= 0) & (data.take(offsets[:-1] + kept, mode="clip") >= ord("5"))
        unscaled = pc.add(unscaled, wrap(carry.astype(np.int8)).cast(_WIDE)).cast(_WIDE)
    return pc.if_else(pc.equal(sign, "-"), pc.negate(unscaled), unscaled), cut_off, size > 40


def outside(unscaled: pa.Array, low: int, high: int) -> Mask:
    below, above = (pa.scalar(decimal.Decimal(bound), _WIDE) for bound in (low, high))
    return is_true(pc.less(unscaled, below)) | is_true(pc.greater(unscaled, above))


def low_bytes(unscaled: pa.Array, width: int) -> Index:
    """Two's complement, least byte first: a number that fits is its own low bytes."""
    octets = np.frombuffer(unscaled.buffers()[1], np.uint8, 32 * len(unscaled)).reshape(-1, 32)
    return np.ascontiguousarray(octets[:, :width])
