"""Load the landing files that a table has not seen."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from lakewright.conform.rows import Conformer
from lakewright.contract import Contract
from lakewright.engines.protocol import Engine
from lakewright.errors import TableError
from lakewright.landing.discovery import Listing
from lakewright.layout.model import Layout
from lakewright.operations.held import fingerprint, note_held
from lakewright.operations.load_step import Loader, Step
from lakewright.operations.loads import LoadReport
from lakewright.operations.merge import check_rule, is_merged
from lakewright.operations.rewrite import rows_by_source
from lakewright.operations.survey import (
    FileNote,
    Selection,
    Survey,
    entries_by_path,
    in_order,
    select,
    source_of,
    starts_with,
    survey,
    unsettled,
)
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import Entry, Ledger
from lakewright.tables.protocol import Snapshot, Table, check_undisturbed
from lakewright.tables.transact import restarting

STEP_FILES = 10_000
_RELOAD = "unfinished_reload"


@dataclass(frozen=True)
class Request:
    selection: Selection = Selection()  # noqa: RUF009 - frozen
    reload: bool = False
    dry_run: bool = False

    @property
    def is_full_reload(self) -> bool:
        return self.reload and not self.selection


@dataclass(frozen=True)
class _Reload:
    """Kept among the ledger's facts until the reload's last step."""

    purpose: str
    up_to: int
    """The ledger's version when the reload began. Machines' clocks differ, so no time could say what came before."""


def ingest(contract: Contract, table: Table, landing: Folder, engine: Engine, request: Request) -> LoadReport:
    """Safe to repeat and to race: each file is loaded once. A large backlog commits in steps of whole files."""
    loader = Loader(contract, table, landing, engine, Conformer(contract), request.dry_run)
    listing = select(contract, landing, request.selection)
    waiting = tuple(FileNote(file.path, reason) for file, reason in sorted(listing.waiting))
    report = LoadReport(contract.name, dry_run=request.dry_run, waiting=waiting)
    with _Run(loader, request) as run:
        if contract.mode == "replace" or (request.is_full_reload and (run.is_merged or run.is_disturbed)):
            tried, plan = listing.ready, _replacement if contract.mode == "replace" else _rebuild
            report += run.load(lambda: plan(run, select(contract, landing, request.selection)))
        else:
            tried = in_order(listing.ready) if request.reload else unsettled(listing.ready, run.ledger)
            report += _load_in_steps(run, tried)
            if run.raced:
                # A rollback that came in between may have unloaded files that were settled when this run looked.
                run.refresh()
                late = unsettled(list(set(listing.ready) - set(tried)), run.ledger)
                report, tried = report + _load_in_steps(run, late), [*tried, *late]
        if not request.dry_run:
            note_held(contract, run.layout.folder, tried, report.held)
    if not listing.ready and not waiting:
        wanted = f"{source_of(contract).path}{' for those dates' if request.selection else ''}"
        report += LoadReport(contract.name, notes=(f"No file in {landing.url} matches {wanted}.",))
    return report


def _load_in_steps(run: _Run, files: Sequence[StoredFile]) -> LoadReport:
    name, engine = run.loader.contract.name, run.loader.engine
    report, steps = LoadReport(name), list(_steps(files, engine.step_bytes))
    for number, step in enumerate(steps, 1):
        report += run.load(functools.partial(run.step, step, last=number == len(steps)))
        if len(steps) > 1:
            engine.progress.note(f"{name}: step {number} of {len(steps)} done, up to {step[-1].path}")
    return report


class _Run(contextlib.ExitStack):
    """One call of `ingest`, and the version of the table that it works against."""

    def __init__(self, loader: Loader, request: Request) -> None:
        super().__init__()
        self.loader, self.request = loader, request
        self.stale = self.raced = False
        self.snapshot, self.layout = restarting(self._open)
        self.version = self.snapshot.version if self.snapshot else 0
        """The table's version, if no other run has committed since this one looked at the landing folder."""
        self.reload = self._begin_reload() if request.reload else None

    @property
    def ledger(self) -> Ledger | None:
        return self.snapshot.ledger if self.snapshot else None

    @property
    def loaded(self) -> list[Entry]:
        return self.ledger.loaded() if self.ledger else []

    @property
    def is_merged(self) -> bool:
        return self.loader.contract.mode == "merge" or bool(self.ledger and is_merged(self.ledger))

    @property
    def is_disturbed(self) -> bool:
        return bool(self.snapshot and self.snapshot.disturbance)

    def _open(self) -> tuple[Snapshot | None, Layout]:
        table = self.loader.table
        if self.request.dry_run:
            scratch = Folder(self.enter_context(tempfile.TemporaryDirectory(prefix="lakewright-")))
            snapshot, layout = table.snapshot(), dataclasses.replace(table.draft_layout(), folder=scratch)
        else:
            snapshot = table.prepare(accept_foreign=self.request.is_full_reload)
            layout = snapshot.layout
        if snapshot and not self.request.is_full_reload:
            check_loadable(self.loader.contract, snapshot)
        return snapshot, layout

    def _begin_reload(self) -> _Reload:
        """The same reload as one that was interrupted goes on where that one stopped."""
        purpose = f"{fingerprint(self.loader.contract)} {self.request.selection}"
        unfinished = self.ledger.facts.get(_RELOAD) if self.ledger else None
        if unfinished and unfinished["purpose"] == purpose:
            return _Reload(**unfinished)
        return _Reload(purpose, self.ledger.version if self.ledger else 0)

    def refresh(self) -> None:
        if self.stale:
            self.snapshot, self.layout = self._open()
        self.stale = False

    def step(self, files: Sequence[StoredFile], last: bool) -> Step:
        if self.reload is None:
            return Step(self._survey(files, None))
        progress = None if last else dataclasses.asdict(self.reload)
        return Step(self._survey(files, self.reload.up_to), facts={_RELOAD: progress})

    def rebuilding_step(self, files: Sequence[StoredFile]) -> Step:
        """Reads even what was loaded since the reload began: its deletes are forgotten, or its rows may be gone."""
        found = self._survey(files, self.ledger.version if self.ledger else None)
        return Step(found, whole=True, facts={_RELOAD: None})

    def _survey(self, files: Sequence[StoredFile], reload_up_to: int | None) -> Survey:
        return survey(self.loader.contract, self.loader.landing, files, self.snapshot, reload_up_to)

    def load(self, plan: Callable[[], Step | LoadReport]) -> LoadReport:
        """Plan a step against the table as it is now and load it, starting over if another run gets in between."""

        def attempt() -> LoadReport:
            self.refresh()
            self.stale = not self.request.dry_run
            step = plan()
            return self.loader.load(step, self.snapshot, self.layout) if isinstance(step, Step) else step

        report = restarting(attempt)
        self.version += report.version is not None
        self.raced |= self.version != (report.version or (self.snapshot.version if self.snapshot else 0))
        return report


