"""Contract types as Arrow types, and back."""

import pyarrow as pa

from lakewright.contract.model import Contract
from lakewright.contract.types import Array, DataType, Decimal, Map, Primitive, Struct

_PRIMITIVES = {
    "boolean": pa.bool_(),
    "tinyint": pa.int8(),
    "smallint": pa.int16(),
    "int": pa.int32(),
    "bigint": pa.int64(),
    "float": pa.float32(),
    "double": pa.float64(),
    "string": pa.string(),
    "binary": pa.binary(),
    "date": pa.date32(),
    "timestamp": pa.timestamp("us", "UTC"),
    "timestamp_ntz": pa.timestamp("us"),
}
_KINDS = {arrow: kind for kind, arrow in _PRIMITIVES.items()} | {
    pa.large_string(): "string",
    pa.string_view(): "string",
    pa.large_binary(): "binary",
    pa.binary_view(): "binary",
}


def to_arrow(type_: DataType) -> pa.DataType:
    match type_:
        case Decimal(precision, scale):
            return pa.decimal128(precision, scale)
        case Struct(fields):
            return pa.struct([(name, to_arrow(field)) for name, field in fields])
        case Array(element):
            return pa.list_(pa.field("element", to_arrow(element)))
        case Map(key, value):
            return pa.map_(to_arrow(key), to_arrow(value))
    return _PRIMITIVES[type_.kind]


def from_arrow(type_: pa.DataType) -> DataType:
    """The contract type of an Arrow type, whatever its width in memory. Raises ValueError if there is none."""
    if pa.types.is_dictionary(type_):
        return from_arrow(type_.value_type)
    if pa.types.is_decimal(type_) and type_.precision <= 38:
        return Decimal(type_.precision, type_.scale)
    if pa.types.is_timestamp(type_):
        return Primitive("timestamp" if type_.tz else "timestamp_ntz")
    if pa.types.is_struct(type_):
        return Struct(tuple((field.name, from_arrow(field.type)) for field in type_))
    if pa.types.is_map(type_):
        return Map(from_arrow(type_.key_type), from_arrow(type_.item_type))
    if pa.types.is_list(type_) or pa.types.is_large_list(type_):
        return Array(from_arrow(type_.value_type))
    if type_ not in _KINDS:
        raise ValueError(f"no contract type holds {type_}")
    return Primitive(_KINDS[type_])


def arrow_schema(contract: Contract) -> pa.Schema:
    """The declared columns, then the ones that every row gets."""
    return pa.schema(
        pa.field(name, to_arrow(column.type), nullable=not column.required)
        for name, column in contract.stored_columns.items()
    )
