"""An index of a block of JSON: where its brackets, commas and colons are.

The JSON libraries that fill Arrow columns pass long numbers through floats, drop undeclared fields or cannot
read maps. With this index, columns of values are cut straight out of the bytes, with array operations only.
msgspec checks the grammar first, so nothing here has to.
"""

import re
from dataclasses import dataclass

import msgspec
import numpy as np

from lakewright.landing.limits import MAX_NESTING, check_nesting
from lakewright.landing.vectors import NO_ROWS, Index, Octets, escapers, ranges

QUOTE, COMMA, COLON, BACKSLASH, SPACE = b'",:\\ '
OBJECT, ARRAY, CLOSE_OBJECT = b"{[}"
CASE_BIT = 32  # Sets `[` to `{` and `]` to `}`.
LONGEST_PREFIX = 96
_CACHED_BYTES = 256 << 10
_VALIDATOR = msgspec.json.Decoder(msgspec.Raw)
_NOT_FINITE = re.compile(rb"(?<!\\)(?:NaN|-?Infinity)")


def split_values(text: bytes | memoryview) -> list[msgspec.Raw]:
    """The JSON values that follow each other in the text. Raises msgspec.DecodeError where it is not JSON.

    NaN and Infinity pass, since Python and Spark write them.
    """
    try:
        try:
            return _VALIDATOR.decode_lines(text)
        except msgspec.DecodeError:
            finite, replaced = _NOT_FINITE.subn(b"null", bytes(text))
            if not replaced:
                raise
            return _VALIDATOR.decode_lines(finite)
    except RecursionError:
        check_nesting(MAX_NESTING + 1)
        raise


def find_backslashes(block: bytes) -> Index:
    if b"\\" not in block:
        return NO_ROWS
    return escapers(np.flatnonzero(np.frombuffer(block, np.uint8) == BACKSLASH))


def find_structure(data: Octets, backslashes: Index) -> Index:
    """The positions of `{}[],:` outside strings. The data must start outside one."""
    quotes, marks = _classify(data)
    escaped = backslashes[backslashes < len(data) - 1] + 1
    np.bitwise_and.at(quotes, escaped >> 6, ~(np.uint64(1) << (escaped & 63).astype(np.uint64)))
    # A running XOR over the quote bits, within each word and then across words, marks the insides of strings.
    for shift in (1, 2, 4, 8, 16, 32):
        quotes ^= quotes << np.uint64(shift)
    quotes[1:] ^= -np.bitwise_xor.accumulate(quotes[:-1] >> np.uint64(63))
    return np.flatnonzero(np.unpackbits((marks & ~quotes).view(np.uint8), bitorder="little").view(bool))


