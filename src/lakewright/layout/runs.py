"""One partition's rows in order, a bounded run at a time, however many there are."""

from __future__ import annotations

import itertools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.vectors import Index, wrap
from lakewright.layout.buffers import bytes_before
from lakewright.layout.crew import Crew
from lakewright.layout.order import Key, Ordering, in_full
from lakewright.layout.packing import chunks_of, concat, join, widen
from lakewright.layout.shelf import Piece, Shelf

_SORT_BYTES_PER_ROW = 24
_MAX_SPLITTERS = 128
_SAMPLE_ROWS = 16_384


def gather(table: pa.Table, rows: Index) -> pa.Table:
    return pc.take(table, wrap(rows), boundscheck=False)


def weights_before(table: pa.Table, rows: Index) -> Index:
    """For each row number, the memory that it takes to sort the rows before it."""
    return bytes_before(table, rows) + _SORT_BYTES_PER_ROW * rows.astype(np.int64)


def spans(weights: Iterable[int], limit: int) -> Iterator[slice]:
    """Neighbours in groups that weigh at most `limit`, or that are one alone."""
    start = stop = total = 0
    for weight in weights:
        if total and weight and total + weight > limit:
            yield slice(start, stop)
            start, total = stop, 0
        stop, total = stop + 1, total + weight
    if total:
        yield slice(start, stop)


@dataclass(frozen=True)
class RunSorter:
    """Its methods empty the lists of pieces that they are given, so that memory and disk are freed as they go."""

    schema: pa.Schema
    key: Key
    limit: int
    """The most weight to sort at once."""
    shelf: Shelf
    crew: Crew

    def load(self, pieces: list[Piece]) -> pa.Table:
        table = join([piece.read(self.schema.names) for piece in pieces], self.schema)
        pieces.clear()
        return table

    def sort(self, table: pa.Table) -> pa.Table:
        order = self.key.fit(table)(table)
        return table if order is None else gather(table, order)

    def _load_sorted(self, pieces: list[Piece], ordering: Ordering | None) -> pa.Table:
        """Column by column, so that each is gathered while the cache has it, and its parts are freed at once."""
        chunks = chunks_of([piece.read(self.schema.names) for piece in pieces], self.schema.names)
        pieces.clear()
        for field in self.key.schema:
            chunks[field.name] = [concat(chunks[field.name], field.type)]
        keys = pa.table({field.name: widen(chunks[field.name][0], field.type) for field in self.key.schema})
        order = (ordering or self.key.fit(keys))(keys)
        del keys

        def column(field: pa.Field) -> pa.Array:
            whole = concat(chunks.pop(field.name), field.type)
            return widen(whole if order is None else gather(whole, order), field.type)

        return pa.Table.from_arrays(self.crew.map(column, list(self.schema), self.crew.workers), schema=self.schema)

    def runs(self, pieces: list[Piece], ordering: Ordering | None = None) -> Generator[pa.Table, None, None]:
        """Each run is in the key's order, and follows the one before it."""
        weight = sum(piece.weight for piece in pieces)
        if weight <= self.limit:
            yield self._load_sorted(pieces, ordering)
            return
        sample = self._sample(pieces, weight)
        ordering = ordering or self.key.fit(sample)
        if self._in_order(pieces, ordering):
            for bundle in self._bundles(pieces, self.limit // 2):
                yield self.load(bundle)
            return
        count = min(_MAX_SPLITTERS, 8 * weight // self.limit)
        places = np.arange(1, count + 1) * sample.num_rows // (count + 1)
        splitters = gather(sample, in_full(ordering(sample), sample.num_rows)[places])
        for key_range in self._distribute(pieces, splitters, ordering):
            pa.default_memory_pool().release_unused()
            yield from self.runs(key_range, ordering)

    def _bundles(self, pieces: list[Piece], limit: int) -> list[list[Piece]]:
        bundles = [pieces[span] for span in spans((piece.weight for piece in pieces), limit)]
        pieces.clear()
        return bundles

    def _sample(self, pieces: Sequence[Piece], weight: int) -> pa.Table:
        random, share = np.random.default_rng(0), min(_SAMPLE_ROWS / weight, 1)
        parts = []
        for piece in pieces:
            rows = piece.stop - piece.start
            count = 1 + int(min(piece.weight * share, rows * self.limit / weight / 4))
            parts.append(gather(piece.read(self.key.schema.names), random.integers(rows, size=count)))
        return join(parts, self.key.schema)

    def _in_order(self, pieces: Sequence[Piece], ordering: Ordering) -> bool:
        last: list[pa.Table] = []
        for piece in pieces:
            keys = piece.read(self.key.schema.names)
            if ordering(join([*last, keys], self.key.schema)) is not None:
                return False
            last = [keys.slice(keys.num_rows - 1)]
        return True

    def _distribute(self, pieces: list[Piece], splitters: pa.Table, ordering: Ordering) -> list[list[Piece]]:
        """The rows by ranges of the key. A range is light enough to sort, or lies between two splitters or on one."""

        def cut(bundle: list[Piece]) -> list[Piece]:
            table = self.load(bundle)
            # The sort is stable, so one copy of a splitter lands before the rows that equal it, and one after them.
            order = ordering(join([splitters, table, splitters], self.key.schema))
            order = in_full(order, table.num_rows + 2 * splitters.num_rows) - splitters.num_rows
            is_row = (order >= 0) & (order < table.num_rows)
            marks = np.flatnonzero(~is_row)
            bounds = np.concatenate([[0], marks - np.arange(len(marks)), [table.num_rows]])
            table = gather(table, order[is_row])
            block, weights = self.shelf.put(table), np.diff(weights_before(table, bounds)).tolist()
            ranges = zip(itertools.pairwise(bounds.tolist()), weights, strict=True)
            return [Piece(block, start, stop, weight) for (start, stop), weight in ranges]

        cuts = self.crew.map(cut, self._bundles(pieces, self.limit // 6), width=3)
        weights = (sum(piece.weight for piece in same_range) for same_range in zip(*cuts, strict=True))
        return [[merged for row in cuts if (merged := _merge(row[span])).weight] for span in spans(weights, self.limit)]


def _merge(neighbours: Sequence[Piece]) -> Piece:
    first = neighbours[0]
    return Piece(first.block, first.start, neighbours[-1].stop, sum(piece.weight for piece in neighbours))
