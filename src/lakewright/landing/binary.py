"""Avro, ORC and Parquet as landing formats. Their values are typed, and their records have numbers for lines."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from lakewright.errors import HeldError
from lakewright.landing import limits
from lakewright.landing.arrow_values import INT96_TEXT, ArrowValues
from lakewright.landing.leaves import map_leaves
from lakewright.landing.values import Batch, Document
from lakewright.landing.vectors import Index, concat_text, is_valid, unwrap, wrap

INT96_ZONE = "Etc/UCT"
"""Marks an INT96, which Spark writes as an instant in UTC and Hive as a time without a zone: it may be either."""
_MOST_ROWS = 1 << 16


def read_binary(kind: str, file: pa.NativeFile) -> Document:
    return Document(_blocks(kind, file), {"format": kind})


def _blocks(kind: str, file: pa.NativeFile) -> Iterator[Callable[[], Batch]]:
    number, unpacked, size = 1, 0, file.size()
    try:
        for batch in _READERS[kind](file):
            if number == 1:
                limits.check_field_count(batch.num_columns)
                limits.check_nesting(_depth(pa.struct(batch.schema)))
            limits.check_record_size(batch.nbytes // max(batch.num_rows, 1), number, "Have the sender split it.")
            unpacked += batch.nbytes
            limits.check_expansion(size * limits.COLUMNAR_EXPANSION, unpacked)
            yield functools.partial(_checked, batch, np.arange(number, number + batch.num_rows))
            number += batch.num_rows
    except (pa.ArrowException, OSError, ValueError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        if kind == "orc" and "overflow" in str(error).lower():
            raise HeldError(
                f"record {number} or later: Arrow's ORC reader takes timestamps from 1677 to 2262 only. "
                "Have the file sent as Parquet or Avro."
            ) from None
        if kind == "orc" and "top-level struct" in str(error):
            raise HeldError(
                "record 1: the file holds single values, not records with named fields. Have it sent as records."
            ) from None
        raise HeldError(
            f"record {number}: the file cannot be read as {kind} ({str(error)[:200]}). "
            "If it is cut short or damaged, have it sent again; if it has another format, set `source.format`."
        ) from None


def _depth(type_: pa.DataType) -> int:
    """Reading each name raises here, and not later, for one that is not UTF-8."""
    fields = map(type_.field, range(type_.num_fields))
    return max((1 + _depth(field.type) for field in fields if field.name is not None), default=0)


def _checked(batch: pa.RecordBatch, numbers: Index) -> Batch:
    """No reader checks that what a file calls text is UTF-8; as bytes, conform does so value by value."""
    records = batch.to_struct_array()
    if not _is_sound(records):
        records = map_leaves(_unsound_text_as_bytes, pa.field("", records.type), pa.concat_arrays([records]))
    return typed_batch(records, numbers)


def _is_sound(array: pa.Array) -> bool:
    try:
        array.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _unsound_text_as_bytes(field: pa.Field, leaf: pa.Array) -> pa.Array:
    return leaf.cast(pa.binary()) if "string" in str(field.type) and not _is_sound(leaf) else leaf


def _union_as_struct(field: pa.Field, leaf: pa.Array) -> pa.Array:
    """No table format has unions, so each alternative becomes a field."""
    if not pa.types.is_union(field.type):
        return leaf
    options = [pc.struct_field(leaf, [number]) for number in range(field.type.num_fields)]
    options = [map_leaves(_union_as_struct, inner, option) for inner, option in zip(field.type, options, strict=True)]
    return pa.StructArray.from_arrays(options, [f"member{n}" for n in range(len(options))], mask=leaf.is_null())


def typed_batch(records: pa.Array, numbers: Index) -> Batch:
    if "union<" in str(records.type):
        records = map_leaves(_union_as_struct, pa.field("", records.type), pa.concat_arrays([records]))
    values = ArrowValues(records)

    def exactly(rows: Index) -> pa.Array:
        """All the records go into the first one's cell; the others' cells are null."""
        picked = pa.table({"record": records.take(wrap(rows)), "number": numbers[rows]})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, picked.schema) as writer:
            writer.write(picked)
        return pa.array([sink.getvalue().to_pybytes()] + [None] * (len(rows) - 1), pa.binary())

    return Batch(values, lambda: numbers, lambda rows: values.take(rows).json(), typed=exactly)


def reread_binary(typed: pa.Array) -> Batch:
    """The rejects of one batch, from what `typed_batch` kept of them."""
    kept = pa.ipc.open_stream(typed[0].as_buffer()).read_all()
    return typed_batch(kept["record"].combine_chunks(), kept["number"].to_numpy())


def _read_parquet(file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    def batches(unit: str) -> Iterator[pa.RecordBatch]:
        reader = pq.ParquetFile(
            file,
            coerce_int96_timestamp_unit=unit,
            page_checksum_verification=True,
            buffer_size=1 << 20,
            pre_buffer=False,
        )
        if not metadata.num_rows:
            yield pa.RecordBatch.from_pylist([], reader.schema_arrow)
        for number in range(metadata.num_row_groups):
            group = metadata.row_group(number)
            rows = limits.BLOCK_BYTES * group.num_rows // max(group.total_byte_size, 1)
            yield from reader.iter_batches(min(max(rows, 1), _MOST_ROWS), [number], use_threads=False)

    metadata = pq.read_metadata(file)
    if not any(column.physical_type == "INT96" for column in metadata.schema):
        return batches("us")
    return map(_join_int96, batches("us"), batches("ns"))


def _join_int96(coarse: pa.RecordBatch, fine: pa.RecordBatch) -> pa.RecordBatch:
    """Read in microseconds an INT96 loses digits, and in nanoseconds it wraps outside 1677 to 2262: use both."""

    def join(_: pa.Field, micros: pa.Array, nanos: pa.Array) -> pa.Array:
        if micros.type == nanos.type:
            return micros
        rest = (unwrap(nanos, np.int64) - unwrap(micros, np.int64) * 1000) * is_valid(micros)
        if rest.any() and not pc.all(pc.equal(pc.year(micros), pc.year(nanos))).as_py():
            return _nanosecond_text(micros, rest)
        exact = nanos if rest.any() else micros
        return exact.view(pa.timestamp(exact.type.unit, INT96_ZONE))

    records = coarse.to_struct_array()
    return pa.RecordBatch.from_struct_array(
        map_leaves(join, pa.field("", records.type), records, fine.to_struct_array())
    )


def _nanosecond_text(micros: pa.Array, rest: Index) -> pa.Array:
    text = concat_text(micros.cast(pa.string()), pc.ascii_lpad(wrap(rest).cast(pa.string()), 3, "0"), "Z")
    return pa.ExtensionArray.from_storage(INT96_TEXT, text)


def _read_orc(file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    import pyarrow.orc

    reader = pyarrow.orc.ORCFile(file)
    if not reader.nstripes:
        yield pa.RecordBatch.from_pylist([], reader.schema)
    for number in range(reader.nstripes):
        stripe = reader.read_stripe(number)
        rows = max(1, 2 * limits.BLOCK_BYTES * stripe.num_rows // max(stripe.nbytes, 1))
        yield from (stripe.slice(start, rows) for start in range(0, stripe.num_rows, rows))


def _read_avro(file: pa.NativeFile) -> Iterator[pa.RecordBatch]:
    from lakewright.landing.avro import read_avro

    return read_avro(file)


_READERS = {"avro": _read_avro, "orc": _read_orc, "parquet": _read_parquet}
