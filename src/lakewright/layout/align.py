"""Rows in a table's own columns and types, or in the cheaper types that carry the same values.

A carried decimal of up to 18 digits is 64 bits wide, and carried strings, at any depth, may be a dictionary.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence

import pyarrow as pa

from lakewright.layout.model import FieldPath

DICTIONARY = pa.dictionary(pa.int32(), pa.string())


def align(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The rows in exactly the types of `schema`. Columns and struct fields match by name; missing ones are null."""
    present = dict(zip(table.column_names, table.columns, strict=True))
    columns = [
        cast(present[field.name], field.type) if field.name in present else pa.nulls(table.num_rows, field.type)
        for field in schema
    ]
    return pa.Table.from_arrays(columns, schema=schema)


def carried_schema(schema: pa.Schema) -> pa.Schema:
    """The schema with its decimals as narrow as they can be carried."""

    def smallest(type_: pa.DataType) -> pa.DataType:
        fits = pa.types.is_decimal(type_) and type_.precision <= 18
        return pa.decimal64(type_.precision, type_.scale) if fits else type_

    return pa.schema(field.with_type(_map_leaves(field.type, smallest)) for field in schema)


def carry(table: pa.Table, carried: pa.Schema) -> pa.Table:
    """Like `align`, for a `carried_schema`: but strings that are a dictionary, or a missing column, end as one."""
    present = set(table.column_names)
    coded = {path for path, type_ in _leaf_types(table.schema) if pa.types.is_dictionary(type_)}
    return align(table, with_dictionaries(carried, coded | {(name,) for name in carried.names if name not in present}))


def with_dictionaries(schema: pa.Schema, paths: Collection[FieldPath]) -> pa.Schema:
    def coded(type_: pa.DataType, path: FieldPath) -> pa.DataType:
        if not type_.num_fields:
            return DICTIONARY if path in paths and type_ == pa.string() else type_
        return with_children(
            type_, [field.with_type(coded(field.type, inner)) for inner, field in fields_below(type_, path)]
        )

    return pa.schema(field.with_type(coded(field.type, (field.name,))) for field in schema)


def fields_below(type_: pa.DataType, path: FieldPath) -> list[tuple[FieldPath, pa.Field]]:
    named = pa.types.is_struct(type_)
    return [((*path, field.name if named else str(number)), field) for number, field in enumerate(children(type_))]


def _leaf_types(schema: pa.Schema) -> Iterator[tuple[FieldPath, pa.DataType]]:
    pending: list[tuple[FieldPath, pa.Field]] = [((field.name,), field) for field in schema]
    while pending:
        path, field = pending.pop()
        if field.type.num_fields:
            pending += fields_below(field.type, path)
        else:
            yield path, field.type


def arrays_of(table: pa.Table) -> list[pa.Array]:
    """Each column as one array, copied only if it is in several chunks."""
    return [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in table.columns]


def cast(column: pa.Array | pa.ChunkedArray, type_: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if column.type == type_:
        return column
    return pa.nulls(len(column), type_) if pa.types.is_null(column.type) else column.cast(type_)


def _map_leaves(type_: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    fields = [field.with_type(_map_leaves(field.type, change)) for field in children(type_)]
    return with_children(type_, fields) if fields else change(type_)


def children(type_: pa.DataType) -> list[pa.Field]:
    """A struct's fields, an array's element, or a map's key and value."""
    if pa.types.is_map(type_):
        return [type_.key_field, type_.item_field]
    return [type_.field(number) for number in range(type_.num_fields)]


def with_children(type_: pa.DataType, fields: Sequence[pa.Field]) -> pa.DataType:
    """The same kind of type around other `children`."""
    if pa.types.is_map(type_):
        return pa.map_(*fields)
    if pa.types.is_struct(type_):
        return pa.struct(fields)
    return pa.list_(*fields)
