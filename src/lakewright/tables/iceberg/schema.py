"""Iceberg's schema, partition spec and sort order, to and from a layout."""

# PyIceberg's models take their fields by name, where mypy expects the hyphenated aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import itertools
from collections.abc import Sequence

import pyarrow as pa
from pyiceberg import types
from pyiceberg.partitioning import PartitionField as SpecField
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.sorting import NullOrder, SortDirection, SortField, SortOrder
from pyiceberg.table.update import (
    AddPartitionSpecUpdate,
    AddSchemaUpdate,
    AddSortOrderUpdate,
    SetCurrentSchemaUpdate,
    SetDefaultSortOrderUpdate,
    SetDefaultSpecUpdate,
    TableUpdate,
)
from pyiceberg.transforms import IdentityTransform, parse_transform

from lakewright.contract import PartitionField
from lakewright.contract.partitions import ACCEPTED_KINDS
from lakewright.layout.align import children
from lakewright.layout.model import Layout
from lakewright.tables.schema import FIELD_ID, field_id

_FIRST_PARTITION_ID = 1000
_ARROW_TYPES: dict[types.IcebergType, pa.DataType] = {
    types.BooleanType(): pa.bool_(),
    types.IntegerType(): pa.int32(),
    types.LongType(): pa.int64(),
    types.FloatType(): pa.float32(),
    types.DoubleType(): pa.float64(),
    types.StringType(): pa.string(),
    types.BinaryType(): pa.binary(),
    types.DateType(): pa.date32(),
    types.TimestamptzType(): pa.timestamp("us", "UTC"),
    types.TimestampType(): pa.timestamp("us"),
}
_ICEBERG_TYPES = {arrow: iceberg for iceberg, arrow in _ARROW_TYPES.items()} | dict.fromkeys(
    (pa.int8(), pa.int16()), types.IntegerType()
)


def arrow_schema(schema: Schema) -> pa.Schema:
    """Raises ValueError for a type that no contract has. PyIceberg's own conversion would import pyarrow.dataset."""
    return pa.schema(map(_arrow_field, schema.fields))


def iceberg_schema(schema: pa.Schema) -> Schema:
    return Schema(*map(_iceberg_field, schema))


def partition_field(field: SpecField, schema: Schema) -> PartitionField:
    """Raises ValueError for a field that no contract can state."""
    transform, _, width = str(field.transform).rstrip("]").partition("[")
    columns = {column.field_id: column.name for column in schema.fields}
    if transform not in ACCEPTED_KINDS or field.source_id not in columns:
        raise ValueError(f"the partition field `{field.name}`")
    return PartitionField(columns[field.source_id], transform, int(width) if width else None)


def partition_spec(layout: Layout, earlier: Sequence[PartitionSpec] = ()) -> PartitionSpec:
    """The layout's spec: an earlier one where it is the same, and with an earlier field's id where that is."""
    known = {_meaning(field): field for spec in earlier for field in spec.fields}
    names = {field.name for field in known.values()}
    fresh = itertools.count(max((f.field_id + 1 for spec in earlier for f in spec.fields), default=_FIRST_PARTITION_ID))
    fields = []
    for rule in layout.partition_by:
        source = field_id(layout.schema.field(rule.column))
        transform = f"{rule.transform}[{rule.width}]" if rule.width else rule.transform
        if (field := known.get((source, transform))) is None:
            id_ = next(fresh)
            name = f"{rule.name}_{id_}" if rule.name in names else rule.name
            field = SpecField(source, id_, parse_transform(transform), name)
        fields.append(field)
    same = (spec for spec in earlier if list(map(_meaning, spec.fields)) == list(map(_meaning, fields)))
    return next(same, PartitionSpec(*fields, spec_id=max((spec.spec_id + 1 for spec in earlier), default=0)))


