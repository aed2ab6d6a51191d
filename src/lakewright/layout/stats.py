"""Bounds and counts of a file's columns, from its footer and, where that is silent, from its rows."""

from __future__ import annotations

import json
import math
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakewright.layout.buffers import floats
from lakewright.layout.model import ColumnStats

_BOUND_LENGTH = 256
_NANOSECONDS = {"milliseconds": 1_000_000, "microseconds": 1000, "nanoseconds": 1}


def chunk_stats(chunk: pq.ColumnChunkMetaData, type_: pa.DataType) -> ColumnStats:
    """What the footer says of one column in one row group, as values of `type_`."""
    found = chunk.statistics
    if found is None:
        return ColumnStats()
    nulls = found.null_count if found.has_null_count else None
    if not found.has_min_max:
        return ColumnStats(nulls=nulls)
    return ColumnStats(_bound(found.min_raw, found, type_, 0), _bound(found.max_raw, found, type_, 1), nulls)


def completed(stats: ColumnStats, values: pa.Array) -> ColumnStats:
    """Add what a footer leaves out: the count of NaN, and the bounds of very long strings."""
    if pa.types.is_floating(values.type):
        nans = int(np.count_nonzero(np.isnan(floats(values.drop_null()))))
        return ColumnStats(stats.lower, stats.upper, values.null_count, nans)
    lower, upper = stats.lower, stats.upper
    if values.null_count < len(values) and None in (lower, upper) and not pa.types.is_temporal(values.type):
        bounds = pc.min_max(values.dictionary if pa.types.is_dictionary(values.type) else values).as_py()
        lower, upper = bounds["min"][:_BOUND_LENGTH], _shorten_upwards(bounds["max"])
    return ColumnStats(lower, upper, values.null_count)


def combine(groups: Sequence[tuple[int, ColumnStats]]) -> ColumnStats:
    """A file's statistics, from each row group's count of rows and statistics."""
    bounded = [stats for rows, stats in groups if (stats.nulls or 0) + (stats.nans or 0) < rows]

    def over(values: list[Any], reduce: Any) -> Any:
        return None if not values or None in values else reduce(values)

    return ColumnStats(
        over([stats.lower for stats in bounded], min),
        over([stats.upper for stats in bounded], max),
        over([stats.nulls for _, stats in groups], sum),
        over([stats.nans for _, stats in groups], sum),
    )


def _bound(raw: Any, found: pq.Statistics, type_: pa.DataType, round_up: int) -> Any:
    """None where the footer's value is no bound, or is one that Python cannot hold."""
    try:
        if pa.types.is_decimal(type_):
            digits = int.from_bytes(raw, signed=True) if isinstance(raw, bytes) else raw
            return Decimal(f"{digits}e{-json.loads(found.logical_type.to_json()).get('scale', 0)}")
        if pa.types.is_timestamp(type_):
            nanoseconds = raw * _NANOSECONDS[json.loads(found.logical_type.to_json())["timeUnit"]]
            epoch = datetime(1970, 1, 1, tzinfo=UTC if type_.tz else None)
            return epoch + timedelta(microseconds=(nanoseconds + 999 * round_up) // 1000)
        if pa.types.is_date(type_):
            return date(1970, 1, 1) + timedelta(days=raw)
        if pa.types.is_floating(type_):
            return None if math.isnan(raw) else float(raw)
        return raw.decode() if type_ == pa.string() else raw
    except (OverflowError, UnicodeDecodeError, KeyError):
        return None


def _shorten_upwards(value: str | bytes) -> str | bytes:
    """A short value that is no less than `value`, if there is one."""
    for length in range(_BOUND_LENGTH if len(value) > _BOUND_LENGTH else 0, 0, -1):
        if isinstance(value, bytes):
            if value[length - 1] < 0xFF:
                return value[: length - 1] + bytes([value[length - 1] + 1])
        elif (code := ord(value[length - 1])) not in (0xD7FF, 0x10FFFF):
            return value[: length - 1] + chr(code + 1)
    return value
