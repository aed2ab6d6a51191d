"""List and group a table's open rejects."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from lakewright.contract import Contract
from lakewright.engines.side_files import read_rejects
from lakewright.landing.discovery import path_order
from lakewright.operations.replay import with_open_rejects
from lakewright.operations.report import counted, some
from lakewright.tables.protocol import Table

_SHOWN, _SHOWN_CHARACTERS = 20, 200


@dataclass(frozen=True)
class Reject:
    file: str
    line: int
    """The physical line on which the record starts; in a binary format, the record's number."""
    column: str | None
    reason: str
    raw: str


@dataclass(frozen=True)
class RejectGroup:
    column: str | None
    cause: str
    count: int


@dataclass(frozen=True)
class RejectsReport:
    table: str
    total: int
    groups: tuple[RejectGroup, ...]
    rejects: tuple[Reject, ...]

    needs_attention = False

    def lines(self) -> list[str]:
        details = some([f"{group.count:,} x {group.column or 'record'}: {group.cause}" for group in self.groups])
        for reject in self.rejects[:_SHOWN]:
            place = ", ".join(filter(None, (reject.file, f"line {reject.line}", reject.column)))
            details += [f"{place}: {reject.reason}.", f"    {reject.raw[:_SHOWN_CHARACTERS]}"]
        if self.total > (shown := min(len(self.rejects), _SHOWN)):
            details.append(f"... and {self.total - shown:,} more; see --json")
        if self.total:
            details.append(
                f"Mend the contract and run `lakewright replay {self.table}`, "
                "have the file corrected (with `on_change: replace`), "
                f"or close them with `lakewright dismiss {self.table} PATH --rejects`."
            )
        return [f"{self.table}: {counted(self.total, 'open reject')}", *(f"  {line}" for line in details)]


def list_rejects(contract: Contract, table: Table, limit: int | None = None) -> RejectsReport:
    """All are counted; the first `limit` are listed."""
    snapshot = table.snapshot()
    if snapshot is None:
        return RejectsReport(contract.name, 0, (), ())
    counts: Counter[tuple[str | None, str]] = Counter()
    listed: list[Reject] = []
    for entry in sorted(with_open_rejects(snapshot.ledger), key=lambda entry: path_order(entry.name)):
        with read_rejects(snapshot.layout.folder, str(entry.rejects)) as (_, batches):
            for rejects in batches:
                for group in rejects.group_by(["column", "cause"]).aggregate([([], "count_all")]).to_pylist():
                    counts[group["column"], group["cause"]] += group["count_all"]
                wanted = rejects.slice(0, None if limit is None else max(limit - len(listed), 0))
                listed += (
                    Reject(entry.name, **row) for row in wanted.select(["line", "column", "reason", "raw"]).to_pylist()
                )
    groups = tuple(RejectGroup(column, cause, count) for (column, cause), count in counts.most_common())
    return RejectsReport(contract.name, counts.total(), groups, tuple(listed))
