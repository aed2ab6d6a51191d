"""Columns that are Arrow arrays already: CSV cells, and the values of Avro, ORC and Parquet."""

from __future__ import annotations

import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.errors import HeldError
from lakewright.landing.json_tape import Tape
from lakewright.landing.json_values import JsonValues, parse_cells
from lakewright.landing.values import Collection, Member, Scalars, Shape, Values
from lakewright.landing.vectors import (
    NO_ROWS,
    Index,
    concat_text,
    is_true,
    is_valid,
    join_text,
    offsets_of,
    only,
    ranges,
    scatter,
    take,
    text_bytes,
    unwrap,
)

_NARROWER = {
    pa.large_string(): pa.string(),
    pa.string_view(): pa.string(),
    pa.large_binary(): pa.binary(),
    pa.binary_view(): pa.binary(),
    pa.null(): pa.string(),
    pa.float16(): pa.float32(),
}


JSON_TEXT = pa.opaque(pa.string(), "json", "lakewright")
"""For values whose type differs from row to row, as in an Avro union. Each is valid JSON."""
INT96_TEXT = pa.opaque(pa.string(), "int96", "lakewright")
"""For times that need both the range of microseconds and the digits of nanoseconds."""


def values_of(array: pa.Array) -> Values:
    if array.type == INT96_TEXT:
        return _Int96Values(array)
    if array.type != JSON_TEXT:
        return ArrowValues(array)
    tape = Tape(text_bytes(concat_text(array.storage.fill_null("null"), ","))[0][:-1].tobytes())
    return JsonValues.after(tape, tape.children(np.zeros(1, np.int64))[1])


class ArrowValues:
    def __init__(self, array: pa.Array) -> None:
        if isinstance(array, pa.ExtensionArray):
            array = _uuid_text(array) if array.type == pa.uuid() else array.storage
        if pa.types.is_dictionary(array.type):
            array = array.dictionary.cast(_NARROWER.get(array.type.value_type, array.type.value_type)).take(
                array.indices
            )
        if pa.types.is_fixed_size_binary(array.type):
            array = array.cast(pa.binary())
        self.array = array.cast(_NARROWER[array.type]) if array.type in _NARROWER else array

    def __len__(self) -> int:
        return len(self.array)

    def take(self, rows: Index) -> ArrowValues:
        return type(self)(take(self.array, rows))

    def scalars(self) -> Scalars:
        return Scalars(self.json() if pa.types.is_nested(self.array.type) else self.array)

    def members(self) -> tuple[Shape, list[Member]]:
        if pa.types.is_struct(self.array.type):
            fields = zip(self.array.type, self.array.flatten(), strict=True)
            return self._shape(), [Member(field.name, None, values_of(child)) for field, child in fields]
        rows, parsed = self._as_json()
        shape, members = parsed.members()
        return self._spread(rows, shape), [Member(name, rows[at], values) for name, at, values in members]

    def items(self) -> Collection:
        if pa.types.is_nested(self.array.type) and not pa.types.is_struct(self.array.type):
            offsets, items = self.flatten()
            return Collection(self._shape(), offsets, values_of(items))
        rows, parsed = self._as_json()
        return self._spread_collection(rows, parsed.items())

    def entries(self) -> Collection:
        if pa.types.is_map(self.array.type):
            offsets, pairs = self.flatten()
            keys, items = pairs.flatten()
            return Collection(self._shape(), offsets, values_of(items), ArrowValues(keys))
        rows, parsed = self._as_json()
        return self._spread_collection(rows, parsed.entries())

    def json(self, null_fields: bool = False) -> pa.Array:
        """A struct's null fields are left out unless asked for, since frames fill absent keys with them."""

        def inner(values: Values) -> pa.Array:
            text = values.json(null_fields) if isinstance(values, ArrowValues) else values.json()
            return text.fill_null("null") if null_fields else text

        type_ = self.array.type
        if pa.types.is_struct(type_):
            fields = [(name, None, inner(values)) for name, _, values in self.members()[1]]
            text = json_objects(len(self), fields).fill_null("{}")
        elif pa.types.is_nested(type_):
            _, offsets, items, keys = self.entries() if pa.types.is_map(type_) else self.items()
            text = json_collections(offsets, inner(items), keys.scalars().array if keys is not None else None)
        else:
            text = as_text(self.array)
            if pa.types.is_floating(type_):
                text = pc.if_else(pc.is_finite(self.array), text, quote(text))
            elif not (pa.types.is_integer(type_) or pa.types.is_decimal(type_) or pa.types.is_boolean(type_)):
                text = quote(text)
        return only(text, is_valid(self.array))

    def _shape(self) -> Shape:
        return Shape(is_valid(self.array), NO_ROWS)

    def flatten(self) -> tuple[Index, pa.Array]:
        """The offsets of arrays or maps, and their items or pairs."""
        if not pa.types.is_map(self.array.type):
            counts = pc.list_value_length(self.array).fill_null(0).cast(pa.int32())
            return offsets_of(unwrap(counts, np.int32)), self.array.flatten()
        offsets = unwrap(self.array.offsets, np.int32)
        counts = np.diff(offsets) * is_valid(self.array)
        return offsets_of(counts), take(self.array.values, ranges(offsets[:-1], counts))

    def _as_json(self) -> tuple[Index, JsonValues]:
        """Text that holds JSON, or a typed value of another shape, such as a map where a struct is declared."""
        if "binary" in str(self.array.type):
            # JSON has no bytes, so they would come back as their hexadecimal digits.
            return parse_cells(pa.nulls(len(self), pa.string()))
        return parse_cells(self.array if self.array.type == pa.string() else self.json())

    def _spread(self, rows: Index, shape: Shape) -> Shape:
        present = np.zeros(len(self), bool)
        present[rows] = shape.present
        return Shape(present, np.flatnonzero(is_valid(self.array) & ~present))

    def _spread_collection(self, rows: Index, parsed: Collection) -> Collection:
        counts = np.zeros(len(self), np.int32)
        counts[rows] = np.diff(parsed.offsets)
        return parsed._replace(shape=self._spread(rows, parsed.shape), offsets=offsets_of(counts))


