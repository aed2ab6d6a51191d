"""Looking inside Arrow arrays of any depth, without a copy where one can be avoided."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakewright.landing.vectors import Index, is_true, is_valid, text_bytes, unwrap
from lakewright.layout.align import arrays_of, children
from lakewright.layout.model import FieldPath

_KEEP_HIGH_BYTES = np.array([(1 << 64) - (1 << 8 * (8 - count)) for count in range(9)], np.uint64)


class Leaf(NamedTuple):
    """One column of a Parquet file."""

    path: FieldPath
    """As Parquet spells it, with `list.element` and `key_value`."""
    field: pa.Field
    repeated: bool
    """Whether it is inside an array or a map."""


def leaves(fields: pa.Schema | list[pa.Field], above: FieldPath = (), repeated: bool = False) -> Iterator[Leaf]:
    """In the order of a file's columns."""
    for field in fields:
        path, inner = (*above, field.name), children(field.type)
        if not inner:
            yield Leaf(path, field, repeated)
        elif pa.types.is_struct(field.type):
            yield from leaves(inner, path, repeated)
        elif pa.types.is_map(field.type):
            yield from leaves([inner[0].with_name("key"), inner[1].with_name("value")], (*path, "key_value"), True)
        else:
            yield from leaves([inner[0].with_name("element")], (*path, "list"), True)


def array_of(table: pa.Table, name: str) -> pa.Array:
    return arrays_of(table.select([name]))[0]


def leaf_arrays(arrays: list[pa.Array]) -> Iterator[pa.Array]:
    """The values of each of `leaves`."""
    for array in arrays:
        if array.type.num_fields:
            yield from leaf_arrays(array.flatten() if pa.types.is_struct(array.type) else [items(array)[1]])
        else:
            yield array


def items(array: pa.Array) -> tuple[Index, pa.Array]:
    """Of arrays or maps: how many items each has (none if it is null), and all the items."""
    if pa.types.is_map(array.type):
        as_list = pa.list_(array.type.field(0))
        array = pa.Array.from_buffers(as_list, len(array), array.buffers()[:2], -1, array.offset, [array.values])
    counts = np.diff(offsets(array))
    return counts * is_valid(array) if array.null_count else counts, array.flatten()


def offsets(array: pa.Array) -> Index:
    """Where each string, array or map starts, and the last one ends."""
    if not len(array):
        return np.zeros(1, np.int32)
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def is_text(type_: pa.DataType) -> bool:
    return bool(type_ == pa.string() or type_ == pa.binary())


def is_wide(type_: pa.DataType) -> bool:
    """Whether values need more than 64 bits."""
    return bool(pa.types.is_decimal(type_) and type_.precision > 18)


def integers(array: pa.Array) -> Index:
    """The bits of fixed-width values as signed integers: a decimal's digits, or for a wide one its lower half."""
    if pa.types.is_boolean(array.type):
        return is_true(array).view(np.int8)
    if pa.types.is_dictionary(array.type):
        return integers(array.indices)
    return halves(array)[:, 0] if array.type.byte_width == 16 else unwrap(array, f"i{array.type.byte_width}")


def halves(array: pa.Array) -> Index:
    """128-bit decimals as rows of their lower and upper 64 bits."""
    return np.frombuffer(array.buffers()[1] or b"", np.int64, 2 * len(array), 16 * array.offset).reshape(-1, 2)


def floats(array: pa.Array) -> Index:
    """The values, with one spelling for every NaN."""
    values = unwrap(array, f"f{array.type.byte_width}")
    nans = np.isnan(values)
    return np.where(nans, values.dtype.type("nan"), values) if nans.any() else values


def numbered(values: pa.Array) -> tuple[Index, pa.Array]:
    """A number for each row, and the values that the numbers stand for in the order they first come; null is one."""
    if pa.types.is_dictionary(values.type):
        codes, used = numbered(values.indices)
        return codes, values.dictionary.take(used)
    hashable = values.view(pa.int64()) if pa.types.is_decimal64(values.type) else values
    coded = hashable.dictionary_encode(null_encoding="encode")
    return integers(coded), coded.dictionary.view(values.type)


class Words:
    """Strings as big-endian 64-bit words, which compare as their bytes do."""

    def __init__(self, text: pa.Array) -> None:
        data, bounds = text_bytes(text)
        self.starts, self.lengths = bounds[:-1], np.diff(bounds)
        padded = np.concatenate([data, np.zeros(8, np.uint8)])
        self._at_each_byte = np.ndarray(len(data) + 1, np.uint64, padded.data, strides=(1,))

    def read(self, starts: Index, lengths: Index) -> Index:
        """The word at each start, with zeros after the first `lengths` bytes."""
        words: Index = self._at_each_byte[np.minimum(starts, len(self._at_each_byte) - 1, dtype=np.intp)]
        words.byteswap(inplace=True)
        words &= _KEEP_HIGH_BYTES.take(lengths, mode="clip")
        return words


def bytes_before(table: pa.Table, rows: Index) -> Index:
    """For each row number, the memory that the rows before it take once they are joined with others."""
    sizes = _bytes_before(arrays_of(table), np.concatenate([[0], rows]).astype(np.int64))
    return sizes[1:] - int(sizes[0])


def _bytes_before(arrays: list[pa.Array], rows: Index) -> Index:
    sizes, width = np.zeros(len(rows), np.int64), 0
    for array in arrays:
        type_ = array.type
        if pa.types.is_struct(type_):
            sizes += _bytes_before([array.field(number) for number in range(type_.num_fields)], rows)
        elif type_.num_fields or is_text(type_):
            inner = offsets(array)[rows].astype(np.int64)
            sizes += _bytes_before([array.values], inner) if type_.num_fields else inner
            width += 4
        else:
            width += 4 if pa.types.is_dictionary(type_) else max(1, type_.bit_width // 8)
    sizes += width * rows
    return sizes
