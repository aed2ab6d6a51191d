"""A table's own data files as a source of rows."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import SOURCE_FILE
from lakewright.engines.protocol import Sink
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.read import read_file


@dataclass(frozen=True)
class TableFile:
    """The rows of one data file, less those to drop. Its outcome is how many it gave."""

    layout: Layout
    file: DataFile
    drop_sources: Collection[str | None] = ()
    """Values of `_source_file`; None stands for other writers' rows."""
    drop_rows: bytes | None = None
    """A bit for each row, as `numpy.packbits` packs them."""
    transform: Callable[[pa.Table], pa.Table] | None = None

    @property
    def size(self) -> int:
        return self.file.size

    def run(self, sink: Sink) -> int:
        given = start = 0
        dropped = None if self.drop_rows is None else np.unpackbits(np.frombuffer(self.drop_rows, np.uint8)).view(bool)
        for rows in read_file(self.layout, self.file):
            start, first = start + rows.num_rows, start
            if dropped is not None:
                rows = rows.filter(pa.array(~dropped[first:start]))
            if self.drop_sources:
                rows = rows.filter(pc.invert(from_sources(rows, self.drop_sources)))
            given += rows.num_rows
            sink.add(self.transform(rows) if self.transform else rows)
        return given


def from_sources(rows: pa.Table, names: Collection[str | None]) -> pa.ChunkedArray:
    return pc.is_in(rows[SOURCE_FILE], pa.array(list(names), pa.string()))
