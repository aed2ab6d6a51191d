"""What a table format must provide. Everything that two formats would do alike is built on this, once."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, Self

import pyarrow as pa

from lakewright.contract import PartitionField
from lakewright.contract.changes import SchemaChange
from lakewright.layout.model import DataFile, Layout
from lakewright.storage import Folder
from lakewright.tables.protocol import Change, Commit, References

Activity = Literal["kept", "changed", "restored"]
"""What other writers did to the rows that were there. `changed` also stands for a history that is gone."""


@dataclass(frozen=True)
class Stamp:
    """What a commit of ours says about itself."""

    ledger: int
    operation: str
    summary: Mapping[str, Any]


class State(Protocol):
    """One version, as the format knows it. A write succeeds only if this is still the current version, and raises
    ConflictError only if it certainly did not happen."""

    version: int
    next_version: int
    ledger_id: int | None
    """None for a table that was never ours."""
    token: Hashable
    """Once the current version has another token, no write against this one can land."""
    folder: Folder

    @property
    def schema(self) -> pa.Schema:
        """With field ids, if the format keeps them."""

    @property
    def last_field_id(self) -> int: ...

    @property
    def partition_by(self) -> tuple[PartitionField, ...]: ...

    @property
    def files(self) -> Sequence[DataFile]: ...

    def obstacles(self) -> list[str]:
        """Why we must not write to this table."""

    def activity_since(self, version: int) -> Activity: ...

    def keeps_files(self, changes: Sequence[SchemaChange]) -> bool:
        """Whether the format makes these changes in metadata alone."""

    def commit(self, change: Change, layout: Layout, stamp: Stamp) -> None: ...

    def evolve(self, changes: Sequence[SchemaChange], layout: Layout, stamp: Stamp) -> None:
        """Commit at least one of these automatic changes towards `layout`."""

    def migrate(self, change: Change, layout: Layout, stamp: Stamp) -> None:
        """Commit the files with the schema and partition rule of `layout`. May commit copies of the added files."""

    def restore(self, target: Self, stamp: Stamp) -> None: ...

    def history(self) -> list[Commit]: ...

    def scan(self, columns: Sequence[str] | None) -> Iterator[pa.RecordBatch]: ...

    def references(self, horizon: int) -> References: ...

    def expire(self, horizon: int) -> None: ...


class Format(Protocol):
    """The place where one table is, or will be."""

    folder: Folder
    """Where a new table goes."""
    data_prefix: str
    keeps_field_ids: bool
    publishes: bool
    """Whether anything is derived from the table."""
    stored_kinds: Mapping[str, str]
    """The contract types that the format lacks, and what it stores instead."""

    def load(self, version: int | None = None) -> State | None:
        """None if there is no such table or version."""

    def create(self, layout: Layout) -> None:
        """Create an empty table whose ledger id is 0. Fails if there is one."""

    def publish(self, state: State, layout: Layout, change: Change | None) -> None:
        """Bring what is derived from the table up to this version, which `change` made, if it is known."""

    def published(self) -> set[str]:
        """The derived files that are in use."""
