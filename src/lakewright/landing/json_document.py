"""Find the records in JSON that is not line by line, holding only a block of it at a time."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from lakewright.errors import HeldError
from lakewright.landing import limits
from lakewright.landing.json_tape import COMMA, depth_steps, find_backslashes, find_structure
from lakewright.landing.vectors import Index, count_lines

_SOLID = re.compile(rb"[^ \t\r\n]")
_FIRST_WINDOW = 1 << 12
_ENVELOPE_HINT = "If the records are an array inside it, name that array in `source.records`."


class Piece(NamedTuple):
    text: bytes
    line: int
    listed: bool
    """Whether commas stand between its records."""
    records: int


class _Scan(NamedTuple):
    positions: Index
    kinds: Index
    depths: Index
    """After each token, counted from where the scan began."""


def split_document(text: Iterator[bytes], records: str | None) -> Iterator[Piece]:
    cursor = _Cursor(text)
    if records is None and cursor.peek() != b"[":
        return cursor.objects()
    return _gather(cursor.documents(records.split(".") if records else []))


def _gather(pieces: Iterator[Piece]) -> Iterator[Piece]:
    """Join short arrays, such as the pages of an API, keeping each record on its line."""
    parts: list[bytes] = []
    first = line = size = count = 0
    for piece in pieces:
        parts += [b"," + b"\n" * (piece.line - line), piece.text] if parts else [piece.text]
        first, size, count = first or piece.line, size + len(piece.text), count + piece.records
        line = piece.line + count_lines(piece.text)
        if size >= limits.BLOCK_BYTES // 2:
            yield Piece(b"".join(parts), first, listed=True, records=count)
            parts, first, size, count = [], 0, 0, 0
    if parts:
        yield Piece(b"".join(parts), first, listed=True, records=count)


class _Cursor:
    def __init__(self, text: Iterator[bytes]) -> None:
        self.text = text
        self.buffer = b""
        self.at = 0
        self.line = 1

    def broken(self, expected: str) -> HeldError:
        found = self.buffer[self.at : self.at + 20].decode(errors="ignore")
        cause = f"found {found!r} where {expected} belongs" if found else f"it ends where {expected} belongs"
        return HeldError(f"line {self.line}: the JSON is cut short or broken: {cause}. Have the file sent again.")

    def fill(self) -> bool:
        more = next(self.text, b"")
        self.buffer, self.at = b"".join((memoryview(self.buffer)[self.at :], more)), 0
        return bool(more)

    def advance(self, size: int) -> bytes:
        taken = self.buffer[self.at : self.at + size]
        self.at += len(taken)
        self.line += count_lines(taken) if len(taken) > 1 else int(taken in (b"\n", b"\r"))
        return taken

    def peek(self) -> bytes:
        """The next byte that is not white space; empty at the end."""
        while not (found := _SOLID.search(self.buffer, self.at)):
            self.advance(len(self.buffer))
            if not self.fill():
                return b""
        self.advance(found.start() - self.at)
        return found[0]

    def expect(self, *marks: bytes) -> bytes:
        if self.peek() not in marks:
            raise self.broken(" or ".join(mark.decode() for mark in marks))
        return self.advance(1)

    def scans(self, window: int, hint: str) -> Iterator[tuple[_Scan, bool]]:
        """Ever longer looks ahead, each with whether it is as long as a block or reaches the end."""
        while True:
            more = len(self.buffer) - self.at >= window or self.fill()
            ahead = self.buffer[self.at : self.at + window]
            data = np.frombuffer(ahead, np.uint8)
            positions = find_structure(data, find_backslashes(ahead))
            kinds = data.take(positions)
            yield _Scan(positions, kinds, np.cumsum(depth_steps(kinds), dtype=np.int32)), window >= limits.BLOCK_BYTES
            if not more:
                return
            limits.check_record_size(len(ahead), self.line, hint)
            window = min(4 * window, window + limits.BLOCK_BYTES)

    def objects(self) -> Iterator[Piece]:
        """Objects one after another."""
        while first := self.peek():
            if first != b"{":
                raise self.broken("{")
            for scan, _ in self.scans(limits.BLOCK_BYTES, _ENVELOPE_HINT):
                if len(ends := scan.positions[scan.depths <= 0]):
                    line = self.line
                    yield Piece(self.advance(int(ends[-1]) + 1), line, listed=False, records=len(ends))
                    break
            else:
                self.advance(len(self.buffer))
                raise self.broken("}")

    def documents(self, path: list[str]) -> Iterator[Piece]:
        while self.peek():
            yield from self.descend(path, ".".join(path))

    def descend(self, path: list[str], dotted: str) -> Iterator[Piece]:
        line, first = self.line, self.peek()
        found = first == (b"{" if path else b"[")
        if found and not path:
            yield from self.elements()
        elif found:
            found = yield from self.members(path, dotted)
        if not found and not dotted:
            raise self.broken("[")
        if not found:
            raise HeldError(f"line {line}: there is no array at `{dotted}`. Check `source.records`, or the delivery.")

    def members(self, path: list[str], dotted: str) -> Generator[Piece, None, bool]:
        """Walk an object of the envelope, and say whether it has the next key of the path."""
        found = False
        self.expect(b"{")
        while self.peek() == b'"':
            key = self.key()
            self.expect(b":")
            if key == path[0]:
                found = True
                yield from self.descend(path[1:], dotted)
            else:
                self.skip_value()
            if self.expect(b",", b"}") == b"}":
                return found
        self.expect(b"}")
        return found

    def up_to_token(self) -> bytes:
        for scan, _ in self.scans(_FIRST_WINDOW, "Have the sender leave it out."):
            if len(scan.positions):
                return self.advance(int(scan.positions[0]))
        self.advance(len(self.buffer))
        raise self.broken("}")

    def key(self) -> str:
        try:
            return msgspec.json.decode(self.up_to_token(), type=str)
        except msgspec.DecodeError:
            raise self.broken("a key") from None

    def skip_value(self) -> None:
        if self.peek() in (b"[", b"{"):
            for _ in self.elements():
                pass
        else:
            self.up_to_token()

    def elements(self) -> Iterator[Piece]:
        """The inside of the array or object that starts here, cut between elements."""
        closer, window = b"]" if self.advance(1) == b"[" else b"}", _FIRST_WINDOW
        while self.peek() != closer:
            for scan, long in self.scans(window, _ENVELOPE_HINT):
                ends = scan.positions[scan.depths < 0][:1]
                commas = scan.positions[(scan.depths == 0) & (scan.kinds == COMMA)]
                if not len(ends) and long:
                    ends = commas[-1:]
                if len(ends):
                    break
            else:
                self.advance(len(self.buffer))
                raise self.broken(closer.decode())
            line, window = self.line, limits.BLOCK_BYTES
            if not ends[0]:
                raise self.broken("a value")
            yield Piece(
                self.advance(int(ends[0])), line, listed=True, records=1 + int(np.searchsorted(commas, ends[0]))
            )
            if self.expect(b",", closer) == closer:
                return
        self.advance(1)
