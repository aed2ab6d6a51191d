"""The state of a table and of its landing files, without reading either."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import pyarrow.compute as pc

from lakewright.conform.constants import file_columns
from lakewright.contract import Contract
from lakewright.contract.units import format_bytes
from lakewright.errors import ContractError, TableError
from lakewright.landing.matching import Matcher
from lakewright.operations.admission import MET
from lakewright.operations.dated_feed import Gap, find_gaps, find_repeated, find_unmatched
from lakewright.operations.held import still_held
from lakewright.operations.ingest import check_loadable, current_files, no_longer_current
from lakewright.operations.lineage import lineages
from lakewright.operations.optimize_plan import plan_optimize
from lakewright.operations.publish import LAST_DELIVERY
from lakewright.operations.report import counted, some
from lakewright.operations.survey import FileNote, Selection, select, survey, unsettled
from lakewright.operations.unfilled import may_have_rescued
from lakewright.storage import Folder, StoredFile
from lakewright.tables.protocol import Snapshot, Table

_LATEST = 5


@dataclass(frozen=True)
class Backlog:
    """The landing files that are not in the table."""

    ready: tuple[StoredFile, ...] = ()
    """The next run will read these."""
    held: tuple[FileNote, ...] = ()
    waiting: tuple[FileNote, ...] = ()
    gone: tuple[str, ...] = ()
    """In replace mode: loaded files whose rows the next run removes."""


@dataclass(frozen=True)
class StatusReport:
    table: str
    format: str
    version: int | None
    rows: int
    data_files: int
    bytes: int
    deliveries: int
    open_rejects: int
    last_load: datetime | None
    overdue: bool
    files_to_optimize: int
    ready: tuple[str, ...]
    held: tuple[FileNote, ...]
    waiting: tuple[FileNote, ...]
    gone: tuple[str, ...]
    problem: str | None
    """Why the next load would be refused."""
    missing: tuple[Gap, ...]
    """From `source.window.start` to the latest delivery, oldest first."""
    unmatched: tuple[str, ...]
    """Files for missing dates which only their extension keeps from being deliveries."""
    repeated: tuple[FileNote, ...]
    """Loaded files with the bytes of another date's file."""
    unfilled: tuple[str, ...]
    """Declared columns whose earlier values are still in `_rescued`."""

    @property
    def needs_attention(self) -> bool:
        return bool(self.held or self.overdue or self.problem)

    def lines(self) -> list[str]:
        size = f"{counted(self.rows, 'row')} in {counted(self.data_files, 'data file')}, {format_bytes(self.bytes)}"
        state = "not created yet" if self.version is None else f"version {self.version}, {size}"
        details = [
            self.last_load
            and f"{counted(self.deliveries, 'file')} loaded, last at {self.last_load:%Y-%m-%d %H:%M} UTC",
            self.problem,
            self.overdue and "overdue: no delivery was loaded within `freshness`",
            self.ready and f"{counted(len(self.ready), 'file')} ready: run `lakewright ingest {self.table}`",
            *some([f"the next load removes the rows of {name}" for name in self.gone]),
            *some([f"held {note}" for note in self.held]),
            *some([f"waiting {note}" for note in self.waiting]),
            *self.remarks(),
            self.open_rejects and f"{counted(self.open_rejects, 'open reject')}: see `lakewright rejects {self.table}`",
            self.files_to_optimize
            and f"{counted(self.files_to_optimize, 'data file')} to rewrite: run `lakewright optimize {self.table}`",
        ]
        return [f"{self.table} ({self.format}): {state}", *(f"  {line}" for line in details if line)]

    def remarks(self) -> list[str]:
        """What may be wrong with the rows, though no load failed. A feed can rest on Sundays, so none is an alarm."""
        lines = []
        if self.missing:
            dates = counted(sum(gap.count for gap in self.missing), self.missing[0].unit)
            lines.append(f"no delivery for {dates}: {_latest(self.missing)}")
        if self.unmatched:
            lines.append(f"not read, since `source.path` asks for another extension: {_latest(self.unmatched)}")
        if self.repeated:
            lines.append(
                f"loaded again for another date: {_latest([f'{note.path} {note.reason}' for note in self.repeated])}. "
                "If that is wrong, have the right file sent under the same name, with `on_change: replace`; "
                "if this feed repeats itself, set `on_duplicate: load`."
            )
        if self.unfilled:
            lines.append(
                f"earlier values of {', '.join(self.unfilled)} are still in `_rescued`: "
                f"run `lakewright migrate {self.table}`"
            )
        return lines


