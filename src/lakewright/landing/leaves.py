"""Change the single values inside a nested array, and keep its shape."""

from collections.abc import Callable

import pyarrow as pa


def map_leaves(change: Callable[..., pa.Array], field: pa.Field, *arrays: pa.Array) -> pa.Array:
    """Call `change(field, *leaves)` on each leaf of arrays that have one shape, and are not slices."""
    array, type_ = arrays[0], field.type
    if not pa.types.is_nested(type_) or pa.types.is_union(type_) or not type_.num_fields:
        return change(field, *arrays)
    nulls = array.is_null() if array.null_count else None
    if pa.types.is_struct(type_):
        children = [map_leaves(change, inner, *(each.field(at) for each in arrays)) for at, inner in enumerate(type_)]
        return pa.StructArray.from_arrays(children, [inner.name for inner in type_], mask=nulls)
    inner = map_leaves(change, type_.field(0), *(each.values for each in arrays))
    if pa.types.is_map(type_):
        return pa.MapArray.from_arrays(array.offsets, *inner.flatten(), mask=nulls)
    if pa.types.is_fixed_size_list(type_):
        return pa.FixedSizeListArray.from_arrays(inner, type_.list_size, mask=nulls)
    return pa.ListArray.from_arrays(array.offsets.cast(pa.int32()), inner, mask=nulls)
