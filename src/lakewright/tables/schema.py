"""A table's Arrow schema: its field ids, and how a contract moves it on."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from lakewright.contract import Column, Contract
from lakewright.contract.arrow import from_arrow, to_arrow
from lakewright.contract.changes import SchemaChange, combine, compare
from lakewright.contract.types import Array, DataType, Map, Primitive, Struct
from lakewright.layout.align import children
from lakewright.layout.model import FieldPath, Layout

FIELD_ID = b"PARQUET:field_id"


def walk(fields: Sequence[pa.Field], parent: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Field]]:
    """Every field at any depth."""
    for field in fields:
        yield (*parent, field.name), field
        yield from walk(children(field.type), (*parent, field.name))


def leaves(fields: Sequence[pa.Field], parent: FieldPath = ()) -> Iterator[tuple[FieldPath, pa.Field]]:
    """The fields that have statistics: scalars that are not inside an array or a map."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from leaves(children(field.type), (*parent, field.name))
        elif not pa.types.is_nested(field.type):
            yield (*parent, field.name), field


def field_id(field: pa.Field) -> int:
    return int(field.metadata[FIELD_ID])


def field_ids(schema: pa.Schema) -> dict[FieldPath, int]:
    return {path: field_id(field) for path, field in walk(schema)}


def with_field_ids(schema: pa.Schema, known: Mapping[FieldPath, int], last: int = 0) -> pa.Schema:
    """Keep the known ids, and number the other fields after them in the order that Iceberg catalogs use."""
    fresh = itertools.count(max(last, *known.values(), 0) + 1)

    def number(fields: Sequence[pa.Field], parent: FieldPath) -> list[pa.Field]:
        ids = [known.get((*parent, field.name)) or next(fresh) for field in fields]
        return [
            pa.field(field.name, inside(field.type, (*parent, field.name)), field.nullable, {FIELD_ID: str(id_)})
            for field, id_ in zip(fields, ids, strict=True)
        ]

    def inside(type_: pa.DataType, path: FieldPath) -> pa.DataType:
        if not pa.types.is_nested(type_):
            return type_
        fields = number(children(type_), path)
        if pa.types.is_struct(type_):
            return pa.struct(fields)
        return pa.map_(*fields) if pa.types.is_map(type_) else pa.list_(*fields)

    return pa.schema(number(list(schema), ()))


def stored_columns(contract: Contract, kinds: Mapping[str, str]) -> dict[str, Column]:
    """The contract's columns in the types that a format has."""

    def stored(type_: DataType) -> DataType:
        match type_:
            case Struct(fields):
                return Struct(tuple((name, stored(field)) for name, field in fields))
            case Array(element):
                return Array(stored(element))
            case Map(key, value):
                return Map(stored(key), stored(value))
        return Primitive(kinds[type_.kind]) if type_.kind in kinds else type_

    return {name: replace(column, type=stored(column.type)) for name, column in contract.stored_columns.items()}


def list_changes(layout: Layout, contract: Contract, kinds: Mapping[str, str]) -> list[SchemaChange]:
    stored = {field.name: Column(from_arrow(field.type), required=not field.nullable) for field in layout.schema}
    try:
        changes = compare(stored, layout.partition_by, stored_columns(contract, kinds), contract.partition_by)
    except ValueError as error:
        raise contract.origin.error(("columns",), str(error)) from None
    # A contract cannot require a nested field, but another writer's table can.
    fields = dict(walk(layout.schema))
    return changes + [
        SchemaChange("optional", path)
        for path, field in fields.items()
        if len(path) > 1 and not field.nullable and not (path[-1] == "key" and pa.types.is_map(fields[path[:-1]].type))
    ]


def evolved(schema: pa.Schema, wanted: Mapping[str, Column], changes: Sequence[SchemaChange], last: int) -> pa.Schema:
    """The schema after the changes. A retyped field gets a new id, since no reader could use its old values."""
    renames = {change.before: change.after for change in changes if change.kind == "renamed"}
    retyped = [change.path for change in changes if change.kind == "retyped"]
    types = {renames.get(field.name, field.name): from_arrow(field.type) for field in schema}
    for name, column in wanted.items():
        types[name] = combine(types[name], column.type) if name in types else column.type
    fields = [
        pa.field(name, to_arrow(type_), nullable=not (name in wanted and wanted[name].required))
        for name, type_ in types.items()
    ]
    ids = {(renames.get(path[0], path[0]), *path[1:]): id_ for path, id_ in field_ids(schema).items()}
    kept = {path: id_ for path, id_ in ids.items() if not any(path[: len(root)] == root for root in retyped)}
    return with_field_ids(pa.schema(fields), kept, max(last, *ids.values(), 0))


def accepts_files_of(layout: Layout, earlier: Layout) -> bool:
    """Whether files written for the earlier layout are right for this one."""
    now, before = dict(walk(layout.schema)), dict(walk(earlier.schema))

    def holds(field: pa.Field, old: pa.Field) -> bool:
        same_type = field.type.id == old.type.id if pa.types.is_nested(old.type) else field.type == old.type
        return same_type and field_id(field) == field_id(old) and (field.nullable or not old.nullable)

    return (
        (layout.folder.url, layout.partition_by) == (earlier.folder.url, earlier.partition_by)
        and all(path in now and holds(now[path], old) for path, old in before.items())
        and all(field.nullable or (field.name,) in before for field in layout.schema)
    )
