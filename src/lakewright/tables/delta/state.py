"""One version of a Delta table, and the commits against it."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa
from deltalake import (
    CommitProperties,
    DeltaTable,
    PostCommitHookProperties,
    Transaction,
    WriterProperties,
    write_deltalake,
)

from lakewright.contract import PartitionField
from lakewright.contract.changes import SchemaChange
from lakewright.errors import ConflictError, TableError
from lakewright.layout.align import align
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.read import read_file
from lakewright.storage import Folder, sync
from lakewright.tables.adapter import Activity, Stamp
from lakewright.tables.delta import log
from lakewright.tables.delta.features import CHANGE_READING, unsupported_features
from lakewright.tables.delta.files import actions, live_files
from lakewright.tables.delta.schema import delta_schema, partition_rule, stored_schema, visible_schema, visible_value
from lakewright.tables.ledger import FOLDER
from lakewright.tables.protocol import Change, Commit, References

APP_ID = "lakewright"
_OWNED = re.compile(rf"([^/]+=[^/]*/)*[^_./][^/]*\.parquet|_delta_log/[^/]+#[0-9]+|{FOLDER}/iceberg/.+")


def commit_options(stamp: Stamp) -> dict[str, Any]:
    """No retries, which makes a commit a compare-and-swap. The transaction has no time, so it never expires."""
    return {
        "commit_properties": CommitProperties(
            custom_metadata={APP_ID: json.dumps(vars(stamp))},
            max_commit_retries=0,
            app_transactions=[Transaction(APP_ID, stamp.ledger)],
        ),
        "post_commithook_properties": PostCommitHookProperties(cleanup_expired_logs=False),
    }


def sync_commit(folder: Folder, version: int) -> None:
    if folder.is_local:
        path = Path(folder.locate(log.commit_path(version)))
        for changed in (path, *path.parents[: 1 if version else 3]):
            sync(changed)


def describe_obstacles(features: Sequence[str]) -> list[str]:
    if "clustering" in features:
        return ["it uses liquid clustering. Name its columns under `cluster_by` in the contract"]
    return [f"it uses {', '.join(features)}. Drop that from the table, or load into a new one"] if features else []


class DeltaState:
    """Its own handle only ever reads, since a handle that commits moves on to later versions."""

    def __init__(self, folder: Folder, handle: DeltaTable, open_for_writing: Callable[[], DeltaTable]) -> None:
        self.folder = folder
        self.version = handle.version()
        self.next_version = self.version + 1
        self.ledger_id = handle.transaction_version(APP_ID)
        self.token: Hashable = _token(handle)
        self.last_field_id = 0
        self._handle = handle
        self._open_for_writing = open_for_writing
        self._fields = json.loads(handle.schema().to_json())["fields"]
        self._partition_columns = handle.metadata().partition_columns

    @cached_property
    def schema(self) -> pa.Schema:
        try:
            return stored_schema(self._fields)
        except ValueError as error:
            raise TableError(f"{self.folder.url}: the table has a type that no contract can declare: {error}") from None

    @cached_property
    def partition_by(self) -> tuple[PartitionField, ...]:
        return partition_rule(self._fields, self._partition_columns)

    @cached_property
    def files(self) -> Sequence[DataFile]:
        if features := CHANGE_READING.intersection(unsupported_features(self._handle)):
            raise TableError(
                f"{self.folder.url}: the table uses {' and '.join(sorted(features))}, so its data files do not show "
                "its rows as they are. Drop that from the table, or load into a new one."
            )
        return live_files(self._handle, self.folder, self.schema, self.partition_by)

    def obstacles(self) -> list[str]:
        return describe_obstacles(unsupported_features(self._handle))

    def activity_since(self, version: int) -> Activity:
        return log.activity(self.folder, range(version + 1, self.next_version))

    def keeps_files(self, changes: Sequence[SchemaChange]) -> bool:
        return not changes

    def commit(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        handle = self._writer(removes_rows=bool(change.remove) and change.data_change)
        handle.create_write_transaction(
            actions(change, layout), "append", handle.schema(), self._partition_columns, **commit_options(stamp)
        )
        sync_commit(self.folder, self.next_version)

    def evolve(self, changes: Sequence[SchemaChange], layout: Layout, stamp: Stamp) -> None:
        if grown := {change.path[0] for change in changes if change.kind == "added"}:
            fields = [field for field in delta_schema(visible_schema(layout)).fields if field.name in grown]
            self._writer().alter.add_columns(fields, **commit_options(stamp))
        else:
            self._writer().alter.drop_column_not_null(changes[0].path[0], **commit_options(stamp))
        sync_commit(self.folder, self.next_version)

    def migrate(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        handle, schema = self._writer(removes_rows=True), delta_schema(visible_schema(layout))
        added = actions(replace(change, remove=(), data_change=True), layout)
        columns = [field.name for field in layout.partition_by]
        gains_ntz = '"timestamp_ntz"' in schema.to_json() and "timestampNtz" not in (
            handle.protocol().writer_features or ()
        )
        if self._partitions_alike(layout) and not gains_ntz:
            handle.create_write_transaction(added, "overwrite", schema, columns, **commit_options(stamp))
        else:
            # Only delta-rs's own writer can change partition columns or the protocol in a compare-and-swap.
            rows = pa.RecordBatchReader.from_batches(visible_schema(layout), _visible_rows(change.add, layout))
            write_deltalake(
                handle,
                rows,
                mode="overwrite",
                schema_mode="overwrite",
                partition_by=columns,
                writer_properties=WriterProperties(compression="ZSTD", compression_level=1),
                **commit_options(stamp),
            )
        sync_commit(self.folder, self.next_version)

    def restore(self, target: DeltaState, stamp: Stamp) -> None:
        self._writer(removes_rows=True).restore(target.version, **commit_options(stamp))
        sync_commit(self.folder, self.next_version)

    def history(self) -> list[Commit]:
        commits = []
        for info in self._handle.history():
            time = datetime.fromtimestamp(info.get("timestamp", 0) / 1000, UTC)
            # delta-spark has only this one field for what a writer has to say.
            if (note := info.get("userMetadata") or "").startswith(f'{{"{APP_ID}": '):
                info |= json.loads(note)
            if APP_ID in info:
                stamp = Stamp(**json.loads(info[APP_ID]))
                commits.append(Commit(info["version"], time, stamp.operation, True, stamp.summary, stamp.ledger))
            else:
                commits.append(Commit(info["version"], time, info.get("operation", "unknown").lower(), False, {}))
        return commits

    def scan(self, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]:
        yield from pa.RecordBatchReader.from_stream(self._handle.scan(list(columns or self.schema.names)))

    def references(self, horizon: int) -> References:
        needed, expired = {file.path for file in self.files}, set[str]()
        for version, path in log.removals(self.folder, self.version):
            (needed if version > horizon else expired).add(path)
        return References(frozenset(needed), frozenset(expired), _OWNED)

    def expire(self, horizon: int) -> None:
        self._handle.create_checkpoint()
        retention = self._handle.metadata().configuration.get("delta.logRetentionDuration", "30 days")
        log.clean_up(self.folder, horizon, retention)

    def _writer(self, removes_rows: bool = False) -> DeltaTable:
        """A handle for one commit. An old one would also commit to a table that was rebuilt to the same version."""
        handle = self._open_for_writing()
        if _token(handle) != self.token:
            raise ConflictError("Another writer committed first.")
        if removes_rows and handle.metadata().configuration.get("delta.appendOnly", "").lower() == "true":
            raise TableError(f"{self.folder.url}: this would replace rows, which `delta.appendOnly` forbids. Unset it.")
        return handle

    def _partitions_alike(self, layout: Layout) -> bool:
        return layout.partition_by == self.partition_by and all(
            layout.schema.field(field.column).type == self.schema.field(field.column).type
            for field in self.partition_by
        )


def _token(handle: DeltaTable) -> Hashable:
    return handle.metadata().id, handle.version()


def _visible_rows(files: Sequence[DataFile], layout: Layout) -> Iterator[pa.RecordBatch]:
    schema = visible_schema(layout)
    transforms = [field for field in layout.partition_by if field.transform != "identity"]
    for file in files:
        for carried in read_file(layout, file):
            rows = align(carried, layout.schema)
            for field in transforms:
                value = pa.scalar(visible_value(field, file.partition[field.name]), schema.field(field.name).type)
                rows = rows.append_column(field.name, pa.repeat(value, len(rows)))
            yield from rows.cast(schema).to_batches()
