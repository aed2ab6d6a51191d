"""Columns of JSON values, cut out of a tape."""

from __future__ import annotations

from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.json_tape import (
    ARRAY,
    CASE_BIT,
    LONGEST_PREFIX,
    OBJECT,
    QUOTE,
    SPACE,
    Tape,
    skip_spaces,
    split_values,
)
from lakewright.landing.limits import check_field_count
from lakewright.landing.values import Collection, Member, Scalars, Shape
from lakewright.landing.vectors import (
    NO_ROWS,
    Index,
    Mask,
    concat_text,
    cut,
    matches,
    offsets_of,
    scatter,
    take,
    text_bytes,
    unwrap,
)

_NULL = ord("n")
_STRINGS = msgspec.json.Decoder(list[str])
_LOW_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_GROUP = 64


@dataclass(frozen=True)
class JsonValues:
    """Values at one depth of a tape, in the order in which they stand."""

    tape: Tape
    tokens: Index
    starts: Index
    first_bytes: Index
    stops: Index | None = None
    """Where the next token stands, if that is known already."""

    @classmethod
    def after(cls, tape: Tape, tokens: Index) -> JsonValues:
        starts = tape.positions.take(tokens)
        starts += 1
        first_bytes = tape.data.take(starts)
        if first_bytes.min(initial=255) <= SPACE:
            starts += first_bytes <= SPACE
            first_bytes = tape.data.take(starts)
        if first_bytes.min(initial=255) <= SPACE:
            first_bytes = tape.data.take(starts := skip_spaces(tape.data, starts, 1))
        return cls(tape, tokens, starts, first_bytes)

    def __len__(self) -> int:
        return len(self.tokens)

    def _ends(self) -> Index:
        ends = self.tape.positions[1:].take(self.tokens) if self.stops is None else self.stops.copy()
        if self.tape.has_trailing_spaces or (len(ends) and ends[-1] == self.tape.positions[-1]):
            ends = skip_spaces(self.tape.data, ends - 1, -1) + 1
        if (nested := (self.first_bytes | CASE_BIT) == OBJECT).any():
            ends[nested] = self.tape.closings(self.tokens[nested] + 1)
        return ends

    def take(self, rows: Index) -> JsonValues:
        return JsonValues(self.tape, self.tokens[rows], self.starts[rows], self.first_bytes[rows])

    def json(self) -> pa.Array:
        return cut(self.tape.data, self.starts, self._ends())

    def scalars(self) -> Scalars:
        quoted = self.first_bytes == QUOTE
        inset = 1 if quoted.all() else quoted if quoted.any() else 0
        text = cut(self.tape.data, self.starts + inset, self._ends() - inset, self.first_bytes != _NULL)
        if len(self.tape.backslashes) and len(text):
            data, offsets = text_bytes(text)
            escaped = np.zeros(len(text), bool)
            escaped[np.searchsorted(offsets, np.flatnonzero(data == ord("\\")), side="right") - 1] = True
            if len(rows := np.flatnonzero(escaped & quoted)):
                listed = text_bytes(concat_text('"', take(text, rows), '",'))[0]
                decoded = _STRINGS.decode(b"".join((b"[", listed[:-1].data, b"]")))
                text = scatter(len(text), [(None, text), (rows, pa.array(decoded, pa.string()))])
        return Scalars(text, None if quoted.all() else ~quoted)

    def _open(self, bracket: int) -> tuple[Shape, Index, Index]:
        """The values that start with the bracket, how many elements each value has, and the elements."""
        present = self.first_bytes == bracket
        if present.all():
            return Shape(present, NO_ROWS), *self.tape.children(self.tokens + 1)
        counts = np.zeros(len(self), np.int64)
        counts[present], leads = self.tape.children(self.tokens[present] + 1)
        return Shape(present, np.flatnonzero(~present & (self.first_bytes != _NULL))), counts, leads

    def items(self) -> Collection:
        shape, counts, leads = self._open(ARRAY)
        return Collection(shape, offsets_of(counts), JsonValues.after(self.tape, leads))

    def entries(self) -> Collection:
        shape, counts, leads = self._open(OBJECT)
        return Collection(
            shape, offsets_of(counts), JsonValues.after(self.tape, leads + 1), JsonValues.after(self.tape, leads)
        )

    def members(self) -> tuple[Shape, list[Member]]:
        shape, counts, leads = self._open(OBJECT)
        if not len(leads):
            return shape, []
        return shape, self._members_by_position(counts, leads) or self._members_by_key(counts, leads)

    def _members_by_position(self, counts: Index, leads: Index) -> list[Member]:
        """Programs mostly write the same keys in the same order, and then no key has to be looked up."""
        width = int(counts.max())
        filled = np.flatnonzero(counts)
        if len(filled) * width != len(leads):
            return []
        check_field_count(width)
        names = JsonValues.after(self.tape, leads[:width]).scalars().array.to_pylist()
        before = self.tape.positions.take(leads).reshape(-1, width)
        lengths = self.tape.starts(leads[:width] + 1) - before[0] - 1
        if len(set(names)) < width or (first_bytes := self._after_prefixes(before, lengths)) is None:
            return []
        # A value that another follows ends at that one's comma.
        stops = [*before.T[1:], None]
        return [
            Member(name, filled, JsonValues(self.tape, leads[at::width] + 1, starts + 1 + length, first, stop))
            for at, (name, starts, length, first, stop) in enumerate(
                zip(names, before.T, lengths, first_bytes, stops, strict=True)
            )
        ]

    def _after_prefixes(self, before: Index, lengths: Index) -> Index | None:
        """For each key the first bytes of its values, if each object has the first one's very bytes up to them."""
        if lengths.max() >= LONGEST_PREFIX:
            return None
        count = int(lengths.max()) // 8 + 1
        words = self.tape.words_after(before.ravel(), count)
        first_bytes = words.view(np.uint8).reshape(len(before), -1).T[8 * count * np.arange(len(lengths)) + lengths]
        masks = _LOW_BYTES[np.clip(lengths[:, None] - 8 * np.arange(count), 0, 8)].ravel()
        words &= np.tile(masks, len(before))
        alike = (words[len(masks) :] == words[: -len(masks)]).all() and first_bytes.min() > SPACE
        return first_bytes if alike else None

    def _members_by_key(self, counts: Index, leads: Index) -> list[Member]:
        keys = JsonValues.after(self.tape, leads).scalars().array.dictionary_encode()
        check_field_count(len(keys.dictionary))
        codes = unwrap(keys.indices, np.int32).astype(np.uint16)
        order = np.argsort(codes, kind="stable")
        rows, tokens = np.repeat(np.arange(len(self)), counts).take(order), leads.take(order) + 1
        bounds = offsets_of(np.bincount(codes))
        return [
            Member(name, rows[start:end], JsonValues.after(self.tape, tokens[start:end]))
            for name, start, end in zip(keys.dictionary.to_pylist(), bounds, bounds[1:], strict=False)
        ]


