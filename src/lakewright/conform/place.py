"""Where a column of values stands in its records, and what was found wrong there."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.spelling import Example, Spelling
from lakewright.contract import Column, Contract, Source
from lakewright.landing.vectors import Index, Mask, only, take, unwrap

SHOWN_CHARACTERS = 60


class Problem(NamedTuple):
    records: Index
    column: str | None
    shown: pa.Array | None
    """The values at fault."""
    cause: str


@dataclass
class Notes:
    """All that the conversion of one batch shares."""

    contract: Contract
    source: Source
    spelling: Spelling
    lines: Callable[[], Index]
    problems: list[Problem] = field(default_factory=list)
    unknown: dict[str, None] = field(default_factory=dict)


@dataclass(frozen=True)
class Place:
    notes: Notes
    path: str
    rules: Column
    """Those of the top-level column, which hold for everything inside it."""
    records: Callable[[Index], Index] = np.asarray
    """The record that each of some values belongs to."""

    def inside(self, name: str | None, parents: Callable[[Index], Index] | None) -> Place:
        path = self.path if name is None else f"{self.path}.{name}" if self.path else name
        records = self.records if parents is None else lambda rows: self.records(parents(rows))
        return dataclasses.replace(self, path=path, records=records)

    def reject(self, rows: Index, shown: pa.Array | None, cause: str) -> None:
        if len(rows):
            shown = None if shown is None else pc.utf8_slice_codeunits(shown, 0, SHOWN_CHARACTERS)
            self.notes.problems.append(Problem(self.records(rows), self.path or None, shown, cause))

    def describe(self, row: int, text: str) -> str:
        line = self.notes.lines()[self.records(np.array([row]))[0]]
        return f'line {line}, {self.path}: "{text[:SHOWN_CHARACTERS]}"'


class Doubts:
    """The texts that the fast path did not take. Each distinct one is worked out once."""

    def __init__(self, text: pa.Array, rows: Index, place: Place) -> None:
        encoded = text.dictionary_encode()
        self.text: pa.Array = encoded.dictionary
        self.codes = unwrap(encoded.indices, np.int32)
        self.rows = rows
        self.place = place
        self.ok: Mask = np.ones(len(self.text), bool)

    def fail(self, mask: Mask, cause: str) -> None:
        """Reject the texts that have not failed for another cause yet."""
        if (mask := mask & self.ok).any():
            self.ok &= ~mask
            hit = np.flatnonzero(mask[self.codes])
            self.place.reject(self.rows[hit], take(self.text, self.codes[hit]), cause)

    def example(self, mask: Mask) -> Example:
        def first() -> str:
            at = int(np.argmax(mask[self.codes]))
            return self.place.describe(self.rows[at], self.text[self.codes[at]].as_py())

        return first

    def spread(self, values: pa.Array) -> pa.Array:
        """One value per distinct text, as one per row; null for the rejected."""
        return take(only(values, self.ok), self.codes)
