"""The file formats that `compare` tries, each written and read in memory, on one thread, by its usual library."""

from __future__ import annotations

import io
import itertools
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import fastavro
import pyarrow as pa
import pyarrow.csv as pacsv
import pyarrow.json as pajson
import pyarrow.orc as paorc
import pyarrow.parquet as pq

from lakewright.contract.arrow import from_arrow, to_arrow
from lakewright.contract.types import Array, DataType, Decimal, Map, Primitive, Struct
from lakewright.landing.arrow_values import ArrowValues, as_text
from lakewright.landing.vectors import concat_text, text_bytes
from lakewright.layout.buffers import leaves
from lakewright.layout.encodings import choose_recipe, sample_size, writer_options

_LEVELS = {"none": None, "gzip": 6, "zstd": 3}
_MOST_JSON_KEYS = 300
_AVRO_BLOCK_BYTES, _AVRO_BATCH_ROWS = 64_000, 4096
_AVRO_TYPES: dict[str, Any] = {
    **{kind: kind for kind in ("boolean", "float", "double", "string")},
    **dict.fromkeys(("tinyint", "smallint", "int"), "int"),
    "bigint": "long",
    "binary": "bytes",
    "date": {"type": "int", "logicalType": "date"},
    "timestamp": {"type": "long", "logicalType": "timestamp-micros"},
    "timestamp_ntz": {"type": "long", "logicalType": "local-timestamp-micros"},
}

Files = Iterator[tuple[str, pa.Buffer]]


@dataclass(frozen=True)
class Rival:
    name: str
    write: Callable[[pa.Table], Files]
    """The rows under each codec."""
    read: Callable[[pa.Buffer, str, pa.Field | None], pa.Table]
    """A file of that codec: all of it, or one column. The reader is told no types."""


def _packed(text: pa.Buffer) -> Files:
    for codec, level in _LEVELS.items():
        yield codec, pa.Codec(codec, level).compress(text) if level else text


def _unpacked(file: pa.Buffer, codec: str) -> pa.NativeFile:
    return pa.input_stream(file, compression=None if codec == "none" else codec)


def _write_csv(rows: pa.Table) -> Files:
    """Nested values are JSON cells, and bytes are hexadecimal."""
    cells = [ArrowValues(column.combine_chunks()).scalars().array for column in rows.columns]
    cells = [as_text(column) if column.type == pa.binary() else column for column in cells]
    pacsv.write_csv(pa.table(cells, rows.column_names), sink := pa.BufferOutputStream())
    return _packed(sink.getvalue())


def _read_csv(file: pa.Buffer, codec: str, column: pa.Field | None) -> pa.Table:
    return pacsv.read_csv(
        _unpacked(file, codec),
        pacsv.ReadOptions(use_threads=False, block_size=1 << 26),
        pacsv.ParseOptions(newlines_in_values=True, ignore_empty_lines=False),
        pacsv.ConvertOptions(
            include_columns=[column.name] if column else [],
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=False,
        ),
    )


def _write_json(rows: pa.Table) -> Files:
    """The reader makes a column of every key that it meets, so a column with very many keys is written as text."""
    columns = [column.combine_chunks() for column in rows.columns]
    columns = [ArrowValues(each).json() if _count_keys(each) > _MOST_JSON_KEYS else each for each in columns]
    lines = ArrowValues(pa.StructArray.from_arrays(columns, rows.column_names)).json()
    return _packed(pa.py_buffer(text_bytes(concat_text(lines, "\n"))[0]))


def _count_keys(array: pa.Array) -> int:
    if pa.types.is_map(array.type):
        return len(array.keys.unique()) * max(1, _count_keys(array.items))
    if pa.types.is_struct(array.type):
        return sum(map(_count_keys, array.flatten()))
    return _count_keys(array.values) if pa.types.is_list(array.type) else 0


def _read_json(file: pa.Buffer, codec: str, column: pa.Field | None) -> pa.Table:
    """The reader passes over other fields only when it is given the wanted one's type."""
    only = pajson.ParseOptions(pa.schema([column]), unexpected_field_behavior="ignore") if column else None
    return pajson.read_json(_unpacked(file, codec), pajson.ReadOptions(use_threads=False, block_size=1 << 26), only)


