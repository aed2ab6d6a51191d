"""Hold a table against its contract, its ledger and its own metadata, and on request against its landing files."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lakewright.contract import SOURCE_FILE, Contract
from lakewright.contract.arrow import from_arrow
from lakewright.engines.delivery import Reading
from lakewright.engines.protocol import Engine
from lakewright.engines.side_files import read_side_file
from lakewright.errors import ContractError, LakewrightError, TableError
from lakewright.layout.model import Digest
from lakewright.operations.file_checks import FileCheck, FileFacts
from lakewright.operations.merge import check_rule, count_repeated_keys, is_merged, live_rows
from lakewright.operations.optimize_plan import out_of_order
from lakewright.operations.report import counted, some
from lakewright.operations.reread import comparable_columns, rereads, still_landed
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Snapshot, Table


@dataclass(frozen=True)
class Finding:
    check: Literal["schema", "ledger", "rows", "file", "values"]
    problem: str


@dataclass(frozen=True)
class VerifyReport:
    table: str
    version: int | None = None
    rows: int = 0
    data_files: int = 0
    deliveries_compared: int = 0
    findings: tuple[Finding, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def needs_attention(self) -> bool:
        return bool(self.findings)

    def lines(self) -> list[str]:
        checked = f"{counted(self.rows, 'row')} in {counted(self.data_files, 'data file')}"
        checked += f", compared with {counted(self.deliveries_compared, 'landing file')}" * bool(
            self.deliveries_compared
        )
        verdict = counted(len(self.findings), "difference") if self.findings else "ok"
        details = [*some([f"{each.check}: {each.problem}" for each in self.findings]), *some(list(self.notes))]
        return [f"{self.table}: {verdict} ({checked})", *(f"  {line}" for line in details)]


def verify(contract: Contract, table: Table, landing: Folder, engine: Engine, deep: bool = False) -> VerifyReport:
    """Reads every data file to the end and changes nothing."""
    if (snapshot := table.snapshot()) is None:
        writer = f"`lakewright ingest {contract.name}`" if contract.source else "the first write from Python or Dagster"
        return VerifyReport(contract.name, notes=(f"There is no table yet; {writer} creates it.",))
    try:
        entries = snapshot.ledger.loaded()
    except TableError as error:
        return VerifyReport(contract.name, snapshot.version, findings=(Finding("ledger", str(error)),))
    findings, notes = list(check_schema(contract, table, snapshot)), list(_order_notes(snapshot))
    if SOURCE_FILE not in snapshot.layout.schema.names:
        problem = f"another tool made the table. Run `lakewright adopt {contract.name}`."
        return VerifyReport(contract.name, snapshot.version, findings=(Finding("ledger", problem),))
    present = still_landed(entries, landing) if deep and not table.changes(snapshot) else {}
    compared = comparable_columns(contract, snapshot.ledger, present) if present else {}
    checks = [FileCheck(snapshot.layout, file, compared) for file in snapshot.files]
    facts = engine.stage(checks, snapshot.layout).outcomes
    for file, found in zip(snapshot.files, facts, strict=True):
        findings += (
            Finding("file", f"{file.path} {problem}." if found.readable else problem) for problem in found.problems
        )
    matched = 0
    if all(found.readable for found in facts):
        findings += (*_check_counts(contract, snapshot, entries, facts), *_check_side_files(snapshot, entries))
        if not table.changes(snapshot):
            findings += _check_keys(contract, snapshot, engine)
        if present:
            sources = rereads(contract, snapshot, landing, present, compared, facts)
            matched = _compare(present, engine.stage(sources, snapshot.layout).outcomes, facts, findings, notes)
        if deep and not findings and (absent := len(entries) - len(present)):
            notes.append(f"{counted(absent, 'loaded file')} not compared: gone from landing, or changed since.")
    rows = sum(file.rows for file in snapshot.files)
    return VerifyReport(contract.name, snapshot.version, rows, len(facts), matched, tuple(findings), tuple(notes))


def check_schema(contract: Contract, table: Table, snapshot: Snapshot) -> Iterator[Finding]:
    """The table's schema against the contract, and the types in which the table's own library gives the rows."""
    for change in table.changes(snapshot):
        remedy = f"`lakewright {'ingest' if change.automatic else 'migrate'} {contract.name}`"
        yield Finding("schema", f"the table differs from the contract; {remedy} would {change}.")
    try:
        batch = next(table.scan(version=snapshot.version), None)
    except LakewrightError as error:
        yield Finding("schema", f"the table's library cannot read it: {error}")
        return
    if batch is None:
        return
    for field in snapshot.layout.schema:
        declared = from_arrow(field.type)
        read = from_arrow(batch.schema.field(field.name).type) if field.name in batch.schema.names else "nothing"
        if read != declared:
            yield Finding("schema", f"`{field.name}` is {declared} in the table, and its library reads {read}.")


def _order_notes(snapshot: Snapshot) -> Iterator[str]:
    if others := out_of_order(snapshot.layout, snapshot.files):
        yield f"{counted(len(others), 'data file')} not written in today's order; `lakewright migrate` sorts them."


def _check_counts(
    contract: Contract, snapshot: Snapshot, entries: Sequence[Entry], facts: Sequence[FileFacts]
) -> Iterator[Finding]:
    stored: Counter[str | None] = Counter()
    for found in facts:
        stored.update(found.rows)
    del stored[None]
    remedy = f"Run `lakewright rollback {contract.name}` or `lakewright ingest {contract.name} --reload`."
    if snapshot.disturbance:
        yield Finding("ledger", f"{snapshot.disturbance}. {remedy}")
    merged = is_merged(snapshot.ledger)
    if merged and stored.total() != (live := live_rows(snapshot.ledger)):
        yield Finding("rows", f"the merges left {counted(live, 'row')}, and the table has {stored.total():,}. {remedy}")
    recorded = {entry.name: entry.rows for entry in entries}
    for name in sorted(map(str, recorded.keys() | stored.keys())):
        if stored[name] > recorded.get(name, 0) or (stored[name] < recorded.get(name, 0) and not merged):
            counts = f"{counted(recorded.get(name, 0), 'row')} in the ledger and {stored[name]:,} in the table"
            yield Finding("rows", f"{name} has {counts}. {remedy}")


def _check_keys(contract: Contract, snapshot: Snapshot, engine: Engine) -> Iterator[Finding]:
    try:
        check_rule(contract, snapshot)
    except ContractError as error:
        yield Finding("schema", str(error))
        return
    if contract.mode == "merge" and (repeated := count_repeated_keys(contract, snapshot, engine.memory_limit)):
        problem = f"{counted(repeated, 'key')} with more than one row. A new record of such a key leaves only one."
        yield Finding("rows", problem)


def _check_side_files(snapshot: Snapshot, entries: Sequence[Entry]) -> Iterator[Finding]:
    expected = {entry.rejects: entry.rejected for entry in entries if entry.rejects}
    for path in (*expected, *snapshot.ledger.tombstones):
        try:
            with read_side_file(snapshot.layout.folder, path) as (_, groups):
                count = sum(group.num_rows for group in groups)
            if count != expected.get(path, count):
                yield Finding(
                    "ledger", f"{path} holds {counted(count, 'reject')}, and the ledger has {expected[path]:,}."
                )
        except TableError as error:
            yield Finding("ledger", str(error))


def _compare(
    present: Mapping[Entry, StoredFile],
    outcomes: Sequence[tuple[Reading, Digest]],
    facts: Sequence[FileFacts],
    findings: list[Finding],
    notes: list[str],
) -> int:
    """Add what differs to the findings, and return how many deliveries were compared."""
    stored: dict[str, Digest] = {}
    for name, part in (each for found in facts for each in found.digests.items()):
        stored[name] = stored.get(name, Digest()) + part
    compared = 0
    for (entry, file), (reading, fresh) in zip(present.items(), outcomes, strict=True):
        if reading.held:
            notes.append(f"{entry.name} not compared, since today's contract would hold it: {reading.held}")
        elif reading.hash != entry.hash and file.mtime_ns != entry.mtime_ns:
            notes.append(f"{entry.name} not compared: it has changed since it was loaded.")
        elif reading.rows > entry.rows and (entry.rejected or entry.dismissed):
            notes.append(f"{entry.name} not compared: some of its rejects fit today's contract.")
        else:
            compared += 1
            if fresh != stored.get(entry.name, Digest()):
                problem = (
                    f"a fresh read of {entry.name} gives other values than the table has. If the contract has changed "
                    "since, check that it suits this file too. If the fresh read is right, run `ingest --reload`."
                )
                findings.append(Finding("values", problem))
    return compared
