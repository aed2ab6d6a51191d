"""Try a migration on every stored value that it could change, before anything is written."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from lakewright.conform.spelling import Spelling
from lakewright.conform.stored import Migration
from lakewright.contract import RESCUED, SOURCE_FILE, Contract
from lakewright.contract.changes import SchemaChange
from lakewright.engines.protocol import Engine, Sink
from lakewright.errors import AuditError, HeldError
from lakewright.layout.model import DataFile, Layout
from lakewright.layout.read import read_file
from lakewright.operations.report import counted
from lakewright.operations.unfilled import may_have_rescued
from lakewright.tables.protocol import Snapshot

_EXAMPLES = 5
# Stored text no longer says which delimiter it had, so `1.234` is as doubtful as between semicolons.
_STRICTEST_DELIMITER = ";"


@dataclass
class _Trial:
    """What a migration would do to one data file."""

    changed: bool = False
    faults: int = 0
    examples: list[str] = field(default_factory=list)
    spelling: Spelling = field(default_factory=lambda: Spelling(_STRICTEST_DELIMITER))


@dataclass(frozen=True)
class _TrialRun:
    """A source that gives no rows, and reads only the columns in question."""

    layout: Layout
    file: DataFile
    migration: Migration
    columns: Sequence[str]

    @property
    def size(self) -> int:
        return self.file.size

    def run(self, sink: Sink) -> _Trial:
        trial = _Trial()
        for rows in read_file(self.layout, self.file, self.columns):
            migrated = self.migration.apply(rows, trial.spelling)
            trial.changed |= migrated.changed
            for records, column, shown, cause in migrated.problems:
                trial.faults += len(records)
                value, source = "the value" if shown is None else f'"{shown[0]}"', rows[SOURCE_FILE][records[0]].as_py()
                trial.examples += [f"{source or self.file.path}, {column}: {value} {cause}"][
                    : _EXAMPLES - len(trial.examples)
                ]
        return trial


@dataclass(frozen=True)
class Transform:
    migration: Migration
    answers: Mapping[str, str]

    def __call__(self, rows: pa.Table) -> pa.Table:
        migrated = self.migration.apply(rows, Spelling(_STRICTEST_DELIMITER, self.answers))
        if migrated.problems:
            _, column, _, cause = migrated.problems[0]
            raise AuditError(f"A value of `{column}` {cause}. Nothing was changed.")
        return migrated.rows


def try_out(
    contract: Contract,
    by_file: Mapping[str, Migration],
    snapshot: Snapshot,
    changes: Sequence[SchemaChange],
    engine: Engine,
) -> tuple[list[DataFile], dict[str, str]]:
    """The files whose values change, and how text is spelled. Raises ContractError if a value would be lost."""
    doubtful = {change.path[0] for change in changes if change.kind in ("retyped", "required", "added_required")}
    if any(change.kind == "repartitioned" for change in changes):
        doubtful |= {
            rule.column for rule in contract.partition_by if contract.columns[rule.column].type.kind == "string"
        }
    runs = [run for file in snapshot.files if (run := _trial_run(snapshot.layout, file, by_file[file.path], doubtful))]
    trials, spelling = engine.stage(runs, snapshot.layout).outcomes, Spelling(_STRICTEST_DELIMITER)
    if faults := sum(trial.faults for trial in trials):
        examples = [f"\n  {example}." for trial in trials for example in trial.examples][:_EXAMPLES]
        raise contract.origin.error(
            ("columns",),
            f"`migrate` changed nothing, since {counted(faults, 'stored value')} would not fit the contract. Take the "
            f"change back, choose a wider type, or give a new required column a `default`.{''.join(examples)}",
        )
    for trial in trials:
        spelling.absorb(trial.spelling)
    try:
        return [run.file for run, trial in zip(runs, trials, strict=True) if trial.changed], spelling.settle()
    except HeldError as error:
        raise contract.origin.error(
            ("columns",), f"among the stored values, {str(error).replace('line 0, ', '')}"
        ) from None


def _trial_run(layout: Layout, file: DataFile, migration: Migration, doubtful: set[str]) -> _TrialRun | None:
    """None if no value of the file can change or fail."""
    if migration.absorbed or may_have_rescued(file):
        return _TrialRun(layout, file, migration, layout.schema.names)
    wanted = {SOURCE_FILE, RESCUED, *doubtful, *migration.unfilled}
    columns = [name for name in layout.schema.names if migration.renames.get(name, name) in wanted]
    return _TrialRun(layout, file, migration, columns) if doubtful or migration.unfilled else None
