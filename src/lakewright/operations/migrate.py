"""Apply a contract change that `ingest` will not apply alone, in one commit and without losing a value."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

from lakewright.conform.constants import declared_defaults, file_columns
from lakewright.conform.stored import Migration
from lakewright.contract import Contract
from lakewright.contract.changes import SchemaChange
from lakewright.contract.units import format_bytes
from lakewright.engines.protocol import Engine
from lakewright.engines.sources import TableFile
from lakewright.errors import AuditError, ConflictError
from lakewright.operations.admission import DELIVERED, MET
from lakewright.operations.lineage import ALWAYS, as_facts, lineages, next_version
from lakewright.operations.merge import RULE, check_rule, rule_of
from lakewright.operations.migrate_trial import Transform, try_out
from lakewright.operations.optimize_plan import out_of_order
from lakewright.operations.report import counted
from lakewright.operations.rewrite import discard
from lakewright.operations.unfilled import Unfilled, may_have_rescued
from lakewright.tables.ledger import RENAMED
from lakewright.tables.protocol import Change, Snapshot, Table
from lakewright.tables.transact import restarting


@dataclass(frozen=True)
class MigrateReport:
    table: str
    dry_run: bool = False
    version: int | None = None
    steps: tuple[str, ...] = ()
    files_rewritten: int = 0
    bytes_rewritten: int = 0

    needs_attention = False

    def lines(self) -> list[str]:
        if not self.steps:
            return [f"{self.table}: nothing to migrate"]
        size = f"{counted(self.files_rewritten, 'data file')} ({format_bytes(self.bytes_rewritten)})"
        summary = f"would rewrite {size} to" if self.dry_run else f"rewrote {size} in version {self.version}, to"
        return [f"{self.table}: {summary}", *(f"  {step}" for step in self.steps)]


def migrate(contract: Contract, table: Table, engine: Engine, dry_run: bool = False) -> MigrateReport:
    """Raises ContractError, in a dry run too, if the change would lose values or leave a required column null."""
    declared_defaults(contract)
    return restarting(lambda: _attempt(contract, table, engine, dry_run))


def _attempt(contract: Contract, table: Table, engine: Engine, dry_run: bool) -> MigrateReport:
    if (snapshot := table.snapshot()) is None:
        return MigrateReport(contract.name, dry_run)
    check_rule(contract, snapshot)
    changes, layout = table.changes(snapshot), table.migration_layout(snapshot)
    migration = _plan(contract, snapshot, changes)
    by_file = _by_file(migration, snapshot)
    filled, answers = try_out(contract, by_file, snapshot, changes, engine)
    unsorted = out_of_order(layout, snapshot.files)
    paths = {file.path for file in (*table.files_to_rewrite(snapshot), *filled, *unsorted)}
    files = [file for file in snapshot.files if file.path in paths]
    steps = (
        *map(str, changes),
        *["fill declared columns of earlier rows from `_rescued`, aliases, paths and defaults"] * bool(filled),
        *[f"order the rows by {', '.join(layout.sort_by or layout.zorder_by)}"] * bool(unsorted),
    )
    report = MigrateReport(contract.name, dry_run, None, steps, len(files), sum(file.size for file in files))
    if dry_run or not steps:
        return report
    sources = [TableFile(snapshot.layout, file, transform=Transform(by_file[file.path], answers)) for file in files]
    written = engine.stage(sources, layout).files
    try:
        if sum(file.rows for file in written) != sum(file.rows for file in files):
            raise AuditError(f"{contract.name}: the migration changed the number of rows, so it was not committed.")
        change = Change(
            "migrate", written, files, facts=_facts(migration, snapshot, changes), summary={"changes": list(steps)}
        )
        return dataclasses.replace(report, version=table.migrate(change, layout, snapshot))
    except (ConflictError, AuditError):
        discard(layout, [file.path for file in written])
        raise


def _plan(contract: Contract, snapshot: Snapshot, changes: Sequence[SchemaChange]) -> Migration:
    added = {change.path[0] for change in changes if change.kind.startswith("added") and len(change.path) == 1}
    retyped = {change.path[0]: change.before for change in changes if change.kind == "retyped"}
    for name in set(retyped) & {*contract.key, *contract.sequence_by}:
        if "string" in (retyped[name], contract.columns[name].type.kind) or snapshot.ledger.tombstones:
            raise contract.origin.error(
                ("columns", name),
                "under this type the merge and its remembered deletes could have gone another way. "
                "Only widen the column, or load the landing files into a table of a new name",
            )
    renames = {change.before: change.after for change in changes if change.kind == "renamed"}
    leftovers = set(snapshot.layout.schema.names) - set(contract.stored_columns) - set(renames)
    absorbed = {
        alias: name for name, column in contract.columns.items() for alias in column.aliases if alias in leftovers
    }
    promoting = any(map(may_have_rescued, snapshot.files))
    return Migration(contract, renames, set(retyped), added, promoting and bool(file_columns(contract)), absorbed, {})


def _by_file(migration: Migration, snapshot: Snapshot) -> dict[str, Migration]:
    """For each data file's path: the migration, with the values that its rows are still to get."""
    unfilled = Unfilled(migration.contract, snapshot, migration.added)
    filling = functools.cache(lambda foreign: dataclasses.replace(migration, unfilled=unfilled.values(foreign)))
    return {file.path: filling(unfilled.foreign_columns(file, migration.renames)) for file in snapshot.files}


def _facts(migration: Migration, snapshot: Snapshot, changes: Sequence[SchemaChange]) -> dict[str, object]:
    contract, facts = migration.contract, snapshot.ledger.facts
    # A value converted from another type can differ from a fresh read of its text: 0.1 as a float, 007 as an int.
    converted = {each.path[0] for each in changes if each.kind == "retyped" or each.before == "float"}
    now = next_version(snapshot.ledger)
    filled = {
        name: each._replace(declared=((ALWAYS, None),), defined=now if name in converted else each.defined)
        for name, each in lineages(snapshot.ledger, contract).items()
    }
    delivered = {migration.renames.get(name, name) for name in facts.get(DELIVERED, ())}
    delivered |= set(facts.get(MET, ())) & set(contract.columns)
    return (
        as_facts(snapshot.ledger, filled)
        | {DELIVERED: sorted(delivered), RENAMED: {**facts.get(RENAMED, {}), **migration.renames}}
        | ({RULE: rule_of(contract)} if RULE in facts else {})
    )