def find_invalid(text: bytes, starts: Index, ends: Index, *, one_each: bool) -> Mask:
    """Which spans are not JSON. Each starts and ends with a bracket, and only white space lies between them.

    So no value can run on from one span into the next, and many spans can be checked in one call.
    """
    view = memoryview(text)

    def valid(first: int, stop: int) -> bool:
        try:
            values = split_values(view[starts[first] : ends[stop - 1]])
        except msgspec.DecodeError:
            return False
        return len(values) == stop - first or (not one_each and all(memoryview(each)[0] == OBJECT for each in values))

    invalid = np.zeros(len(starts), bool)
    if len(starts) and not valid(0, len(starts)):
        for first in range(0, len(starts), _GROUP):
            if not valid(first, stop := min(first + _GROUP, len(starts))):
                invalid[first:stop] = [not valid(each, each + 1) for each in range(first, stop)]
    return invalid


def parse_cells(cells: pa.Array) -> tuple[Index, JsonValues]:
    """The cells that hold one JSON object or array, and those values."""
    cells = pc.ascii_trim_whitespace(cells)
    rows = np.flatnonzero(matches(cells, r"(?s)^(\{.*\}|\[.*\])$"))
    data, offsets = text_bytes(take(cells, rows))
    if (invalid := find_invalid(data.tobytes(), offsets[:-1], offsets[1:], one_each=True)).any():
        rows = rows[~invalid]
        data, _ = text_bytes(take(cells, rows))
    tape = Tape(data.tobytes())
    return rows, JsonValues.after(tape, tape.roots())
