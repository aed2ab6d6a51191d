"""What a layout's rows are ordered by: columns, a Z-order of columns, or the order in which they came."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lakewright.landing.vectors import Index, take, wrap
from lakewright.layout.align import arrays_of
from lakewright.layout.buffers import array_of, integers
from lakewright.layout.packing import join
from lakewright.layout.sort import sort_order

ORIGIN = "= origin"
"""A column, under a name that no contract can declare, of the number of the `add` that brought each row."""

Ordering = Callable[[pa.Table], Index | None]
"""Gives the row numbers in order, or None if the rows are in order. Reads only the key's columns."""

_RANK_BITS = 10


@dataclass(frozen=True)
class Key:
    schema: pa.Schema
    """The columns that decide the order."""
    fit: Callable[[pa.Table], Ordering]
    """Gives the ordering of one partition, from a sample of its rows."""


def column_key(schema: pa.Schema) -> Key:
    return Key(schema, lambda _: lambda rows: sort_order(arrays_of(rows.select(schema.names))))


def arrival_key(places: Index) -> Key:
    """`places` has the place of each origin."""

    def ordering(rows: pa.Table) -> Index | None:
        return sort_order([wrap(places[integers(array_of(rows, ORIGIN))])])

    return Key(pa.schema([(ORIGIN, pa.int32())]), lambda _: ordering)


def z_key(schema: pa.Schema) -> Key:
    """Interleaves the columns' ranks, not their values, so that skewed and string columns get an equal share."""
    count = len(schema)
    bits = max(1, min(_RANK_BITS, 63 // count))
    ranks = np.arange(1 << bits, dtype=np.int64)
    spread = np.sum([(ranks >> bit & 1) << bit * count for bit in range(bits)], axis=0)

    def fit(sample: pa.Table) -> Ordering:
        picks = np.random.default_rng(0).integers(sample.num_rows, size=min(sample.num_rows, 16 << bits))
        marks = [_quantiles(take(column, picks), (1 << bits) - 1) for column in arrays_of(sample.select(schema.names))]

        def ordering(rows: pa.Table) -> Index | None:
            curve = np.zeros(rows.num_rows, np.int64)
            for field, quantiles in zip(schema, marks, strict=True):
                both = join([rows, pa.table({field.name: quantiles})], pa.schema([field]))
                curve <<= 1
                curve |= spread[_marks_below(array_of(both, field.name), len(quantiles))]
            return sort_order([wrap(curve)])

        return ordering

    return Key(schema, fit)


def in_full(order: Index | None, count: int) -> Index:
    return np.arange(count, dtype=np.int32) if order is None else order


def _quantiles(values: pa.Array, count: int) -> pa.Array:
    order = in_full(sort_order([values]), len(values))
    return take(values, order[np.arange(1, count + 1) * len(values) // (count + 1)])


def _marks_below(values_then_marks: pa.Array, marks: int) -> Index:
    count = len(values_then_marks)
    order = in_full(sort_order([values_then_marks]), count)
    below = np.empty(count, np.int16)
    below[order] = np.cumsum(order >= count - marks, dtype=np.int16)
    return below[:-marks]