def _steps(files: Sequence[StoredFile], step_bytes: int) -> Iterator[list[StoredFile]]:
    step: list[StoredFile] = []
    size = 0
    for file in files:
        if step and (size + file.size > step_bytes or len(step) == STEP_FILES):
            yield step
            step, size = [], 0
        step.append(file)
        size += file.size
    if step:
        yield step


def check_loadable(contract: Contract, snapshot: Snapshot) -> None:
    """Raise what only a rollback or a full reload can mend."""
    check_undisturbed(contract.name, snapshot)
    check_rule(contract, snapshot)


def current_files(contract: Contract, landing: Folder, listing: Listing, ledger: Ledger | None) -> list[StoredFile]:
    """In replace mode: the files that the table should consist of, ready or not."""
    files = in_order([*listing.ready, *(file for file, _ in listing.waiting)])
    known = entries_by_path(ledger, [entry.path for entry in ledger.find("state", ["dismissed"])] if ledger else [])

    def is_dismissed(file: StoredFile) -> bool:
        earlier = known.get(file.path, ())
        never_loaded = earlier and all(entry.state != "loaded" for entry in earlier)
        return bool(never_loaded) and file.size == earlier[-1].size and starts_with(landing, file, earlier[-1])

    files = [file for file in files if not is_dismissed(file)]
    return files[-1:] if source_of(contract).latest else files


def no_longer_current(loaded: Sequence[Entry], files: Sequence[StoredFile]) -> list[Entry]:
    """In replace mode: the deliveries whose rows must go."""
    latest = {entry.path: entry for entry in sorted(loaded, key=lambda entry: entry.delivery)}
    paths = {file.path for file in files}
    return [entry for entry in loaded if entry.path not in paths or entry is not latest[entry.path]]


def _replacement(run: _Run, listing: Listing) -> Step | LoadReport:
    """In replace mode: the step that makes the table exactly its landing files."""
    contract = run.loader.contract
    files = current_files(contract, run.loader.landing, listing, run.ledger)
    if not files or not set(files) <= set(listing.ready):
        cause = "A file is not ready" if files else "No file matches"
        return LoadReport(contract.name, notes=(f"{cause}, so the table stays as it is.",))
    return dataclasses.replace(run.step(files, last=True), whole=True, dropping=no_longer_current(run.loaded, files))


def _rebuild(run: _Run, listing: Listing) -> Step:
    """The full reload of a merge table, or the one that follows another tool's restore or overwrite."""
    step = run.rebuilding_step(in_order(listing.ready))
    found = {job.name for job in step.survey.jobs if job.replaces} | {note.path for note in step.survey.held}
    lost = [entry for entry in run.loaded if entry.name not in found]
    if lost and run.is_merged:
        raise TableError(
            f"A full reload rebuilds a merge table, and {len(lost):,} of its deliveries are not in the "
            f"landing folder as they were loaded, such as {lost[0].name}. Put them back first. Nothing was changed."
        )
    # What has no file to be read from counts as it is now. With no rows left, it loads if it lands again.
    counts = rows_by_source(run.snapshot.layout, run.snapshot.files) if lost and run.snapshot else Counter()
    step.survey.touched += (
        dataclasses.replace(e, rows=counts[e.name], records=e.records - e.rows + counts[e.name])
        for e in lost
        if counts[e.name] not in (0, e.rows)
    )
    return dataclasses.replace(step, dropping=[e for e in lost if e.rows and not counts[e.name]])
