"""Expiring old versions, and deleting the files that nothing needs any more."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from lakewright.contract import Contract
from lakewright.errors import StorageError, TableError, UsageError
from lakewright.storage import Folder, StoredFile
from lakewright.tables import ledger_files
from lakewright.tables.ledger import FOLDER, Ledger
from lakewright.tables.protocol import Commit, References, Snapshot, Table
from lakewright.tables.transact import restarting, retry_conflicts

GRACE = timedelta(hours=24)
"""How long a file that no commit names is taken to belong to a running load."""
_OUR_FILES = re.compile(rf"{FOLDER}/(ledger|rejects|tombstones|scratch)/.+")
_LISTED = 20


@dataclass(frozen=True)
class VacuumReport:
    table: str
    dry_run: bool = False
    horizon: int = 0
    """The oldest version that is kept."""
    deleted: tuple[str, ...] = ()
    """Relative to the table's root. In a dry run, what would be deleted."""
    bytes: int = 0
    spared: int = 0
    """Files that no kept version names, but a running load might."""

    @property
    def needs_attention(self) -> bool:
        return False

    def lines(self) -> list[str]:
        verb = "would delete" if self.dry_run else "deleted"
        done = f"{verb} {len(self.deleted):,} files, {self.bytes:,} bytes" if self.deleted else "nothing to delete"
        lines = [f"{self.table}: {done}; versions from {self.horizon} on are kept."]
        if self.dry_run:
            lines += [f"  {path}" for path in self.deleted[:_LISTED]]
            lines += [f"  and {len(self.deleted) - _LISTED:,} more"] if len(self.deleted) > _LISTED else []
        if self.spared:
            lines.append(f"  {self.spared:,} more files stay until they are 24 hours old, as a load may be using them.")
        return lines


def vacuum(contract: Contract, table: Table, retention: timedelta | None = None, dry_run: bool = False) -> VacuumReport:
    """Give up the versions that were replaced more than `retention` ago, and delete what no other version needs.

    The versions are given up in a commit before any file goes, so a racing rollback either comes first and keeps its
    files, or is refused. A second run commits nothing.
    """
    retention = contract.retention if retention is None else retention
    if retention < timedelta(0):
        raise UsageError("The retention cannot be negative. `0s` keeps only the current version.")
    return restarting(lambda: _attempt(contract, table, retention, dry_run))


def _attempt(contract: Contract, table: Table, retention: timedelta, dry_run: bool) -> VacuumReport:
    if (snapshot := table.snapshot()) is None:
        return VacuumReport(contract.name, dry_run)
    folder, now = snapshot.layout.folder, datetime.now(UTC)
    try:
        # Listed first: whatever is committed from here on is then either unlisted or seen to be needed.
        stored = folder.list()
        horizon = _last_replaced(table.history(), now, retention)
        horizon = retry_conflicts(lambda: _retire(contract, table, table.refresh(snapshot), horizon, dry_run))
        references = _with_ledger_files(table.references(horizon), table, table.refresh(snapshot), horizon)
        unneeded = _unneeded(stored, references)
        old = (now - GRACE).timestamp() * 1e9
        doomed = sorted(file for file in unneeded if file.path in references.expired or file.mtime_ns < old)
        if not dry_run:
            table.expire(horizon)
            with ThreadPoolExecutor(1 if folder.is_local else 16) as pool:
                list(pool.map(folder.delete, (file.path for file in doomed)))
    except OSError as error:
        raise StorageError(f"{contract.name}: vacuum stopped, and can be run again: {error}") from error
    paths, size = tuple(file.path for file in doomed), sum(file.size for file in doomed)
    return VacuumReport(contract.name, dry_run, horizon, paths, size, len(unneeded) - len(doomed))


def _last_replaced(history: Sequence[Commit], now: datetime, retention: timedelta) -> int:
    """The version of ours that was current when the retention began. Vacuum's own commits replace nothing."""
    loads = (commit for commit in history if commit.ours and commit.operation != "vacuum")
    return max((commit.version for commit in loads if now - commit.time >= retention), default=0)


def _retire(contract: Contract, table: Table, snapshot: Snapshot, horizon: int, dry_run: bool) -> int:
    if snapshot.disturbance:
        raise TableError(
            f"{contract.name}: {snapshot.disturbance}. Vacuum would delete what `lakewright rollback` needs to mend "
            "that, so run it, or `lakewright ingest --reload`, first."
        )
    if horizon > snapshot.ledger.manifest.horizon and not dry_run:
        table.retire(horizon, snapshot)
    return max(horizon, snapshot.ledger.manifest.horizon)


def _with_ledger_files(references: References, table: Table, current: Snapshot, horizon: int) -> References:
    """Add ledger, reject and tombstone files. A running load reads ledger files late, so those get the grace."""
    folder = current.layout.folder
    needed, expired = {*references.needed, *current.ledger.reject_files}, set(references.expired)
    commits = [commit for commit in table.history() if commit.ledger]
    for ledger in (current.ledger, *_readable(folder, (commit.ledger for commit in commits))):
        manifest = ledger.manifest
        if ledger.version < horizon and ledger is not current.ledger:
            expired.update(manifest.rejects, manifest.tombstones)
            continue
        needed.update(manifest.rejects, manifest.tombstones, (segment.path for segment in manifest.segments))
        needed.add(ledger_files.manifest_path(ledger.id))
    if oldest := min((commit.ledger for commit in commits if commit.version >= horizon), default=0):
        needed.update(_open_rejects(folder, oldest))
    return References(frozenset(needed), frozenset(expired), references.owned)


def _readable(folder: Folder, ids: Iterable[int]) -> Iterable[Ledger]:
    """An earlier ledger may be deleted already, or be the damaged one that a rollback left behind."""
    for ledger_id in ids:
        try:
            yield Ledger.open(folder, ledger_id)
        except TableError:
            continue


def _open_rejects(folder: Folder, ledger_id: int) -> tuple[str, ...]:
    try:
        return Ledger.open(folder, ledger_id).reject_files
    except TableError:
        return ()


def _unneeded(stored: Sequence[StoredFile], references: References) -> list[StoredFile]:
    """Only files of the kinds that the table makes. One that it names by another route, a link perhaps, is needed."""
    elsewhere = {path.rpartition("/")[2] for path in references.needed if path.startswith("/") or "://" in path}
    return [
        file
        for file in stored
        if file.path not in references.needed
        and file.path.rpartition("/")[2] not in elsewhere
        and (
            file.path in references.expired or _OUR_FILES.fullmatch(file.path) or references.owned.fullmatch(file.path)
        )
    ]
