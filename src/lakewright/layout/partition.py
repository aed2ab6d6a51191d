"""Partition values, exactly as Iceberg defines them, and the folders that they name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any
from urllib.parse import quote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from lakewright.contract import PartitionField
from lakewright.errors import HeldError
from lakewright.landing.vectors import Index, bitmap, is_valid, take, wrap
from lakewright.layout.align import arrays_of
from lakewright.layout.buffers import halves, integers, numbered
from lakewright.layout.murmur import murmur3

_HOUR = 3_600_000_000
_MAX_NAME = 100
_MAX_FOLDERS = 600


def transform(field: PartitionField, column: pa.Array) -> pa.Array:
    """Each row's partition value: a date for `day`, an int32 for the other times and for `bucket`."""
    if field.transform == "identity":
        return column
    if pa.types.is_dictionary(column.type):
        return transform(field, column.dictionary).take(column.indices)
    valid = is_valid(column) if column.null_count else None
    width = field.width or 1
    if field.transform == "truncate":
        return _truncate(column, width)
    if field.transform == "bucket":
        return wrap(((murmur3(column) & 0x7FFFFFFF) % width).view(np.int32), valid=valid)
    if field.transform == "hour":
        return wrap((integers(column) // _HOUR).astype(np.int32), valid=valid)
    if pa.types.is_timestamp(column.type):
        column = wrap((integers(column) // (24 * _HOUR)).astype(np.int32), pa.date32(), valid)
    if field.transform == "day":
        return column
    years = integers(pc.year(column)) - 1970
    units = years if field.transform == "year" else 12 * years + integers(pc.month(column)) - 1
    return wrap(units.astype(np.int32), valid=valid)


def group_rows(fields: Sequence[PartitionField], table: pa.Table) -> tuple[list[tuple[Any, ...]], Index]:
    """The distinct partitions, and for each row the number of its own among them."""
    columns = arrays_of(table.select([field.column for field in fields]))
    codes: Index = np.zeros(table.num_rows, np.int32)
    distinct: list[pa.Array] = []
    for field, column in zip(fields, columns, strict=True):
        own, values = numbered(transform(field, column))
        if distinct:
            codes, pairs = numbered(wrap(codes.astype(np.int64) * len(values) + own))
            earlier, latest = np.divmod(integers(pairs), len(values))
            distinct = [*(take(known, earlier) for known in distinct), take(values, latest)]
        else:
            codes, distinct = own, [values]
    return list(zip(*(values.to_pylist() for values in distinct), strict=True)) or [()], codes


def check_range(fields: Sequence[PartitionField], table: pa.Table, schema: pa.Schema) -> None:
    """Refuse a number so near the bottom of its type that truncating it leaves the type."""
    for field in fields:
        type_ = schema.field(field.column).type
        if field.transform != "truncate" or type_ == pa.string() or field.column not in table.column_names:
            continue
        if (lowest := pc.min(table[field.column].cast(type_)).as_py()) is None:
            continue
        if pa.types.is_decimal(type_):
            top, bottom = lowest.as_integer_ratio()
            digits, floor = top * 10**type_.scale // bottom, 1 - 10**type_.precision
        else:
            digits, floor = lowest, -(1 << type_.bit_width - 1)
        if digits - digits % (field.width or 1) < floor:
            raise HeldError(
                f"{field.column}: {field} of {lowest} is below the least value that the column's type holds. "
                "Widen the type, or partition by another rule."
            )


def partition_folder(fields: Sequence[PartitionField], values: Mapping[str, Any]) -> str:
    """Hive-style folders, ending in `/` unless there are none. Readers take the values from the table's metadata."""
    limit = min(_MAX_NAME, _MAX_FOLDERS // (2 * len(fields) or 1))
    return "".join(
        f"{_escape(field.name, limit)}={_escape(partition_text(field, values[field.name]), limit)}/" for field in fields
    )


def partition_text(field: PartitionField, value: Any) -> str:
    """A partition value as people write it."""
    if value is None:
        return "__HIVE_DEFAULT_PARTITION__"
    match field.transform:
        case "year":
            return f"{1970 + value:04}"
        case "month":
            return f"{1970 + value // 12:04}-{value % 12 + 1:02}"
        case "hour":
            return (datetime(1970, 1, 1) + timedelta(hours=value)).isoformat("-", "hours")
    return str(value).lower() if isinstance(value, bool) else str(value)


def _escape(text: str, limit: int) -> str:
    escaped = quote(text, safe="")
    if len(escaped) <= limit:
        return escaped
    head = escaped[: max(0, limit - 9)]
    return f"{head[:-2]}{head[-2:].partition('%')[0]}-{xxhash.xxh32_hexdigest(text.encode())}"


def _truncate(column: pa.Array, width: int) -> pa.Array:
    if column.type == pa.string():
        return pc.utf8_slice_codeunits(column, 0, width)
    if column.type.byte_width < 16:
        numbers = integers(column)
        floored = (numbers.astype(np.int64) // width * width).astype(numbers.dtype)
    else:
        low, high = halves(column)[:, 0].view(np.uint64), halves(column)[:, 1]
        excess = (((high % width).view(np.uint64) * ((1 << 64) % width)) + low % width) % width
        floored = np.stack([(low - excess).view(np.int64), high - (low < excess)], axis=1)
    return pa.Array.from_buffers(column.type, len(column), [bitmap(is_valid(column)), pa.py_buffer(floored)])