def _classify(data: Octets) -> Index:
    """A bit for each byte that is a quote, and one for each that is a bracket, comma or colon."""
    words = np.zeros((2, -(-len(data) // 64)), "<u8")
    for start in range(0, len(data), _CACHED_BYTES):
        part = data[start : start + _CACHED_BYTES]
        folded = part | CASE_BIT
        marks = (part == COMMA) | (part == COLON) | (folded == OBJECT) | (folded == CLOSE_OBJECT)
        for row, mask in enumerate((part == QUOTE, marks)):
            bits = np.packbits(mask, bitorder="little")
            words[row].view(np.uint8)[start // 8 : start // 8 + len(bits)] = bits
    return words


def depth_steps(kinds: Octets) -> Index:
    """1 for an opening bracket, -1 for a closing one, 0 for the rest."""
    folded = kinds | CASE_BIT
    steps: Index = (folded == OBJECT).view(np.int8) - (folded == CLOSE_OBJECT).view(np.int8)
    return steps


def skip_spaces(data: Octets, positions: Index, step: int) -> Index:
    """Move each position forward or back to the nearest byte that is not white space."""
    for _ in range(2):
        if not (blank := data.take(positions, mode="wrap") <= SPACE).any():
            return positions
        positions = positions + blank if step > 0 else positions - blank
    rest = np.flatnonzero(data.take(positions) <= SPACE)
    if len(rest):
        solid = np.flatnonzero(data > SPACE)
        positions[rest] = solid[np.searchsorted(solid, positions[rest]) - (step < 0)]
    return positions


@dataclass
class _Level:
    leads: Index
    """The tokens after which an element of this depth starts: opening brackets and commas."""
    bounds: Index
    """Where in `leads` each container starts, and where the last one ends."""
    openers: Index
    numbered: bool = False


class Tape:
    """Valid JSON, wrapped in one array. A value is known by the token just before it."""

    def __init__(self, block: bytes) -> None:
        preceding = np.frombuffer(b"".join((b" [", block, b"]", b" " * LONGEST_PREFIX)), np.uint8)
        self.data = preceding[1:]
        self.backslashes = find_backslashes(block) + 1
        self.positions = find_structure(self.data, self.backslashes)
        self.kinds = self.data.take(self.positions)
        self.steps = depth_steps(self.kinds)
        self.has_trailing_spaces = bool(((preceding.take(self.positions) <= SPACE) & (self.steps <= 0))[:-1].any())
        """Whether white space stands before a comma, a colon or a closing bracket of the block's own."""
        self.depths = np.cumsum(self.steps, dtype=np.int8)
        check_nesting(int(self.depths.max()) - 1)
        self._lead_depths = self.depths * ((self.steps > 0) | (self.kinds == COMMA))
        self._ordinals = np.empty(len(self.positions), np.int32)
        self._levels: dict[int, _Level] = {}

    def level(self, depth: int) -> _Level:
        if depth not in self._levels:
            leads = np.flatnonzero(self._lead_depths == depth)
            firsts = np.flatnonzero(self.kinds.take(leads) != COMMA)
            self._levels[depth] = _Level(leads, np.append(firsts, len(leads)), leads.take(firsts))
        return self._levels[depth]

    def roots(self) -> Index:
        """The objects and arrays that follow each other in the block."""
        return self.level(2).openers - 1

    def words_after(self, positions: Index, count: int) -> Index:
        """The `count` 64-bit words after each position, end to end. At most LONGEST_PREFIX bytes."""
        windows = np.ndarray((len(self.data) - 8 * count,), f"V{8 * count}", self.data.data, offset=1, strides=(1,))
        return windows[positions].view(np.uint64)

    def starts(self, tokens: Index) -> Index:
        return skip_spaces(self.data, self.positions.take(tokens) + 1, 1)

    def closings(self, openers: Index) -> Index:
        """The position after the bracket that closes each container. All are at one depth."""
        closers = np.flatnonzero((self.steps < 0) & (self.depths == self.depths[openers[0]] - 1))
        ends: Index = self.positions.take(closers.take(np.searchsorted(closers, openers))) + 1
        return ends

    def children(self, openers: Index) -> tuple[Index, Index]:
        """How many elements each container has, and the token before each element. They are in order, at one depth."""
        if not len(openers):
            return NO_ROWS, NO_ROWS
        level = self.level(int(self.depths[openers[0]]))
        if len(openers) == len(level.openers):
            firsts, counts = level.bounds[:-1], np.diff(level.bounds)
        else:
            if not level.numbered:
                self._ordinals[level.openers] = np.arange(len(level.openers), dtype=np.int32)
                level.numbered = True
            ordinals = self._ordinals.take(openers)
            firsts = level.bounds.take(ordinals)
            counts = level.bounds[1:].take(ordinals) - firsts
        single = np.flatnonzero(counts == 1)
        counts[single] = (self.data.take(self.starts(openers.take(single))) | CASE_BIT) != CLOSE_OBJECT
        if counts.sum() == len(level.leads):
            return counts, level.leads
        return counts, level.leads.take(ranges(firsts, counts))
