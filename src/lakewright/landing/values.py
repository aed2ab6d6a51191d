"""What every reader gives to conform: records whose values are not converted yet."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import pyarrow as pa

from lakewright.landing.vectors import Index, Mask


class Scalars(NamedTuple):
    array: pa.Array
    """Text, or the values of a typed format."""
    bare: Mask | None = None
    """JSON values without quotes. Such a number has a decimal point, whatever the rest of the file has."""
    is_int96: bool = False
    """Whether the text spells times that came typed. Their `Z` holds only for a column that has a zone."""


class Shape(NamedTuple):
    """Which values are the object or array that was asked for."""

    present: Mask
    wrong: Index
    """The values that are something else, and not null."""


class Member(NamedTuple):
    """One field of some objects."""

    name: str
    rows: Index | None
    """The objects that have it, in order; an object that has it twice is listed twice. None is all of them."""
    values: Values


class Collection(NamedTuple):
    """Arrays, or with keys, maps."""

    shape: Shape
    offsets: Index
    items: Values
    keys: Values | None = None


class Values(Protocol):
    """A column that can be looked at as whichever type the contract declares."""

    def __len__(self) -> int: ...

    def take(self, rows: Index) -> Values: ...

    def scalars(self) -> Scalars: ...

    def members(self) -> tuple[Shape, list[Member]]: ...

    def items(self) -> Collection: ...

    def entries(self) -> Collection: ...

    def json(self) -> pa.Array:
        """Each value as JSON text; null where the format cannot tell null from absent."""


class Broken(NamedTuple):
    """Records that could not even be split into fields."""

    lines: Index
    raw: pa.Array
    cause: str


@dataclass(frozen=True)
class Batch:
    records: Values
    lines: Callable[[], Index]
    """The line on which each record starts; in a binary format, its number. Clean data never asks."""
    raw: Callable[[Index], pa.Array]
    broken: list[Broken] = field(default_factory=list)
    typed: Callable[[Index], pa.Array] | None = None
    """For a binary format: the records in a form that `replay` reads exactly. The first cell holds them all."""
    numbers: Callable[[], Index] | None = None
    """Where records may share a line, as in a JSON array: the number of each in its file."""

    def positions(self) -> Index:
        """What orders the records of a file."""
        return (self.numbers or self.lines)()


class RecordText(NamedTuple):
    """A document's blocks as text that can be parsed apart from the rest. Use these or `Document.blocks`."""

    start: int
    """The bytes of text before the first block."""
    blocks: Iterator[tuple[bytes, int]]
    """End to end, each with the number of its first line."""
    parse: Callable[[bytes, int], Batch]


@dataclass(frozen=True)
class Document:
    """An open file."""

    blocks: Iterator[Callable[[], Batch]]
    """Reading a block is cheap and in order. Calling it parses, on any thread."""
    context: dict[str, Any]
    """What it takes to read a raw record again without the file: the format and, for CSV, dialect and header."""
    lacking: tuple[str, ...] = ()
    """Declared fields that a flattened struct does not bring."""
    has_plain_header: bool = False
    """Whether the first line is the header whatever the lines after it hold."""
    blank: bool = False
    """Whether the file has nothing but white space: no header, no records, not even an empty array."""
    text: RecordText | None = None
    """For CSV and JSON Lines."""
