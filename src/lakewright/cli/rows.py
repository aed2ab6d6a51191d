"""Print the rows of a query as they come."""

from __future__ import annotations

import json
import re
import sys

import duckdb
import pyarrow as pa
import pyarrow.csv as pacsv

from lakewright.cli.output import printable
from lakewright.errors import LakewrightError
from lakewright.landing.arrow_values import ArrowValues, as_text, json_objects
from lakewright.landing.vectors import concat_text, text_bytes

_TABLE_ROWS, _CELL_CHARACTERS = 100, 60


def print_rows(rows: pa.RecordBatchReader, style: str) -> None:
    if re.search("interval|union", str(rows.schema)):
        odd = [bool(re.search("interval|union", str(field.type))) for field in rows.schema]
        schema = pa.schema(
            f.with_type(pa.string()) if is_odd else f for f, is_odd in zip(rows.schema, odd, strict=True)
        )
        rows = pa.RecordBatchReader.from_batches(schema, (_spelled_by_sql(batch, odd, schema) for batch in rows))
    {"table": _print_table, "csv": _print_csv, "json": _print_json}[style](rows)


def _spelled_by_sql(batch: pa.RecordBatch, odd: list[bool], schema: pa.Schema) -> pa.RecordBatch:
    """Arrow has no text for intervals and unions."""
    columns = [
        duckdb.from_arrow(pa.table({"v": column})).project("v::varchar").to_arrow_table()[0].combine_chunks()
        if is_odd
        else column
        for column, is_odd in zip(batch.columns, odd, strict=True)
    ]
    return pa.record_batch(columns, schema=schema)


def _texts(batch: pa.RecordBatch) -> list[pa.Array]:
    columns = map(ArrowValues, batch.columns)
    return [
        each.json(null_fields=True) if pa.types.is_nested(each.array.type) else as_text(each.array) for each in columns
    ]


def _write(data: bytes | memoryview) -> None:
    if sys.stdout.isatty():
        print(*map(printable, bytes(data).decode().split("\n")), sep="\n", end="")
    else:
        sys.stdout.buffer.write(data)


def _print_csv(rows: pa.RecordBatchReader) -> None:
    """Text is in quotes, so that an empty string differs from null."""

    def write(batch: pa.RecordBatch, header: bool) -> None:
        plain = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_date)
        columns = [
            column if any(test(column.type) for test in plain) else text
            for column, text in zip(batch.columns, _texts(batch), strict=True)
        ]
        sink = pa.BufferOutputStream()
        pacsv.write_csv(pa.record_batch(columns, batch.schema.names), sink, pacsv.WriteOptions(include_header=header))
        _write(memoryview(sink.getvalue()))

    write(pa.RecordBatch.from_pylist([], rows.schema), header=True)
    for batch in rows:
        write(batch, header=False)


def _print_json(rows: pa.RecordBatchReader) -> None:
    """Numbers keep all their digits."""
    names = rows.schema.names
    names = [name if name not in names[:at] else f"{name}_{at + 1}" for at, name in enumerate(names)]
    skip = 1
    _write(b'{"rows": [')
    try:
        for batch in filter(len, rows):
            values = [ArrowValues(column).json(null_fields=True).fill_null("null") for column in batch.columns]
            objects = json_objects(len(batch), [(name, None, text) for name, text in zip(names, values, strict=True)])
            _write(text_bytes(concat_text(",\n", objects))[0][skip:].data)
            skip = 0
    except LakewrightError as error:
        _write(f'\n], "errors": [{json.dumps({"message": str(error)})}]}}\n'.encode())
        raise
    _write(b"\n]}\n")


def _print_table(rows: pa.RecordBatchReader) -> None:
    lines, count = [rows.schema.names], 0
    for batch in rows:
        shown = _texts(batch.slice(0, max(_TABLE_ROWS - count, 0)))
        lines += zip(*(column.fill_null("NULL").to_pylist() for column in shown), strict=True)
        count += len(batch)
    cells = [[_fit(printable(cell)) for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    numeric = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal)
    pads = [str.rjust if any(test(field.type) for test in numeric) else str.ljust for field in rows.schema]
    for line in (cells[0], ["-" * width for width in widths], *cells[1:]):
        print("  ".join(pad(cell, width) for pad, cell, width in zip(pads, line, widths, strict=True)).rstrip())
    if count > _TABLE_ROWS:
        print(f"... the first {_TABLE_ROWS} of {count:,} rows; --format csv prints them all")


def _fit(cell: str) -> str:
    return cell if len(cell) <= _CELL_CHARACTERS else f"{cell[: _CELL_CHARACTERS - 3]}..."
