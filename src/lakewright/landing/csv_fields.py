"""Split CSV text into records and fields.

Arrow's parser splits a block in which every record is well formed. It cannot say where a bad record is, and it
accepts broken quotes, so the quotes are always checked here, and an irregular block is split here too.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as pacsv

from lakewright.landing.values import Broken
from lakewright.landing.vectors import (
    CR,
    LF,
    NO_ROWS,
    Index,
    Mask,
    byte_set,
    cut,
    escapers,
    is_valid,
    line_ends,
    lines_at,
    matches,
    owners,
    rare_positions,
    take,
    text_bytes,
)


@dataclass(frozen=True)
class Dialect:
    delimiter: str = ","
    quote: str = '"'
    escape: str = ""
    """Empty where a quote inside quotes is doubled."""
    keeps_spaces: bool = False
    """Whether spaces beside delimiters are values, even in a row that has no others."""


class Spans(NamedTuple):
    starts: Index
    ends: Index


class Fields(NamedTuple):
    columns: list[pa.Array]
    spans: Callable[[], Spans]
    """Of the records in `columns`."""
    broken: list[Broken]


class CsvText:
    """Text that starts at the start of a record."""

    def __init__(self, text: bytes, dialect: Dialect, first_line: int) -> None:
        self.text, self.dialect, self.first_line = text, dialect, first_line
        self.data = np.frombuffer(text, np.uint8)
        self._records: Spans | None = None
        self.escapes = self._find_escapes()
        self.toggles, self.strays = self._find_quotes()
        """Where quoting starts and stops, and the closing quotes that more text follows."""

    def truncate(self, size: int) -> None:
        """Keep the text up to the start of a record. Call it before anything else is asked."""
        self.text, self.data = self.text[:size], self.data[:size]
        self.escapes, self.toggles, self.strays = (
            positions[: np.searchsorted(positions, size)] for positions in (self.escapes, self.toggles, self.strays)
        )
        self._records = None

    def line_of(self, position: int) -> int:
        return int(lines_at(self.text, np.array([position]), self.first_line)[0])

    def _find_escapes(self) -> Index:
        """An escape before any other character is itself text, as in a Windows path."""
        if not self.dialect.escape:
            return NO_ROWS
        found = escapers(np.flatnonzero(self.data[:-1] == ord(self.dialect.escape)))
        special = byte_set(f"{self.dialect.escape}{self.dialect.quote}\r\n".encode() + self._delimiter[:1])
        escapes: Index = found[special[self.data[found + 1]]]
        return escapes

    @property
    def _delimiter(self) -> bytes:
        return self.dialect.delimiter.encode()

    def _find_quotes(self) -> tuple[Index, Index]:
        quote = self.dialect.quote.encode()
        if not quote or quote not in self.text:
            return NO_ROWS, NO_ROWS
        marks = self.data == quote[0]
        marks[self.escapes + 1] = False
        quotes = rare_positions(marks)
        if len(self._delimiter) == 1 and not len(self.escapes):
            edge = byte_set(self._delimiter + quote + b"\r\n")
            before, after = self.data.take(quotes[::2] - 1, mode="clip"), self.data.take(quotes[1::2] + 1, mode="clip")
            if edge.take(before).all() and edge.take(after).all():
                return quotes, NO_ROWS
        return self._resolve_quotes(quotes)

    def _resolve_quotes(self, quotes: Index) -> tuple[Index, Index]:
        """A quote inside an unquoted field, as in `5" disk`, is text. So take the quotes in runs.

        An even run changes nothing. An odd run at the start of a field opens quoting or ends it; any other odd run
        leaves us outside, whether it closes a field or is text.
        """
        firsts = np.flatnonzero(np.diff(quotes, prepend=-2) != 1)
        lengths = np.diff(firsts, append=len(quotes))
        starts, odd = quotes[firsts], lengths % 2 == 1
        ends = starts + lengths
        boundaries = self._unescaped((self.data == LF) | (self.data == CR))
        delimiters = self._delimiter_positions()
        may_follow, may_precede = np.append(boundaries, True), np.insert(boundaries, 0, True)
        may_follow[delimiters] = may_precede[delimiters + len(self._delimiter)] = True
        opens_field = may_precede[starts]
        flips = np.cumsum(odd & opens_field)
        inside_after = (flips - np.maximum.accumulate(np.where(odd & ~opens_field, flips, 0))) % 2 == 1
        inside_before = np.append(False, inside_after)[:-1]
        opening = ~inside_before & opens_field
        closing = (inside_before | opening) & ~inside_after
        toggles = np.sort(np.concatenate([starts[opening], ends[closing] - 1]))
        return toggles, ends[closing & ~may_follow[ends]] - 1

    def _unescaped(self, marks: Mask) -> Mask:
        marks[self.escapes + 1] = False
        return marks

    def _delimiter_positions(self) -> Index:
        delimiter = self._delimiter
        found = np.flatnonzero(self._unescaped(self.data == delimiter[0])[: len(self.data) - len(delimiter) + 1])
        for shift, byte in enumerate(delimiter[1:], 1):
            found = found[self.data[found + shift] == byte]
        if len(delimiter) > 1 and (overlaps := np.diff(found, prepend=-len(delimiter)) < len(delimiter)).any():
            # In `a||||b` the delimiter `||` is found three times, and stands twice.
            run_starts = np.maximum.accumulate(np.where(overlaps, 0, found))
            found = found[(found - run_starts) % len(delimiter) == 0]
        return found

    def _outside(self, positions: Index) -> Index:
        """Those of the positions, which are in order, that are not inside quotes."""
        if not len(self.toggles):
            return positions
        flips = np.bincount(np.searchsorted(positions, self.toggles), minlength=len(positions) + 1)
        outside: Index = positions[np.bitwise_xor.accumulate(flips[:-1].astype(np.uint8)) & 1 == 0]
        return outside

    def last_record_end(self) -> int:
        """Where the last whole record ends, with its line end; 0 if there is none."""
        end = len(self.text)
        while (end := max(line := self.text.rfind(b"\n", 0, end), self.text.rfind(b"\r", line + 1, end))) >= 0:
            if (passed := int(np.searchsorted(self.toggles, end))) % 2:
                end = int(self.toggles[passed - 1])
            elif end - 1 not in self.escapes:
                break
        return end + 1

    @property
    def records(self) -> Spans:
        """Every record, without its line end. Blank lines and rows of bare delimiters are none."""
        # Not `cached_property`, whose one lock in Python 3.11 would make all threads take turns.
        self._records = self._records or self._find_records()
        return self._records

    def _find_records(self) -> Spans:
        breaks = self._outside(np.flatnonzero(self._unescaped(line_ends(self.text))))
        starts, ends = np.append(0, breaks + 1), np.append(breaks, len(self.data))
        ends[:-1] -= (self.data[breaks] == LF) & (self.data[breaks - 1] == CR) & (breaks > starts[:-1])
        starts, ends = starts[starts < ends], ends[starts < ends]
        filler = byte_set(self._delimiter + b" \t")
        suspects = np.flatnonzero(filler[self.data[starts]] & filler[self.data[ends - 1]])
        mark, space = _literal(self.dialect.delimiter), " " if self.dialect.delimiter == "\t" else r"[ \t]"
        pattern = f"^(?:(?:{mark})*|{space}*)$" if self.dialect.keeps_spaces else f"^(?:{mark}|{space})*$"
        blank = suspects[matches(cut(self.data, starts[suspects], ends[suspects]), pattern)]
        return Spans(np.delete(starts, blank), np.delete(ends, blank))

    def split(self, width: int) -> Fields:
        """The records that have `width` fields, as columns of text. An unquoted empty cell is null."""
        columns = self.split_regular(width)
        return self.split_irregular(width) if columns is None else Fields(columns, lambda: self.records, [])

    def split_regular(self, width: int) -> list[pa.Array] | None:
        simple = len(self._delimiter) == 1 and not len(self.strays) and not len(self.escapes)
        if not simple or width == 1 or self.text.startswith("\ufeff".encode()):
            return None
        # At the very end of its input, Arrow takes an empty cell after a quoted one for quoted too.
        text = self.text + b"\n" if self.text.endswith(self._delimiter) else self.text
        names = [str(number) for number in range(width)]
        try:
            table = pacsv.read_csv(
                pa.BufferReader(text),
                pacsv.ReadOptions(column_names=names, use_threads=False, block_size=len(text) + 1),
                pacsv.ParseOptions(
                    delimiter=self.dialect.delimiter, quote_char=self.dialect.quote or False, newlines_in_values=True
                ),
                pacsv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                    quoted_strings_can_be_null=False,
                    check_utf8=False,
                ),
            )
        except pa.ArrowInvalid:
            return None
        columns = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]
        return None if _has_blank_row(columns) else columns

    def split_irregular(self, width: int) -> Fields:
        starts, ends = self.records
        delimiters = self._outside(self._delimiter_positions())
        firsts = np.searchsorted(delimiters, starts)
        counts = np.searchsorted(delimiters, ends) - firsts + 1
        stray = np.zeros(len(starts), bool)
        stray[owners(starts, self.strays)] = True
        faults = {
            "has text after a closing quote; a quote inside quotes must be doubled, or `source.escape` set": stray
        }
        unended = (ends == len(self.data)) & (counts < width)
        for count in np.unique(counts[~stray & (counts != width)]).tolist():
            cause, bad = f"has {count} field{'s' * (count != 1)} where {width} belong", ~stray & (counts == count)
            faults[cause] = bad & ~unended
            faults[f"{cause}, and the file ends in it. If it was cut short, have it sent again"] = bad & unended
        broken = [
            Broken(lines_at(self.text, starts[bad], self.first_line), cut(self.data, starts[bad], ends[bad]), cause)
            for cause, bad in faults.items()
            if bad.any()
        ]
        good = ~stray & (counts == width)
        spans, firsts = Spans(starts[good], ends[good]), firsts[good]
        columns, left = [], spans.starts
        for number in range(width):
            right = spans.ends if number == width - 1 else delimiters.take(firsts + number)
            columns.append(self._cells(left, right))
            left = right + len(self._delimiter)
        return Fields(columns, lambda: spans, broken)

    def _cells(self, starts: Index, ends: Index) -> pa.Array:
        quote, filled = self.dialect.quote, starts < ends
        if not len(self.toggles) and not len(self.escapes):
            return cut(self.data, starts, ends, filled)
        quoted = filled & (self.data.take(starts, mode="clip") == (ord(quote) if quote else -1))
        cells = cut(self.data, starts + quoted, ends - quoted, filled)
        if len(self.escapes):
            escape = self.dialect.escape
            escaped = f"{_literal(escape)}([{_literal(escape + quote + self.dialect.delimiter[0])}\\r\\n])"
            plain = pc.replace_substring_regex(cells, escaped, r"\1")
            if not quoted.any():
                return plain
            inner = pc.replace_substring_regex(cells, f"{escaped}|{_literal(quote)}({_literal(quote)})", r"\1\2")
            return pc.if_else(pa.array(quoted), inner, plain)
        if quoted.any() and ord(quote) in text_bytes(cells)[0]:
            return pc.if_else(pa.array(quoted), pc.replace_substring(cells, quote * 2, quote), cells)
        return cells


def _literal(text: str) -> str:
    """The text as a regular expression."""
    return "".join(f"\\x{{{ord(character):x}}}" for character in text)


def _has_blank_row(columns: list[pa.Array]) -> bool:
    """Whether some row may be only delimiters and spaces."""
    rows = None
    for column in columns:
        cells = column if rows is None else take(column, rows)
        data, offsets = text_bytes(cells)
        blank = ~is_valid(cells) | (data.take(offsets[:-1], mode="clip") <= 32 if len(data) else False)
        rows = np.flatnonzero(blank) if rows is None else rows[blank]
        if not len(rows):
            return False
    return True
