"""The staged rows, with only the columns that some rules name, and the delivery that each row is from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import SOURCE_FILE
from lakewright.layout.align import DICTIONARY
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.read import read_file

DELIVERY = "= delivery"
"""Holds each row's place in `StagedRows.names`. No contract can declare this name."""

_WINDOW_BYTES = 16 << 20


@dataclass(frozen=True)
class StagedRows:
    layout: Layout
    files: Sequence[DataFile]
    names: Sequence[str]

    def windows(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        """Bounded runs of rows. Small files share one, because a validation has a fixed cost."""
        parts: list[pa.Table] = []
        size = 0
        for file in self.files:
            for rows in read_file(self.layout, file, list(dict.fromkeys([*columns, SOURCE_FILE]))):
                parts.append(rows)
                if (size := size + rows.nbytes) > _WINDOW_BYTES:
                    yield self._joined(parts, columns)
                    parts, size = [], 0
        if parts:
            yield self._joined(parts, columns)

    def _joined(self, parts: Sequence[pa.Table], columns: Sequence[str]) -> pa.Table:
        def whole(name: str, coded: bool = False) -> pa.Array:
            chunks = [chunk for part in parts for chunk in part[name].chunks]
            coded = coded or all(chunk.type == DICTIONARY for chunk in chunks)
            type_ = DICTIONARY if coded else self.layout.schema.field(name).type
            return pa.concat_arrays([chunk.cast(type_) for chunk in chunks])

        sources = whole(SOURCE_FILE, coded=True)
        places = pc.index_in(sources.dictionary, pa.array(self.names, pa.string())).take(sources.indices)
        return pa.table({name: whole(name) for name in columns} | {DELIVERY: places})


def by_delivery(rows: pa.Table, count: int) -> Iterator[pa.Table]:
    """The rows of each of `count` deliveries, even if it has none."""
    places = rows[DELIVERY].to_numpy()
    order, ends = np.argsort(places, kind="stable"), np.cumsum(np.bincount(places, minlength=count))
    rows = rows.combine_chunks()
    return (rows.take(numbers) for numbers in np.split(order, ends[:-1]))
