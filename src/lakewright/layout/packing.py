"""The forms in which rows wait in memory, dictionaries and narrow integers, and joining rows that are in several."""

from __future__ import annotations

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.vectors import Index, is_valid, unwrap, wrap
from lakewright.layout.align import cast, fields_below
from lakewright.layout.model import FieldPath


def join(parts: Sequence[pa.Table], schema: pa.Schema) -> pa.Table:
    """The parts end to end in one chunk, in the columns and types of `schema`."""
    chunks = chunks_of(parts, schema.names)
    columns = [widen(concat(chunks[field.name], field.type), field.type) for field in schema]
    return pa.Table.from_arrays(columns, schema=schema)


def chunks_of(parts: Sequence[pa.Table], names: Sequence[str]) -> dict[str, list[pa.Array]]:
    """The arrays of each of these columns, in whatever types the parts have."""
    alike = chain_alike(part.select(names) for part in parts)
    return {name: [chunk for part in alike for chunk in part.column(at).chunks] for at, name in enumerate(names)}


def chain_alike(tables: Iterable[pa.Table]) -> list[pa.Table]:
    """Neighbours of one schema as one table, with no copy, so that work per column is done once for them all."""
    return [pa.concat_tables(run) for _, run in itertools.groupby(tables, lambda table: table.schema)]


def concat(chunks: list[pa.Array], type_: pa.DataType) -> pa.Array:
    """The chunks as one array, in the type that they share or else in `type_`. `widen` gives that in any case."""
    # One cast is cheaper than many, but Arrow refuses mixed types, and narrow codes for too many values.
    with contextlib.suppress(pa.ArrowInvalid):
        return chunks[0] if len(chunks) == 1 else pa.concat_arrays(chunks)
    return pa.concat_arrays([widen(chunk, type_) for chunk in chunks])


def can_narrow(type_: pa.DataType) -> bool:
    return bool(pa.types.is_integer(type_) or pa.types.is_decimal64(type_) or pa.types.is_date32(type_))


def narrow(array: pa.Array) -> pa.Array:
    """Integers, dates and decimals' digits as the smallest integers that hold them. Only `widen` can read those."""
    if not can_narrow(array.type):
        return array
    numbers = unwrap(array, f"i{array.type.byte_width}")
    small = np.min_scalar_type(min(int(numbers.min()), -1 - max(0, int(numbers.max()))))
    if small.itemsize == numbers.itemsize:
        return array
    return wrap(numbers.astype(small), valid=is_valid(array) if array.null_count else None)


def widen(array: pa.Array, type_: pa.DataType) -> pa.Array:
    """A carried or narrowed array in the carried type."""
    if array.type != type_ and pa.types.is_integer(array.type):
        return array.cast(f"int{type_.bit_width}", safe=False).view(type_)
    return cast(array, type_)


def dictionary_savings(table: pa.Table) -> Counter[FieldPath]:
    """By string leaf: the bytes of text that it holds as a dictionary, or below zero those that it holds plainly.

    Summed over many tables, the sign says which form to join them in, so that little has to be converted.
    """
    savings: Counter[FieldPath] = Counter()
    pending: list[tuple[FieldPath, pa.Array]] = [
        ((name,), chunk) for name in table.column_names for chunk in table[name].chunks
    ]
    while pending:
        path, array = pending.pop()
        if array.type.num_fields:
            pending += zip((inner for inner, _ in fields_below(array.type, path)), _inner_arrays(array), strict=True)
        elif pa.types.is_dictionary(array.type):
            savings[path] += len(array) * (4 + array.dictionary.nbytes // max(1, len(array.dictionary)))
        elif array.type == pa.string():
            savings[path] -= array.nbytes
    return savings


def tighten(array: pa.Array) -> pa.Array:
    """The cheapest form to keep an array in. A dictionary comes out with no null and no value twice."""
    if not pa.types.is_dictionary(array.type):
        return array
    values = array.dictionary
    if len(values) > max(16, len(array) // 4):
        return array.dictionary_decode()
    if pc.count_distinct(values).as_py() != len(values):
        codes = values.dictionary_encode()
        array = pa.DictionaryArray.from_arrays(codes.indices.take(array.indices), codes.dictionary, safe=False)
    index = pa.int8() if len(values) < 1 << 7 else pa.int16() if len(values) < 1 << 15 else pa.int32()
    # The values may be a slice that keeps a whole block of input alive.
    own_values = pa.concat_arrays([array.dictionary])
    return pa.DictionaryArray.from_arrays(array.indices.cast(index, safe=False), own_values, safe=False)


def prune(array: pa.Array) -> pa.Array:
    """A dictionary array without the values that no row uses, which the Parquet writer would store all the same."""
    if array.type.num_fields and "dictionary<" in str(array.type):
        return _prune_inside(pa.concat_arrays([array]))
    if not pa.types.is_dictionary(array.type):
        return array
    codes: Index = unwrap(array, np.int32)
    valid = is_valid(array) if array.null_count else None
    live = codes if valid is None else codes[valid]
    used = np.zeros(len(array.dictionary), bool)
    for sample in (live[:1024], live):
        used[sample] = True
        if used.all():
            return array
    renumbered = (np.cumsum(used, dtype=np.int32) - 1).take(codes, mode="clip")
    values = array.dictionary.take(wrap(np.flatnonzero(used)))
    return pa.DictionaryArray.from_arrays(wrap(renumbered, valid=valid), values, safe=False)


def _prune_inside(array: pa.Array) -> pa.Array:
    type_ = array.type
    if not type_.num_fields:
        return prune(array)
    inner = map(_prune_inside, _inner_arrays(array) if pa.types.is_struct(type_) else [array.values])
    return pa.Array.from_buffers(type_, len(array), array.buffers()[: type_.num_buffers], children=list(inner))


def _inner_arrays(array: pa.Array) -> list[pa.Array]:
    """One for each of `children`."""
    if pa.types.is_struct(array.type):
        return [array.field(number) for number in range(array.type.num_fields)]
    return _inner_arrays(array.values) if pa.types.is_map(array.type) else [array.values]
