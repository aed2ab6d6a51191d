"""A table's own rows under a changed contract: renamed, retyped, promoted out of `_rescued`, and defaulted."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform.constants import file_columns
from lakewright.conform.nested import Extra, convert
from lakewright.conform.overlay import overlay
from lakewright.conform.place import Notes, Place, Problem
from lakewright.conform.rows import check_presence
from lakewright.conform.spelling import Spelling
from lakewright.contract import RESCUED, SOURCE_FILE, Column, Contract, Source
from lakewright.contract.arrow import from_arrow
from lakewright.contract.changes import combine
from lakewright.contract.types import FLOATS, DataType, Scalar, leaves
from lakewright.landing.arrow_values import ArrowValues, json_objects
from lakewright.landing.csv_header import flat_names, header_matcher
from lakewright.landing.json_values import parse_cells
from lakewright.landing.values import Values
from lakewright.landing.vectors import Index, Mask, is_true, is_valid, scatter, take


@dataclass(frozen=True)
class Migrated:
    rows: pa.Table
    changed: bool
    """Whether a value was promoted or defaulted."""
    problems: list[Problem]


@dataclass(frozen=True)
class Migration:
    contract: Contract
    renames: Mapping[str, str]
    retyped: Collection[str]
    added: Collection[str]
    promoting: bool
    absorbed: Mapping[str, str]
    """Columns that the table keeps beside the one whose alias they are, and that one."""
    unfilled: Mapping[str, tuple[pa.Array, pa.Array]]
    """For a column with a default or a value in the path: the deliveries loaded without it, and the value of each."""

    def apply(self, rows: pa.Table, spelling: Spelling) -> Migrated:
        """`rows` may be only some of the table's columns."""
        count, source = rows.num_rows, self.contract.source or Source("")
        notes = Notes(
            dataclasses.replace(self.contract, on_unknown="rescue"), source, spelling, lambda: np.zeros(count, int)
        )
        stored = {self.renames.get(name, name): rows[name].combine_chunks() for name in rows.column_names}
        for name in self.retyped:
            stored[name] = self._retype(stored[name], name, notes)
        supplied = self._promote(stored, notes) if self.promoting and stored[RESCUED].null_count < count else {}
        changed = bool(supplied)
        for old, name in self.absorbed.items():
            lacking = is_valid(stored[old]) & ~is_valid(stored.get(name, pa.nulls(count)))
            if len(moving := np.flatnonzero(lacking)):
                values = scatter(count, [(moving, take(stored[old], moving))])
                stored[name], changed = overlay(stored.get(name), self._retype(values, name, notes))[0], True
        for name, (deliveries, values) in self.unfilled.items():
            filling = values.take(pc.index_in(stored[SOURCE_FILE], deliveries))
            lacking = is_valid(filling) & ~supplied.get(name, np.zeros(count, bool))
            lacking &= ~is_valid(stored.get(name, pa.nulls(count)))
            if lacking.any():
                filling = scatter(count, [(np.flatnonzero(lacking), take(filling, np.flatnonzero(lacking)))])
                stored[name], changed = overlay(stored.get(name), filling)[0], True
        present = {name: ArrowValues(stored[name]).array for name in self.contract.columns if name in stored}
        new = {name: pa.nulls(count) for name in self.added if name not in stored}
        check_presence(present | new, np.zeros(count, bool), notes)
        return Migrated(pa.table(stored), changed, notes.problems)

    def _retype(self, old: pa.Array, name: str, notes: Notes) -> pa.Array:
        """Text goes by the column's rules. Any other value must come back the same when converted back."""
        column, before = self.contract.columns[name], from_arrow(old.type)
        if before.kind != "string":
            notes, column = dataclasses.replace(notes, source=Source("")), Column(column.type, timezone=column.timezone)
        place = Place(notes, name, dataclasses.replace(column, round=False))
        new, rest = convert(ArrowValues(old), combine(before, column.type), place)
        if rest is not None:
            place.reject(np.flatnonzero(is_valid(rest)), rest.drop_null(), f"has no place in {column.type}")
        if before.kind != "string" and any(leaf.kind in FLOATS for leaf in leaves(column.type)):
            back = convert(
                ArrowValues(new), before, dataclasses.replace(place, notes=dataclasses.replace(notes, problems=[]))
            )
            was, now = ArrowValues(old).json(), ArrowValues(back.array).json()
            lost = np.flatnonzero(is_valid(was) & ~is_true(pc.equal(was, now)))
            place.reject(lost, take(was, lost), f"would lose digits as {column.type}")
        return new

    def _promote(self, stored: dict[str, pa.Array], notes: Notes) -> dict[str, Mask]:
        """Move the rescued fields that are declared now into their columns. Says which rows had each column."""
        columns, rescued = file_columns(self.contract), ArrowValues(stored[RESCUED]).array
        paths = {".".join(path): path for name, column in columns.items() for path, _ in flat_names(name, column.type)}
        matcher, (owners, objects) = header_matcher(columns), parse_cells(rescued)
        supplied: dict[str, Mask] = {}
        left: list[Extra] = []
        members = [(matcher.match(member.name), member) for member in objects.members()[1]]
        for match, (key, at, values) in sorted(members, key=lambda each: each[0][1] if each[0] else 2):
            rows = owners[at]
            if match is None:
                left.append((key, rows, values.json()))
                continue
            name, *inner = (match[0],) if match[0] in columns else paths[match[0]]
            place = Place(notes, name, columns[name], rows.take)
            new, rest = convert(_as_field(values, inner, columns[name].type), columns[name].type, place)
            # Where the column has a value already, as from a better spelling of its name, the field stays rescued.
            free = ~overlay(stored.get(name), scatter(len(rescued), [(rows, new)]))[1][rows]
            if rest is not None:
                free &= ~is_true(pc.equal(rest, values.json()))
            moving, staying = np.flatnonzero(free), np.flatnonzero(~free)
            left.append((key, rows[staying], values.take(staying).json()))
            if len(moving):
                stored[name] = overlay(stored.get(name), scatter(len(rescued), [(rows[moving], take(new, moving))]))[0]
                supplied.setdefault(name, np.zeros(len(rescued), bool))[rows[moving]] = True
                left += [] if rest is None else [(name if inner else key, rows[moving], take(rest, moving))]
        if supplied:
            touched: Index = np.flatnonzero(np.logical_or.reduce(list(supplied.values())))
            stored[RESCUED] = scatter(
                len(rescued), [(None, rescued), (touched, take(json_objects(len(rescued), left), touched))]
            )
        return supplied


def _as_field(values: Values, inner: list[str], type_: DataType) -> Values:
    """A CSV file's rescued cells are strings: a nested one holds JSON, and a flattened one is part of its struct."""
    if not inner:
        return values if isinstance(type_, Scalar) else ArrowValues(values.scalars().array)
    cells = values.scalars().array
    for name in reversed(inner):
        cells = pa.StructArray.from_arrays([cells], [name])
    return ArrowValues(cells)
