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
        commits, lines = {commit.version: commit for commit in self.commits}, []
        for version in sorted(commits.keys() | by_version.keys(), reverse=True):
            entries, commit = by_version.get(version, []), commits.get(version)
            details = some(list(map(_describe, entries)), 10)
            if commit is None:
                lines.append(f"  {version:>4}  {max(e.loaded_at for e in entries):%Y-%m-%d %H:%M:%S}  (expired)")
            else:
                lines.append(f"  {version:>4}  {commit.time:%Y-%m-%d %H:%M:%S}  {_headline(commit)}")
                details += _remarks(commit, len(entries))
            lines += (f"        {line}" for line in details)
        return [
            f"{self.table}: {counted(len(self.commits), 'commit')}, {counted(len(self.files), 'file')}",
            *some(lines, 100),
        ]


def _headline(commit: Commit) -> str:
    # A rollback to version 0 is the one zero that says something.
    figures = [
        f"{key.replace('_', ' ')} {n:,}" for key, n in commit.summary.items() if type(n) is int and (n or key == "to")
    ]
    return f"{commit.operation}{'' if commit.ours else ' (another writer)'}  {', '.join(figures)}".rstrip()


def _remarks(commit: Commit, listed: int) -> list[str]:
    """The ledger has each file under the last version that read it."""
    if commit.operation in ("ingest", "write") and (unlisted := commit.summary.get("files", 0) - listed) > 0:
        return [f"{counted(unlisted, 'file')} since replaced or rolled back"]
    return some(list(commit.summary.get("changes", ())), 10)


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
