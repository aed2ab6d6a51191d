"""Merge small files and restore the contract's order, with the rows after equal to the rows before."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lakewright.contract import Contract
from lakewright.contract.units import format_bytes
from lakewright.engines.digesting import Digested
from lakewright.engines.protocol import Engine
from lakewright.engines.sources import TableFile
from lakewright.errors import AuditError, ConflictError, MissingFileError
from lakewright.layout.model import DataFile, Digest
from lakewright.layout.names import batch_of
from lakewright.operations.optimize_plan import OLD_RULE, Rewrite, plan_optimize
from lakewright.operations.recluster import recluster
from lakewright.operations.report import counted, some
from lakewright.operations.rewrite import discard
from lakewright.tables.protocol import Change, Snapshot, Table, check_undisturbed
from lakewright.tables.transact import commit_with_retry, restarting

_COMPRESSION = 4
"""Roughly how much smaller rows are in data files than in the landing files that an engine's steps count."""
_UNCLUSTERED = "not clustered"


@dataclass(frozen=True)
class Rewritten:
    partition: str
    reason: str
    files: int
    bytes: int


@dataclass(frozen=True)
class OptimizeReport:
    table: str
    dry_run: bool = False
    version: int | None = None
    """Of the last commit, if there was one."""
    rewritten: tuple[Rewritten, ...] = ()
    """In a dry run, what would be."""
    files_written: int = 0
    bytes_written: int = 0
    files_left: int = 0
    """Files that another writer changed first. The next run looks at them again."""

    @property
    def needs_attention(self) -> bool:
        return False

    def lines(self) -> list[str]:
        before = _files(sum(part.files for part in self.rewritten), sum(part.bytes for part in self.rewritten))
        if not self.rewritten:
            summary = "nothing rewritten" if self.files_left else "nothing to optimize"
        elif self.dry_run:
            summary = f"would rewrite {before}"
        else:
            summary = f"rewrote {before} as {_files(self.files_written, self.bytes_written)}, version {self.version}"
        details = [f"{p.partition or 'all rows'}: {_files(p.files, p.bytes)}, {p.reason}" for p in self.rewritten]
        left = [f"gave way to another writer on {counted(self.files_left, 'file')}"] if self.files_left else []
        return [f"{self.table}: {summary}", *(f"  {line}" for line in [*some(details), *left])]


def optimize(contract: Contract, table: Table, engine: Engine, dry_run: bool = False) -> OptimizeReport:
    """Rewrite what `plan_optimize` names, in commits that change no data. A second run does nothing.

    Safe to race: a step whose files another writer has replaced is dropped. Memory follows the engine's limit.
    """
    reports = [OptimizeReport(contract.name, dry_run)]
    restarting(lambda: reports.extend(_attempt(contract, table, engine, reports[-1])))
    return reports[-1]


def _attempt(contract: Contract, table: Table, engine: Engine, report: OptimizeReport) -> Iterator[OptimizeReport]:
    """The report after each step, so that starting over forgets no commit."""
    snapshot = table.snapshot()
    if snapshot and contract.cluster_by:
        yield _cluster(contract, table, engine, snapshot, report)
        return
    if snapshot is None or not (plan := plan_optimize(snapshot)):
        return
    if report.dry_run:
        yield dataclasses.replace(report, rewritten=_described(plan))
        return
    # Files of an earlier rule go first, since their rows then join the partitions that the rest is planned over.
    for step in _steps([part for part in plan if part.reason == OLD_RULE], engine):
        yield (report := _rewrite(table, engine, _current(contract, table), step, report))
    snapshot = _current(contract, table)
    rest = [part for part in plan_optimize(snapshot) if part.reason != OLD_RULE]
    for number, step in enumerate(_steps(rest, engine)):
        yield (report := _rewrite(table, engine, _current(contract, table) if number else snapshot, step, report))


