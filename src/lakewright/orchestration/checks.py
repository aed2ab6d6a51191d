"""The verdicts of a table's asset checks. They cost metadata and one batch of rows, however large the table is."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import dagster as dg

from lakewright.contract import SOURCE_FILE, Contract, Expectation
from lakewright.operations.report import counted, some
from lakewright.orchestration import specs
from lakewright.project import Project
from lakewright.quality.results import ExpectationResult, failure_of, kept_results, mark_of

if TYPE_CHECKING:
    from lakewright.operations.loads import LoadReport
    from lakewright.operations.status import StatusReport
    from lakewright.operations.survey import FileNote
    from lakewright.tables.protocol import Snapshot

FILES_WORTH_A_RUN = 10
"""Every small load leaves something to merge. From this many files on, the layout is unhealthy and upkeep runs."""

_WARN, _ERROR = dg.AssetCheckSeverity.WARN, dg.AssetCheckSeverity.ERROR


@dataclass(frozen=True)
class Verdict:
    passed: bool
    text: str
    severity: dg.AssetCheckSeverity = _ERROR
    figures: dict[str, Any] = field(default_factory=dict)

    def fields(self) -> dict[str, Any]:
        """As both of Dagster's classes for a result take them."""
        metadata = {**self.figures, "finding": dg.MetadataValue.text(self.text)}
        return {"passed": self.passed, "severity": self.severity, "metadata": metadata}


class Checks:
    """One look at a table. `declared` is the contract from which Dagster has its list of checks."""

    def __init__(self, project: Project, declared: Contract, load: LoadReport | None = None) -> None:
        self.project, self.name, self.load = project, declared.name, load
        self.judges: dict[str, Callable[[], Verdict]] = {
            specs.SCHEMA: self._schema,
            specs.ROWS: self._rows,
            specs.DELIVERIES: self._deliveries,
            specs.LAYOUT: self._layout,
            specs.FRESHNESS: self._freshness,
        }
        for check, expectation in specs.expectation_checks(declared).items():
            self.judges[check] = functools.partial(self._expectation, expectation)

    @functools.cached_property
    def status(self) -> StatusReport:
        return self.project.status(self.name)

    @functools.cached_property
    def files_to_optimize(self) -> int:
        if not self.status.files_to_optimize:
            return 0
        return sum(part.files for part in self.project.optimize(self.name, dry_run=True).rewritten)

    def verdict(self, check: str) -> Verdict:
        """A check that cannot look has failed: one that reported nothing would let downstream assets run."""
        try:
            return self.judges[check]()
        except Exception as error:
            return Verdict(False, self.project.settings.redact(f"The check could not run: {error}"))

    def results(self, keys: Iterable[dg.AssetCheckKey]) -> Iterator[dg.AssetCheckResult]:
        for key in sorted(keys, key=lambda key: (key.name == specs.SCHEMA, key.name)):
            yield dg.AssetCheckResult(asset_key=key.asset_key, check_name=key.name, **self.verdict(key.name).fields())

    def _schema(self) -> Verdict:
        from lakewright.operations.verify import check_schema

        with self.project.open(self.name) as (contract, table):
            if (snapshot := table.snapshot()) is None:
                return Verdict(False, "There is no table yet. Materialize the asset.")
            problems = [self.project.settings.redact(each.problem) for each in check_schema(contract, table, snapshot)]
        return _unless(problems, f"{counted(len(contract.columns), 'column')} as declared.")

    def _rows(self) -> Verdict:
        with self.project.open(self.name) as (_, table):
            snapshot = table.snapshot()
            problems = list(_row_problems(snapshot)) if snapshot else []
        return _unless(problems, f"{counted(self.status.rows, 'row')}, as the ledger has it.")

    @functools.cached_property
    def _held(self) -> list[FileNote]:
        return list(dict.fromkeys([*(self.load.held if self.load else ()), *self.status.held]))

    def _deliveries(self) -> Verdict:
        rejects, lines = self.status.open_rejects, some([f"held {note}" for note in self._held])
        if rejects:
            lines.append(f"{counted(rejects, 'open reject')}: see `lakewright rejects {self.name}`.")
        figures = {"held files": len(self._held), "open rejects": rejects}
        return Verdict(not lines, "\n".join(lines) or "None.", _ERROR if self._held else _WARN, figures)

    def _layout(self) -> Verdict:
        count = self.files_to_optimize
        text = f"{count:,} of {counted(self.status.data_files, 'data file')} worth rewriting."
        return Verdict(count < FILES_WORTH_A_RUN, text, _WARN, {"files to optimize": count})

    def _freshness(self) -> Verdict:
        last = self.status.last_load
        text = f"The last delivery was loaded at {last:%Y-%m-%d %H:%M} UTC." if last else "Nothing has been loaded yet."
        return Verdict(not self.status.overdue, text)

    @functools.cached_property
    def _earlier_results(self) -> list[ExpectationResult]:
        with self.project.open(self.name) as (_, table):
            commits = table.history() if table.snapshot() else []
        return [result for commit in commits for result in kept_results(commit.summary)]

    def _expectation(self, expectation: Expectation) -> Verdict:
        mark, severity = mark_of(expectation), _ERROR if expectation.severity == "critical" else _WARN
        if mark not in map(mark_of, self.project.contract(self.name).expectations):
            return Verdict(False, "The contract no longer has this expectation. Reload the definitions.", _WARN)
        if holds := [str(note) for note in self._held if failure_of(expectation) in note.reason]:
            return Verdict(False, "\n".join(some(holds)), severity, {"held files": len(holds)})
        results = [each for each in (self.load.expectations if self.load else ()) if each.mark == mark]
        if not results:
            results = [each for each in self._earlier_results if each.mark == mark][:1]
            if results and expectation.severity == "critical":
                return Verdict(True, "Every file that failed it was held, and none is held now.", severity)
        if not results:
            return Verdict(True, "No delivery has been loaded under this expectation yet.", severity)
        failures = [each.message for each in results if not each.success]
        figures = {
            "files": sum(each.files for each in results),
            "rows checked": sum(each.checked for each in results),
            "rows unexpected": sum(each.unexpected for each in results),
        }
        return Verdict(not failures, "\n".join(some(failures)) or results[0].message, severity, figures)


def _unless(problems: Sequence[str], otherwise: str) -> Verdict:
    return Verdict(not problems, "\n".join(some(list(problems))) or otherwise)


def _row_problems(snapshot: Snapshot) -> Iterator[str]:
    import pyarrow.compute as pc

    from lakewright.operations.merge import live_rows

    if snapshot.disturbance:
        yield f"{snapshot.disturbance}."
    ledger = snapshot.ledger
    loaded = ledger.entries.filter(pc.field("state") == "loaded")
    read, stored, rejected, dismissed = (
        pc.sum(loaded[name], min_count=0).as_py() for name in ("records", "rows", "rejected", "dismissed")
    )
    if read != stored + rejected + dismissed:
        yield f"{counted(read, 'record')} were read, {stored:,} stored and {rejected + dismissed:,} rejected."
    expected = live_rows(ledger)
    # Other writers' rows have no source file, and their data files may have no statistics to say so.
    ours = unknown = 0
    for file in snapshot.files:
        if (stats := file.stats.get((SOURCE_FILE,))) is None or stats.nulls is None:
            unknown += file.rows
        else:
            ours += file.rows - stats.nulls
    if not ours <= expected <= ours + unknown:
        yield f"The ledger has {counted(expected, 'row')}, and the table {ours:,}. Run `lakewright verify`."
