"""A snapshot as something that DuckDB scans."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds

from lakewright.errors import ContractError, TableError, UsageError
from lakewright.layout.align import align
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.read import read_file
from lakewright.layout.skipping import Skipper
from lakewright.tables.protocol import Table

Scan = Callable[[Sequence[str], pc.Expression | None], Iterator[pa.RecordBatch]]
"""Gives these columns of the rows that pass the filter."""

_READERS = min(4, os.cpu_count() or 1)
_BATCHES_AHEAD = 4


def live_files(table: Table, version: int | None) -> tuple[int | None, Layout, Sequence[DataFile]]:
    """The version, its layout and its files; no version and no files before the first load."""
    snapshot = table.snapshot(version)
    if snapshot is None:
        if version is not None:
            raise UsageError(f"There is no version {version}: nothing has been loaded yet.")
        return None, table.draft_layout(), ()
    # A feature that bars writing, such as deletion vectors, can also mean that the files alone are not the rows.
    try:
        with contextlib.suppress(ContractError):
            table.draft_layout()
    except TableError as error:
        raise TableError(f"{error} Until then, read it with the engine that changed it.") from error
    return snapshot.version, snapshot.layout, snapshot.files


class Scannable(ds.InMemoryDataset):  # type: ignore[misc]
    """DuckDB hands its columns and filters only to an Arrow dataset, so this poses as one."""

    def __init__(self, schema: pa.Schema, scan: Scan) -> None:
        super().__init__(schema.empty_table())
        self._scan = scan

    def scanner(self, columns: Sequence[str] | None = None, filter: pc.Expression | None = None, **_: Any) -> _Scanner:
        schema = self.schema if columns is None else pa.schema(map(self.schema.field, columns))
        return _Scanner(pa.RecordBatchReader.from_batches(schema, self._scan(schema.names, filter)))


@dataclass(frozen=True)
class _Scanner:
    reader: pa.RecordBatchReader

    def to_reader(self) -> pa.RecordBatchReader:
        return self.reader


def scan_files(
    layout: Layout, files: Sequence[DataFile], columns: Sequence[str], condition: pc.Expression | None
) -> Iterator[pa.RecordBatch]:
    """Reads only the files, row groups and columns that it must, a few row groups ahead."""
    skipper = Skipper(layout, condition)
    schema = pa.schema(map(layout.schema.field, dict.fromkeys([*columns, *skipper.columns])))

    def read(file: DataFile, group: int) -> Iterator[pa.RecordBatch]:
        for rows in read_file(layout, file, schema.names, [group]):
            rows = align(rows, schema)
            yield from (rows if condition is None else rows.filter(condition)).select(columns).to_batches()

    def begin(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        # Another writer's row group may be far larger than memory allows.
        return itertools.chain(list(itertools.islice(batches, _BATCHES_AHEAD)), batches)

    with ThreadPoolExecutor(_READERS, "lakewright") as pool:
        groups = (read(file, group) for file in skipper.files(files) for group in skipper.row_groups(file))
        started = (pool.submit(begin, batches) for batches in groups)
        ahead = deque(itertools.islice(started, _READERS))
        while ahead:
            ahead.extend(itertools.islice(started, 1))
            yield from ahead.popleft().result()
