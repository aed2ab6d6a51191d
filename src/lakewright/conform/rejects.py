"""Rejects: the records that could not be stored, each with its first problem and its raw text."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from lakewright.conform.place import Problem
from lakewright.landing.values import Batch
from lakewright.landing.vectors import concat_text, take, wrap

REJECTS = pa.schema(
    [
        ("line", pa.int64()),
        ("position", pa.int64()),
        ("column", pa.string()),
        ("cause", pa.string()),
        ("reason", pa.string()),
        ("raw", pa.string()),
        ("typed", pa.binary()),
    ]
)
"""`position` orders the file's records; `reason` is the value and the `cause`; `typed` is `Batch.typed`."""


def tabulate(batch: Batch, problems: Sequence[Problem]) -> pa.Table:
    """One row for each broken record and each record with a problem, by line."""
    tables = [
        _table(wrap(lines), wrap(lines), _repeat(None, len(lines)), causes, causes, raw, None)
        for lines, raw, cause in batch.broken
        for causes in [_repeat(f"the record {cause}", len(lines))]
    ]
    if problems:
        records, firsts = np.unique(np.concatenate([problem.records for problem in problems]), return_index=True)
        columns, causes, reasons = (
            take(pa.concat_arrays(arrays), firsts) for arrays in zip(*map(_describe, problems), strict=True)
        )
        typed = batch.typed(records) if batch.typed else None
        tables.append(
            _table(
                wrap(batch.lines()[records]),
                wrap(batch.positions()[records]),
                columns,
                causes,
                reasons,
                batch.raw(records),
                typed,
            )
        )
    return pa.concat_tables(tables).sort_by("position")


def _describe(problem: Problem) -> tuple[pa.Array, pa.Array, pa.Array]:
    count = len(problem.records)
    causes = _repeat(problem.cause, count)
    reasons = (
        concat_text("the value ", causes) if problem.shown is None else concat_text('"', problem.shown, '" ', causes)
    )
    return _repeat(problem.column, count), causes, reasons


def _repeat(text: str | None, count: int) -> pa.Array:
    return pa.repeat(pa.scalar(text, pa.string()), count)


def _table(lines: pa.Array, *rest: pa.Array | None) -> pa.Table:
    arrays = [pa.nulls(len(lines), pa.binary()) if array is None else array for array in rest]
    return pa.Table.from_arrays([lines, *arrays], schema=REJECTS)
