"""Avro container files as Arrow batches in the writer's schema. Conform then resolves them against the contract.

fastavro decodes the records. It unpacks a block whatever its size, and turns logical types into Python objects
that round or overflow, so blocks are unpacked here and logical types stay numbers until they are in Arrow.
"""

from __future__ import annotations

import bz2
import io
import itertools
import json
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import fastavro
import numpy as np
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA, MAGIC

from lakewright.errors import HeldError
from lakewright.landing import limits
from lakewright.landing.arrow_values import JSON_TEXT
from lakewright.landing.leaves import map_leaves
from lakewright.landing.vectors import is_valid, text_bytes, wrap

_MAX_BLOCK_BYTES = 4 * limits.MAX_RECORD_BYTES
_BATCH_BYTES = limits.BLOCK_BYTES // 4
_PLAIN = {
    "null": pa.null(),
    "boolean": pa.bool_(),
    "int": pa.int32(),
    "long": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "enum": pa.string(),
    "bytes": pa.binary(),
    "fixed": pa.binary(),
}
_LOGICAL = {
    ("int", "date"): pa.date32(),
    ("int", "time-millis"): pa.time32("ms"),
    ("long", "time-micros"): pa.time64("us"),
}
for _word, _unit in (("millis", "ms"), ("micros", "us"), ("nanos", "ns")):
    _LOGICAL["long", f"timestamp-{_word}"] = pa.timestamp(_unit, "UTC")
    _LOGICAL["long", f"local-timestamp-{_word}"] = pa.timestamp(_unit)


class _Plan(NamedTuple):
    schema: Any
    """For fastavro."""
    field: pa.Field
    mend: Callable[[Any], Any] | None = None
    """Makes a decoded value fit the field. Only unions of several types need it."""


