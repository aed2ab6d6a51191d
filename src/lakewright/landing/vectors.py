"""Moving between numpy and Arrow without a copy, and cutting many strings out of one buffer at once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Index = NDArray[Any]
Mask = NDArray[np.bool_]
Octets = NDArray[np.uint8]

NO_ROWS: Index = np.empty(0, np.int64)
LF, CR = 10, 13
_CACHED = 1 << 19


def byte_set(members: bytes) -> Mask:
    """A table that says for each byte whether it is a member."""
    table = np.zeros(256, bool)
    table[list(members)] = True
    return table


def rare_positions(mask: Mask) -> Index:
    """`flatnonzero`, which stumbles at each hit unless a tenth of the mask is set. Here both of its masks are dense."""
    octets = np.packbits(mask)
    filled = np.flatnonzero(octets != 0)
    bits = np.flatnonzero(np.unpackbits(octets.take(filled)).view(bool))
    positions: Index = (filled << 3).take(bits >> 3)
    positions |= bits & 7
    return positions


def bitmap(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None or mask.all() else pa.py_buffer(np.packbits(mask, bitorder="little"))


def wrap(numbers: Index, type_: pa.DataType | None = None, valid: Mask | None = None) -> pa.Array:
    """A numpy array as an Arrow array of the same width."""
    data = pa.py_buffer(np.ascontiguousarray(numbers))
    return pa.Array.from_buffers(type_ or pa.from_numpy_dtype(numbers.dtype), len(numbers), [bitmap(valid), data])


def unwrap(array: pa.Array, dtype: Any) -> Index:
    """The numbers of a fixed-width array, whatever stands under its nulls."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def _bits(buffer: pa.Buffer, array: pa.Array) -> Mask:
    bits = np.unpackbits(np.frombuffer(buffer, np.uint8), count=array.offset + len(array), bitorder="little")
    return bits[array.offset :].view(bool)


def is_valid(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return _bits(array.buffers()[0], array)


def is_true(array: pa.Array) -> Mask:
    """A boolean array as a mask; null is false."""
    return _bits(array.buffers()[1], array) & is_valid(array) if len(array) else np.zeros(0, bool)


def matches(text: pa.Array, pattern: str) -> Mask:
    return is_true(pc.match_substring_regex(text, pattern))


def only(array: pa.Array, keep: Mask) -> pa.Array:
    """A flat array with null wherever `keep` is false."""
    if keep.all():
        return array
    valid = np.concatenate([np.zeros(array.offset, bool), keep & is_valid(array)])
    return pa.Array.from_buffers(array.type, len(array), [bitmap(valid), *array.buffers()[1:]], offset=array.offset)


def take(array: pa.Array, rows: Index) -> pa.Array:
    return array.take(wrap(rows))


def scatter(length: int, parts: Sequence[tuple[Index | None, pa.Array]]) -> pa.Array:
    """Each part's values at its rows, which ascend (None is every row). Later parts win; other rows are null."""
    if len(parts) == 1 and len(parts[0][1]) == length:
        return parts[0][1]
    picks, start = np.full(length, -1, np.int64), 0
    for rows, values in parts:
        picks[slice(None) if rows is None else rows] = np.arange(start, start + len(values))
        start += len(values)
    return pa.concat_arrays([values for _, values in parts]).take(wrap(picks, valid=picks >= 0))


def text_bytes(text: pa.Array) -> tuple[Octets, Index]:
    """The bytes of a string array, and where in them each value starts and the last one ends."""
    offsets = np.frombuffer(text.buffers()[1], np.int32, text.offset + len(text) + 1)[text.offset :]
    data = np.frombuffer(text.buffers()[2] or b"", np.uint8)[offsets[0] : offsets[-1]]
    return data, offsets - offsets[0] if offsets[0] else offsets


def cut(data: Octets, starts: Index, ends: Index, valid: Mask | None = None) -> pa.Array:
    """The strings `data[start:end]`, which must lie in order and not overlap."""
    if not len(starts):
        return pa.nulls(0, pa.string())
    offsets = np.empty(2 * len(starts), np.int32)
    offsets[0::2], offsets[1::2] = starts, ends
    with_gaps = pa.Array.from_buffers(pa.string(), len(offsets) - 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])
    return pc.take(with_gaps, wrap(np.arange(0, len(offsets), 2, dtype=np.int32), valid=valid), boundscheck=False)


def offsets_of(counts: Index) -> Index:
    offsets = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=offsets[1:])
    return offsets


def ranges(starts: Index, counts: Index) -> Index:
    """`arange(start, start + count)` for each pair, end to end."""
    offsets = offsets_of(counts)
    spread: Index = np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])
    return spread


def owners(offsets: Index, positions: Index) -> Index:
    """For each position, the number of the range that holds it."""
    return np.searchsorted(offsets, positions, side="right") - 1


def concat_text(*parts: pa.Array | str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, "")


def join_text(items: pa.Array, offsets: Index, brackets: str) -> pa.Array:
    """Each range of items, with commas between them and the brackets around."""
    lists = pa.ListArray.from_arrays(wrap(offsets.astype(np.int32, copy=False)), items)
    return concat_text(brackets[0], pc.binary_join(lists, ","), brackets[1])


def escapers(marks: Index) -> Index:
    """Of the positions of an escape character, those that escape the next byte: every other one in a run."""
    order = np.arange(len(marks))
    first_of_run = np.maximum.accumulate(np.where(np.diff(marks, prepend=-2) != 1, order, 0))
    live: Index = marks[(order - first_of_run) % 2 == 0]
    return live


def line_ends(block: bytes) -> Mask:
    """The last byte of each line end: LF, CRLF or CR."""
    data = np.frombuffer(block, np.uint8)
    ends: Mask = data == LF
    if b"\r" in block:
        alone = data == CR
        alone[:-1] &= ~ends[1:]
        ends |= alone
    return ends


def count_lines(block: bytes) -> int:
    if b"\r" in block:
        return int(np.count_nonzero(line_ends(block)))
    data = np.frombuffer(block, np.uint8)
    return sum(int(np.count_nonzero(data[at : at + _CACHED] == LF)) for at in range(0, len(data), _CACHED))


def lines_at(block: bytes, positions: Index, first_line: int) -> Index:
    return first_line + np.searchsorted(np.flatnonzero(line_ends(block)), positions)
