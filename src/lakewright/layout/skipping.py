"""Which files and row groups a filter cannot match, by their partitions and statistics."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs as pafs

from lakewright.layout.buffers import leaves
from lakewright.layout.model import ColumnStats, DataFile, FieldPath, Layout
from lakewright.layout.partition import transform
from lakewright.layout.read import group_stats, open_parquet


class Skipper:
    def __init__(self, layout: Layout, condition: pc.Expression | None) -> None:
        self._layout, self._condition = layout, condition
        # An expression does not list its columns, but its text names them all. One too many only costs time.
        text = "" if condition is None else str(condition)
        self.columns = [name for name in layout.schema.names if name in text]
        self._types = {
            leaf.path: leaf.field.type
            for leaf in leaves(layout.schema)
            if not leaf.repeated and all(name in text for name in leaf.path)
        }

    def files(self, files: Sequence[DataFile]) -> list[DataFile]:
        """Those that may hold a matching row. Opens none."""
        if self._condition is None:
            return list(files)
        buckets = self._buckets()
        files = [f for f in files if all(f.partition.get(name, bucket) == bucket for name, bucket in buckets.items())]
        return [files[number] for number in self._possible([(file.rows, self._known(file)) for file in files])]

    def row_groups(self, file: DataFile) -> list[int]:
        """The numbers of those that may hold a matching row."""
        with open_parquet(self._layout, file.path) as (_, parquet):
            return self._possible(group_stats(self._layout, parquet, self._types))

    def _buckets(self) -> dict[str, int]:
        # Arrow cannot list the pinned values of a filter that reaches into a struct.
        if any(len(path) > 1 for path in self._types):
            return {}
        pinned = ds.get_partition_keys(self._condition)
        return {
            rule.name: transform(rule, pa.array([pinned[rule.column]], self._types[(rule.column,)]))[0].as_py()
            for rule in self._layout.partition_by
            if rule.transform == "bucket" and pinned.get(rule.column) is not None
        }

    def _known(self, file: DataFile) -> dict[FieldPath, ColumnStats]:
        known = {path: file.stats[path] for path in self._types if path in file.stats}
        for rule in self._layout.partition_by:
            if rule.transform == "identity" and rule.name in file.partition and (rule.column,) in self._types:
                value = file.partition[rule.name]
                known[(rule.column,)] = ColumnStats(value, value, file.rows if value is None else 0)
        return known

    def _possible(self, parts: Sequence[tuple[int, Mapping[FieldPath, ColumnStats]]]) -> list[int]:
        """Arrow weighs a filter against what is promised of each part of a dataset, without opening any."""
        if self._condition is None or not parts:
            return list(range(len(parts)))
        promises = [functools.reduce(operator.and_, self._promises(*part), pc.scalar(True)) for part in parts]
        names = [str(number) for number in range(len(parts))]
        dataset = ds.FileSystemDataset.from_paths(
            names, self._layout.schema, ds.ParquetFileFormat(), pafs.LocalFileSystem(), promises
        )
        return sorted(int(fragment.path) for fragment in dataset.get_fragments(self._condition))

    def _promises(self, rows: int, known: Mapping[FieldPath, ColumnStats]) -> Iterator[pc.Expression]:
        for path, stats in known.items():
            column, type_ = pc.field(*path), self._types[path]
            if stats.nulls == rows:
                yield column.is_null()
                continue
            if stats.nulls == 0:
                yield column.is_valid()
            bounds: list[tuple[Any, Any]] = [(operator.ge, stats.lower), (operator.le, stats.upper)]
            for compare, bound in bounds:
                if bound is not None:
                    within = compare(column, pa.scalar(bound, type_))
                    yield within if stats.nulls == 0 else within | column.is_null()
