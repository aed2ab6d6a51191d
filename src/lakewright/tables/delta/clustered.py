"""A table with liquid clustering. delta-rs reads it, and delta-spark commits our audited files to it."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import quote

from deltalake import DeltaTable
from deltalake.transaction import AddAction, RemoveAction

from lakewright.contract import Contract, Settings
from lakewright.contract.changes import SchemaChange
from lakewright.errors import ContractError, UsageError
from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.tables.adapter import Stamp
from lakewright.tables.delta.features import CLUSTERING, unsupported_features
from lakewright.tables.delta.files import actions
from lakewright.tables.delta.schema import delta_schema, visible_schema
from lakewright.tables.delta.spark import DeltaSpark
from lakewright.tables.delta.state import APP_ID, DeltaState, describe_obstacles, sync_commit
from lakewright.tables.protocol import Change

_MOST_COLUMNS = 4
_WITHOUT_BOUNDS = ("boolean", "binary", "struct", "array", "map")


def check_clusterable(contract: Contract, settings: Settings) -> None:
    """Refuse at once what delta-spark would refuse, or would get wrong."""
    problem = ""
    if len(contract.cluster_by) > _MOST_COLUMNS:
        problem = f"Delta clusters by at most {_MOST_COLUMNS} columns. Keep those that queries filter by most"
    for name in contract.cluster_by:
        if (kind := contract.columns[name].type.kind) in _WITHOUT_BOUNDS:
            problem = f"Delta cannot cluster by the {kind} `{name}`. Remove it"
    scheme = settings.lake.partition("://")[0]
    if scheme in ("s3", "s3a") and f"spark.delta.logStore.{scheme}.impl" not in settings.spark:
        problem = (
            "on S3, delta-spark's racing commits overwrite each other. Use `zorder_by`, or name a log store that is "
            f"safe across processes as `spark.delta.logStore.{scheme}.impl` under `spark` in lakewright.yaml"
        )
    if problem:
        raise contract.origin.error(("cluster_by",), problem)


class ClusteredState(DeltaState):
    def __init__(
        self, folder: Folder, handle: DeltaTable, open_for_writing: Callable[[], DeltaTable], spark: DeltaSpark
    ) -> None:
        super().__init__(folder, handle, open_for_writing)
        self._spark = spark

    def obstacles(self) -> list[str]:
        return describe_obstacles([name for name in unsupported_features(self._handle) if name not in CLUSTERING])

    def keeps_files(self, changes: Sequence[SchemaChange]) -> bool:
        if refused := [str(change) for change in changes if not change.automatic]:
            raise ContractError(
                f"{self.folder.url}: a table with `cluster_by` can only gain optional columns, and the contract would "
                f"{'; '.join(refused)}. Take that back, or load the landing files into a table of a new name."
            )
        return not changes

    def commit(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        self._commit(change, layout, stamp, None)

    def evolve(self, changes: Sequence[SchemaChange], layout: Layout, stamp: Stamp) -> None:
        self.migrate(Change(stamp.operation), layout, stamp)

    def migrate(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        schema = json.loads(delta_schema(visible_schema(layout)).to_json())
        comments = {field["name"]: field["metadata"] for field in self._fields}
        for field in schema["fields"]:
            field["metadata"] = comments.get(field["name"], {})
        self._commit(change, layout, stamp, json.dumps(schema))

    def restore(self, target: DeltaState, stamp: Stamp) -> None:
        if (target.schema, target.partition_by) != (self.schema, self.partition_by):
            raise UsageError(
                f"{self.folder.url}: a table with `cluster_by` cannot go back to version {target.version}, which has "
                "other columns or partitions. Choose a later one, or use `lakewright ingest --reload`."
            )
        now, then = ({file.path: file for file in state.files} for state in (self, target))
        add, remove = [then[path] for path in then.keys() - now], [now[path] for path in now.keys() - then]
        self._commit(Change(stamp.operation, add, remove), Layout(self.folder, self.schema), stamp, None)

    def _commit(self, change: Change, layout: Layout, stamp: Stamp, schema: str | None) -> None:
        self._writer(removes_rows=bool(change.remove) and change.data_change)
        logged = [{"txn": {"appId": APP_ID, "version": stamp.ledger}}, *map(_logged, actions(change, layout))]
        self._spark.commit(self.token, logged, schema, json.dumps({APP_ID: json.dumps(vars(stamp))}))
        sync_commit(self.folder, self.next_version)


def _logged(action: AddAction | RemoveAction) -> dict[str, Any]:
    shared: dict[str, Any] = {
        "path": quote(action.path, safe="/=:"),
        "partitionValues": {},
        "size": action.size,
        "dataChange": action.data_change,
    }
    if isinstance(action, AddAction):
        return {"add": shared | {"modificationTime": action.modification_time, "stats": action.stats}}
    return {"remove": shared | {"deletionTimestamp": action.deletion_timestamp, "extendedFileMetadata": True}}