def sort_order(layout: Layout, earlier: Sequence[SortOrder] = ()) -> SortOrder:
    schema = iceberg_schema(layout.schema)
    fields = [
        SortField(schema.find_field(name).field_id, IdentityTransform(), SortDirection.ASC, NullOrder.NULLS_LAST)
        for name in layout.sort_by
    ]
    order_id = max((order.order_id for order in earlier), default=0) + 1 if fields else 0
    return next((order for order in earlier if order.fields == fields), SortOrder(*fields, order_id=order_id))


def reshaped_schema(layout: Layout, metadata: TableMetadata) -> Schema:
    """The layout's schema as the table's next one, with the comments and identifiers that the table has."""
    current = metadata.schema()
    if arrow_schema(current).equals(layout.schema, check_metadata=True):
        return current
    docs = {field.field_id: field.doc for field in current.fields}
    fields = [
        field.model_copy(update={"doc": docs.get(field.field_id)}) for field in map(_iceberg_field, layout.schema)
    ]
    required = {field.field_id for field in fields if field.required}
    identifiers = current.identifier_field_ids if required.issuperset(current.identifier_field_ids) else []
    wanted = Schema(*fields, schema_id=max(s.schema_id for s in metadata.schemas) + 1, identifier_field_ids=identifiers)
    return next((schema for schema in metadata.schemas if schema == wanted), wanted)


def updates_towards(
    metadata: TableMetadata, schema: Schema, spec: PartitionSpec, order: SortOrder
) -> list[TableUpdate]:
    updates: list[TableUpdate] = []
    if metadata.schema_by_id(schema.schema_id) is None:
        updates += [AddSchemaUpdate(schema=schema), SetCurrentSchemaUpdate(schema_id=-1)]
    elif schema.schema_id != metadata.current_schema_id:
        updates.append(SetCurrentSchemaUpdate(schema_id=schema.schema_id))
    if spec.spec_id not in metadata.specs():
        updates += [AddPartitionSpecUpdate(spec=spec), SetDefaultSpecUpdate(spec_id=-1)]
    elif spec.spec_id != metadata.default_spec_id:
        updates.append(SetDefaultSpecUpdate(spec_id=spec.spec_id))
    if metadata.sort_order_by_id(order.order_id) is None:
        updates.append(AddSortOrderUpdate(sort_order=order))
    if order.order_id != metadata.default_sort_order_id:
        updates.append(SetDefaultSortOrderUpdate(sort_order_id=order.order_id))
    return updates


def _meaning(field: SpecField) -> tuple[int, str]:
    return field.source_id, str(field.transform)


def _arrow_field(field: types.NestedField) -> pa.Field:
    match type_ := field.field_type:
        case types.StructType():
            arrow = pa.struct(map(_arrow_field, type_.fields))
        case types.ListType():
            arrow = pa.list_(_arrow_field(type_.element_field))
        case types.MapType():
            arrow = pa.map_(_arrow_field(type_.key_field), _arrow_field(type_.value_field))
        case types.DecimalType():
            arrow = pa.decimal128(type_.precision, type_.scale)
        case _ if type_ in _ARROW_TYPES:
            arrow = _ARROW_TYPES[type_]
        case _:
            raise ValueError(f"the type {type_} of `{field.name}`")
    return pa.field(field.name, arrow, not field.required, {FIELD_ID: str(field.field_id)})


def _iceberg_field(field: pa.Field) -> types.NestedField:
    inner = [_iceberg_field(child) for child in children(field.type)]
    type_: types.IcebergType
    if pa.types.is_struct(field.type):
        type_ = types.StructType(*inner)
    elif pa.types.is_map(field.type):
        key, value = inner
        type_ = types.MapType(key.field_id, key.field_type, value.field_id, value.field_type, value.required)
    elif pa.types.is_list(field.type):
        type_ = types.ListType(inner[0].field_id, inner[0].field_type, inner[0].required)
    elif pa.types.is_decimal(field.type):
        type_ = types.DecimalType(field.type.precision, field.type.scale)
    else:
        type_ = _ICEBERG_TYPES[field.type]
    return types.NestedField(field_id(field), field.name, type_, required=not field.nullable)
