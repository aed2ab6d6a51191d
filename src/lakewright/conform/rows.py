"""A batch of records, into rows of the contract and rejects. Each record becomes exactly one of them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.conform import nested
from lakewright.conform.constants import declared_defaults, delete_markers, file_columns
from lakewright.conform.fast import lengths
from lakewright.conform.place import Notes, Place
from lakewright.conform.rejects import tabulate
from lakewright.conform.spelling import Spelling
from lakewright.contract import RESCUED, SOURCE_FILE, SOURCE_LINE, Contract, Source
from lakewright.landing.arrow_values import as_text, json_objects
from lakewright.landing.leaves import map_leaves
from lakewright.landing.matching import Matcher
from lakewright.landing.values import Batch, Member
from lakewright.landing.vectors import Mask, is_true, is_valid, matches, text_bytes, wrap

_SAMPLE = 1024


@dataclass(frozen=True)
class Conformed:
    rows: pa.Table
    deletes: pa.Table | None
    """In a merge: the key, sequence, file and line of each record that deletes."""
    rejects: pa.Table | None
    brought: frozenset[str]
    """The declared columns that the records have."""
    unknown: tuple[str, ...]
    """The undeclared fields that they have, as dotted paths."""

    def without_rows(self) -> Conformed:
        return dataclasses.replace(self, rows=None)


def merge_columns(contract: Contract) -> list[str]:
    """The columns that decide which record of a key wins."""
    return list(dict.fromkeys([*contract.key, *contract.sequence_by, SOURCE_FILE, SOURCE_LINE]))


class Conformer:
    """A contract, made ready for many batches on many threads. Raises ContractError for a bad default."""

    def __init__(self, contract: Contract, noted_nulls: Collection[str] = ()) -> None:
        """An explicit null in a column of `noted_nulls` goes into `_rescued` too, so that `migrate` leaves it."""
        self.contract, self.noted_nulls = contract, noted_nulls
        self.source = contract.source or Source("")
        self.columns = file_columns(contract)
        self.matcher = Matcher.of(self.columns)
        self.defaults = declared_defaults(contract)
        self.delete_markers = delete_markers(contract)

    def conform(self, batch: Batch, name: str, constants: Mapping[str, pa.Array], spelling: Spelling) -> Conformed:
        """`name` is the rows' `_source_file`; `constants` stand in for fields that a record lacks."""
        count, notes = len(batch.records), Notes(self.contract, self.source, spelling, batch.lines)
        top = Place(notes, "", self.contract.stored_columns[SOURCE_FILE])
        shape, members = batch.records.members()
        if not shape.present.all():
            strangers = np.flatnonzero(~shape.present)
            top.reject(strangers, as_text(batch.records.take(strangers).json()), "is not a JSON object")
        supplied, extras = nested.assign(members, self.matcher, count, top)
        arrays = {}
        for column, rules in self.contract.columns.items():
            default, place = constants.get(column, self.defaults.get(column)), Place(notes, column, rules)
            arrays[column], inner = nested.convert_field(supplied.get(column, ()), rules.type, count, place, default)
            extras += inner
            if column in self.noted_nulls:
                extras += (_explicit_nulls(column, member, arrays[column]) for member in supplied.get(column, ()))
        if spelling.delimiter not in (None, ",") and not (spelling.other_commas or self.source.decimal):
            spelling.other_commas |= any(_has_decimal_commas(member.values.scalars().array) for member in members)
        deleting = self._deleting(arrays, count)
        check_presence(arrays, deleting, notes)
        arrays = {
            column: map_leaves(_encode_if_repetitive, pa.field("", array.type), array)
            for column, array in arrays.items()
        }
        arrays[SOURCE_FILE] = _constant(name, count)
        if self.contract.mode == "merge":
            arrays[SOURCE_LINE] = wrap(batch.positions().astype(np.int64))
        arrays[RESCUED] = json_objects(count, extras) if extras else _constant(None, count)
        good = np.ones(count, bool)
        for problem in notes.problems:
            good[problem.records] = False
        table = pa.Table.from_arrays(list(arrays.values()), list(arrays))
        return Conformed(
            rows=_keep(table, good & ~deleting),
            deletes=_keep(table.select(merge_columns(self.contract)), good & deleting) if deleting.any() else None,
            rejects=tabulate(batch, notes.problems) if notes.problems or batch.broken else None,
            brought=frozenset(supplied),
            unknown=tuple(notes.unknown),
        )

    def _deleting(self, arrays: Mapping[str, pa.Array], count: int) -> Mask:
        if self.contract.delete_when is None or self.delete_markers is None:
            return np.zeros(count, bool)
        return is_true(pc.is_in(as_text(arrays[self.contract.delete_when.column]), as_text(self.delete_markers)))


def _explicit_nulls(name: str, member: Member, column: pa.Array) -> nested.Extra:
    rows = np.flatnonzero(~is_valid(column))
    rows = rows if member.rows is None else np.intersect1d(rows, member.rows)
    return name, rows, pa.repeat("null", len(rows))


def check_presence(arrays: Mapping[str, pa.Array], deleting: Mask, notes: Notes) -> None:
    """Reject the nulls that a column cannot have. A record that deletes needs only its key."""
    partitioned = {field.column for field in notes.contract.partition_by if field.transform != "bucket"}
    for name, array in arrays.items():
        place = Place(notes, name, notes.contract.columns[name])
        if array.null_count and name in notes.contract.key:
            place.reject(np.flatnonzero(~is_valid(array)), None, "is null or missing, and is part of the key")
        elif array.null_count and notes.contract.columns[name].required:
            place.reject(np.flatnonzero(~is_valid(array) & ~deleting), None, "is null or missing, and is required")
        if name in partitioned and array.type == pa.string():
            place.reject(
                np.flatnonzero(is_valid(array) & (lengths(array) == 0) & ~deleting),
                None,
                'is empty, which readers take for null in a partition column. Add "" to `source.null_values`',
            )


def _has_decimal_commas(cells: pa.Array) -> bool:
    sample = cells[:_SAMPLE].drop_null()
    if not len(sample) or ord(",") not in text_bytes(sample)[0]:
        return False
    return bool(matches(sample, ",[0-9]{1,2}$").any() and matches(sample, "^-?[0-9][0-9.]*(,[0-9]+)?$").all())


def _keep(table: pa.Table, mask: Mask) -> pa.Table:
    return table if mask.all() else table.filter(pa.array(mask))


def _constant(text: str | None, count: int) -> pa.Array:
    codes = pa.nulls(count, pa.int32()) if text is None else wrap(np.zeros(count, np.int32))
    return pa.DictionaryArray.from_arrays(codes, pa.array([] if text is None else [text], pa.string()), safe=False)


def _encode_if_repetitive(_: pa.Field, array: pa.Array) -> pa.Array:
    """Repetitive text is cheaper to sort, write and compare as a dictionary."""
    if array.type == pa.string() and len(array) >= 2 * _SAMPLE and len(array[:_SAMPLE].unique()) <= 0.75 * _SAMPLE:
        coded = array.dictionary_encode()
        return coded if len(coded.dictionary) <= len(array) // 4 else array
    return array