def _avro_type(type_: DataType, numbers: Iterator[int]) -> Any:
    match type_:
        case Struct(fields):
            inner = [{"name": name, "type": ["null", _avro_type(field, numbers)]} for name, field in fields]
            return {"type": "record", "name": f"record{next(numbers)}", "fields": inner}
        case Array(element):
            return {"type": "array", "items": ["null", _avro_type(element, numbers)]}
        case Map(key, value):
            if key.kind != "string":
                raise ValueError("an Avro map has only strings for keys")
            return {"type": "map", "values": ["null", _avro_type(value, numbers)]}
        case Decimal(precision, scale):
            return {"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale}
    return _AVRO_TYPES[type_.kind]


def _write_avro(rows: pa.Table) -> Files:
    schema = _avro_type(from_arrow(pa.struct(rows.schema)), itertools.count())
    records = (row for batch in rows.to_batches(_AVRO_BATCH_ROWS) for row in batch.to_pylist(maps_as_pydicts="strict"))
    fastavro.writer(plain := io.BytesIO(), schema, records, sync_interval=_AVRO_BLOCK_BYTES)
    for (codec, level), own_name in zip(_LEVELS.items(), ("null", "deflate", "zstandard"), strict=True):
        writer = fastavro.write.Writer(sink := io.BytesIO(), schema, own_name, compression_level=level)
        for block in fastavro.block_reader(io.BytesIO(plain.getvalue())):
            writer.write_block(block)
        writer.flush()
        yield codec, pa.py_buffer(sink.getvalue())


def _arrow_type(avro: Any) -> pa.DataType:
    """The inverse of `_avro_type`, as far as a file's schema tells."""
    match avro:
        case ["null", inner]:
            return _arrow_type(inner)
        case {"type": "record", "fields": fields}:
            return pa.struct((field["name"], _arrow_type(field["type"])) for field in fields)
        case {"type": "array", "items": items}:
            return pa.list_(_arrow_type(items))
        case {"type": "map", "values": values}:
            return pa.map_(pa.string(), _arrow_type(values))
        case {"logicalType": "decimal", "precision": precision, "scale": scale}:
            return pa.decimal128(precision, scale)
    return to_arrow(Primitive([kind for kind, own in _AVRO_TYPES.items() if own == avro][-1]))


def _read_avro(file: pa.Buffer, _: str, column: pa.Field | None) -> pa.Table:
    schema = json.loads(fastavro.reader(io.BytesIO(file)).metadata["avro.schema"])
    if column:
        schema["fields"] = [field for field in schema["fields"] if field["name"] == column.name]
    records, type_ = fastavro.reader(io.BytesIO(file), schema if column else None), _arrow_type(schema)
    batches = iter(lambda: list(itertools.islice(records, _AVRO_BATCH_ROWS)), [])
    return pa.Table.from_struct_array(pa.chunked_array([pa.array(batch, type_) for batch in batches], type_))


def _write_orc(rows: pa.Table) -> Files:
    for codec, own_name in zip(_LEVELS, ("uncompressed", "zlib", "zstd"), strict=True):
        # Arrow turns ORC's dictionaries off unless told; 0.8 is the threshold of ORC's own writer.
        options = {"compression_strategy": "compression", "dictionary_key_size_threshold": 0.8}
        paorc.write_table(rows, sink := pa.BufferOutputStream(), compression=own_name, **options)
        yield codec, sink.getvalue()


def _read_orc(file: pa.Buffer, _: str, column: pa.Field | None) -> pa.Table:
    return paorc.ORCFile(pa.BufferReader(file)).read([column.name] if column else None)


def _write_parquet(rows: pa.Table) -> Files:
    sample = rows.slice(0, sample_size(len(rows)))
    recipe = choose_recipe(sample, len(rows), None)
    tuned = writer_options(list(leaves(rows.schema)), recipe.encodings, recipe.levels)
    usual = {codec: {"compression": codec, "compression_level": level} for codec, level in _LEVELS.items()}
    for codec, options in (usual | {"zstd, as ingest": tuned}).items():
        pq.write_table(rows, sink := pa.BufferOutputStream(), **options | {"store_schema": False})
        yield codec, sink.getvalue()


def _read_parquet(file: pa.Buffer, _: str, column: pa.Field | None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(file)).read([column.name] if column else None, use_threads=False)


RIVALS = (
    Rival("CSV", _write_csv, _read_csv),
    Rival("JSON", _write_json, _read_json),
    Rival("Avro", _write_avro, _read_avro),
    Rival("ORC", _write_orc, _read_orc),
    Rival("Parquet", _write_parquet, _read_parquet),
)
