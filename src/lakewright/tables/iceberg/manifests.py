"""Writing one Iceberg snapshot's manifests.

PyIceberg's own producers cannot write a `replace`, merge manifests only on appends, and then rewrite all of them.
"""

# PyIceberg's models take their fields by name, where mypy expects the hyphenated aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import itertools
import uuid
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from pyiceberg.io import FileIO
from pyiceberg.manifest import (
    DataFile,
    ManifestEntry,
    ManifestEntryStatus,
    ManifestFile,
    write_manifest,
    write_manifest_list,
)
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table.snapshots import Operation, Snapshot, Summary

_FAN_IN = 8
"""This many manifests of like size become one."""
_FULL = 4096
"""A manifest of this many files is left alone."""


class ManifestReader:
    """Reads each manifest once."""

    def __init__(self, io: FileIO) -> None:
        self.io = io
        self._entries: dict[str, list[ManifestEntry]] = {}

    def manifests(self, snapshot: Snapshot | None) -> list[ManifestFile]:
        """Those that hold live files."""
        listed = snapshot.manifests(self.io) if snapshot else []
        return [manifest for manifest in listed if manifest.has_added_files() or manifest.has_existing_files()]

    def entries(self, manifest: ManifestFile) -> list[ManifestEntry]:
        if manifest.manifest_path not in self._entries:
            self._entries[manifest.manifest_path] = manifest.fetch_manifest_entry(self.io)
        return self._entries[manifest.manifest_path]

    def files(self, snapshot: Snapshot | None) -> list[DataFile]:
        return [entry.data_file for manifest in self.manifests(snapshot) for entry in self.entries(manifest)]


@dataclass
class SnapshotWriter:
    reader: ManifestReader
    location: str
    """The folder for metadata files."""
    schema: Schema
    specs: Mapping[int, PartitionSpec]
    sequence_number: int
    snapshot_id: int = field(default_factory=lambda: uuid.uuid4().int >> 65)

    def write(
        self,
        parent: Snapshot | None,
        added: Sequence[DataFile],
        removed: Collection[str],
        data_change: bool,
        properties: Mapping[str, str],
    ) -> Snapshot:
        """The snapshot that holds the parent's files without those at the removed locations, and the added ones."""
        manifests, deleted = self._without(self.reader.manifests(parent), removed)
        new = (self._entry(ManifestEntryStatus.ADDED, file) for file in added)
        manifests = [*self._write_manifests(new), *self._merged(manifests)]
        totals = _counts(added, [entry.data_file for entry in deleted], manifests, parent)
        if parent and parent.schema_id == self.schema.schema_id:
            # Under a new schema, a removed file's partition values may no longer have a type to be written in.
            gone = (self._entry(ManifestEntryStatus.DELETED, entry.data_file, entry) for entry in deleted)
            manifests += self._write_manifests(gone)
        parent_id = parent.snapshot_id if parent else None
        manifest_list = self._new_path(f"snap-{self.snapshot_id}-")
        output = self.reader.io.new_output(manifest_list)
        with write_manifest_list(2, output, self.snapshot_id, parent_id, self.sequence_number, "deflate") as writer:
            writer.add_manifests(manifests)
        operation = Operation.APPEND if not removed else Operation.OVERWRITE if data_change else Operation.REPLACE
        return Snapshot(
            snapshot_id=self.snapshot_id,
            parent_snapshot_id=parent_id,
            sequence_number=self.sequence_number,
            manifest_list=manifest_list,
            summary=Summary(operation, **totals, **properties),
            schema_id=self.schema.schema_id,
        )

    def _without(
        self, manifests: list[ManifestFile], removed: Collection[str]
    ) -> tuple[list[ManifestFile], list[ManifestEntry]]:
        if not removed:
            return manifests, []
        untouched, touched = [], []
        for manifest in manifests:
            entries = self.reader.entries(manifest)
            if any(entry.data_file.file_path in removed for entry in entries):
                touched += entries
            else:
                untouched.append(manifest)
        kept = self._carry(entry for entry in touched if entry.data_file.file_path not in removed)
        return kept + untouched, [entry for entry in touched if entry.data_file.file_path in removed]

    def _merged(self, manifests: list[ManifestFile]) -> list[ManifestFile]:
        """Merge by size, so that a commit's cost does not follow the table's."""
        tiers = defaultdict(list)
        for manifest in manifests:
            tiers[manifest.partition_spec_id, _live(manifest).bit_length() // 3].append(manifest)
        merged = []
        for tier in tiers.values():
            ours = any(manifest.added_snapshot_id == self.snapshot_id for manifest in tier)
            if len(tier) >= _FAN_IN and _live(tier[0]) < _FULL and not ours:
                tier = self._carry(itertools.chain.from_iterable(map(self.reader.entries, tier)))
            merged += tier
        return merged

    def _carry(self, entries: Iterable[ManifestEntry]) -> list[ManifestFile]:
        return self._write_manifests(self._entry(ManifestEntryStatus.EXISTING, e.data_file, e) for e in entries)

    def _entry(
        self, status: ManifestEntryStatus, file: DataFile, earlier: ManifestEntry | None = None
    ) -> ManifestEntry:
        return ManifestEntry.from_args(
            status=status,
            snapshot_id=earlier.snapshot_id if earlier and status == ManifestEntryStatus.EXISTING else self.snapshot_id,
            sequence_number=earlier.sequence_number if earlier else None,
            file_sequence_number=earlier.file_sequence_number if earlier else None,
            data_file=file,
        )

    def _write_manifests(self, entries: Iterable[ManifestEntry]) -> list[ManifestFile]:
        by_spec = defaultdict(list)
        for entry in entries:
            by_spec[entry.data_file.spec_id].append(entry)
        manifests = []
        for spec_id, group in by_spec.items():
            for start in range(0, len(group), 2 * _FULL):
                output = self.reader.io.new_output(self._new_path(""))
                # PyIceberg would compress each entry on its own, which costs much and saves little.
                with write_manifest(2, self.specs[spec_id], self.schema, output, self.snapshot_id, "null") as writer:
                    for entry in group[start : start + 2 * _FULL]:
                        writer.add_entry(entry)
                manifests.append(writer.to_manifest_file())
        return manifests

    def _new_path(self, prefix: str) -> str:
        return f"{self.location}/{prefix}{uuid.uuid4()}.avro"


def _live(manifest: ManifestFile) -> int:
    return (manifest.added_files_count or 0) + (manifest.existing_files_count or 0)


def _counts(
    added: Sequence[DataFile], deleted: Sequence[DataFile], manifests: Sequence[ManifestFile], parent: Snapshot | None
) -> dict[str, str]:
    """The summary's standard figures, from which engines estimate a table's size."""
    gained, lost = (sum(file.file_size_in_bytes for file in files) for files in (added, deleted))
    changed = {
        "added-data-files": len(added),
        "added-records": sum(file.record_count for file in added),
        "added-files-size": gained,
        "deleted-data-files": len(deleted),
        "deleted-records": sum(file.record_count for file in deleted),
        "removed-files-size": lost,
    }
    counts = {key: count for key, count in changed.items() if count} | {
        "total-data-files": sum(map(_live, manifests)),
        "total-records": sum((m.added_rows_count or 0) + (m.existing_rows_count or 0) for m in manifests),
        "total-delete-files": 0,
        "total-position-deletes": 0,
        "total-equality-deletes": 0,
    }
    if size := parent.summary and parent.summary["total-files-size"] if parent else "0":
        counts["total-files-size"] = int(size) + gained - lost
    return {key: str(count) for key, count in counts.items()}
