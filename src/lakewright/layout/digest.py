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
from lakewright.landing.vectors import Index, is_valid, offsets_of, text_bytes
from lakewright.layout.buffers import floats, halves, integers, is_text, is_wide, items
from lakewright.layout.model import Digest
from lakewright.layout.partition import group_rows

_ROWS_IN_CACHE = 32_768
_STEP = 0x9E3779B97F4A7C15
_BLOCK = 64
_LONG_TEXT = 512
"""From here on, a call for each value is cheaper than a pass for each block."""
_MASK_BY_LENGTH = (np.tri(_BLOCK + 1, _BLOCK, -1, np.uint8) * np.uint8(0xFF)).view(np.uint64)
_WORD_WEIGHTS = np.array([xxhash.xxh3_64_intdigest(bytes([word])) | 1 for word in range(_BLOCK // 8)], np.uint64)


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
        # One to one, and different for each seed. What holds the value mixes it further.
        hashes = np.add(_numbers(array), np.uint64(seed), dtype=np.uint64, casting="unsafe")
        hashes *= seed | 1
        hashes ^= hashes >> 32
    return hashes * is_valid(array) if array.null_count else hashes


def _numbers(array: pa.Array) -> Index:
    """One integer for each value."""
    type_ = array.type
    if pa.types.is_struct(type_):
        return _of_fields((field.name for field in type_), array.flatten(), len(array))
    if type_.num_fields:
        counts, inner = items(array)
        if pa.types.is_map(type_):
            return _of_sequences(_of_fields(("key", "value"), inner.flatten(), len(inner)), counts)
        return _of_sequences(_hashes(inner, _STEP), counts)
    if is_text(type_):
        return _of_text(array)
    if pa.types.is_floating(type_):
        return floats(array).astype(np.float64, copy=False).view(np.int64)
    if is_wide(type_):
        low, high = halves(array).T
        # An upper half that only repeats the sign adds nothing, so a widened decimal keeps its digest.
        return low + _mix((high - (low >> 63)).view(np.uint64)).view(np.int64)  # type: ignore[no-any-return]
    return integers(array)


def _of_sequences(values: Index, counts: Index) -> Index:
    bounds = offsets_of(counts)
    places = np.arange(1, len(values) + 1) - np.repeat(bounds[:-1], counts)
    values += places.view(np.uint64) * np.uint64(_STEP)
    sums = np.zeros(len(values) + 1, np.uint64)
    np.cumsum(_mix(values), out=sums[1:])
    return np.diff(sums.take(bounds))


def _of_text(array: pa.Array) -> Index:
    data, bounds = text_bytes(array)
    padded = np.concatenate([data, np.zeros(_BLOCK, np.uint8)])
    starts, lengths = bounds[:-1], np.diff(bounds)
    hashes = _of_blocks(padded, starts, lengths)
    hashes += lengths.astype(np.uint64) * np.uint64(_STEP)
    longer = np.flatnonzero(lengths > _BLOCK)
    rows, done = longer[lengths[longer] <= _LONG_TEXT], _BLOCK
    while len(rows := rows[lengths[rows] > done]):
        hashes[rows] = _mix(hashes[rows]) + _of_blocks(padded, starts[rows] + done, lengths[rows] - done)
        done += _BLOCK
    for row in longer[lengths[longer] > _LONG_TEXT]:
        hashes[row] = xxhash.xxh3_64_intdigest(data[bounds[row] : bounds[row + 1]].data)
    return hashes


def _of_blocks(padded: Index, starts: Index, lengths: Index) -> Index:
    """Of up to one block of bytes at each start. Words past a value's end are zero, and add nothing."""
    width = min(_BLOCK, int(lengths.max()) // 8 * 8 + 8)
    at_each_byte = np.ndarray(len(padded) - _BLOCK + 1, f"V{width}", padded.data, strides=(1,))
    words = at_each_byte[starts].view(np.uint64).reshape(len(starts), -1)
    words &= _MASK_BY_LENGTH[:, : width // 8].take(lengths, axis=0, mode="clip")
    words ^= words >> 32
    sums: Index = words @ _WORD_WEIGHTS[: width // 8]
    return sums


def _mix(values: Index) -> Index:
    """In place, and one to one: each bit comes to depend on all the others."""
    for multiplier in (0xFF51AFD7ED558CCD, 0xC4CEB9FE1A85EC53):
        values ^= values >> 32
        values *= multiplier
    values ^= values >> 32
    return values
