"""The end of every load: screen the staged rows, work out what they displace, and commit it all at once."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from lakewright.contract import Contract
from lakewright.engines.delivery import Reading
from lakewright.engines.protocol import Engine, Judge, Source
from lakewright.errors import AuditError, ConflictError
from lakewright.layout.model import DataFile, Layout
from lakewright.operations import merge
from lakewright.operations.admission import remember_columns
from lakewright.operations.lineage import as_facts, lineages
from lakewright.operations.rewrite import Names, discard, find_rows, rewrite, without
from lakewright.quality.results import ExpectationResult
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Change, Snapshot, Table
from lakewright.tables.transact import commit_with_retry

LAST_DELIVERY = "last_delivery"
"""The fact that says when new bytes were last loaded. A reload leaves it alone."""


@dataclass
class Staging:
    """Rows that are written and not yet committed. As a context, it removes their files unless they may be."""

    contract: Contract
    engine: Engine
    layout: Layout
    files: list[DataFile]
    readings: dict[str, Reading]
    """By `_source_file`."""
    committing: bool = False
    """From the moment that a commit is tried until it is known to have failed."""
    rewritten: list[str] = field(default_factory=list)
    expectations: tuple[ExpectationResult, ...] = ()

    def __enter__(self) -> Staging:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.committing:
            side_files = [path for reading in self.readings.values() for path in reading.side_files]
            discard(self.layout, [*(file.path for file in self.files), *side_files, *self.rewritten])

    @property
    def deletes(self) -> list[str]:
        return [reading.deletes for reading in self.readings.values() if reading.deletes]

    def withdraw(self, names: Mapping[str, str]) -> None:
        """Take some deliveries out again."""
        if names:
            self.files = without(self.engine, self.layout, self.files, names)
            self.forget(names)

    def forget(self, names: Mapping[str, str]) -> None:
        discard(self.layout, [path for name in names for path in self.readings.pop(name).side_files])

    def screen(self) -> dict[str, str]:
        """Withdraw the deliveries whose rows fail the contract's expectations, and say why."""
        if not self.contract.expectations or not self.readings:
            return {}
        from lakewright.quality.evaluate import evaluate

        evaluation = evaluate(self.contract, self.layout, self.files, list(self.readings))
        self.expectations = evaluation.results
        self.withdraw(evaluation.held)
        return dict(evaluation.held)

    def check_counts(self) -> None:
        meant = sum(reading.rows - reading.deleted for reading in self.readings.values())
        if (written := sum(file.rows for file in self.files)) != meant:
            raise AuditError(f"{meant:,} rows were read and {written:,} written, so nothing was committed.")


@dataclass(frozen=True)
class Bookkeeping:
    """What a load does besides adding its rows."""

    operation: str
    record: Sequence[Entry]
    still_right: Callable[[Snapshot], bool]
    """Whether the staged rows still belong in a table that another writer has moved on."""
    leaving: Names = ()
    """The deliveries whose earlier rows go."""
    forget: Sequence[str] = ()
    rebuilds: bool = False
    """Whether every delivery is read afresh, so that the merge rule may change."""
    facts: Mapping[str, Any] = field(default_factory=dict)
    summary: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Published:
    version: int | None = None
    removed_rows: int = 0
    """Replaced, superseded or deleted."""
    files_written: int = 0
    bytes_written: int = 0


def stage(
    contract: Contract,
    engine: Engine,
    layout: Layout,
    sources: Mapping[str, Source[Reading]],
    judge: Judge[Reading] = lambda _: (),
) -> Staging:
    """Read and write the deliveries, which go by their `_source_file`."""
    staging = Staging(contract, engine, layout, [], {})

    def note(readings: list[Reading]) -> Collection[int]:
        staging.readings = dict(zip(sources, readings, strict=True))
        return judge(readings)

    with contextlib.ExitStack() as unless_staged:
        unless_staged.enter_context(staging)
        if sources:
            staged = engine.stage(list(sources.values()), layout, note)
            staging.files, staging.readings = staged.files, dict(zip(sources, staged.outcomes, strict=True))
        unless_staged.pop_all()
    return staging


def publish(table: Table, snapshot: Snapshot, staging: Staging, books: Bookkeeping) -> Published:
    """Commit, again and again if others come first. Raises ConflictError if the load must start over."""
    staging.check_counts()
    attempts: list[tuple[object, Change]] = []

    def plan(current: Snapshot) -> Change:
        staging.committing = False
        if current.version != snapshot.version and not books.still_right(current):
            raise ConflictError("Another run loaded the same files first.")
        if not books.rebuilds:
            merge.check_rule(staging.contract, current)
        displaces = books.leaving or staging.contract.mode == "merge"
        basis = ({file.path for file in current.files}, current.ledger.tombstones) if displaces else None
        if not attempts or attempts[-1][0] != basis:
            discard(staging.layout, staging.rewritten)
            attempts.append((basis, _displace(staging, current, books)))
        change, facts = attempts[-1][1], current.ledger.facts
        remembered = remember_columns(facts, list(staging.readings.values()))
        remembered |= as_facts(current.ledger, lineages(current.ledger, staging.contract))
        remembered[merge.RULE] = merge.rule_of(staging.contract)
        staging.committing = True
        return dataclasses.replace(change, facts={**remembered, **change.facts, **books.facts})

    try:
        version = commit_with_retry(table, snapshot, plan)
    except ConflictError:
        staging.committing = False
        raise
    change = attempts[-1][1]
    committed = {file.path for file in change.add}
    discard(staging.layout, [*staging.deletes, *(file.path for file in staging.files if file.path not in committed)])
    return Published(version, change.summary["removed_rows"], len(change.add), change.summary["bytes"])


def _displace(staging: Staging, snapshot: Snapshot, books: Bookkeeping) -> Change:
    contract, layout, ledger = staging.contract, staging.layout, snapshot.ledger
    facts: dict[str, Any] = {}
    tombstones: list[str] = []
    if contract.mode == "merge":
        standing, memory = () if books.rebuilds else ledger.tombstones, staging.engine.memory_limit
        merged = merge.merge(contract, snapshot, (staging.files, staging.deletes), standing, books.leaving, memory)
        facts |= {merge.SUPERSEDED_FOREIGN: True} if merged.lost_foreign_rows else {}
        cuts, tombstones = merged.cuts, merged.tombstones
        facts[merge.LIVE_ROWS] = merge.live_rows(ledger) + sum(file.rows for file in staging.files) - merged.lost_rows
    else:
        cuts = find_rows(layout, snapshot.files, books.leaving) if books.leaving else {}
    staging.rewritten = [path for path in tombstones if path not in ledger.tombstones]
    rewritten = rewrite(staging.engine, layout, cuts)
    staging.rewritten += [file.path for file in rewritten]
    staged = {file.path for file in staging.files}
    add = [file for file in staging.files if file.path not in cuts] + rewritten
    counts = {"removed_rows": sum(cut.count for cut in cuts.values()), "bytes": sum(file.size for file in add)}
    results = [dataclasses.asdict(result) for result in staging.expectations]
    return Change(
        books.operation,
        add=add,
        remove=[cut.file for path, cut in cuts.items() if path not in staged],
        record=books.record,
        forget=books.forget,
        facts=facts,
        tombstones=tombstones,
        summary={**books.summary, **counts, **({"expectations": results} if results else {})},
    )
