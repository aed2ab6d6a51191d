"""The order of rows by any columns: ascending, nulls last, NaN above every number, strings by their bytes, stable.

numpy sorts plain 64-bit integers several times faster than anything sorts rows. So each column becomes digits that
compare as its values do, as many bits of them as fit are packed above the row's number, and those integers are sorted.
Only rows that are still tied go on to the next bits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.vectors import Index, is_valid, take, unwrap, wrap
from lakewright.layout.buffers import Words, floats, halves, integers, is_text, is_wide

Rows = Index | slice
Digit = Callable[[Rows], Index]
"""Gives integers for the chosen rows."""

_WORDS_BEFORE_RANKING = 6
_SIGN = np.uint64(1 << 63)


def sort_order(columns: Sequence[pa.Array]) -> Index | None:
    """The row numbers in sorted order, or None if the rows are in order already."""
    if not columns or len(columns[0]) < 2:
        return None
    sorter = _Sorter(len(columns[0]))
    for column in columns:
        for digit in _digits(column):
            if not sorter.append(digit):
                return sorter.order
    sorter.sort()
    return sorter.order


class _Sorter:
    def __init__(self, count: int) -> None:
        self.count = count
        self.order: Index | None = None
        self.places: Rows = slice(None)
        """Where in `order` the rows are that are still tied with a neighbour."""
        self.rows: Rows = slice(None)
        """Those rows' numbers."""
        self.key: Index = np.zeros(count, np.uint64)
        self.key_bits = 0
        self.in_runs = False
        """Whether the key only numbers the runs of tied rows."""

    @property
    def place_bits(self) -> int:
        return (len(self.key) - 1).bit_length()

    @property
    def room(self) -> int:
        return 64 - self.place_bits - self.key_bits

    def append(self, digit: Digit) -> bool:
        """Add a digit below the key so far. False once no ties are left."""
        values = digit(self.rows)
        low = values.min()
        bits = (int(values.max()) - int(low)).bit_length()
        if not bits:
            return True
        values = np.subtract(values, low, dtype=np.uint64, casting="unsafe")
        unused = int(np.bitwise_or.reduce(values))
        spent = (unused & -unused).bit_length() - 1
        while bits > spent:
            if not self.room and not len(values := values.take(self.keep_ties())):
                return False
            if self.in_runs and self.split_few_runs(values):
                return int(self.key[-1]) < len(self.key)
            self.in_runs, width = False, min(self.room, bits - spent)
            bits -= width
            self.key <<= width
            self.key |= values >> bits if bits else values
            self.key_bits += width
            if bits > spent:
                values &= (1 << bits) - 1
        return True

    def split_few_runs(self, values: Index) -> bool:
        """Rows with one start mostly have one end. If so, sort only the runs in which these values differ."""
        starts = np.concatenate([[True], self.key[1:] != self.key[:-1]])
        mixed = np.zeros(int(self.key[-1]) + 1, bool)
        mixed[self.key[1:][(values[1:] != values[:-1]) & ~starts[1:]]] = True
        if 3 * len(few := np.flatnonzero(mixed.take(self.key.view(np.int64)))) > len(values):
            return False
        if len(few):
            assert not isinstance(self.rows, slice) and not isinstance(self.places, slice)
            if (moves := sort_order([wrap(self.key[few]), wrap((values[few] ^ _SIGN).view(np.int64))])) is not None:
                self.order = np.arange(self.count, dtype=np.int32) if self.order is None else self.order
                self.order[self.places[few]] = self.rows[few] = self.rows[few[moves]]
                values[few] = values[few[moves]]
            starts[1:] |= values[1:] != values[:-1]
            self.number_runs(starts)
        return True

    def number_runs(self, starts: Index) -> None:
        self.key = np.cumsum(starts, dtype=np.uint64)
        self.key_bits, self.in_runs = int(self.key[-1]).bit_length() if len(starts) else 0, True

    def sort(self) -> Index | None:
        """Sort the tied rows by the key so far, and say how they moved. Leaves each row's place below its key."""
        in_order = bool((self.key[:-1] <= self.key[1:]).all())
        self.key <<= self.place_bits
        if in_order:
            return None
        self.key |= np.arange(len(self.key), dtype=np.uint32)
        self.key.sort()
        moves: Index = self.key.astype(np.uint32).view(np.int32)
        moves &= (1 << self.place_bits) - 1
        if isinstance(self.rows, slice):
            self.order = self.rows = moves
        else:
            self.order = np.arange(self.count, dtype=np.int32) if self.order is None else self.order
            self.order[self.places] = self.rows = self.rows.take(moves)
        return moves

    def keep_ties(self) -> Index:
        """Sort, and start a new key from the runs of equal keys. Gives the former places of the rows in them."""
        moves = self.sort()
        self.key >>= self.place_bits
        same = np.concatenate([[False], self.key[:-1] == self.key[1:], [False]])
        tied = np.flatnonzero(same[:-1] | same[1:])
        self.places = tied if isinstance(self.places, slice) else self.places.take(tied)
        self.rows = tied.astype(np.int32) if isinstance(self.rows, slice) else self.rows.take(tied)
        self.number_runs(~same.take(tied))
        return tied if moves is None else moves.take(tied)


def _digits(column: pa.Array) -> Iterator[Digit]:
    if not column.null_count:
        yield from _value_digits(column)
    elif column.null_count < len(column):
        valid = is_valid(column)
        yield _digit((~valid).view(np.int8))
        # Nulls borrow one value, so that they tie with each other and widen no range.
        yield from _value_digits(take(column, np.where(valid, np.arange(len(column)), valid.argmax())))


def _value_digits(column: pa.Array) -> Iterator[Digit]:
    if pa.types.is_dictionary(column.type):
        yield _digit(_ranks(column.dictionary)[integers(column)])
    elif is_text(column.type):
        yield from _text_digits(column)
    elif pa.types.is_floating(column.type):
        # Adding zero turns -0.0 into 0.0, which every reader takes as equal to it.
        bits = (floats(column) + 0.0).view(f"i{column.type.byte_width}")
        yield _digit(np.where(bits < 0, bits ^ np.iinfo(bits.dtype).max, bits))
    elif is_wide(column.type):
        yield _digit(halves(column)[:, 1])
        yield _digit(halves(column)[:, 0].view(np.uint64))
    else:
        yield _digit(integers(column))


def _text_digits(column: pa.Array) -> Iterator[Digit]:
    words = Words(column)
    longest = int(words.lengths.max())
    for skip in range(0, min(longest, 8 * _WORDS_BEFORE_RANKING), 8):

        def word(rows: Rows, skip: int = skip) -> Index:
            if isinstance(rows, slice) or 4 * len(rows) > len(column):
                # Reading every row in its place misses the cache less than jumping to many of them.
                return _digit(words.read(words.starts + skip, words.lengths - skip))(rows)
            return words.read(words.starts.take(rows) + skip, words.lengths.take(rows) - skip)

        yield word
    if longest > 8 * _WORDS_BEFORE_RANKING:
        yield lambda rows: _ranks(column if isinstance(rows, slice) else take(column, rows))
    else:
        # Words are padded with zeros, so only length tells "a" from "a\0".
        yield _digit(words.lengths)


def _digit(values: Index) -> Digit:
    return lambda rows: values if isinstance(rows, slice) else values.take(rows)


def _ranks(values: pa.Array) -> Index:
    return unwrap(pc.rank(values, tiebreaker="dense"), np.uint64)
