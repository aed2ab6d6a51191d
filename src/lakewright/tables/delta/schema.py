"""Delta's schema JSON, and its partition columns, to and from a layout."""

from __future__ import annotations

import json
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import pyarrow as pa
from deltalake import Schema

from lakewright.contract import PartitionField
from lakewright.contract.arrow import from_arrow, to_arrow
from lakewright.contract.partitions import parse_partition
from lakewright.contract.types import parse_type
from lakewright.errors import AuditError
from lakewright.layout.model import Layout
from lakewright.layout.partition import partition_text

Json = dict[str, Any]
RULE = "lakewright.partition"
"""In the metadata of a transform's visible column: the rule that fills it."""
_DELTA_NAMES = {"tinyint": "byte", "smallint": "short", "int": "integer", "bigint": "long"}
_VISIBLE_TYPES = {
    "year": pa.int32(),
    "month": pa.string(),
    "day": pa.date32(),
    "hour": pa.string(),
    "bucket": pa.int32(),
}
_EPOCH = datetime(1970, 1, 1)


def stored_schema(fields: list[Json]) -> pa.Schema:
    """The columns that data files hold. Raises ValueError for a type that no contract has."""
    return pa.schema(_arrow_field(field) for field in fields if RULE not in field["metadata"])


def partition_rule(fields: list[Json], columns: list[str]) -> tuple[PartitionField, ...]:
    rules = {field["name"]: field["metadata"].get(RULE) for field in fields}
    return tuple(parse_partition(rules[name]) if rules[name] else PartitionField(name) for name in columns)


def visible_schema(layout: Layout) -> pa.Schema:
    """The table's columns as its readers see them: the stored ones, then one for each transform."""
    transforms = [
        pa.field(
            field.name,
            _VISIBLE_TYPES.get(field.transform, layout.schema.field(field.column).type),
            metadata={RULE: str(field)},
        )
        for field in layout.partition_by
        if field.transform != "identity"
    ]
    stored = [pa.field(field.name, to_arrow(from_arrow(field.type)), field.nullable) for field in layout.schema]
    return pa.schema(stored + transforms)


def delta_schema(schema: pa.Schema) -> Schema:
    return Schema.from_json(json.dumps({"type": "struct", "fields": [_delta_field(field) for field in schema]}))


def visible_value(field: PartitionField, value: Any) -> Any:
    """A partition value as a person would filter by it: 2026, `2026-03` and `2026-03-04-09`."""
    if value is None or field.transform not in ("year", "month", "hour"):
        return value
    return 1970 + value if field.transform == "year" else partition_text(field, value)


def partition_value(field: PartitionField, visible: Any) -> Any:
    """The inverse of `visible_value`. Another writer may have put anything there, which counts as null."""
    try:
        match field.transform:
            case "year":
                return visible - 1970
            case "month":
                return (int(visible[:4]) - 1970) * 12 + int(visible[5:]) - 1
            case "hour":
                return (datetime.fromisoformat(visible) - _EPOCH) // timedelta(hours=1)
    except (TypeError, ValueError):
        return None
    return visible


def partition_texts(rule: tuple[PartitionField, ...], partition: Mapping[str, Any]) -> dict[str, str | None]:
    """A file's partition values as the log spells them."""
    texts = {field.name: _text(visible_value(field, partition[field.name])) for field in rule}
    if empty := [name for name, text in texts.items() if text == ""]:
        raise AuditError(
            f"`{empty[0]}` is an empty string, which Delta reads back as null in a partition column, so nothing was "
            'committed. List "" under `source.null_values`, or partition by another column.'
        )
    return texts


def _text(value: Any) -> str | None:
    match value:
        case None:
            return None
        case bool():
            return str(value).lower()
        case datetime() if value.tzinfo:
            # Without the Z, Spark would read it in the session's time zone.
            return value.astimezone(UTC).replace(tzinfo=None).isoformat("T", "microseconds") + "Z"
        case datetime():
            return value.isoformat(" ", "microseconds")
        case date():
            return value.isoformat()
        case Decimal():
            return format(value, "f")
    return str(value)


def _arrow_field(field: Json) -> pa.Field:
    return pa.field(field["name"], _arrow_type(field["type"]), field["nullable"])


def _arrow_type(type_: str | Json) -> pa.DataType:
    if isinstance(type_, str):
        return to_arrow(parse_type(type_))
    if type_["type"] == "struct":
        return pa.struct(map(_arrow_field, type_["fields"]))
    if type_["type"] == "array":
        return pa.list_(pa.field("element", _arrow_type(type_["elementType"]), type_["containsNull"]))
    value = pa.field("value", _arrow_type(type_["valueType"]), type_["valueContainsNull"])
    return pa.map_(_arrow_type(type_["keyType"]), value)


def _delta_field(field: pa.Field) -> Json:
    metadata = {key.decode(): value.decode() for key, value in (field.metadata or {}).items()}
    return {"name": field.name, "type": _delta_type(field.type), "nullable": field.nullable, "metadata": metadata}


def _delta_type(type_: pa.DataType) -> str | Json:
    if pa.types.is_struct(type_):
        return {"type": "struct", "fields": [_delta_field(field) for field in type_]}
    if pa.types.is_map(type_):
        key, value = _delta_type(type_.key_type), _delta_type(type_.item_type)
        return {"type": "map", "keyType": key, "valueType": value, "valueContainsNull": True}
    if pa.types.is_list(type_):
        return {"type": "array", "elementType": _delta_type(type_.value_type), "containsNull": True}
    name = str(from_arrow(type_))
    return _DELTA_NAMES.get(name, name)
