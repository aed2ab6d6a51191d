"""What operations know of a table, whatever its format."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Protocol

import pyarrow as pa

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
        """The live data files. Read on first use, so that a plain append never pays for them."""

    @property
    def ledger(self) -> Ledger: ...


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


class Table(Protocol):
    """A Delta or Iceberg table, opened for one contract."""

    def snapshot(self, version: int | None = None) -> Snapshot | None:
        """The current or an earlier version; None if the table does not exist. Writes nothing."""

    def prepare(self) -> Snapshot:
        """The current version, ready for rows of the contract: creates the table and adds new optional columns.

        Safe to repeat and to race. Raises ContractError naming `migrate` or `adopt` where the contract asks for
        more, and TableError where another writer restored or overwrote the table or turned on a feature that
        we cannot honour.
        """

    def draft_layout(self) -> Layout:
        """The layout that `prepare` would give, with nothing written: for dry runs."""

    def commit(self, change: Change, against: Snapshot) -> int:
        """Commit only if the table is still at `against`, and return the new version.

        Raises ConflictError only when it is certain that nothing was committed.
        """

    def history(self) -> list[Commit]:
        """Newest first, other writers' commits too."""

    def scan(self, columns: Sequence[str] | None = None, version: int | None = None) -> Iterator[pa.RecordBatch]:
        """The rows as the table's own library reads them."""
