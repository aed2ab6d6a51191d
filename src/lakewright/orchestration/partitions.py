"""`source.window` as Dagster's partitions. They divide the deliveries, whatever `partition_by` does with the rows."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from datetime import UTC, datetime, time, timedelta

import dagster as dg

from lakewright.contract import Contract, Window

_UNITS = {
    "hour": ("0 * * * *", "%Y-%m-%d-%H:%M", timedelta(hours=1)),
    "day": ("0 0 * * *", "%Y-%m-%d", timedelta(days=1)),
    "month": ("0 0 1 * *", "%Y-%m-%d", timedelta(days=31)),
}
_WIDEST_GAP = 31
"""Dagster records each partition of a run, so a run does not span more idle ones than this."""


def window_of_table(contract: Contract) -> Window | None:
    """A table in replace mode is all of its files at once, and so has no partitions."""
    return contract.source.window if contract.source and contract.mode != "replace" else None


def partitions_of(contract: Contract) -> dg.TimeWindowPartitionsDefinition | None:
    window = window_of_table(contract)
    return _partitions(window) if window else None


@functools.cache
def _partitions(window: Window) -> dg.TimeWindowPartitionsDefinition:
    cron, key_format, _ = _UNITS[window.unit]
    start = datetime.combine(window.start.replace(day=1) if window.unit == "month" else window.start, time())
    # Files for a day arrive during that day, so the unfinished one is a partition too.
    return dg.TimeWindowPartitionsDefinition(start=start, cron_schedule=cron, fmt=key_format, end_offset=1)


def ranges_of(window: Window, paths: Iterable[str]) -> list[dg.PartitionKeyRange]:
    """A few ranges that cover the files. One that is dated outside all partitions counts to the nearest."""
    from lakewright.landing.discovery import window_of

    partitions, (_, key_format, length) = _partitions(window), _UNITS[window.unit]
    first, last = partitions.get_first_partition_window(), partitions.get_last_partition_window()
    if first is None or last is None:
        return []
    starts = {window_of(path, window)[0].replace(tzinfo=UTC) for path in paths}
    spans: list[list[datetime]] = []
    for start in sorted({min(max(start, first.start), last.start) for start in starts}):
        if spans and start - spans[-1][1] <= _WIDEST_GAP * length:
            spans[-1][1] = start
        else:
            spans.append([start, start])
    return [dg.PartitionKeyRange(f"{start:{key_format}}", f"{end:{key_format}}") for start, end in spans]


def span_of(window: Window, times: dg.TimeWindow, open_ends: bool) -> tuple[datetime | None, datetime | None]:
    """A run's partitions as the inclusive bounds of `ingest`.

    With `open_ends`, the first and the last partition also take the files that are dated beyond them.
    """
    partitions = _partitions(window)
    is_first, is_last = times.start <= partitions.start, times.end > datetime.now(UTC)
    end = times.end - timedelta(microseconds=1)
    return None if open_ends and is_first else times.start, None if open_ends and is_last else end
