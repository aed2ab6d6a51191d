"""A table's commits, and the deliveries that it holds."""

from __future__ import annotations

from dataclasses import dataclass

from lakewright.contract import Contract
from lakewright.landing.discovery import path_order
from lakewright.operations.report import counted, some
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Commit, Table


@dataclass(frozen=True)
class HistoryReport:
    table: str
    commits: tuple[Commit, ...]
    """Newest first."""
    files: tuple[Entry, ...]
    """Newest first."""

    needs_attention = False

    def lines(self) -> list[str]:
        by_version: dict[int, list[Entry]] = {}
        for entry in self.files:
            by_version.setdefault(entry.version, []).append(entry)
        lines = []
        for commit in self.commits:
            figures = [f"{key.replace('_', ' ')} {n:,}" for key, n in commit.summary.items() if type(n) is int and n]
            who = "" if commit.ours else " (another writer)"
            lines.append(
                f"  {commit.version:>4}  {commit.time:%Y-%m-%d %H:%M:%S}  {commit.operation}{who}  {', '.join(figures)}"
            )
            lines += (f"        {line}" for line in some(list(map(_describe, by_version.get(commit.version, ()))), 10))
        return [
            f"{self.table}: {counted(len(self.commits), 'commit')}, {counted(len(self.files), 'file')}",
            *some(lines, 100),
        ]


def _describe(entry: Entry) -> str:
    if entry.state != "loaded":
        return f"{entry.name}: {entry.state}"
    return f"{entry.name}: {counted(entry.rows, 'row')}" + (
        f", {counted(entry.rejected, 'reject')}" if entry.rejected else ""
    )


def history(contract: Contract, table: Table) -> HistoryReport:
    """Commits as far back as the table's log goes, and every delivery however old."""
    if (snapshot := table.snapshot()) is None:
        return HistoryReport(contract.name, (), ())
    entries = snapshot.ledger.find("state", ["loaded", "skipped", "dismissed"])
    files = sorted(entries, key=lambda entry: (-entry.version, path_order(entry.name)))
    return HistoryReport(contract.name, tuple(table.history()), tuple(files))
