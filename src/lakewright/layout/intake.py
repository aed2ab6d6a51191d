"""The work on each incoming chunk, done while it is still in the cache: grouping its rows by partition."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.vectors import Index, wrap
from lakewright.layout.align import arrays_of, carried_schema, carry, with_dictionaries
from lakewright.layout.buffers import array_of, integers, leaf_arrays
from lakewright.layout.model import FieldPath, Layout
from lakewright.layout.order import ORIGIN
from lakewright.layout.packing import can_narrow, chain_alike, dictionary_savings, join, narrow, tighten
from lakewright.layout.partition import group_rows
from lakewright.layout.runs import gather, weights_before
from lakewright.layout.shelf import Block, Piece, Shelf, copy

_MAX_SEPARATE_BLOCKS = 16
_MIN_SEPARATE_BYTES_PER_COLUMN = 4096


@dataclass(frozen=True)
class Grouped:
    """A block whose rows are in the order of their partitions' numbers."""

    block: Block
    origins: Sequence[int]
    """The numbers of the `add` calls that brought the rows. If there are several, the block has ORIGIN."""
    partitions: Index
    bounds: Index
    """Where each partition's rows start, and the last one's end."""
    weights: Index
    """The weight of the rows before each bound."""

    def piece(self, first: int, stop: int) -> Piece:
        """The rows of `partitions[first:stop]`."""
        weight = int(self.weights[stop] - self.weights[first])
        return Piece(self.block, int(self.bounds[first]), int(self.bounds[stop]), weight)


class Intake:
    """Safe to use from many threads."""

    def __init__(self, layout: Layout, shelf: Shelf) -> None:
        self._layout, self._shelf = layout, shelf
        self._carried = carried_schema(layout.schema)
        self._lock = threading.Lock()
        self._savings: Counter[FieldPath] = Counter()
        self.partitions: dict[tuple[Any, ...], int] = {}
        """The number of each partition's values, in the order of the numbers."""
        self.blocks: list[Grouped] = []
        self.has_nan: set[int] = set()
        """The numbers of the leaves in which NaN has come."""

    @property
    def schema(self) -> pa.Schema:
        """The types in which most of the rows so far are held."""
        return _favoured(self._carried, self._savings)

    def take_in(self, tables: Sequence[pa.Table], origins: Sequence[int], counts: Sequence[int]) -> None:
        """`counts` says how many of the rows, in order, each origin has."""
        table = self._join(tables)
        table = pa.Table.from_arrays([tighten(array) for array in arrays_of(table)], table.column_names)
        savings = dictionary_savings(table)
        self.has_nan.update(number for number, values in enumerate(leaf_arrays(arrays_of(table))) if _has_nan(values))
        with self._lock:
            self._savings.update(savings)
        if len(origins) > 1 or not (self._layout.sort_by or self._layout.zorder_by):
            numbers = np.repeat(np.array(origins, np.int32), counts)
            table = table.append_column(ORIGIN, wrap(numbers))
        self._shelve(table, origins)

    def forget(self, origins: set[int]) -> None:
        """Drop the rows of these origins. Not while other threads take rows in."""
        blocks, self.blocks = self.blocks, []
        while blocks:
            grouped = blocks.pop()
            kept = [origin for origin in grouped.origins if origin not in origins]
            if len(kept) == len(grouped.origins):
                self.blocks.append(grouped)
            elif kept:
                schema = self.schema.append(pa.field(ORIGIN, pa.int32()))
                table = join([grouped.piece(0, len(grouped.partitions)).read()], schema)
                rows = np.flatnonzero(np.isin(integers(array_of(table, ORIGIN)), kept))
                if len(rows):
                    self._shelve(gather(table, rows), kept)

    def _join(self, tables: Sequence[pa.Table]) -> pa.Table:
        parts = [carry(table, self._carried) for table in chain_alike(tables)]
        if len(parts) == 1:
            return join(parts, parts[0].schema)
        savings: Counter[FieldPath] = Counter()
        for part in parts:
            savings.update(dictionary_savings(part))
        return join(parts, _favoured(self._carried, savings))

    def _shelve(self, table: pa.Table, origins: Sequence[int]) -> None:
        values, codes = group_rows(self._layout.partition_by, table)
        with self._lock:
            numbers = np.array([self.partitions.setdefault(value, len(self.partitions)) for value in values], np.int32)
        partitions, ranks = np.unique(numbers, return_inverse=True)
        # Fresh memory is dear, and narrow columns are gathered faster.
        small = pa.Table.from_arrays([narrow(array) for array in arrays_of(table)], table.column_names)
        saved = _fixed_bytes(table) - _fixed_bytes(small)
        if len(partitions) == 1:
            # Nothing tells how much memory the caller's buffers keep alive.
            self._keep(copy(small), saved, origins, partitions, np.array([0, table.num_rows]))
            return
        places = ranks.astype(np.min_scalar_type(len(ranks))).take(codes)
        order = np.argsort(places, kind="stable")
        bounds = np.concatenate([[0], np.cumsum(np.bincount(places))])
        # A block for each partition frees its memory as soon as that partition is written.
        most = table.get_total_buffer_size() // (_MIN_SEPARATE_BYTES_PER_COLUMN * table.num_columns)
        if len(partitions) > min(most, _MAX_SEPARATE_BLOCKS) or self._shelf.spilled or self._shelf.is_roomy:
            self._keep(gather(small, order), saved, origins, partitions, bounds)
            return
        for number, rows in enumerate(np.split(order, bounds[1:-1])):
            self._keep(gather(small, rows), saved, origins, partitions[number : number + 1], np.array([0, len(rows)]))

    def _keep(self, table: pa.Table, saved: int, origins: Sequence[int], partitions: Index, bounds: Index) -> None:
        """Each row grows by `saved` bytes when it is widened again."""
        weights = (weights_before(table, bounds) + saved * bounds).astype(np.uint32)
        self.blocks.append(Grouped(self._shelf.put(table), origins, partitions, bounds.astype(np.int32), weights))


def _fixed_bytes(table: pa.Table) -> int:
    return sum(type_.bit_width for type_ in table.schema.types if can_narrow(type_)) // 8


def _has_nan(values: pa.Array) -> bool:
    return bool(pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py())


def _favoured(carried: pa.Schema, savings: Counter[FieldPath]) -> pa.Schema:
    return with_dictionaries(carried, {path for path, saved in savings.items() if saved > 0})
