"""Digests of rows: equal for equal values in any row order, in plain types and carried ones.

They catch accidents, and are no defence against someone who chooses the values. Columns and struct fields count by
name, and a null one counts as a missing one, so adding a column changes no digest.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import xxhash

from lakewright.contract import SOURCE_FILE, PartitionField
from lakewright.landing.vectors import Index, is_valid, offsets_of
from lakewright.layout.buffers import Words, floats, halves, integers, is_text, is_wide, items
from lakewright.layout.model import Digest
from lakewright.layout.partition import group_rows

_ROWS_IN_CACHE = 32_768
_STEP = 0x9E3779B97F4A7C15


def digest(table: pa.Table) -> Digest:
    return Digest(table.num_rows, int(row_hashes(table).sum()))


def digest_by_source(table: pa.Table) -> dict[str | None, Digest]:
    """The digest of each delivery's rows; other writers' rows are under None."""
    if not table.num_rows:
        return {}
    names, codes = group_rows([PartitionField(SOURCE_FILE)], table)
    sums = np.zeros(len(names), np.uint64)
    np.add.at(sums, codes, row_hashes(table))
    digests: dict[str | None, Digest] = {}
    for (name,), rows, value in zip(names, np.bincount(codes).tolist(), sums.tolist(), strict=True):
        digests[name] = digests.get(name, Digest()) + Digest(rows, value)
    return digests


def row_hashes(table: pa.Table) -> Index:
    names = table.column_names
    batches = table.to_batches(_ROWS_IN_CACHE)
    return np.concatenate([np.zeros(0, np.uint64), *(_of_fields(names, b.columns, b.num_rows) for b in batches)])


def _of_fields(names: Iterable[str], arrays: Iterable[pa.Array], count: int) -> Index:
    total = np.full(count, _STEP, np.uint64)
    for name, array in zip(names, arrays, strict=True):
        total += _hashes(array, xxhash.xxh3_64_intdigest(name.encode()))
    return _mix(total)


def _hashes(array: pa.Array, seed: int) -> Index:
    """Zero for a null."""
    if array.null_count == len(array):
        return np.zeros(len(array), np.uint64)
    if pa.types.is_dictionary(array.type):
        hashes = _hashes(array.dictionary, seed).take(integers(array), mode="clip")
    else:
        hashes = _mix(np.add(_numbers(array), np.uint64(seed), dtype=np.uint64, casting="unsafe"))
    return hashes * is_valid(array) if array.null_count else hashes


def _numbers(array: pa.Array) -> Index:
    """One integer for each value."""
    type_ = array.type
    if pa.types.is_struct(type_):
        return _of_fields((field.name for field in type_), array.flatten(), len(array))
    if type_.num_fields:
        counts, inner = items(array)
        if pa.types.is_map(type_):
            return _of_sequences(_of_fields(("key", "value"), inner.flatten(), len(inner)), _places(counts), counts)
        return _of_sequences(_hashes(inner, _STEP), _places(counts), counts)
    if is_text(type_):
        words = Words(array)
        counts = (words.lengths + 7) >> 3
        skips = _places(counts) << 3
        values = words.read(np.repeat(words.starts, counts) + skips, np.repeat(words.lengths, counts) - skips)
        hashes = _of_sequences(values, skips, counts)
        hashes += words.lengths.astype(np.uint64)
        return hashes
    if pa.types.is_floating(type_):
        return floats(array).astype(np.float64, copy=False).view(np.int64)
    if is_wide(type_):
        low, high = halves(array).T
        # An upper half that only repeats the sign adds nothing, so a widened decimal keeps its digest.
        return low + _mix((high - (low >> 63)).view(np.uint64)).view(np.int64)  # type: ignore[no-any-return]
    return integers(array)


def _places(counts: Index) -> Index:
    """Each item's place in its own sequence."""
    bounds = offsets_of(counts)
    places = np.arange(int(bounds[-1]), dtype=np.int32)
    places -= np.repeat(bounds[:-1], counts)
    return places


def _of_sequences(values: Index, places: Index, counts: Index) -> Index:
    values += (places + 1).astype(np.uint64) * np.uint64(_STEP)
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(_mix(values), out=sums[1:])
    return np.diff(sums.take(offsets_of(counts)))


def _mix(values: Index) -> Index:
    """In place, and one to one: each bit comes to depend on all the others."""
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        values ^= values >> 32
        values *= multiplier
    values ^= values >> 32
    return values
