"""Taking over a table that another tool wrote."""

from __future__ import annotations

import re
from dataclasses import dataclass

from lakewright.contract import SOURCE_FILE, Contract
from lakewright.errors import UsageError
from lakewright.operations.lineage import adopted_lineages, as_facts
from lakewright.operations.rewrite import rows_by_source
from lakewright.tables.ledger import BEFORE_ADOPTION, Entry
from lakewright.tables.protocol import Change, Snapshot, Table

_LATER_DELIVERY = re.compile("(.+)#([2-9]|[1-9][0-9]{1,8})", re.DOTALL)


@dataclass(frozen=True)
class AdoptReport:
    table: str
    version: int
    adopted: bool
    """False if the table was ours already."""
    files: int
    rows: int
    changes: tuple[str, ...]
    """What was done to the schema."""
    pending: tuple[str, ...]
    """What `migrate` must do before the first load."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.pending)

    def lines(self) -> list[str]:
        if not self.adopted:
            return [f"{self.table}: nothing to do, as the table has a ledger already."]
        lines = [
            f"{self.table}: adopted at version {self.version}, with its {self.rows:,} rows in {self.files:,} files.",
            *(f"  {change}" for change in self.changes),
            f"  Before the first `ingest`, run `lakewright dismiss {self.table} PATH...` for the landing files that "
            "the table already holds.",
        ]
        if self.pending:
            lines.append(f"  But first run `lakewright migrate {self.table}` to {'; '.join(self.pending)}.")
        return lines


def adopt(contract: Contract, table: Table) -> AdoptReport:
    """Give the table a ledger and the contract's new optional columns. Rewrites no file, and is safe to repeat.

    Refuses, with nothing changed, a table that the contract does not describe or whose features we cannot honour.
    """
    if (before := table.snapshot()) is None:
        raise UsageError(
            f"There is no {contract.format} table {contract.name} to adopt. Check the contract's `format`, and "
            "`lake`, `catalog` and `namespace` in lakewright.yaml."
        )
    files = before.files
    after = table.adopt(lambda snapshot: _opening(contract, snapshot))
    adopted = after.ledger.id != before.ledger.id
    return AdoptReport(
        table=contract.name,
        version=after.version,
        adopted=adopted,
        files=len(files),
        rows=sum(file.rows for file in files),
        changes=tuple(str(change) for change in table.changes(before) if change.automatic and adopted),
        pending=tuple(str(change) for change in table.changes(after) if adopted),
    )


def _opening(contract: Contract, snapshot: Snapshot) -> Change:
    """Rows that name their file count as its delivery, since all else takes a `_source_file` to be in the ledger."""
    stored = snapshot.layout.schema.names
    counts = rows_by_source(snapshot.layout, snapshot.files).items() if SOURCE_FILE in stored else ()
    entries = [_entry(name, rows) for name, rows in counts if name is not None]
    facts = as_facts(snapshot.ledger, adopted_lineages(contract, stored))
    return Change("adopt", record=entries, facts=facts, data_change=False)


def _entry(name: str, rows: int) -> Entry:
    path, delivery = (later[1], int(later[2])) if (later := _LATER_DELIVERY.fullmatch(name)) else (name, 1)
    return Entry(
        name=name,
        path=path,
        delivery=delivery,
        size=0,
        mtime_ns=0,
        hash="",
        records=rows,
        rows=rows,
        loaded_at=BEFORE_ADOPTION,
    )
