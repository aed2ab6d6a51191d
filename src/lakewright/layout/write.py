"""Sorted rows into audited Parquet files of about the target size."""

from __future__ import annotations

import contextlib
import itertools
import math
import threading
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakewright.errors import AuditError, StorageError
from lakewright.layout.align import arrays_of
from lakewright.layout.audit import Auditor, Fingerprint, fingerprint
from lakewright.layout.buffers import leaves
from lakewright.layout.crew import Crew
from lakewright.layout.encodings import Recipe, choose_recipe, sample_size, writer_options
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.names import new_batch
from lakewright.layout.packing import prune
from lakewright.layout.partition import partition_folder

_MAX_GROUP_BYTES = 32 << 20
_MIN_SAMPLE_ROWS = 1024
_BLOOM_FALSE_POSITIVES = 0.01
_SPARE = 0.2
"""The share of `target_file_size` that is too little for a file of its own."""


@dataclass(frozen=True)
class _RowGroup:
    table: pa.Table
    fingerprint: Fingerprint
    recipe: Recipe


class FileWriter:
    """Writes the files of one batch, from any number of threads."""

    def __init__(
        self, layout: Layout, carried: pa.Schema, memory: int, crew: Crew, has_nan: Collection[int] = ()
    ) -> None:
        """Rows come in the types of `carried`, and a row group may take up to `memory` bytes."""
        self._layout, self._schema, self._crew = layout, carried, crew
        self._has_nan = has_nan
        self._group_bytes = min(_MAX_GROUP_BYTES, memory, layout.target_file_size // 2)
        coded = [at for at, leaf in enumerate(leaves(carried)) if pa.types.is_dictionary(leaf.field.type)]
        self._auditor = Auditor(layout, coded, crew)
        self._batch, self._numbers = new_batch(layout), itertools.count()
        self._recipes: dict[int, Recipe] = {}
        self._lock = threading.Lock()
        self._created: list[str] = []
        self._unaudited: dict[str, tuple[Mapping[str, Any], list[Fingerprint]]] = {}
        self._audited: dict[str, DataFile] = {}

    def write(self, partition: Mapping[str, Any], runs: Iterator[pa.Table], rows: int) -> list[str]:
        """Write one partition, whose runs hold `rows` rows in all. Returns paths, which `audit` then describes."""
        folder = self._layout.data_prefix + partition_folder(self._layout.partition_by, partition)
        paths = []
        with contextlib.closing(self._crew.ahead(self._row_groups(runs, rows))) as groups:
            while rows:
                paths.append(path := folder + self._batch.file_name(next(self._numbers)))
                with self._blaming(path):
                    meant = self._write_file(path, groups, rows)
                self._unaudited[path] = partition, meant
                rows -= sum(group.rows for group in meant)
        return paths

    def audit(self) -> Mapping[str, DataFile]:
        """Read back the files that no thread has begun to. Returns all that have passed, by path."""
        while True:
            with self._lock:
                if not self._unaudited:
                    return self._audited
                path, (partition, meant) = self._unaudited.popitem()
            self._crew.check()
            with self._blaming(path):
                self._audited[path] = self._auditor.audit(path, partition, meant)

    @contextlib.contextmanager
    def _blaming(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(
                f"{self._layout.folder.locate(path)} could not be written: {error}. Nothing of it was "
                "committed. Check the lake's free space and permissions, and run again."
            ) from error

    def delete_all(self) -> None:
        for path in self._created:
            # What stays behind is in no commit, and vacuum finds it.
            with contextlib.suppress(OSError):
                self._layout.folder.delete(path)

    def _row_groups(self, runs: Iterator[pa.Table], rows: int) -> Iterator[_RowGroup]:
        for run in runs:
            count = run.num_rows
            fitting = max(1, self._group_bytes * count // max(1, run.nbytes))
            recipe = self._recipe(run, rows, fitting)
            groups = math.ceil(count / min(recipe.group_rows(rows), fitting))
            for number in range(groups):
                table = self._slice(run, number * count // groups, (number + 1) * count // groups)
                yield _RowGroup(table, fingerprint(table), recipe)
            del run

    def _slice(self, run: pa.Table, start: int, stop: int) -> pa.Table:
        arrays = arrays_of(run.slice(start, stop - start).select(self._schema.names))
        for field, array in zip(self._schema, arrays, strict=True):
            if array.null_count and not field.nullable:
                raise AuditError(
                    f"`{field.name}` is required, and some of the rows to write have no value for it. Nothing was "
                    "committed. Give those rows a value, or drop `required` and run `lakewright migrate`."
                )
        return pa.Table.from_arrays([prune(array) for array in arrays], schema=self._schema)

    def _recipe(self, run: pa.Table, rows: int, fitting: int) -> Recipe:
        """Partitions of about one size share a trial."""
        size = min(sample_size(rows), run.num_rows, max(_MIN_SAMPLE_ROWS, fitting // 8), fitting)
        with self._lock:
            if size.bit_length() not in self._recipes:
                start = (run.num_rows - size) // 2
                sample = self._slice(run, start, start + size)
                recipe = choose_recipe(sample, min(rows, fitting), self._layout.compression_level)
                self._recipes[size.bit_length()] = recipe
            return self._recipes[size.bit_length()]

    def _write_file(self, path: str, groups: Iterator[_RowGroup], rows_left: int) -> list[Fingerprint]:
        group, meant, rows = next(groups), [], 0
        self._created.append(path)
        with (
            self._layout.folder.create(path) as sink,
            pq.ParquetWriter(sink, self._schema, **self._options(group)) as writer,
        ):
            while True:
                writer.write_table(group.table, row_group_size=group.table.num_rows)
                meant.append(group.fingerprint)
                rows += group.table.num_rows
                # The rows that are left get files of equal size, judged by how those so far have compressed.
                files = math.ceil(sink.tell() * rows_left / rows / self._layout.target_file_size - _SPARE)
                if rows + group.table.num_rows // 2 >= rows_left / files if files > 1 else rows == rows_left:
                    return meant
                group = next(groups)

    def _options(self, first: _RowGroup) -> dict[str, Any]:
        columns = list(leaves(self._schema))
        paths = [leaf.path for leaf in columns]
        bloom = {"ndv": first.table.num_rows, "fpp": _BLOOM_FALSE_POSITIVES}
        return writer_options(columns, first.recipe.encodings, first.recipe.levels) | {
            # A footer's bounds leave NaN out, and readers then skip the rows that hold it.
            "write_statistics": [".".join(path) for at, path in enumerate(paths) if at not in self._has_nan],
            "write_page_index": True,
            "write_page_checksum": True,
            "sorting_columns": [pq.SortingColumn(paths.index((name,))) for name in self._layout.sort_by] or None,
            "bloom_filter_options": dict.fromkeys(self._layout.bloom_filters, bloom) or None,
        }
