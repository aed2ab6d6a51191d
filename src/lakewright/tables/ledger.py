"""The ledger: which deliveries a version of a table holds."""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from lakewright.storage import Folder
from lakewright.tables import ledger_files
from lakewright.tables.ledger_files import Manifest, Segment

ERASED = "erased_rejects"
"""The fact that lists the reject files which `dismiss` has erased lately, so that `rollback` need not miss them."""
RENAMED = "renamed_columns"
"""The fact that maps each name which `migrate` has replaced to the new one."""
FOLDER = "_lakewright"
BEFORE_ADOPTION = datetime(1970, 1, 1, tzinfo=UTC)
"""The `loaded_at` of what another tool loaded: unknown, and earlier than any load of ours by any clock."""


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One delivery."""

    name: str
    """Its rows' `_source_file`: the path, or `path#2` for a later delivery under that path. Unique."""
    path: str
    delivery: int = 1
    """Counts the deliveries under this path."""
    state: Literal["loaded", "skipped", "dismissed"] = "loaded"
    size: int
    mtime_ns: int
    hash: str
    """Of exactly the bytes that were parsed. Empty for rows from Python, and for adopted ones."""
    records: int = 0
    """records = rows + rejected + dismissed."""
    rows: int = 0
    """Rows accepted. In a merge table, later rows may have superseded them."""
    rejected: int = 0
    """Rejects that are still open."""
    dismissed: int = 0
    rejects: str | None = None
    """The file, relative to the table's root and under `_lakewright/rejects/`, that holds the open rejects."""
    undeclared: tuple[str, ...] = ()
    """Undeclared fields that a record may have had though `_rescued` does not show it: columns, whose nulls are left
    out there, and whatever `on_unknown: ignore` dropped."""
    loaded_at: datetime
    version: int = -1
    """The table version that recorded it; the commit fills in -1."""

    @property
    def is_adopted(self) -> bool:
        return self.loaded_at == BEFORE_ADOPTION

    def without_rejects(self) -> Entry:
        return replace(self, rejected=0, dismissed=self.dismissed + self.rejected, rejects=None)


@dataclass(frozen=True)
class Ledger:
    """Immutable. Segments are read on first use."""

    folder: Folder
    """The table's root."""
    manifest: Manifest

    @classmethod
    def open(cls, folder: Folder, ledger_id: int) -> Ledger:
        return cls(folder, ledger_files.read_manifest(folder, ledger_id) if ledger_id else Manifest())

    @property
    def id(self) -> int:
        """0 for a table that has none yet."""
        return self.manifest.id

    @property
    def version(self) -> int:
        """The table version that wrote it. Every entry that is recorded later has a greater one."""
        return ledger_files.version_of(self.id)

    @property
    def facts(self) -> Mapping[str, Any]:
        """JSON values that operations keep from commit to commit."""
        return self.manifest.facts

    @property
    def tombstones(self) -> tuple[str, ...]:
        """Files under `_lakewright/tombstones/`, relative to the table's root, that remember a merge's deletes."""
        return self.manifest.tombstones

    @functools.cached_property
    def entries(self) -> pa.Table:
        """One row per delivery, one column per field of `Entry`."""
        segments = [ledger_files.read_segment(self.folder, segment) for segment in self.manifest.segments]
        return _without_forgotten(_overlay(segments)).drop_columns("forgotten")

    @property
    def reject_files(self) -> tuple[str, ...]:
        """The files that hold open rejects."""
        return tuple(pc.unique(self.entries["rejects"].drop_null()).to_pylist())

    def find(self, column: str, values: list[Any]) -> list[Entry]:
        """The entries whose `column` has one of the values."""
        if not values or not self.manifest.segments:
            return []
        found = pc.is_in(self.entries[column], pa.array(values, self.entries[column].type))
        rows = self.entries.filter(found)
        # The files of a feed share a few lists of names, which can be long.
        lists = rows["undeclared"].combine_chunks()
        names = functools.cache(lambda at: () if at is None else tuple(json.loads(lists.dictionary[at].as_py())))
        pairs = zip(rows.drop_columns("undeclared").to_pylist(), lists.indices.to_pylist(), strict=True)
        return [Entry(**row, undeclared=names(at)) for row, at in pairs]

    def loaded(self) -> list[Entry]:
        return self.find("state", ["loaded"])

    def write_segments(self, ledger_id: int, record: Sequence[Entry], forget: Sequence[str]) -> tuple[Segment, ...]:
        """Write what changed as one segment, and return the segments of the next ledger.

        The new segment swallows those before it that are at most twice its size, so a ledger has a logarithmic
        number of them and an entry is rewritten a logarithmic number of times.
        """
        if not record and not forget:
            return self.manifest.segments
        version = ledger_files.version_of(ledger_id)
        rows = {name: {"name": name, "forgotten": True} for name in forget}
        spelled = functools.cache(lambda names: json.dumps(names) if names else None)
        for entry in record:
            stamped = replace(entry, version=version) if entry.version < 0 else entry
            rows[entry.name] = {**vars(stamped), "undeclared": spelled(entry.undeclared), "forgotten": False}
        merged = [pa.Table.from_pylist(list(rows.values()), ledger_files.SEGMENT_SCHEMA)]
        kept = list(self.manifest.segments)
        while kept and kept[-1].rows <= 2 * sum(map(len, merged)):
            merged.insert(0, ledger_files.read_segment(self.folder, kept.pop()))
        segment = _overlay(merged) if kept else _without_forgotten(_overlay(merged))
        return (*kept, ledger_files.write_segment(self.folder, ledger_id, segment))


def _overlay(segments: Sequence[pa.Table]) -> pa.Table:
    """The last row for each name, from segments given oldest first."""
    rows = pa.Table.from_batches([], ledger_files.SEGMENT_SCHEMA)
    for older in reversed(segments):
        visible = older.filter(pc.invert(pc.is_in(older["name"], rows["name"]))) if len(rows) else older
        rows = pa.concat_tables([visible, rows])
    return rows


def _without_forgotten(rows: pa.Table) -> pa.Table:
    return rows.filter(pc.invert(rows["forgotten"]))
