"""How a contract differs from the table that it describes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lakewright.contract.model import Column
from lakewright.contract.names import loose
from lakewright.contract.partitions import PartitionField
from lakewright.contract.types import INTEGERS, Array, DataType, Decimal, Map, Struct

Kind = Literal[
    "added", "dropped", "added_required", "widened", "retyped", "renamed", "required", "optional", "repartitioned"
]
_WORDING: dict[Kind, str] = {
    "added": "add `{place}` as {after}",
    "dropped": "let `{place}` be null, as the contract no longer has it",
    "added_required": "add the required column `{place}` as {after}",
    "widened": "widen `{place}` from {before} to {after}",
    "retyped": "change `{place}` from {before} to {after}",
    "renamed": "rename `{before}` to `{place}`",
    "required": "make `{place}` required",
    "optional": "make `{place}` optional",
    "repartitioned": "partition by [{after}] instead of [{before}]",
}


@dataclass(frozen=True)
class SchemaChange:
    """One difference. Dropping an optional column is none, since the table keeps it."""

    kind: Kind
    path: tuple[str, ...] = ()
    """The column under its new name, then struct fields, `element`, `key` or `value`. Empty for a partition rule."""
    before: str = ""
    """The old type, name or partition rule."""
    after: str = ""

    @property
    def automatic(self) -> bool:
        """Whether `ingest` applies it without `migrate`."""
        return self.kind in ("added", "dropped")

    def __str__(self) -> str:
        return _WORDING[self.kind].format(place=".".join(self.path), before=self.before, after=self.after)


def find_renames(stored: Mapping[str, Column], wanted: Mapping[str, Column]) -> dict[str, str]:
    """Each stored name that a wanted column takes over, by an alias or in another case, and the new name."""
    renames: dict[str, str] = {}
    for name, column in wanted.items():
        if name not in stored:
            free = [old for old in stored if old not in wanted and old not in renames]
            aliases = {loose(alias) for alias in column.aliases}
            exact = [old for old in free if old.lower() == name.lower()] + [o for o in column.aliases if o in free]
            if earlier := exact or [old for old in free if loose(old) in aliases]:
                renames[earlier[0]] = name
    return renames


def compare(
    stored: Mapping[str, Column],
    stored_rule: Sequence[PartitionField],
    wanted: Mapping[str, Column],
    wanted_rule: Sequence[PartitionField],
) -> list[SchemaChange]:
    """What turns the stored columns and partition rule into the wanted ones.

    Raises ValueError for a struct field that differs only in case, which no change can express.
    """
    renames = find_renames(stored, wanted)
    changes = [SchemaChange("renamed", (new,), old, new) for old, new in renames.items()]
    stored = {renames.get(name, name): column for name, column in stored.items()}
    for name, column in wanted.items():
        if name not in stored:
            changes.append(
                SchemaChange("added_required" if column.required else "added", (name,), "", str(column.type))
            )
            continue
        changes += _compare_types((name,), stored[name].type, column.type)
        if column.required != stored[name].required:
            changes.append(SchemaChange("required" if column.required else "optional", (name,)))
    changes += [SchemaChange("dropped", (name,)) for name in stored if name not in wanted and stored[name].required]
    if [replace(field, column=renames.get(field.column, field.column)) for field in stored_rule] != list(wanted_rule):
        before, after = (", ".join(map(str, rule)) for rule in (stored_rule, wanted_rule))
        changes.append(SchemaChange("repartitioned", (), before, after))
    return changes


def combine(stored: DataType, wanted: DataType) -> DataType:
    """The wanted type, with the struct fields that only the stored one has, in the stored order."""
    match stored, wanted:
        case Struct(old), Struct(new):
            fields = dict(new)
            kept = {name: combine(type_, fields[name]) if name in fields else type_ for name, type_ in old}
            return Struct((*kept.items(), *((name, type_) for name, type_ in new if name not in kept)))
        case Array(old_element), Array(element):
            return Array(combine(old_element, element))
        case Map(_, old_value), Map(key, value):
            return Map(key, combine(old_value, value))
    return wanted


def _compare_types(path: tuple[str, ...], stored: DataType, wanted: DataType) -> Iterator[SchemaChange]:
    match stored, wanted:
        case Struct(old), Struct(new):
            fields, spellings = dict(old), {name.lower(): name for name, _ in old}
            for name, type_ in new:
                if name in fields:
                    yield from _compare_types((*path, name), fields[name], type_)
                elif name.lower() in spellings:
                    place = ".".join((*path, name))
                    raise ValueError(f"the table spells `{place}` as `{spellings[name.lower()]}`. Spell it so too")
                else:
                    yield SchemaChange("added", (*path, name), "", str(type_))
        case Array(old_element), Array(element):
            yield from _compare_types((*path, "element"), old_element, element)
        case Map(old_key, old_value), Map(key, value) if old_key == key:
            yield from _compare_types((*path, "value"), old_value, value)
        case _ if stored != wanted:
            yield SchemaChange("widened" if _widens(stored, wanted) else "retyped", path, str(stored), str(wanted))


def _widens(stored: DataType, wanted: DataType) -> bool:
    """The promotions after which readers still understand the old files."""
    if isinstance(stored, Decimal) and isinstance(wanted, Decimal):
        return stored.scale == wanted.scale and stored.precision < wanted.precision
    if stored.kind in INTEGERS and wanted.kind in INTEGERS:
        return INTEGERS.index(stored.kind) < INTEGERS.index(wanted.kind)
    return (stored.kind, wanted.kind) == ("float", "double")
