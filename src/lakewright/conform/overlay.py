"""Fill the nulls of stored values, at any depth, with values that were kept apart from them."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.landing.arrow_values import ArrowValues, as_text
from lakewright.landing.vectors import Index, Mask, concat_text, is_valid, offsets_of, ranges, scatter, take, wrap


def overlay(old: pa.Array | None, new: pa.Array) -> tuple[pa.Array, Mask]:
    """The two together, and the rows in which both have a value for one place. There the old value stays.

    Arrays pair their elements by position and maps theirs by key. Struct fields may be in only one of the two.
    """
    if old is None or old.null_count == len(old):
        return new, np.zeros(len(new), bool)
    old = ArrowValues(old).array
    if pa.types.is_struct(new.type):
        return _overlay_structs(old, new)
    if pa.types.is_nested(new.type):
        return _overlay_collections(old, new)
    kept = np.flatnonzero(is_valid(old))
    return scatter(len(new), [(None, new.cast(old.type)), (kept, take(old, kept))]), is_valid(old) & is_valid(new)


def _overlay_structs(old: pa.Array, new: pa.Array) -> tuple[pa.Array, Mask]:
    fields = {field.name: child for field, child in zip(old.type, old.flatten(), strict=True)}
    clash = np.zeros(len(new), bool)
    for field, child in zip(new.type, new.flatten(), strict=True):
        fields[field.name], inner = overlay(fields.get(field.name), child)
        clash |= inner
    nulls = pa.array(~is_valid(old) & ~is_valid(new))
    return pa.StructArray.from_arrays(list(fields.values()), list(fields), mask=nulls), clash


def _overlay_collections(old: pa.Array, new: pa.Array) -> tuple[pa.Array, Mask]:
    """Lay the old and the new items of each row side by side, as far as the old ones go, or else the new ones."""
    (old_offsets, old_items, old_keys), (new_offsets, new_items, new_keys) = _open(old), _open(new)
    old_rows, new_rows = (np.repeat(np.arange(len(old)), np.diff(each)) for each in (old_offsets, new_offsets))
    counts = np.where(is_valid(old), np.diff(old_offsets), np.diff(new_offsets))
    offsets = offsets_of(counts)
    old_slots = ranges(offsets[:-1], np.diff(old_offsets))
    new_slots = ranges(offsets[:-1], np.diff(new_offsets))
    placed = new_slots < offsets[1:][new_rows]
    if old_keys is not None:
        labels = [
            concat_text(as_text(wrap(rows)), " ", as_text(keys))
            for rows, keys in ((new_rows, new_keys), (old_rows, old_keys))
        ]
        partners = pc.index_in(*labels)
        placed = is_valid(partners) | ~is_valid(old)[new_rows]
        new_slots[is_valid(partners)] = old_slots[partners.drop_null().to_numpy()]
    chosen = np.flatnonzero(placed)[np.argsort(new_slots[placed], kind="stable")]
    items, clashes = overlay(
        scatter(offsets[-1], [(old_slots, old_items)]),
        scatter(offsets[-1], [(new_slots[chosen], take(new_items, chosen))]),
    )
    clash = np.diff(offsets_of(clashes)[offsets]) > 0
    clash[new_rows[~placed]] = True
    nulls = pa.array(~is_valid(old) & ~is_valid(new))
    if old_keys is None or new_keys is None:
        return pa.ListArray.from_arrays(wrap(offsets), items, mask=nulls), clash
    keys = scatter(
        offsets[-1], [(new_slots[chosen], take(new_keys.cast(old_keys.type), chosen)), (old_slots, old_keys)]
    )
    return pa.MapArray.from_arrays(wrap(offsets), keys, items, mask=nulls), clash


def _open(array: pa.Array) -> tuple[Index, pa.Array, pa.Array | None]:
    offsets, items = ArrowValues(array).flatten()
    return (offsets, items.field(1), items.field(0)) if pa.types.is_map(array.type) else (offsets, items, None)
