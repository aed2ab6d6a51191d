"""What operations know of a table, whatever its format."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from lakewright.errors import TableError

if TYPE_CHECKING:
    import re

    import pyarrow as pa

    from lakewright.contract.changes import SchemaChange
    from lakewright.layout.model import DataFile, Layout
    from lakewright.tables.ledger import Entry, Ledger


class Snapshot(Protocol):
    """One version of a table: its files and its ledger, read together."""

    @property
    def version(self) -> int:
        """Counts up with each commit: the Delta version, or the Iceberg sequence number."""

    @property
    def layout(self) -> Layout:
        """The table's own schema and partition rule, with the contract's order, sizes and compression."""

    @property
    def files(self) -> Sequence[DataFile]:
        """The live data files. Read on first use, so that a plain append never pays for them.

        A file written under an earlier partition rule has other keys in its `partition` than `layout` names.
        """

    @property
    def ledger(self) -> Ledger: ...

    @property
    def disturbance(self) -> str | None:
        """What another writer did that parts the rows from the ledger; None if they agree."""


@dataclass(frozen=True)
class Change:
    """One commit: add these files, remove those, move the ledger."""

    operation: str
    """`ingest`, `replay`, `optimize`..., as `history` shows it."""
    add: Sequence[DataFile] = ()
    remove: Sequence[DataFile] = ()
    record: Sequence[Entry] = ()
    """Ledger entries to add, or to put in place of those with the same name."""
    forget: Sequence[str] = ()
    """Names of ledger entries to drop."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    """JSON values to set in `Ledger.facts`; the other facts carry over."""
    tombstones: Sequence[str] | None = None
    """The new `Ledger.tombstones`, or None to carry them over."""
    summary: Mapping[str, Any] = field(default_factory=dict)
    """JSON that describes this commit alone, kept for `history`."""
    data_change: bool = True
    """False if the rows after are the rows before."""


@dataclass(frozen=True)
class Commit:
    """A line of a table's history."""

    version: int
    time: datetime
    operation: str
    ours: bool
    summary: Mapping[str, Any]
    ledger: int = 0
    """The id of the ledger that it wrote, if any."""


@dataclass(frozen=True)
class References:
    """The data and metadata files that a table's versions name, as `DataFile.path` would spell them."""

    needed: frozenset[str]
    expired: frozenset[str]
    """Named by the versions that are given up. Some are still needed."""
    owned: re.Pattern[str]
    """Matches the paths that the format's writers make, and so the orphans that they can leave."""


class Table(Protocol):
    """A Delta or Iceberg table, opened for one contract."""

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        """The current or an earlier version; None if the table does not exist. Writes nothing.

        Works while a migration is pending. Raises UsageError for a version that the table does not have.
        """

    def prepare(self, accept_foreign: bool = False) -> Snapshot:
        """The current version, ready for rows of the contract: creates the table and adds new optional columns.

        Safe to repeat and to race. Raises ContractError naming `migrate` or `adopt` where the contract asks for
        more, and TableError where another writer restored or overwrote the table or turned on a feature that
        we cannot honour. With `accept_foreign`, a restore or overwrite is let through, and the first commit against
        the snapshot declares rows and ledger to agree again: that commit must replace all loaded rows.
        """

    def writable(self) -> Snapshot:
        """The current version, whatever columns the contract asks for. Raises if we must not write to the table."""

    def refresh(self, snapshot: Snapshot) -> Snapshot:
        """The current version, through the same call, `snapshot` or `prepare`, that gave this one."""

    def draft_layout(self) -> Layout:
        """The layout that `prepare` would give, with nothing written: for dry runs."""

    def commit(self, change: Change, against: Snapshot) -> int:
        """Commit only if the table is still at `against`, and return the new version.

        Raises ConflictError only when it is certain that nothing was committed. After any other error the
        added files may be part of the table, and must be left to `vacuum`.
        """

    def history(self) -> list[Commit]:
        """Newest first, other writers' commits too."""

    def scan(self, columns: Sequence[str] | None = None, version: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows as the table's own library reads them."""

    def changes(self, against: Snapshot) -> list[SchemaChange]:
        """How the contract differs from that version's schema and partition rule."""

    def migration_layout(self, against: Snapshot) -> Layout:
        """The layout that the contract asks for. Dropped columns stay, and only retyped ones get new field ids.

        Read the old files under `against.layout`.
        """

    def files_to_rewrite(self, against: Snapshot) -> Sequence[DataFile]:
        """The live files that the format cannot keep through `changes`."""

    def migrate(self, change: Change, layout: Layout, against: Snapshot) -> int:
        """`commit`, together with the schema and partition rule of `layout`, which is `migration_layout(against)`."""

    def adopt(self, opening: Callable[[Snapshot], Change]) -> Snapshot:
        """Give another writer's table our columns, and the ledger that `opening` gives. Safe to repeat and to race."""

    def restore(self, target: Snapshot, against: Snapshot) -> int:
        """Commit the schema, partition rule, files and ledger of `target` again, if the table is at `against`."""

    def recluster(self) -> Iterator[tuple[Snapshot, Snapshot]]:
        """Cluster a table with `cluster_by`, and give the versions before and after each commit that this took."""

    def retire(self, horizon: int, against: Snapshot) -> int:
        """Commit that the versions before `horizon` are given up, so that nothing restores them any more."""

    def references(self, horizon: int) -> References:
        """The files that the versions from `horizon` on need, and those that the earlier ones named."""

    def expire(self, horizon: int) -> None:
        """Drop retired versions from the format's own metadata."""


def check_undisturbed(name: str, snapshot: Snapshot) -> None:
    if snapshot.disturbance:
        raise TableError(
            f"{name}: {snapshot.disturbance}, so the rows no longer match the record of loaded files. "
            f"Run `lakewright rollback {name} --to VERSION` to restore both, "
            f"or `lakewright ingest {name} --reload` to load the landing files afresh."
        )
