"""Going back to an earlier version."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.contract import Contract
from lakewright.errors import LakewrightError, UsageError
from lakewright.landing.discovery import path_order
from lakewright.operations.report import counted, some
from lakewright.tables.protocol import Snapshot, Table
from lakewright.tables.transact import restarting, retry_conflicts


@dataclass(frozen=True)
class RollbackReport:
    table: str
    to: int
    version: int | None
    """The new version; None if the table was at `to` already."""
    rows: int
    deliveries: int
    pending: tuple[str, ...]
    """What `migrate` would now do, because the contract is newer than the restored schema."""
    disturbance: str | None
    """Set if the rows of the restored version did not match its ledger either."""
    undone: tuple[str, ...] = ()
    """The files that were loaded, corrected or dismissed after `to`."""

    @property
    def needs_attention(self) -> bool:
        return self.disturbance is not None

    def lines(self) -> list[str]:
        if self.version is None:
            lines = [f"{self.table}: already at version {self.to}."]
        else:
            lines = [
                f"{self.table}: version {self.version} restores version {self.to}, with "
                f"{counted(self.rows, 'row')} from {counted(self.deliveries, 'file')}."
            ]
        if self.undone:
            lines += [
                f"  The next `ingest` takes up {counted(len(self.undone), 'file')} again. Remove from landing/ any "
                f"that should stay out, or run `lakewright dismiss {self.table} PATH`:",
                *(f"    {path}" for path in some(list(self.undone), 10)),
            ]
        if self.pending:
            lines.append(f"  Restore the contract too, or run `lakewright migrate` to {'; '.join(self.pending)}.")
        if self.disturbance:
            lines.append(f"  Choose an earlier version: {self.disturbance}.")
        return lines


def rollback(contract: Contract, table: Table, version: int) -> RollbackReport:
    """Restore the rows, rejects, remembered deletes, ledger, schema and partition rule of a version, in one commit.

    History is kept, so a rollback can be rolled back. Refuses, with nothing changed, if a file of that version is gone.
    """

    def attempt() -> tuple[Snapshot, tuple[str, ...], int | None]:
        current, target = table.snapshot(), table.snapshot(version)
        if current is None or target is None:
            raise UsageError(f"The table {contract.name} does not exist, so it has no version {version}.")
        if current.version == version and not current.disturbance:
            return target, (), None
        undone = _undone(current, target) if contract.source else ()
        return target, undone, table.restore(target, against=current)

    target, undone, committed = restarting(lambda: retry_conflicts(attempt))
    return RollbackReport(
        table=contract.name,
        to=version,
        version=committed,
        rows=sum(file.rows for file in target.files),
        deliveries=target.ledger.entries["state"].to_pylist().count("loaded"),
        pending=tuple(str(change) for change in table.changes(target) if not change.automatic),
        disturbance=target.disturbance,
        undone=undone,
    )


def _undone(current: Snapshot, target: Snapshot) -> tuple[str, ...]:
    def deliveries(snapshot: Snapshot) -> set[tuple[str, str]]:
        entries = snapshot.ledger.entries
        return set(zip(entries["path"].to_pylist(), entries["hash"].to_pylist(), strict=True))

    try:
        later = deliveries(current)
    except LakewrightError:
        # A rollback is also the way out of a version whose ledger is damaged.
        return ()
    paths = {path for path, _ in later - deliveries(target) if not path.startswith("python:")}
    return tuple(sorted(paths, key=path_order))
