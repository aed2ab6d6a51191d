"""How a table is stored, and what a filter would skip. Reads footers only."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract import Contract
from lakewright.contract.arrow import from_arrow
from lakewright.layout.buffers import leaves
from lakewright.layout.model import ColumnStats, DataFile, FieldPath, Layout
from lakewright.layout.read import open_parquet, stored_fields
from lakewright.layout.skipping import Skipper
from lakewright.layout.stats import chunk_stats, combine
from lakewright.operations.inspection import ColumnInfo, FileInfo, InspectReport, PartitionInfo, Share, Skipping
from lakewright.operations.optimize_plan import by_partition, is_one_batch, overlap_clusters
from lakewright.operations.scan import Scannable, live_files
from lakewright.operations.sql import connect, sql_errors
from lakewright.tables.protocol import Table

_PLANNING_MEMORY = 256 << 20


@dataclass(frozen=True)
class _Chunks:
    """One column's share of one file."""

    size: int
    uncompressed: int
    encodings: frozenset[str]
    rows: int
    stats: ColumnStats


@dataclass(frozen=True)
class _Footer:
    group_rows: list[int]
    group_sizes: list[int]
    columns: dict[FieldPath, _Chunks]


def inspect(contract: Contract, table: Table, where: str | None = None, version: int | None = None) -> InspectReport:
    """`where` is a SQL condition; what it skips here is what `query` skips."""
    version, layout, files = live_files(table, version)
    footers = {file.path: _read_footer(layout, file) for file in files}
    partitions = by_partition(layout, files)
    return InspectReport(
        table=contract.name,
        format=contract.format,
        version=version,
        rows=sum(file.rows for file in files),
        bytes=sum(file.size for file in files),
        sort_by=layout.sort_by,
        zorder_by=layout.zorder_by,
        partitions=tuple(_partition(layout, name, own) for name, own in partitions),
        files=tuple(
            FileInfo(file.path, name, file.rows, file.size, len(footers[file.path].group_rows))
            for name, own in partitions
            for file in own
        ),
        columns=tuple(_columns(layout, list(footers.values()))),
        where=None if where is None else _skipping(layout, files, footers, where),
    )


def _read_footer(layout: Layout, file: DataFile) -> _Footer:
    types = {leaf.path: leaf.field.type for leaf in leaves(layout.schema)}
    with open_parquet(layout, file.path) as (_, parquet):
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
        sizes, columns = [0] * len(groups), {}
        for at, leaf in enumerate(leaves(stored_fields(layout, parquet))):
            chunks = [group.column(at) for group in groups]
            sizes = [size + chunk.total_compressed_size for size, chunk in zip(sizes, chunks, strict=True)]
            if leaf.path in types:
                columns[leaf.path] = _Chunks(
                    sum(chunk.total_compressed_size for chunk in chunks),
                    sum(chunk.total_uncompressed_size for chunk in chunks),
                    frozenset(encoding for chunk in chunks for encoding in _value_encodings(chunk)),
                    sum(chunk.num_values for chunk in chunks),
                    combine([(chunk.num_values, chunk_stats(chunk, types[leaf.path])) for chunk in chunks]),
                )
        return _Footer([group.num_rows for group in groups], sizes, columns)


def _value_encodings(chunk: Any) -> set[str]:
    """A footer also lists the encodings of the null markers and of the dictionary's own page."""
    aside = {"RLE", "BIT_PACKED", "PLAIN"} if chunk.has_dictionary_page else {"RLE", "BIT_PACKED"}
    return set(chunk.encodings) - aside or set(chunk.encodings)


def _partition(layout: Layout, name: str, files: Sequence[DataFile]) -> PartitionInfo:
    overlapping = sum(len(cluster) for cluster in overlap_clusters(layout, files) if not is_one_batch(cluster))
    return PartitionInfo(name, len(files), sum(f.rows for f in files), sum(f.size for f in files), overlapping)


def _columns(layout: Layout, footers: Sequence[_Footer]) -> Iterator[ColumnInfo]:
    found: defaultdict[FieldPath, list[_Chunks]] = defaultdict(list)
    for footer in footers:
        for path, chunks in footer.columns.items():
            found[path].append(chunks)
    for leaf in leaves(layout.schema):
        parts = found[leaf.path]
        stats = combine([(part.rows, part.stats) for part in parts])
        # Rows of files that lack the column are not in its counts, nor are a list's nulls told from its empties.
        counted_in_full = len(parts) == len(footers) and not leaf.repeated
        yield ColumnInfo(
            name=".".join(leaf.path),
            type=str(from_arrow(leaf.field.type)),
            bytes=sum(part.size for part in parts),
            uncompressed_bytes=sum(part.uncompressed for part in parts),
            encodings=tuple(sorted({encoding for part in parts for encoding in part.encodings})),
            lower=_shown(stats.lower),
            upper=_shown(stats.upper),
            nulls=stats.nulls if counted_in_full else None,
        )


def _shown(bound: Any) -> str | None:
    return None if bound is None else bound.hex() if isinstance(bound, bytes) else str(bound)


def _skipping(layout: Layout, files: Sequence[DataFile], footers: dict[str, _Footer], where: str) -> Skipping:
    opened: dict[str, set[int]] = defaultdict(set)
    for condition in _scans(layout, where):
        skipper = Skipper(layout, condition)
        for file in skipper.files(files):
            opened[file.path].update(skipper.row_groups(file))
    groups = [(footers[path], number) for path, numbers in opened.items() for number in numbers]
    # Opening a file costs its footer, even if every row group is then skipped.
    overhead = sum(file.size - sum(footers[file.path].group_sizes) for file in files if file.path in opened)

    def share(read: int, total: int) -> Share:
        return Share(read, total - read)

    return Skipping(
        condition=where,
        files=share(len(opened), len(files)),
        row_groups=share(len(groups), sum(len(footer.group_rows) for footer in footers.values())),
        rows=share(sum(footer.group_rows[number] for footer, number in groups), sum(file.rows for file in files)),
        bytes=share(overhead + sum(footer.group_sizes[n] for footer, n in groups), sum(file.size for file in files)),
    )


def _scans(layout: Layout, where: str) -> list[pc.Expression | None]:
    """The filters that DuckDB hands to its scans for this condition; no scan if no row can meet it."""
    conditions: list[pc.Expression | None] = []

    def record(_: Sequence[str], condition: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        conditions.append(condition)
        return iter(())

    with sql_errors("The condition"), connect(_PLANNING_MEMORY) as connection:
        connection.from_arrow(Scannable(layout.schema, record)).filter(where).fetchall()
    return conditions
