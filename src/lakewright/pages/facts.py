"""What the page says of one table. Reads metadata and rejects, and no data file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from lakewright.contract import Contract
from lakewright.layout.model import ColumnStats, DataFile, Layout
from lakewright.operations.optimize_plan import by_partition, is_one_batch, overlap_clusters
from lakewright.operations.rejects import RejectGroup
from lakewright.operations.status import StatusReport
from lakewright.project import Project
from lakewright.quality.results import ExpectationResult, kept_results, mark_of
from lakewright.tables.ledger import Entry, Ledger


@dataclass(frozen=True)
class Load:
    version: int
    time: datetime
    rows: int
    rejected: int
    expectations: tuple[ExpectationResult, ...]


@dataclass(frozen=True)
class KeyRange:
    """One file's range of the sort key, from 0 to 1 by rank among all files' bounds, which suits any type."""

    start: float
    end: float
    overlaps: bool
    text: str


@dataclass(frozen=True)
class TableFacts:
    contract: Contract
    status: StatusReport
    loads: tuple[Load, ...]
    """Oldest first."""
    rejects: tuple[RejectGroup, ...]
    file_sizes: tuple[int, ...]
    sort_key: str | None
    ranges: tuple[tuple[str, tuple[KeyRange, ...]], ...]
    """By partition."""

    @property
    def latest_results(self) -> list[ExpectationResult | None]:
        """For each of the contract's expectations."""
        latest = {result.mark: result for load in self.loads for result in load.expectations}
        return [latest.get(mark_of(each)) for each in self.contract.expectations]


def gather(project: Project, name: str) -> TableFacts:
    with project.open(name) as (contract, table):
        snapshot = table.snapshot()
        commits, files = (table.history(), snapshot.files) if snapshot else ([], ())
    loads = tuple(
        Load(each.version, each.time, each.summary["rows"], each.summary.get("rejected", 0), kept_results(each.summary))
        for each in reversed(commits)
        if each.operation in ("ingest", "write", "replay") and each.summary.get("files")
    )
    if snapshot:
        loads = (*_expired_loads(snapshot.ledger, min((each.version for each in commits), default=0)), *loads)
    fixed = {rule.column for rule in contract.partition_by if rule.transform == "identity"}
    key = next((column for column in (*contract.sort_by, *contract.zorder_by) if column not in fixed), None)
    return TableFacts(
        contract=contract,
        status=project.status(name),
        loads=loads,
        rejects=project.rejects(name, limit=0).groups,
        file_sizes=tuple(file.size for file in files),
        sort_key=key,
        ranges=_ranges(snapshot.layout, files, key) if snapshot and key else (),
    )


def _expired_loads(ledger: Ledger, oldest: int) -> list[Load]:
    """The loads before the log's oldest commit, as far as their files are still in the table."""
    by_version: dict[int, list[Entry]] = {}
    for entry in ledger.find(
        "version", [each for each in ledger.entries["version"].unique().to_pylist() if each < oldest]
    ):
        if entry.state == "loaded":
            by_version.setdefault(entry.version, []).append(entry)
    return [
        Load(version, entries[0].loaded_at, sum(e.rows for e in entries), sum(e.records - e.rows for e in entries), ())
        for version, entries in sorted(by_version.items())
    ]


def _ranges(layout: Layout, files: Sequence[DataFile], key: str) -> tuple[tuple[str, tuple[KeyRange, ...]], ...]:
    stats = {file.path: file.stats.get((key,), ColumnStats()) for file in files}
    bounds = sorted({bound for each in stats.values() for bound in (each.lower, each.upper) if bound is not None})
    ranks = {bound: rank / max(1, len(bounds) - 1) for rank, bound in enumerate(bounds)}

    def range_of(file: DataFile, overlaps: bool) -> KeyRange:
        lower, upper = stats[file.path].lower, stats[file.path].upper
        span = "no bounds" if lower is None or upper is None else f"{lower!s:.40} to {upper!s:.40}"
        return KeyRange(ranks.get(lower, 0.0), ranks.get(upper, 1.0), overlaps, f"{span}, {file.rows:,} rows")

    def ranges_of(own: Sequence[DataFile]) -> tuple[KeyRange, ...]:
        clusters = [(cluster, not is_one_batch(cluster)) for cluster in overlap_clusters(layout, own)]
        return tuple(range_of(file, overlaps) for cluster, overlaps in clusters for file in cluster)

    return tuple((name, ranges_of(own)) for name, own in by_partition(layout, files))
