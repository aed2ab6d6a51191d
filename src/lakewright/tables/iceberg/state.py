"""One version of an Iceberg table, and the commits against it."""

# PyIceberg's models take their fields by name, where mypy expects the hyphenated aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Hashable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property

import pyarrow as pa
from pyiceberg.exceptions import CommitFailedException
from pyiceberg.manifest import FileFormat, ManifestContent
from pyiceberg.partitioning import PartitionSpec
from pyiceberg.schema import Schema
from pyiceberg.table import Table, update
from pyiceberg.table.refs import MAIN_BRANCH, SnapshotRefType
from pyiceberg.table.snapshots import Operation, Snapshot
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER, SortOrder

from lakewright.contract import PartitionField
from lakewright.contract.changes import SchemaChange
from lakewright.errors import ConflictError, TableError
from lakewright.layout.model import DataFile, Layout
from lakewright.tables.adapter import Activity, Stamp
from lakewright.tables.iceberg import schema as shapes
from lakewright.tables.iceberg.files import from_iceberg, to_iceberg
from lakewright.tables.iceberg.io import folder_at
from lakewright.tables.iceberg.manifests import ManifestReader, SnapshotWriter
from lakewright.tables.protocol import Change, Commit, References

LEDGER = "lakewright.ledger"
"""A table property, repeated in the summary of each snapshot of ours."""
HOME = "lakewright.lake"
"""Where the lake was when the table was made, for a catalog that is copied along with the lake."""
_OPERATION, _SUMMARY, _SPEC = "lakewright.operation", "lakewright.summary", "lakewright.spec-id"
_NAME_MAPPING = "schema.name-mapping.default"
_OWNED = re.compile(r"data/.+\.parquet|metadata/[^/]+\.(avro|metadata\.json)")
_DELETE_FILES = "it has delete files. Rewrite its data files so that none remain, and set its writers to copy-on-write"