class _Int96Values(ArrowValues):
    def scalars(self) -> Scalars:
        return Scalars(self.array, is_int96=True)


def _uuid_text(array: pa.ExtensionArray) -> pa.Array:
    digits = _hexadecimal(array.storage.cast(pa.binary()))
    groups = (pc.utf8_slice_codeunits(digits, *span) for span in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))
    return pc.binary_join_element_wise(*groups, "-")


def _hexadecimal(array: pa.Array) -> pa.Array:
    data, offsets = text_bytes(array)
    digits = np.frombuffer(data.data.hex().encode(), np.uint8)
    buffers = [None, pa.py_buffer(2 * offsets), pa.py_buffer(digits)]
    return only(pa.Array.from_buffers(pa.string(), len(array), buffers), is_valid(array))


def as_text(array: pa.Array) -> pa.Array:
    """Typed values as text that loses nothing. Bytes become hexadecimal."""
    if array.type == pa.binary():
        return _hexadecimal(array)
    if pa.types.is_timestamp(array.type) and array.type.tz:
        return concat_text(array.cast(pa.timestamp(array.type.unit)).cast(pa.string()), "Z")
    if pa.types.is_decimal(array.type) and array.type.scale > 6:
        return _decimal_text(array)
    try:
        return array.cast(pa.string())
    except pa.ArrowNotImplementedError:
        raise HeldError(f"a field has the type {array.type}, which no table can hold. Have it sent as text.") from None


def _decimal_text(array: pa.Array) -> pa.Array:
    """Arrow would write a small decimal with an exponent."""
    scale = array.type.scale
    whole = {4: pa.decimal32, 8: pa.decimal64, 16: pa.decimal128, 32: pa.decimal256}[array.type.byte_width]
    unscaled = array.view(whole(array.type.precision, 0)).cast(pa.string())
    digits = pc.ascii_lpad(pc.ascii_ltrim(unscaled, "-"), scale + 1, "0")
    sign = pc.if_else(pc.starts_with(unscaled, "-"), "-", "")
    return concat_text(sign, pc.utf8_slice_codeunits(digits, 0, -scale), ".", pc.utf8_slice_codeunits(digits, -scale))


def quote(text: pa.Array) -> pa.Array:
    """Strings as JSON."""
    data, _ = text_bytes(text)
    for special in (b"\\", b'"'):
        if (data == special[0]).any():
            text = pc.replace_substring(text, special, b"\\" + special)
    for control in np.unique(data[data < 32]).tolist():
        text = pc.replace_substring(text, chr(control), json.dumps(chr(control))[1:-1])
    return concat_text('"', text, '"')


def json_objects(length: int, fields: Sequence[tuple[str, Index | None, pa.Array]]) -> pa.Array:
    """JSON objects from each field's name, rows and JSON values; null for a row that has no field."""
    all_rows, all_pairs = [NO_ROWS], [pa.nulls(0, pa.string())]
    for name, rows, values in fields:
        valid = is_valid(values)
        all_rows.append(np.flatnonzero(valid) if rows is None else rows[valid])
        all_pairs.append(concat_text(json.dumps(name, ensure_ascii=False) + ":", values.drop_null()))
    rows, pairs = np.concatenate(all_rows), pa.concat_arrays(all_pairs)
    counts = np.bincount(rows, minlength=length)
    if len(fields) == 1 and counts.max(initial=0) == 1:
        return scatter(length, [(rows, concat_text("{", pairs, "}"))])
    return only(join_text(take(pairs, np.argsort(rows, kind="stable")), offsets_of(counts), "{}"), counts > 0)


def json_collections(offsets: Index, items: pa.Array, keys: pa.Array | None) -> pa.Array:
    """JSON arrays, or with keys, objects."""
    items = items.fill_null("null")
    if keys is None:
        return join_text(items, offsets, "[]")
    if keys.type == pa.binary() and is_true(is_utf8(keys)).all():
        keys = keys.cast(pa.string())
    return join_text(concat_text(quote(as_text(keys).fill_null("")), ":", items), offsets, "{}")


def is_utf8(array: pa.Array) -> pa.Array:
    """Whether each binary value is text. In a binary array, the pattern's `\\x80` is that one byte."""
    tail = r"[\x80-\xbf]"
    return pc.match_substring_regex(
        array,
        rf"^(?:[\x00-\x7f]|[\xc2-\xdf]{tail}|\xe0[\xa0-\xbf]{tail}|[\xe1-\xec\xee\xef]{tail}{{2}}|\xed[\x80-\x9f]{tail}"
        rf"|\xf0[\x90-\xbf]{tail}{{2}}|[\xf1-\xf3]{tail}{{3}}|\xf4[\x80-\x8f]{tail}{{2}})*$",
    )
