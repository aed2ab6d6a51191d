"""Data files as Delta's add and remove actions, and back."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import cache, partial
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from lakewright.contract import PartitionField
from lakewright.layout.model import ColumnStats, DataFile, FieldPath, Layout
from lakewright.layout.names import batch_of
from lakewright.storage import Folder
from lakewright.tables.delta.schema import partition_texts, partition_value
from lakewright.tables.protocol import Change
from lakewright.tables.schema import leaves
from lakewright.tables.statistics import LazyStats, safe_bounds

_DIGITS_IN_A_DOUBLE = 15


def actions(change: Change, layout: Layout) -> list[AddAction | RemoveAction]:
    now, rule = time.time_ns() // 1_000_000, layout.partition_by
    partition_columns = {field.name for field in rule}
    paths = [path for path, _ in leaves(layout.schema) if path[0] not in partition_columns]
    added = [
        AddAction(
            file.path, file.size, partition_texts(rule, file.partition), now, change.data_change, _stats(file, paths)
        )
        for file in change.add
    ]
    removed = [
        RemoveAction(file.path, change.data_change, now, file.size, partition_texts(rule, file.partition))
        for file in change.remove
    ]
    return [*added, *removed]


def literal_path(folder: Folder, logged: str) -> str:
    """The log's paths are URL-encoded, but delta-rs takes literal ones and ignores a removal in the other form."""
    return folder.relative(unquote(logged))


def live_files(
    handle: DeltaTable, folder: Folder, schema: pa.Schema, rule: tuple[PartitionField, ...]
) -> list[DataFile]:
    listed = pa.RecordBatchReader.from_stream(handle.get_add_actions()).read_all()

    @cache
    def column(*path: str) -> list[Any]:
        values = listed
        for name in path:
            if name not in values.column_names:
                return [None] * len(listed)
            found = values[name]
            if pa.types.is_struct(found.type):
                values = pa.Table.from_arrays(found.flatten(), [field.name for field in found.type])
        return [None] * len(listed) if pa.types.is_struct(found.type) else list(found.to_pylist())

    identities = {field.column for field in rule if field.transform == "identity"}
    stat_paths = dict(leaves(schema))
    files = []
    for index, logged in enumerate(column("path")):
        path, rows = literal_path(folder, logged), column("num_records")[index]
        if rows is None:
            with folder.open(path) as source:
                rows = pq.read_metadata(source).num_rows
        partition = {field.name: partition_value(field, column("partition", field.name)[index]) for field in rule}
        stats = LazyStats(stat_paths, partial(_decode, column, identities, index, rows))
        files.append(DataFile(path, column("size_bytes")[index], rows, partition, stats))
    return files


def _decode(
    column: Callable[..., list[Any]], identities: set[str], index: int, rows: int, path: FieldPath
) -> ColumnStats:
    if path[0] in identities:
        value = column("partition", *path)[index]
        return ColumnStats(value, value, rows if value is None else 0)
    lower, upper, nulls = (column(kind, *path)[index] for kind in ("min", "max", "null_count"))
    ours = batch_of(column("path")[index])
    if isinstance(upper, datetime) and not ours:
        # Other writers cut timestamps to milliseconds.
        upper = upper + timedelta(microseconds=999) if upper.year < date.max.year else None
    if _is_inexact(lower) or _is_inexact(upper) or lower != lower or upper != upper:
        lower = upper = None
    return ColumnStats(lower, upper, nulls, 0 if ours and isinstance(lower, float) else None)


def _is_inexact(bound: Any) -> bool:
    """Whether a trip through a double, which some writers and readers make, could move the bound."""
    return isinstance(bound, Decimal) and len(bound.as_tuple().digits) > _DIGITS_IN_A_DOUBLE


def _stats(file: DataFile, paths: list[FieldPath]) -> str:
    document: dict[str, Any] = {"numRecords": file.rows, "minValues": {}, "maxValues": {}, "nullCount": {}}
    for path in paths:
        stats = file.stats.get(path, ColumnStats())
        lower, upper = safe_bounds(path, stats)
        if isinstance(lower, bool | bytes) or _is_inexact(lower) or _is_inexact(upper):
            lower = upper = None
        for kind, value in (("minValues", lower), ("maxValues", upper), ("nullCount", stats.nulls)):
            if value is not None:
                place = document[kind]
                for name in path[:-1]:
                    place = place.setdefault(name, {})
                place[path[-1]] = value
    return _json(document)


def _json(value: Any) -> str:
    """The standard encoder has no way to write a decimal's own digits."""
    match value:
        case dict():
            return "{" + ",".join(f"{json.dumps(key)}:{_json(item)}" for key, item in value.items()) + "}"
        case Decimal():
            return format(value, "f")
        case datetime() if value.tzinfo:
            return f'"{value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds")}Z"'
        case datetime():
            return f'"{value.isoformat("T", "microseconds")}"'
        case date():
            return f'"{value.isoformat()}"'
    return json.dumps(value)
