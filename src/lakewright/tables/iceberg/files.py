"""Data files as Iceberg's manifest entries describe them, and back."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from functools import partial
from typing import Any

from pyiceberg import manifest, types
from pyiceberg.conversions import from_bytes, to_bytes
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.typedef import Record
from pyiceberg.utils import datetime as times

from lakewright.layout.model import ColumnStats, DataFile, FieldPath, Layout
from lakewright.storage import Folder
from lakewright.tables.iceberg.schema import arrow_schema, iceberg_schema, partition_field
from lakewright.tables.schema import field_id, leaves
from lakewright.tables.statistics import LazyStats, safe_bounds


def to_iceberg(
    files: Iterable[DataFile], layout: Layout, spec_id: int, order_id: int | None
) -> list[manifest.DataFile]:
    columns = _columns(iceberg_schema(layout.schema))
    described = []
    for file in files:
        values, nulls, nans, lower_bounds, upper_bounds = {}, {}, {}, {}, {}
        for path, (id_, type_) in columns.items():
            stats = file.stats.get(path, ColumnStats())
            if stats.nulls is not None:
                values[id_], nulls[id_] = file.rows, stats.nulls
            if stats.nans is not None and isinstance(type_, types.FloatType | types.DoubleType):
                nans[id_] = stats.nans
            lower, upper = safe_bounds(path, stats)
            if lower is not None:
                lower_bounds[id_], upper_bounds[id_] = (to_bytes(type_, _stored(bound)) for bound in (lower, upper))
        entry = manifest.DataFile.from_args(
            content=manifest.DataFileContent.DATA,
            file_path=layout.folder.absolute(file.path),
            file_format=manifest.FileFormat.PARQUET,
            partition=Record(*(_stored(file.partition[field.name]) for field in layout.partition_by)),
            record_count=file.rows,
            file_size_in_bytes=file.size,
            value_counts=values,
            null_value_counts=nulls,
            nan_value_counts=nans,
            lower_bounds=lower_bounds,
            upper_bounds=upper_bounds,
            sort_order_id=order_id,
        )
        entry.spec_id = spec_id
        described.append(entry)
    return described


def from_iceberg(
    entries: Iterable[manifest.DataFile],
    folder: Folder,
    schema: Schema,
    specs: Mapping[int, PartitionSpec],
    spec_id: int,
) -> list[DataFile]:
    columns = _columns(schema)
    keys: dict[int, list[tuple[str, types.IcebergType | None]]] = {}
    files = []
    for entry in entries:
        if entry.spec_id not in keys:
            keys[entry.spec_id] = _partition_keys(specs[entry.spec_id], specs[spec_id], schema)
        partition = {key: _python(type_, entry.partition[at]) for at, (key, type_) in enumerate(keys[entry.spec_id])}
        stats = LazyStats(columns, partial(_decode, entry, columns))
        path = folder.relative(entry.file_path)
        files.append(DataFile(path, entry.file_size_in_bytes, entry.record_count, partition, stats))
    return files


def _columns(schema: Schema) -> dict[FieldPath, tuple[int, Any]]:
    return {path: (field_id(field), schema.find_type(field_id(field))) for path, field in leaves(arrow_schema(schema))}


def _partition_keys(
    spec: PartitionSpec, current: PartitionSpec, schema: Schema
) -> list[tuple[str, types.IcebergType | None]]:
    """A field that the current spec lacks is keyed by its whole rule: `bucket(8, id)` is not today's `id_bucket`."""
    in_use = {(field.source_id, field.transform) for field in current.fields}
    keys: list[tuple[str, types.IcebergType | None]] = []
    for field in spec.fields:
        try:
            rule = partition_field(field, schema)
        except ValueError:
            keys.append((f"{field.transform}({field.source_id})", None))
            continue
        type_ = (
            types.DateType()
            if rule.transform == "day"
            else field.transform.result_type(schema.find_type(field.source_id))
        )
        keys.append((rule.name if (field.source_id, field.transform) in in_use else str(rule), type_))
    return keys


def _decode(entry: manifest.DataFile, columns: Mapping[FieldPath, tuple[int, Any]], path: FieldPath) -> ColumnStats:
    id_, type_ = columns[path]
    lower, upper, nulls, nans = (
        (known or {}).get(id_)
        for known in (entry.lower_bounds, entry.upper_bounds, entry.null_value_counts, entry.nan_value_counts)
    )
    bounds = (_python(type_, from_bytes(type_, raw)) if isinstance(raw, bytes) else None for raw in (lower, upper))
    low, high = bounds
    if low != low or high != high:
        low = high = None
    return ColumnStats(low, high, nulls if isinstance(nulls, int) else None, nans if isinstance(nans, int) else None)


def _stored(value: Any) -> Any:
    if isinstance(value, datetime):
        return times.datetime_to_micros(value)
    return times.date_to_days(value) if isinstance(value, date) else value


def _python(type_: types.IcebergType | None, value: Any) -> Any:
    if isinstance(value, int):
        match type_:
            case types.DateType():
                return times.days_to_date(value)
            case types.TimestamptzType():
                return times.micros_to_timestamptz(value)
            case types.TimestampType():
                return times.micros_to_timestamp(value)
    return value
