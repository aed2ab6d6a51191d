"""Reading a table's data files, ours and other writers', in the table's present columns and types."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lakewright.errors import MissingFileError, StorageError, TableError
from lakewright.layout.align import carried_schema, carry, children, with_children
from lakewright.layout.buffers import Leaf, leaves
from lakewright.layout.model import ColumnStats, DataFile, FieldPath, Layout
from lakewright.layout.stats import chunk_stats, combine

_BATCH_BYTES = 12 << 20
_MAX_BATCH_ROWS = 128 << 10
_MAX_REQUEST_BYTES = 64 << 20
_LONG_VALUE = 32 << 10
_UNMATCHED = "= unmatched "


def read_file(
    layout: Layout, file: DataFile, columns: Sequence[str] | None = None, row_groups: Sequence[int] | None = None
) -> Iterator[pa.Table]:
    """The file's rows in order, in bounded batches of carried types. Raises TableError if it is damaged."""
    wanted = carried_schema(layout.schema if columns is None else pa.schema(map(layout.schema.field, columns)))
    with open_parquet(layout, file.path) as (source, parquet):
        footer, stored = parquet.metadata, stored_fields(layout, parquet)
        if footer.num_rows != file.rows:
            raise _damaged(layout, file.path, f"has {footer.num_rows} rows, and the table lists {file.rows}")
        names = set(wanted.names)
        needed = {number: leaf for number, leaf in enumerate(leaves(stored)) if leaf.path[0] in names}
        fields = [field for field in stored if field.name in names]
        absent = names - {field.name for field in fields}
        constants = {
            rule.column: pa.scalar(file.partition.get(rule.name), layout.schema.field(rule.column).type)
            for rule in layout.partition_by
            if rule.transform == "identity" and rule.column in absent
        }
        for number in range(footer.num_row_groups) if row_groups is None else row_groups:
            for rows, arrays in _read_group(source, footer, number, needed, layout.folder.is_local):
                found = {field.name: _renamed(array, field) for field, array in zip(fields, arrays, strict=True)}
                found |= {name: pa.repeat(value, rows) for name, value in constants.items()}
                table = pa.table(found or {_UNMATCHED: pa.nulls(rows)})
                yield carry(table, wanted) if names else table.select([])


def describe_file(layout: Layout, path: str, partition: Mapping[str, Any]) -> DataFile:
    """What the footer tells of a file. It has no counts of NaN, and no bounds of very long strings."""
    with open_parquet(layout, path) as (source, parquet):
        types = {leaf.path: leaf.field.type for leaf in leaves(layout.schema) if not leaf.repeated}
        groups = group_stats(layout, parquet, types)
        stored = groups[0][1] if groups else ()
        stats = {leaf: combine([(rows, found[leaf]) for rows, found in groups]) for leaf in stored}
        return DataFile(path, source.size(), parquet.metadata.num_rows, partition, stats)


def group_stats(
    layout: Layout, parquet: pq.ParquetFile, types: Mapping[FieldPath, pa.DataType]
) -> list[tuple[int, dict[FieldPath, ColumnStats]]]:
    """For each row group: its count of rows, and the statistics of those of these leaves that the file has."""
    places = {leaf.path: at for at, leaf in enumerate(leaves(stored_fields(layout, parquet))) if leaf.path in types}
    return [
        (group.num_rows, {path: chunk_stats(group.column(at), types[path]) for path, at in places.items()})
        for group in map(parquet.metadata.row_group, range(parquet.num_row_groups))
    ]


@contextlib.contextmanager
def open_parquet(layout: Layout, path: str) -> Iterator[tuple[pa.NativeFile, pq.ParquetFile]]:
    """Whatever goes wrong with the file inside the block is raised as an error that names it."""
    try:
        with layout.folder.open(path) as source:
            yield source, _reader(source)
    except FileNotFoundError as error:
        raise MissingFileError(str(_damaged(layout, path, "is missing"))) from error
    except MemoryError:
        raise
    except (OSError, pa.ArrowException) as error:
        if getattr(error, "errno", None):
            raise StorageError(f"{layout.folder.locate(path)} could not be read: {error}.") from error
        raise _damaged(layout, path, f"is damaged, or does not fit the table ({str(error).strip()})") from error