class IcebergState:
    def __init__(self, table: Table, snapshot: Snapshot | None, lake: str, current: bool) -> None:
        metadata = self._metadata = table.metadata
        self._table, self._snapshot, self._lake = table, snapshot, lake
        self._reader = ManifestReader(table.io)
        self.folder = folder_at(metadata.location, table.io.properties)
        self.version = _version(snapshot)
        self.next_version = metadata.next_sequence_number()
        self.last_field_id = metadata.last_column_id
        self.token: Hashable = (
            metadata.table_uuid,
            metadata.current_snapshot_id,
            self.next_version,
            metadata.current_schema_id,
            metadata.default_spec_id,
        )
        ledger, self._schema, self._spec = metadata.properties.get(LEDGER), metadata.schema(), metadata.spec()
        if not current:
            ours = next((ancestor for ancestor in self._ancestors() if _noted(ancestor, LEDGER)), None)
            ledger = _noted(ours, LEDGER) or (None if snapshot else "0")
            self._schema = metadata.schema_by_id(snapshot.schema_id or 0 if snapshot else 0) or self._schema
            self._spec = metadata.specs().get(int(_noted(ours, _SPEC) or 0), self._spec)
        self.ledger_id = None if ledger is None else int(ledger)

    @classmethod
    def at(cls, table: Table, version: int | None, lake: str) -> IcebergState | None:
        """Version 0 is the table as it was created, without a snapshot."""
        if table.format_version != 2:
            raise TableError(
                f"{table.location()}: the table has Iceberg format version {table.format_version}. "
                "Upgrade a version 1 table to version 2, or load into a new table."
            )
        if version is None:
            return cls(table, table.current_snapshot(), lake, current=True)
        found = next((snapshot for snapshot in table.snapshots() if _version(snapshot) == version), None)
        return cls(table, found, lake, current=False) if found or version == 0 else None

    @cached_property
    def schema(self) -> pa.Schema:
        with self._declarable():
            return shapes.arrow_schema(self._schema)

    @cached_property
    def partition_by(self) -> tuple[PartitionField, ...]:
        with self._declarable():
            return tuple(shapes.partition_field(field, self._schema) for field in self._spec.fields)

    @cached_property
    def files(self) -> Sequence[DataFile]:
        if self._has_delete_files():
            raise TableError(f"{self.folder.url}: {_DELETE_FILES}.")
        entries = self._reader.files(self._snapshot)
        if any(entry.file_format != FileFormat.PARQUET for entry in entries):
            raise TableError(f"{self.folder.url}: some data files are not Parquet. Rewrite them as Parquet first.")
        return from_iceberg(entries, self.folder, self._schema, self._metadata.specs(), self._spec.spec_id)

    def obstacles(self) -> list[str]:
        found = [_DELETE_FILES] if self._has_delete_files() else []
        if (home := self._metadata.properties.get(HOME, self._lake)) != self._lake:
            found.append(
                f"the lake was copied or moved from {home}, and Iceberg names its files by absolute path. Move it "
                "back, or delete the copy to load the landing files afresh"
            )
        return found

    def activity_since(self, version: int) -> Activity:
        if self.version < version:
            return "restored"
        found: Activity = "kept"
        for ancestor in self._ancestors():
            if _version(ancestor) <= version:
                return found if _version(ancestor) == version else "restored"
            if not ancestor.summary or ancestor.summary.operation not in (Operation.APPEND, Operation.REPLACE):
                found = "changed"
        return "changed"

    def keeps_files(self, changes: Sequence[SchemaChange]) -> bool:
        kinds = {change.kind for change in changes}
        # A name mapping means that some files have no field ids, and are read by their columns' names.
        loses_names = "renamed" in kinds and _NAME_MAPPING in self._metadata.properties
        return not loses_names and not kinds & {"retyped", "required", "added_required"}

    def commit(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        schema = shapes.reshaped_schema(layout, self._metadata)
        same_rule = (schema, layout.partition_by) == (self._schema, self.partition_by)
        spec = self._spec if same_rule else shapes.partition_spec(layout, self._metadata.partition_specs)
        order = shapes.sort_order(layout, self._metadata.sort_orders)
        writer = self._writer(schema, spec)
        paths = {file.path for file in change.remove}
        live = self._reader.files(self._snapshot) if paths else []
        removed = {entry.file_path for entry in live if self.folder.relative(entry.file_path) in paths}
        added = to_iceberg(change.add, layout, spec.spec_id, order.order_id)
        snapshot = writer.write(self._snapshot, added, removed, change.data_change, _notes(stamp, spec))
        self._swap(writer, snapshot, spec, order, stamp)

    def evolve(self, changes: Sequence[SchemaChange], layout: Layout, stamp: Stamp) -> None:
        self.commit(Change(stamp.operation), layout, stamp)

    migrate = commit

    def restore(self, target: IcebergState, stamp: Stamp) -> None:
        """As after Iceberg's own rollback, the undone snapshots leave the ancestry: their removals no longer count."""
        writer = self._writer(target._schema, target._spec)
        snapshot = writer.write(target._snapshot, [], (), True, _notes(stamp, target._spec))
        order = self._metadata.sort_order()
        if not {field.source_id for field in order.fields} <= target._schema.field_ids:
            order = UNSORTED_SORT_ORDER
        self._swap(writer, snapshot, target._spec, order, stamp)

    def history(self) -> list[Commit]:
        return [
            Commit(
                version=_version(snapshot),
                time=datetime.fromtimestamp(snapshot.timestamp_ms / 1000, UTC),
                operation=_noted(snapshot, _OPERATION)
                or (snapshot.summary.operation.value if snapshot.summary else ""),
                ours=bool(_noted(snapshot, LEDGER)),
                summary=json.loads(_noted(snapshot, _SUMMARY) or "{}"),
                ledger=int(_noted(snapshot, LEDGER) or 0),
            )
            for snapshot in sorted(self._metadata.snapshots, key=_version, reverse=True)
        ]

    def scan(self, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        if self._snapshot:
            current = self._snapshot.snapshot_id == self._metadata.current_snapshot_id
            snapshot_id = None if current else self._snapshot.snapshot_id
            scan = self._table.scan(selected_fields=tuple(columns or ("*",)), snapshot_id=snapshot_id)
            from pyiceberg.io.pyarrow import ArrowScan

            reader = ArrowScan(scan.table_metadata, scan.io, scan.projection(), scan.row_filter)
            # One file at a time, the smallest first: the library would read them all at once.
            for task in sorted(scan.plan_files(), key=lambda task: task.file.file_size_in_bytes):
                for batch in reader.to_record_batches([task]):
                    yield batch.select(columns) if columns else batch

    def references(self, horizon: int) -> References:
        metadata, expiring, relative = self._metadata, self._expiring(horizon), self.folder.relative
        if metadata.properties.get("gc.enabled", "").lower() == "false":
            raise TableError(f"{self.folder.url}: the table sets `gc.enabled=false`, so no file of it may be deleted.")
        needed = {self._table.metadata_location, *(entry.metadata_file for entry in metadata.metadata_log)}
        expired: set[str] = set()
        seen: set[str] = set()
        for snapshot in sorted(metadata.snapshots, key=lambda snapshot: snapshot.snapshot_id in expiring):
            paths = expired if snapshot.snapshot_id in expiring else needed
            paths.add(snapshot.manifest_list)
            for manifest in snapshot.manifests(self._table.io):
                if manifest.manifest_path not in seen:
                    seen.add(manifest.manifest_path)
                    paths.add(manifest.manifest_path)
                    paths.update(entry.data_file.file_path for entry in manifest.fetch_manifest_entry(self._table.io))
        return References(frozenset(map(relative, needed)), frozenset(map(relative, expired)), _OWNED)

    def expire(self, horizon: int) -> None:
        if not (expiring := self._expiring(horizon)):
            return
        try:
            self._send([update.RemoveSnapshotsUpdate(snapshot_ids=sorted(expiring))])
        except ValueError as error:
            # Another expiry moves no branch, so it fails no requirement. It shows only in snapshots that are gone.
            current = self._table.catalog.load_table(self._table.name())
            if expiring <= {snapshot.snapshot_id for snapshot in current.snapshots()}:
                raise
            raise ConflictError("Another vacuum expired snapshots first.") from error

    def _expiring(self, horizon: int) -> set[int]:
        """Tags keep their snapshot, and other writers' branches their whole line."""
        kept = {ref.snapshot_id for ref in self._metadata.refs.values()}
        for name, ref in self._metadata.refs.items():
            if name != MAIN_BRANCH and ref.snapshot_ref_type == SnapshotRefType.BRANCH:
                kept.update(s.snapshot_id for s in self._ancestors(self._metadata.snapshot_by_id(ref.snapshot_id)))
        return {snapshot.snapshot_id for snapshot in self._metadata.snapshots if _version(snapshot) < horizon} - kept

    def _ancestors(self, start: Snapshot | None = None) -> Iterator[Snapshot]:
        by_id = {snapshot.snapshot_id: snapshot for snapshot in self._metadata.snapshots}
        snapshot = start or self._snapshot
        while snapshot:
            yield snapshot
            snapshot = by_id.get(snapshot.parent_snapshot_id or 0)

    def _has_delete_files(self) -> bool:
        if _noted(self._snapshot, LEDGER):
            return False
        return any(manifest.content == ManifestContent.DELETES for manifest in self._reader.manifests(self._snapshot))

    @contextlib.contextmanager
    def _declarable(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise TableError(f"{self.folder.url}: no contract can declare {error}. Load into a new table.") from None

    def _writer(self, schema: Schema, spec: PartitionSpec) -> SnapshotWriter:
        location = self._table.location_provider().new_metadata_location("").rstrip("/")
        specs = self._metadata.specs() | {spec.spec_id: spec}
        return SnapshotWriter(self._reader, location, schema, specs, self.next_version)

    def _swap(
        self, writer: SnapshotWriter, snapshot: Snapshot, spec: PartitionSpec, order: SortOrder, stamp: Stamp
    ) -> None:
        """Every commit adds a snapshot, even an empty one, because only that conflicts with another writer's."""
        main = self._metadata.refs.get(MAIN_BRANCH)
        policy = main.model_dump(by_alias=True, exclude={"snapshot_id", "snapshot_ref_type"}) if main else {}
        self._send(
            [
                *shapes.updates_towards(self._metadata, writer.schema, spec, order),
                update.AddSnapshotUpdate(snapshot=snapshot),
                update.SetSnapshotRefUpdate(
                    ref_name=MAIN_BRANCH, type=SnapshotRefType.BRANCH, snapshot_id=snapshot.snapshot_id, **policy
                ),
                update.SetPropertiesUpdate(updates={LEDGER: str(stamp.ledger)}),
            ]
        )

    def _send(self, updates: list[update.TableUpdate]) -> None:
        """Straight to the catalog: a transaction would retry, and it does so without validating appends."""
        metadata = self._metadata
        requirements = (
            update.AssertTableUUID(uuid=metadata.table_uuid),
            update.AssertRefSnapshotId(ref=MAIN_BRANCH, snapshot_id=metadata.current_snapshot_id),
            update.AssertCurrentSchemaId(current_schema_id=metadata.current_schema_id),
            update.AssertLastAssignedFieldId(last_assigned_field_id=metadata.last_column_id),
            update.AssertDefaultSpecId(default_spec_id=metadata.default_spec_id),
            update.AssertDefaultSortOrderId(default_sort_order_id=metadata.default_sort_order_id),
        )
        try:
            committed = self._table.catalog.commit_table(self._table, requirements, tuple(updates)).metadata
        except CommitFailedException as error:
            raise ConflictError("Another writer committed first.") from error
        if committed.properties.get("write.metadata.delete-after-commit.enabled") == "true":
            before, after = ({entry.metadata_file for entry in m.metadata_log} for m in (metadata, committed))
            for location in before - after:
                with contextlib.suppress(OSError):
                    self._table.io.delete(location)


def _version(snapshot: Snapshot | None) -> int:
    return snapshot.sequence_number or 0 if snapshot else 0


def _noted(snapshot: Snapshot | None, key: str) -> str | None:
    return snapshot.summary.additional_properties.get(key) if snapshot and snapshot.summary else None


def _notes(stamp: Stamp, spec: PartitionSpec) -> dict[str, str]:
    return {
        LEDGER: str(stamp.ledger),
        _OPERATION: stamp.operation,
        _SUMMARY: json.dumps(dict(stamp.summary)),
        _SPEC: str(spec.spec_id),
    }