def _current(contract: Contract, table: Table) -> Snapshot:
    """Rows keep the table's own schema and partition rule, so the contract must fit it only in what it orders by."""
    snapshot = table.writable()
    if not {*contract.sort_by, *contract.zorder_by, *contract.bloom_filters} <= set(snapshot.layout.schema.names):
        snapshot = table.prepare()
    check_undisturbed(contract.name, snapshot)
    return snapshot


def _cluster(
    contract: Contract, table: Table, engine: Engine, snapshot: Snapshot, report: OptimizeReport
) -> OptimizeReport:
    """The table's library chooses the files. A dry run names those that it is sure to take: the ones we loaded."""
    if report.dry_run:
        loaded = tuple(file for file in snapshot.files if batch_of(file.path))
        return dataclasses.replace(report, rewritten=_described([Rewrite("", loaded, _UNCLUSTERED)] if loaded else []))
    if not snapshot.files or (done := recluster(contract, table, engine)) is None:
        return report
    return dataclasses.replace(
        report,
        version=done.version,
        rewritten=_described([Rewrite("", tuple(done.old), _UNCLUSTERED)]),
        files_written=len(done.new),
        bytes_written=sum(file.size for file in done.new),
    )


def _steps(plan: Sequence[Rewrite], engine: Engine) -> Iterator[list[Rewrite]]:
    """What each commit replaces, so that an interrupted run keeps its progress.

    Two rewrites of one partition never share a step, in which their rows would be sorted together.
    """
    step: dict[str, Rewrite] = {}
    size = 0
    for part in plan:
        if step and (part.partition in step or size + part.size > engine.step_bytes // _COMPRESSION):
            yield list(step.values())
            step, size = {}, 0
        step[part.partition], size = part, size + part.size
    if step:
        yield list(step.values())


def _rewrite(
    table: Table, engine: Engine, snapshot: Snapshot, step: Sequence[Rewrite], report: OptimizeReport
) -> OptimizeReport:
    old = [file for part in step for file in part.files]
    gave_way = dataclasses.replace(report, files_left=report.files_left + len(old))
    if not {file.path for file in old} <= {file.path for file in snapshot.files}:
        return gave_way
    try:
        new = _stage(engine, snapshot, old, report.table)
    except MissingFileError:
        if {file.path for file in old} <= {file.path for file in table.refresh(snapshot).files}:
            raise
        return gave_way
    summary = {"files_removed": len(old), "files_added": len(new)}
    change = Change("optimize", add=new, remove=old, summary=summary, data_change=False)
    try:
        version = commit_with_retry(table, snapshot, lambda _: change)
    except ConflictError:
        discard(snapshot.layout, [file.path for file in new])
        return gave_way
    return dataclasses.replace(
        report,
        version=version,
        rewritten=report.rewritten + _described(step),
        files_written=report.files_written + len(new),
        bytes_written=report.bytes_written + sum(file.size for file in new),
    )


def _stage(engine: Engine, snapshot: Snapshot, old: Sequence[DataFile], name: str) -> list[DataFile]:
    layout = dataclasses.replace(snapshot.layout, digest_files=True)
    staged = engine.stage([Digested(TableFile(layout, file)) for file in old], layout)
    before = sum((part for _, part in staged.outcomes), Digest())
    after = sum((file.digest or Digest() for file in staged.files), Digest())
    if before != after:
        discard(layout, [file.path for file in staged.files])
        raise AuditError(
            f"{name}: the {after.rows:,} rewritten rows differ from the {before.rows:,} that were read, so they were "
            f"not committed. Run `lakewright verify {name}`."
        )
    return staged.files


def _described(plan: Sequence[Rewrite]) -> tuple[Rewritten, ...]:
    return tuple(Rewritten(part.partition, part.reason, len(part.files), part.size) for part in plan)


def _files(count: int, size: int) -> str:
    return f"{counted(count, 'file')} ({format_bytes(size)})"