def read_avro(file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    """Raises ValueError for a file that is damaged."""
    file.seek(0)
    stream = io.BufferedReader(file, 1 << 16)
    try:
        if stream.peek(4)[:4] != MAGIC:
            raise ValueError("it does not start as an Avro container file does")
        header: Any = fastavro.schemaless_reader(stream, HEADER_SCHEMA)
        writer = json.loads(header["meta"]["avro.schema"])
        named: dict[str, Any] = {}
        plan = _Planner(named).plan(fastavro.parse_schema(writer, named), ())
        if not pa.types.is_struct(plan.field.type):
            raise HeldError("the Avro file holds bare values, not records. Have the sender wrap them in a record.")
        schema = fastavro.parse_schema({"type": "array", "items": plan.schema})
        records: list[Any] = []
        size = 0
        for block in _blocks(stream, header):
            records += fastavro.schemaless_reader(source := io.BytesIO(block), schema)  # type: ignore[arg-type]
            if source.tell() != len(block):
                raise ValueError("a block holds more records than it says")
            if (size := size + len(block)) >= _BATCH_BYTES:
                yield _to_arrow(records, plan)
                records, size = [], 0
        yield _to_arrow(records, plan)
    except (EOFError, LookupError, TypeError, OverflowError, zlib.error, lzma.LZMAError, RecursionError) as error:
        raise ValueError(str(error) or "it ends too early") from None
    except fastavro.schema.SchemaParseException as error:
        raise ValueError(str(error)) from None
    finally:
        if not stream.closed:
            stream.detach()


def _blocks(stream: BinaryIO, header: dict[str, Any]) -> Iterator[bytes]:
    """Each block, unpacked and framed as an Avro array."""
    codec = header["meta"].get("avro.codec", b"null").decode()
    while stream.peek(1):  # type: ignore[attr-defined]
        count, size = (int(fastavro.schemaless_reader(stream, "long")) for _ in range(2))  # type: ignore[arg-type]
        if not 0 <= size <= _MAX_BLOCK_BYTES or not 0 <= count <= _MAX_BLOCK_BYTES:
            raise ValueError(f"a block is damaged, or larger than the limit of {_MAX_BLOCK_BYTES >> 20} MB")
        packed = stream.read(size)
        if stream.read(16) != header["sync"]:
            raise ValueError("a block does not end with the file's marker")
        if len(data := _unpack(packed, codec)) > _MAX_BLOCK_BYTES:
            raise ValueError(f"a block unpacks to more than the limit of {_MAX_BLOCK_BYTES >> 20} MB")
        frame = io.BytesIO()
        fastavro.schemaless_writer(frame, "long", count)
        yield b"".join((frame.getvalue(), data, b"\0" if count else b""))


def _unpack(packed: bytes, codec: str) -> bytes:
    most = _MAX_BLOCK_BYTES + 1
    match codec:
        case "null":
            return packed
        case "deflate":
            return zlib.decompressobj(-15).decompress(packed, most)
        case "bzip2":
            return bz2.BZ2Decompressor().decompress(packed, most)
        case "xz":
            return lzma.LZMADecompressor().decompress(packed, most)
        case "zstandard":
            stream = pa.CompressedInputStream(pa.BufferReader(packed), "zstd")
            return b"".join(itertools.islice(iter(lambda: stream.read(1 << 20), b""), (most >> 20) + 1))
        case "snappy":
            digits = packed[: next(at for at, byte in enumerate([*packed[:5], 0], 1) if byte < 128)]
            size = sum((byte & 127) << 7 * at for at, byte in enumerate(digits))
            data: bytes = pa.decompress(packed[:-4], min(size, most), "snappy", asbytes=True)
            if zlib.crc32(data) != int.from_bytes(packed[-4:]):
                raise ValueError("a block fails its checksum")
            return data
    raise ValueError(f"its codec {codec!r} is none of null, deflate, snappy, zstandard, bzip2 and xz")


class _Planner:
    """Gives every use of a named type a definition of its own, so that each can be treated by its place."""

    def __init__(self, named: dict[str, Any]) -> None:
        self.named = named
        self.count = 0

    def plan(self, schema: Any, within: tuple[str, ...], keep_logical: bool = False) -> _Plan:
        if isinstance(schema, list):
            return self.union(schema, within, keep_logical)
        if isinstance(schema, str):
            schema = {"type": schema} if schema in _PLAIN else self.named[schema]
        self.count += 1
        limits.check_field_count(self.count // 4)
        kind, logical = schema["type"], schema.get("logicalType")
        own = {key: schema[key] for key in ("type", "size", "symbols") if key in schema} | {"name": f"t{self.count}"}
        if kind in ("record", "error"):
            return self.record(schema, own, within, keep_logical)
        if kind in ("array", "map"):
            return self.collection(schema, within, keep_logical)
        if keep_logical:
            return _Plan(schema | own, pa.field("", pa.null()))
        marks = (
            {"logical": logical, "scale": str(schema.get("scale", 0))}
            if logical and _PLAIN[kind] == pa.binary()
            else None
        )
        field = pa.field("", _LOGICAL.get((kind, logical), _PLAIN[kind]), metadata=marks)
        return _Plan(own if kind in ("enum", "fixed") else kind, field)

    def record(self, schema: Any, own: dict[str, Any], within: tuple[str, ...], keep_logical: bool) -> _Plan:
        if schema["name"] in within:
            raise HeldError(
                f"the Avro type {schema['name']} contains itself, which no table can. Have it sent as JSON."
            )
        plans = {
            each["name"]: self.plan(each["type"], (*within, schema["name"]), keep_logical) for each in schema["fields"]
        }
        mends = {name: plan.mend for name, plan in plans.items() if plan.mend}
        return _Plan(
            own | {"type": "record", "fields": [{"name": name, "type": plan.schema} for name, plan in plans.items()]},
            pa.field("", pa.struct([plan.field.with_name(name) for name, plan in plans.items()])),
            (lambda row: row and row | {name: mend(row[name]) for name, mend in mends.items()}) if mends else None,
        )

    def collection(self, schema: Any, within: tuple[str, ...], keep_logical: bool) -> _Plan:
        key = "items" if schema["type"] == "array" else "values"
        inner, field, mend = self.plan(schema[key], within, keep_logical)
        own = {"type": schema["type"], key: inner}
        if key == "items":
            type_ = pa.list_(field.with_name("element"))
            return _Plan(own, pa.field("", type_), mend and (lambda items: items and list(map(mend, items))))
        type_ = pa.map_(pa.string(), field.with_name("value"))
        return _Plan(
            own, pa.field("", type_), mend and (lambda pairs: pairs and {k: mend(v) for k, v in pairs.items()})
        )

    def union(self, branches: list[Any], within: tuple[str, ...], keep_logical: bool) -> _Plan:
        """Null and one type is that type. A wider union travels as JSON, which any declared type can read."""
        mixed = len([branch for branch in branches if branch != "null"]) > 1
        plans = [self.plan(branch, within, keep_logical or mixed) for branch in branches]
        schema = [plan.schema for plan in plans]
        if mixed:
            return _Plan(schema, pa.field("", pa.string(), metadata={"logical": "union"}), _as_json)
        return max(plans, key=lambda plan: plan.schema != "null")._replace(schema=schema)


def _as_json(value: Any) -> str:
    def as_text(other: Any) -> str:
        try:
            return other.decode() if isinstance(other, bytes) else str(other)
        except UnicodeDecodeError:
            raise HeldError(
                "a union of several types holds bytes that are not text. Give them a field of their own."
            ) from None

    return json.dumps(value, default=as_text, ensure_ascii=False)


def _to_arrow(records: list[Any], plan: _Plan) -> pa.RecordBatch:
    array = pa.array(list(map(plan.mend, records)) if plan.mend else records, plan.field.type)
    if array.null_count:
        raise ValueError("a whole record is null")
    return pa.RecordBatch.from_struct_array(map_leaves(_apply_logical, plan.field, array))


def _apply_logical(field: pa.Field, leaf: pa.Array) -> pa.Array:
    marks = field.metadata or {}
    if marks.get(b"logical") == b"union":
        return pa.ExtensionArray.from_storage(JSON_TEXT, leaf)
    if marks.get(b"logical") == b"uuid":
        return pa.ExtensionArray.from_storage(pa.uuid(), leaf.cast(pa.binary(16)))
    if marks.get(b"logical") != b"decimal":
        return leaf
    data, offsets = text_bytes(leaf)
    sizes, scale = np.diff(offsets), int(marks[b"scale"])
    if (longest := sizes.max(initial=0)) > 32:
        raise ValueError("a decimal has more than 76 digits")
    # Big-endian of any length, into little-endian with the sign carried on.
    padded = np.append(data, np.uint8(0))
    octets = np.repeat((padded[offsets[:-1]].view(np.int8) >> 7) * (sizes > 0), 32).view(np.uint8).reshape(-1, 32)
    for at in range(longest):
        octets[:, at] = np.where(at < sizes, padded[np.maximum(offsets[1:] - 1 - at, 0)], octets[:, at])
    return wrap(octets, pa.decimal256(76, scale), is_valid(leaf))
