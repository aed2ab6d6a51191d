"""The steps of every commit: write the next ledger, swap the pointer, and find out what became of it."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from lakewright.errors import AuditError, ConflictError, LakewrightError, StorageError, TableError
from lakewright.layout.model import Layout
from lakewright.storage import Folder
from lakewright.tables import ledger_files
from lakewright.tables.adapter import Stamp
from lakewright.tables.ledger_files import Manifest, version_of
from lakewright.tables.protocol import Change
from lakewright.tables.schema import field_ids
from lakewright.tables.snapshot import TableSnapshot

log = logging.getLogger(__name__)


def check_writable(snapshot: TableSnapshot, adopting: bool = False) -> None:
    name = snapshot.binding.contract.name
    with snapshot.binding.explained():
        if obstacles := snapshot.state.obstacles():
            raise TableError(f"{name}: Lakewright cannot write to this table: {'; '.join(obstacles)}.")
    if snapshot.state.ledger_id is None and not adopting:
        raise snapshot.binding.contract.origin.error(
            (),
            f"the table {name} exists, but another tool made it. Run `lakewright adopt {name}` to take it over, "
            "or give the contract another name",
        )


def next_manifest(change: Change, layout: Layout, against: TableSnapshot) -> Manifest:
    """Write the segment for a change, once its files are seen to be in place, and return the ledger to commit."""
    ledger = against.ledger
    tombstones = ledger.tombstones if change.tombstones is None else tuple(change.tombstones)
    rejects = tuple(sorted({entry.rejects for entry in change.record if entry.rejects}))
    with against.binding.explained():
        _check_files(change, against, [*rejects, *(change.tombstones or ())])
        ledger_id = ledger_files.new_id(against.state.next_version)
        return replace(
            ledger.manifest,
            id=ledger_id,
            parent=ledger.id,
            disturbance=None if against.accepts_foreign else against.disturbance,
            segments=ledger.write_segments(ledger_id, change.record, change.forget),
            tombstones=tombstones,
            rejects=rejects,
            facts={**ledger.facts, **change.facts},
            field_ids=() if layout.by_field_id else tuple(field_ids(layout.schema).items()),
        )


def swap(manifest: Manifest, change: Change, against: TableSnapshot, write: Callable[[Stamp], None]) -> int:
    """Store the manifest and commit the pointer to it through `write`. Returns the new version."""
    binding, folder = against.binding, against.state.folder
    with binding.explained():
        ledger_files.write_manifest(folder, manifest)
    try:
        with binding.explained():
            write(Stamp(manifest.id, change.operation, change.summary))
    except (ConflictError, StorageError, TableError) as error:
        # Even a reported conflict may be our own commit, met by a request that the client sent twice.
        if not _landed(manifest, against, error):
            with contextlib.suppress(OSError):
                folder.delete(ledger_files.manifest_path(manifest.id))
                folder.delete(ledger_files.segment_path(manifest.id))
            raise _conflict(against) from error
    return version_of(manifest.id)


def publish(snapshot: TableSnapshot, change: Change | None = None) -> None:
    """The commit stands whether or not this works, and the next run tries again."""
    try:
        with snapshot.binding.explained():
            snapshot.binding.format.publish(snapshot.state, snapshot.layout, change)
    except LakewrightError as error:
        log.warning("The metadata derived from version %d was not written. %s", snapshot.version, error)


def missing_files(folder: Folder, paths: Iterable[str]) -> list[str]:
    paths = list(paths)
    if folder.is_local:
        return [path for path in paths if folder.stat(path) is None]
    with ThreadPoolExecutor(16) as pool:
        return [path for path, found in zip(paths, pool.map(folder.stat, paths), strict=True) if found is None]


def _check_files(change: Change, against: TableSnapshot, side_files: Sequence[str]) -> None:
    """The libraries commit whatever they are given."""
    name = against.binding.contract.name
    added, removed = [file.path for file in change.add], [file.path for file in change.remove]
    if len({*added, *removed}) != len(added) + len(removed):
        raise AuditError(f"{name}: a commit names one data file twice, so it was not made.")
    if removed and not set(removed) <= {file.path for file in against.files}:
        raise ConflictError(f"{name}: a file to replace is no longer part of the table. Run the command again.")
    if missing := missing_files(against.state.folder, [*added, *side_files]):
        current = against.binding.load()
        if current is None or current.token != against.state.token:
            raise _conflict(against)
        raise StorageError(f"{name}: {missing[0]} was deleted before it could be committed. Run the command again.")


def _landed(manifest: Manifest, against: TableSnapshot, error: LakewrightError) -> bool:
    """Whether the table holds this ledger or a descendant. Raises while the commit could still arrive."""
    try:
        with against.binding.explained():
            current = against.binding.format.load()
            found = (current.ledger_id or 0) if current else 0
            while current and version_of(found) > version_of(manifest.id):
                found = ledger_files.read_manifest(current.folder, found).parent
    except LakewrightError:
        raise StorageError(
            f"{error} It is unknown whether the commit was made. Run the command again; nothing is loaded twice."
        ) from error
    if found == manifest.id:
        return True
    if isinstance(error, ConflictError) or current is None or current.token != against.state.token:
        return False
    raise error


def _conflict(against: TableSnapshot) -> ConflictError:
    return ConflictError(f"{against.binding.contract.name}: another writer committed after version {against.version}.")
