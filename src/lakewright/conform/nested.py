"""Structs, arrays and maps at any depth, and the undeclared fields inside them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from lakewright.conform import scalars
from lakewright.conform.place import Place
from lakewright.contract.types import Array, DataType, Map, Struct
from lakewright.errors import HeldError
from lakewright.landing.arrow_values import as_text, json_collections, json_objects
from lakewright.landing.matching import Matcher
from lakewright.landing.values import Collection, Member, Shape, Values
from lakewright.landing.vectors import (
    NO_ROWS,
    Index,
    Mask,
    bitmap,
    is_valid,
    matches,
    offsets_of,
    only,
    owners,
    scatter,
    take,
    unwrap,
    wrap,
)

Extra = tuple[str, Index | None, pa.Array]
"""A field of the rescued JSON: its name, its rows and its values."""


class Converted(NamedTuple):
    array: pa.Array
    rescued: pa.Array | None = None
    """JSON in the shape of each value, with only its undeclared fields."""


@functools.cache
def carried_type(type_: DataType) -> pa.DataType:
    match type_:
        case Struct(fields):
            return pa.struct([(name, carried_type(field)) for name, field in fields])
        case Array(element):
            return pa.list_(pa.field("element", carried_type(element)))
        case Map(key, value):
            return pa.map_(carried_type(key), carried_type(value))
    return scalars.carried_type(type_)


@functools.cache
def _matcher(type_: Struct) -> Matcher:
    return Matcher((name, field, ()) for name, field in type_.fields)


def convert(values: Values, type_: DataType, place: Place) -> Converted:
    match type_:
        case Struct():
            return _convert_struct(values, type_, place)
        case Array():
            return _convert_collection(values, values.items(), type_, place)
        case Map():
            return _convert_collection(values, values.entries(), type_, place)
    return Converted(scalars.convert(values.scalars(), type_, place))


def check_shape(values: Values, shape: Shape, expected: str, place: Place) -> None:
    if len(shape.wrong):
        text = as_text(values.take(shape.wrong).scalars().array)
        rows = np.flatnonzero(~scalars.means_null(text, place) & ~matches(text, "^ *null *$"))
        place.reject(shape.wrong[rows], take(text, rows), f"is not a JSON {expected}")


def assign(
    members: Sequence[Member], matcher: Matcher, length: int, place: Place
) -> tuple[dict[str, list[Member]], list[Extra]]:
    """The members that supply each declared field, and what is rescued of the others.

    JSON records may each spell a name in their own way, so a field can have several members, on different rows.
    """
    ranked: dict[str, list[tuple[int, Member]]] = {}
    unknown = []
    for member in members:
        if member.rows is not None and (twice := member.rows[1:] == member.rows[:-1]).any():
            place.inside(member.name, None).reject(member.rows[1:][twice], None, "is given twice in one object")
            member = _subset(member, np.append(True, ~twice))
        if match := matcher.match(member.name):
            ranked.setdefault(match[0], []).append((match[1], member))
        else:
            unknown.append(member)
    supplied = {}
    for name, rivals in ranked.items():
        supplied[name], losers = ([rivals[0][1]], []) if len(rivals) == 1 else _decide(rivals, name, length, place)
        unknown += losers
    return supplied, _rescue(unknown, place)


def _subset(member: Member, mask: Mask) -> Member:
    picked = np.flatnonzero(mask)
    return Member(member.name, picked if member.rows is None else member.rows[picked], member.values.take(picked))


def _decide(
    rivals: list[tuple[int, Member]], name: str, length: int, place: Place
) -> tuple[list[Member], list[Member]]:
    """An exact name beats a loose one. Two that match equally well leave the field in doubt."""
    winners: list[Member] = []
    losers: list[Member] = []
    held_by = np.full(length, -1)
    rivals.sort(key=lambda rival: rival[0])
    for rank, member in rivals:
        if member.rows is None:
            if winners and rank == rivals[0][0]:
                raise HeldError(
                    f"both {winners[0].name!r} and {member.name!r} stand for `{place.inside(name, None).path}`. "
                    "Have one of them renamed, or declare each under its exact name."
                )
            (losers if winners else winners).append(member)
            continue
        holders = held_by[member.rows]
        place.inside(name, None).reject(member.rows[holders == rank], None, "is given twice in one object")
        for group, mask in ((winners, holders < 0), (losers, holders >= 0)):
            if mask.any():
                group.append(_subset(member, mask))
        held_by[member.rows[holders < 0]] = rank
    return winners, losers


def _rescue(unknown: list[Member], place: Place) -> list[Extra]:
    rule = place.notes.contract.on_unknown
    paths = [place.inside(member.name, None).path for member in unknown]
    if paths and rule == "hold":
        raise HeldError(
            f"the field {paths[0]!r} is not declared, and the contract says `on_unknown: hold`. "
            "Declare it, or set `on_unknown: rescue`."
        )
    place.notes.unknown.update(dict.fromkeys(paths))
    extras: list[Extra] = []
    taken: set[str] = set()
    for name, rows, values in unknown if rule == "rescue" else ():
        while rows is None and name in taken:
            name += "_again"
        taken.add(name)
        extras.append((name, rows, values.json()))
    return extras


def convert_field(
    members: Sequence[Member], type_: DataType, length: int, place: Place, default: pa.Array | None = None
) -> tuple[pa.Array, list[Extra]]:
    """One declared field. Rows that no member supplies get the default, which is an array of one, or null."""
    parts: list[tuple[Index | None, pa.Array]] = []
    extras: list[Extra] = []
    for name, rows, values in members:
        array, rescued = convert(values, type_, place.inside(None, None if rows is None else rows.take))
        parts.append((rows, array))
        if rescued is not None:
            extras.append((name, rows, rescued))
    if default is not None and sum(len(array) for _, array in parts) != length:
        parts.insert(0, (None, take(default, np.zeros(length, np.int32))))
    return scatter(length, parts) if parts else pa.nulls(length, carried_type(type_)), extras


def _convert_struct(values: Values, type_: Struct, place: Place) -> Converted:
    shape, members = values.members()
    check_shape(values, shape, "object", place)
    supplied, extras = assign(members, _matcher(type_), len(values), place)
    children = []
    for name, field in type_.fields:
        child, inner = convert_field(supplied.get(name, ()), field, len(values), place.inside(name, None))
        children.append(child)
        extras += inner
    array = pa.Array.from_buffers(carried_type(type_), len(values), [bitmap(shape.present)], children=children)
    return Converted(array, json_objects(len(values), extras) if extras else None)


def _convert_collection(values: Values, found: Collection, type_: Array | Map, place: Place) -> Converted:
    shape, offsets, items, keys = found
    check_shape(values, shape, "array" if keys is None else "object", place)
    inner = place.inside(None, functools.partial(owners, offsets))
    child, rescued = convert(items, type_.element if isinstance(type_, Array) else type_.value, inner)
    if rescued is not None:
        rescued = _rescued_collections(rescued, offsets, keys)
    if isinstance(type_, Map) and keys is not None:
        offsets, child = _pairs(keys, child, offsets, type_, inner)
    buffers = [bitmap(shape.present), wrap(offsets).buffers()[1]]
    return Converted(pa.Array.from_buffers(carried_type(type_), len(values), buffers, children=[child]), rescued)


def _rescued_collections(rescued: pa.Array, offsets: Index, keys: Values | None) -> pa.Array:
    """An array keeps its positions, with null for the elements that have nothing to rescue."""
    found = is_valid(rescued)
    kept = offsets_of(found)[offsets]
    if keys is None:
        return only(json_collections(offsets, rescued, None), np.diff(kept) > 0)
    rows = np.flatnonzero(found)
    return only(json_collections(kept, take(rescued, rows), keys.take(rows).scalars().array), np.diff(kept) > 0)


def _pairs(keys: Values, items: pa.Array, offsets: Index, type_: Map, place: Place) -> tuple[Index, pa.Array]:
    found = keys.scalars()
    # A key is a name, not a value: `null_values` and `trim` leave it alone.
    is_name = type_.key.kind == "string" and found.array.type == pa.string()
    names = found.array if is_name else convert(keys, type_.key, place).array
    pairs = pa.StructArray.from_arrays([names, items], ["key", "value"])
    repeats = _repeated(names, np.repeat(np.arange(len(offsets) - 1), np.diff(offsets)))
    place.reject(repeats, as_text(take(found.array, repeats)), "is a key that the map has twice")
    if names.null_count:
        place.reject(np.flatnonzero(~is_valid(names)), None, "has an empty key, which a map cannot hold")
        offsets, pairs = offsets_of(is_valid(names))[offsets], take(pairs, np.flatnonzero(is_valid(names)))
    map_type = carried_type(type_)
    return offsets, pa.StructArray.from_arrays(pairs.flatten(), fields=[map_type.key_field, map_type.item_field])


def _repeated(keys: pa.Array, parents: Index) -> Index:
    """The keys that an earlier key of the same parent equals."""
    codes = keys.dictionary_encode(null_encoding="encode")
    pairs = parents.astype(np.int64) * len(codes.dictionary) + unwrap(codes.indices, np.int32)
    ordered = np.sort(pairs.astype(np.int32) if len(pairs) and pairs[-1] + len(codes.dictionary) < 1 << 31 else pairs)
    if not (ordered[1:] == ordered[:-1]).any():
        return NO_ROWS
    order = np.argsort(pairs, kind="stable")
    repeats: Index = order[1:][np.diff(pairs[order]) == 0]
    return repeats