def _latest(items: Iterable[object]) -> str:
    texts = list(map(str, items))
    earlier = len(texts) - _LATEST
    return ", ".join(texts[-_LATEST:]) + (f", and {earlier:,} earlier; see --json" if earlier > 0 else "")


def backlog(contract: Contract, snapshot: Snapshot | None, landing: Folder) -> Backlog:
    """Costs a listing and the ledger; only a file whose size or time has moved is hashed."""
    if contract.source is None:
        return Backlog()
    listing, ledger = select(contract, landing, Selection()), snapshot.ledger if snapshot else None
    files = listing.ready
    gone: tuple[str, ...] = ()
    if contract.mode == "replace":
        files = current_files(contract, landing, listing, ledger)
        files = files if set(files) <= set(listing.ready) else []
        loaded = ledger.find("state", ["loaded"]) if ledger and files else []
        gone = tuple(entry.name for entry in no_longer_current(loaded, files))
    files = unsettled(files, ledger)
    held = still_held(contract, snapshot.layout.folder, files) if snapshot else []
    noted = {note.path for note in held}
    found = survey(contract, landing, [file for file in files if file.path not in noted], snapshot)
    waiting = tuple(FileNote(file.path, reason) for file, reason in sorted(listing.waiting))
    return Backlog(tuple(job.file for job in found.jobs), (*held, *found.held), waiting, gone)


def status(contract: Contract, table: Table, landing: Folder) -> StatusReport:
    snapshot = table.snapshot()
    files, pending = snapshot.files if snapshot else (), backlog(contract, snapshot, landing)
    entries = snapshot.ledger.entries if snapshot else None
    loaded = entries.filter(pc.equal(entries["state"], "loaded")) if entries else None
    last_load = (
        datetime.fromisoformat(last) if snapshot and (last := snapshot.ledger.facts.get(LAST_DELIVERY)) else None
    )
    unloaded = [file.path for file in pending.ready] + [note.path for note in (*pending.held, *pending.waiting)]
    missing = find_gaps(contract, snapshot, unloaded)
    return StatusReport(
        table=contract.name,
        format=contract.format,
        version=snapshot.version if snapshot else None,
        rows=sum(file.rows for file in files),
        data_files=len(files),
        bytes=sum(file.size for file in files),
        deliveries=loaded.num_rows if loaded else 0,
        open_rejects=pc.sum(loaded["rejected"]).as_py() if loaded else 0,
        last_load=last_load,
        overdue=contract.freshness is not None
        and (not last_load or datetime.now(UTC) - last_load > contract.freshness),
        files_to_optimize=sum(len(group.files) for group in plan_optimize(snapshot)) if snapshot else 0,
        ready=tuple(file.path for file in pending.ready),
        held=pending.held,
        waiting=pending.waiting,
        gone=pending.gone,
        problem=refusal(contract, table, snapshot),
        missing=missing,
        unmatched=find_unmatched(contract, landing, missing),
        repeated=find_repeated(contract, snapshot) if snapshot else (),
        unfilled=_unfilled(contract, snapshot) if snapshot else (),
    )


def _unfilled(contract: Contract, snapshot: Snapshot) -> tuple[str, ...]:
    if not any(map(may_have_rescued, snapshot.files)):
        return ()
    facts, matcher = snapshot.ledger.facts, Matcher.of(file_columns(contract))
    rescued = {match[0] for field in facts.get(MET, ()) if (match := matcher.match(field))}
    entries, found = snapshot.ledger.entries, lineages(snapshot.ledger, contract)
    versions = pc.unique(entries["version"].filter(pc.equal(entries["state"], "loaded"))).to_pylist()
    return tuple(name for name in contract.columns if name in rescued and not all(map(found[name].covers, versions)))


def refusal(contract: Contract, table: Table, snapshot: Snapshot | None) -> str | None:
    """Why a load would be refused, if it would."""
    try:
        table.draft_layout()
        if snapshot:
            check_loadable(contract, snapshot)
    except (ContractError, TableError) as error:
        return str(error)
    return None