def stored_fields(layout: Layout, parquet: pq.ParquetFile) -> list[pa.Field]:
    """The file's columns, at any depth under the names that the table has for them now."""
    fields = list(parquet.schema_arrow)
    return _by_id(fields, list(layout.schema)) if layout.by_field_id else fields


def field_id(field: pa.Field) -> int | None:
    number = int((field.metadata or {}).get(b"PARQUET:field_id", -1))
    return None if number < 0 else number


def _by_id(stored: list[pa.Field], wanted: list[pa.Field]) -> list[pa.Field]:
    by_id = {field_id(field): field for field in wanted}
    by_name = {field.name: field for field in wanted}
    renamed = []
    for field in stored:
        match = by_name.get(field.name) if field_id(field) is None else by_id.get(field_id(field))
        renamed.append(_like(field, match).with_name(match.name) if match else field.with_name(_UNMATCHED + field.name))
    return renamed


def _like(stored: pa.Field, wanted: pa.Field) -> pa.Field:
    inner, wanted_inner = children(stored.type), children(wanted.type)
    if pa.types.is_struct(stored.type):
        return stored.with_type(pa.struct(_by_id(inner, wanted_inner)))
    if inner and len(inner) == len(wanted_inner):
        return stored.with_type(with_children(stored.type, list(map(_like, inner, wanted_inner))))
    return stored


def _renamed(array: pa.Array, field: pa.Field) -> pa.Array:
    if not field.type.num_fields or array.type == field.type:
        return array
    # A cast matches struct fields by name, so the names go on first; a view cannot also narrow a large list.
    return array.cast(_plain_lists(array.type)).view(_plain_lists(field.type))


def _plain_lists(type_: pa.DataType) -> pa.DataType:
    inner = [field.with_type(_plain_lists(field.type)) for field in children(type_)]
    return with_children(type_, inner) if inner else type_


def _reader(source: pa.NativeFile, pre_buffer: bool = False, **options: Any) -> pq.ParquetFile:
    return pq.ParquetFile(
        source,
        pre_buffer=pre_buffer,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",
        arrow_extensions_enabled=False,
        **options,
    )


def _read_group(
    source: pa.NativeFile, footer: pq.FileMetaData, number: int, needed: Mapping[int, Leaf], is_local: bool
) -> Iterator[tuple[int, list[pa.Array]]]:
    group = footer.row_group(number)
    coded, size = [], 1
    for at, leaf in needed.items():
        chunk = group.column(at)
        width = _repeated_width(chunk)
        if width and len(leaf.path) == 1 and leaf.field.type == pa.string():
            coded.append(at)
            width = 0
        size += chunk.total_uncompressed_size + chunk.num_values * max(4, width)
    buffer_size = min(1 << 20, max(16 << 10, _BATCH_BYTES // max(1, len(needed))))
    # From a store, one request for the group is far quicker than some for each column.
    at_once = not is_local and group.total_byte_size <= _MAX_REQUEST_BYTES
    reader = _reader(source, at_once, metadata=footer, read_dictionary=coded, buffer_size=buffer_size).reader
    batches = max(size // _BATCH_BYTES, group.num_rows // _MAX_BATCH_ROWS) + 1
    for batch in reader.iter_batches(group.num_rows // batches + 1, [number], list(needed), use_threads=False):
        yield batch.num_rows, batch.columns


def _repeated_width(chunk: pq.ColumnChunkMetaData) -> int:
    """For text that is stored as a few values many times over, a guess at their length; else 0."""
    if chunk.physical_type != "BYTE_ARRAY" or not chunk.has_dictionary_page:
        return 0
    bounds = chunk.statistics
    if bounds is None or not bounds.has_min_max:
        # Writers leave out the bounds of long values, and of no values.
        nulls = bounds.null_count if bounds and bounds.has_null_count else 0
        return 1 if nulls == chunk.num_values else min(int(chunk.total_uncompressed_size), _LONG_VALUE)
    width = max(1, len(bounds.min_raw), len(bounds.max_raw))
    return width if chunk.total_uncompressed_size < chunk.num_values * max(2, width // 4) else 0


def _damaged(layout: Layout, path: str, cause: str) -> TableError:
    return TableError(
        f"The data file {layout.folder.locate(path)} {cause}. Restore it from a backup, or run "
        "`lakewright rollback` to a version without it and load its deliveries again."
    )
