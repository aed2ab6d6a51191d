"""Reading a new file back, and comparing its schema and every value with what was meant.

A file can be larger than memory, so what was meant is kept as a 128-bit hash of each column of each row group.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from lakewright.errors import AuditError
from lakewright.landing.vectors import is_valid, text_bytes
from lakewright.layout.align import arrays_of, children
from lakewright.layout.buffers import floats, halves, integers, is_text, is_wide, items, leaf_arrays, leaves
from lakewright.layout.crew import Crew
from lakewright.layout.digest import digest
from lakewright.layout.model import ColumnStats, DataFile, Digest, Layout
from lakewright.layout.packing import prune
from lakewright.layout.read import field_id
from lakewright.layout.stats import chunk_stats, combine, completed


@dataclass(frozen=True)
class Fingerprint:
    """Of one row group."""

    rows: int
    columns: list[bytes]


def fingerprint(table: pa.Table) -> Fingerprint:
    """Equal only for equal values: any NaN equals any other, and -0.0 is not 0.0."""
    columns = []
    for array in arrays_of(table):
        _feed(state := xxhash.xxh3_128(), array)
        columns.append(state.digest())
    return Fingerprint(table.num_rows, columns)


@dataclass(frozen=True)
class Auditor:
    layout: Layout
    dictionaries: Sequence[int]
    """The leaves that went to the writer as dictionaries, and so are compared as such."""
    crew: Crew

    def audit(self, path: str, partition: Mapping[str, Any], meant: Sequence[Fingerprint]) -> DataFile:
        """Describe the file, or raise AuditError."""
        try:
            with self.layout.folder.open(path) as source:
                footer, size = self._check_footer(path, pq.ParquetFile(source), meant), source.size()
                groups = self.crew.map(
                    lambda number: self._check_group(path, source, footer, number, meant[number]),
                    range(len(meant)),
                    self.crew.workers,
                )
        except (OSError, pa.ArrowInvalid) as error:
            if getattr(error, "errno", None):
                raise
            raise self._failure(path, f"it cannot be read ({error})") from error
        stats = {
            leaf.path: combine([(group.rows, found[number]) for group, (found, _) in zip(meant, groups, strict=True)])
            for number, leaf in enumerate(leaves(self.layout.schema))
            if not leaf.repeated
        }
        total = sum((part for _, part in groups), Digest()) if self.layout.digest_files else None
        return DataFile(path, size, footer.num_rows, partition, stats, total)

    def _check_footer(self, path: str, file: pq.ParquetFile, meant: Sequence[Fingerprint]) -> pq.FileMetaData:
        found_schema, footer = file.schema_arrow, file.metadata
        if found_schema.names != self.layout.schema.names:
            raise self._failure(path, f"it has the columns {found_schema.names}, not {self.layout.schema.names}")
        for found, expected in zip(found_schema, self.layout.schema, strict=True):
            if not found.equals(expected) or _field_ids(found) != _field_ids(expected):
                raise self._failure(path, f"it has {found} with ids {_field_ids(found)} in place of {expected}")
        rows = [footer.row_group(number).num_rows for number in range(footer.num_row_groups)]
        if rows != [group.rows for group in meant] or footer.num_rows != sum(rows):
            raise self._failure(path, f"it has {footer.num_rows} rows, not {sum(group.rows for group in meant)}")
        return footer

    def _check_group(
        self, path: str, source: pa.NativeFile, footer: pq.FileMetaData, number: int, meant: Fingerprint
    ) -> tuple[dict[int, ColumnStats], Digest]:
        columns = list(leaves(self.layout.schema))
        file = pq.ParquetFile(
            source,
            metadata=footer,
            read_dictionary=self.dictionaries,
            page_checksum_verification=True,
            pre_buffer=not self.layout.folder.is_local,  # One request for the group, not one for each column.
        )
        table = file.read_row_group(number, use_threads=False)
        for name, found, expected in zip(table.column_names, fingerprint(table).columns, meant.columns, strict=True):
            if found != expected:
                raise self._failure(path, f"the values of `{name}` in row group {number} differ")
        group = footer.row_group(number)
        stats = {
            at: completed(chunk_stats(group.column(at), leaf.field.type), values)
            for at, (leaf, values) in enumerate(zip(columns, leaf_arrays(arrays_of(table)), strict=True))
            if not leaf.repeated
        }
        return stats, digest(table) if self.layout.digest_files else Digest()

    def _failure(self, path: str, cause: str) -> AuditError:
        return AuditError(
            f"{self.layout.folder.locate(path)} did not read back as it was written: {cause}. It was not committed. "
            "Run again; if it happens again, check the disk and the installed pyarrow."
        )


def _field_ids(field: pa.Field) -> list[int | None]:
    return [field_id(field), *(inner for child in children(field.type) for inner in _field_ids(child))]


def _feed(state: xxhash.xxh3_128, array: pa.Array) -> None:
    def update(values: Any) -> None:
        state.update(np.ascontiguousarray(values).data)

    update(np.array([len(array), array.null_count]))
    if array.null_count == len(array):
        return
    if array.null_count:
        update(np.packbits(is_valid(array)))
    if pa.types.is_struct(array.type):
        for child in array.flatten():
            _feed(state, child)
    elif array.type.num_fields:
        counts, inner = items(array)
        update(counts)
        _feed(state, inner)
    elif pa.types.is_dictionary(array.type):
        array = prune(array)
        update(integers(array.indices.drop_null()))
        _feed(state, array.dictionary)
    elif is_text(array.type):
        for part in text_bytes(array.drop_null()):
            update(part)
    else:
        read = floats if pa.types.is_floating(array.type) else halves if is_wide(array.type) else integers
        update(read(array.drop_null()))
