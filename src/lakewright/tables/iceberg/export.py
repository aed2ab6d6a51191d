"""Read-only Iceberg metadata over another format's Parquet files, laid out as a Hadoop table."""

# PyIceberg's models take their fields by name, where mypy expects the hyphenated aliases.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

import uuid

from pyiceberg.schema import Schema
from pyiceberg.table.metadata import TableMetadata, TableMetadataUtil, TableMetadataV2
from pyiceberg.table.name_mapping import create_mapping_from_schema
from pyiceberg.table.snapshots import SnapshotLogEntry
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER

from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.tables.adapter import State
from lakewright.tables.iceberg.files import to_iceberg
from lakewright.tables.iceberg.io import FolderIO, io_properties
from lakewright.tables.iceberg.manifests import ManifestReader, SnapshotWriter
from lakewright.tables.iceberg.schema import iceberg_schema, partition_spec
from lakewright.tables.ledger import FOLDER
from lakewright.tables.protocol import Change

ROOT = f"{FOLDER}/iceberg"
SOURCE_VERSION = "lakewright.delta-version"
_HINT = f"{ROOT}/metadata/version-hint.text"


def export(state: State, layout: Layout, change: Change | None) -> None:
    """Describe this version. With the change that made it, only the difference to the last export is written."""
    folder, version = state.folder, state.version
    if folder.stat(_metadata_path(version)) is None:
        folder.replace(_metadata_path(version), _describe(state, layout, change).model_dump_json().encode())
    # A slower writer may overwrite a faster one's hint, so each looks ahead after writing its own.
    if _hinted(folder) < version:
        folder.replace(_HINT, str(version).encode())
        while folder.stat(_metadata_path(version := version + 1)):
            folder.replace(_HINT, str(version).encode())


def exported_files(folder: Folder) -> set[str]:
    """The metadata files of the latest export."""
    version = _hinted(folder)
    metadata = _read(folder, version)
    if metadata is None or (snapshot := metadata.current_snapshot()) is None:
        return set()
    manifests = snapshot.manifests(FolderIO(io_properties(folder.options)))
    locations = (snapshot.manifest_list, *(manifest.manifest_path for manifest in manifests))
    return {_HINT, _metadata_path(version), *map(folder.relative, locations)}


def _describe(state: State, layout: Layout, change: Change | None) -> TableMetadata:
    folder, schema, spec = state.folder, iceberg_schema(layout.schema), partition_spec(layout)
    location, stamp = folder.absolute(ROOT), {SOURCE_VERSION: str(state.version)}
    earlier = _read(folder, state.version - 1) if change else None
    if change and earlier and (earlier.schema(), earlier.spec(), earlier.location) == (schema, spec, location):
        parent = earlier.current_snapshot()
    else:
        parent, change = None, Change("export", add=state.files)
    reader = ManifestReader(FolderIO(io_properties(folder.options)))
    writer = SnapshotWriter(reader, f"{location}/metadata", schema, {spec.spec_id: spec}, state.version + 1)
    removed = {folder.absolute(file.path) for file in change.remove}
    added = to_iceberg(change.add, layout, spec.spec_id, None)
    snapshot = writer.write(parent, added, removed, change.data_change, stamp)
    return TableMetadataV2(
        location=location,
        table_uuid=uuid.uuid5(uuid.NAMESPACE_URL, location),
        last_column_id=schema.highest_field_id,
        last_sequence_number=writer.sequence_number,
        last_partition_id=spec.last_assigned_field_id,
        schemas=[schema],
        partition_specs=[spec],
        sort_orders=[UNSORTED_SORT_ORDER],
        snapshots=[snapshot],
        snapshot_log=[SnapshotLogEntry(snapshot_id=snapshot.snapshot_id, timestamp_ms=snapshot.timestamp_ms)],
        current_snapshot_id=snapshot.snapshot_id,
        properties=_properties(schema) | stamp,
    )


def _properties(schema: Schema) -> dict[str, str]:
    return {
        # Other writers' files have no field ids.
        "schema.name-mapping.default": create_mapping_from_schema(schema).model_dump_json(),
        # The data files belong to the other table, so no Iceberg tool may delete them.
        "gc.enabled": "false",
    }


def _metadata_path(version: int) -> str:
    return f"{ROOT}/metadata/v{version}.metadata.json"


def _hinted(folder: Folder) -> int:
    try:
        return int(folder.read(_HINT))
    except FileNotFoundError:
        return -1


def _read(folder: Folder, version: int) -> TableMetadata | None:
    try:
        return TableMetadataUtil.parse_raw(folder.read(_metadata_path(version)).decode())
    except FileNotFoundError:
        return None
