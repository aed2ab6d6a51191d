"""Compare the landing folder with the ledger: which files are new, changed or done."""

from __future__ import annotations

import dataclasses
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time

from lakewright.contract import SOURCE_FILE, Contract, Source
from lakewright.errors import HeldError, UsageError
from lakewright.landing.discovery import Listing, discover, path_order, window_of
from lakewright.landing.stream import hash_file
from lakewright.layout.model import ColumnStats
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import Entry, Ledger
from lakewright.tables.protocol import Snapshot


@dataclass(frozen=True)
class Selection:
    """The deliveries whose window overlaps a span of time. Without a start or an end, all."""

    start: datetime | None = None
    end: datetime | None = None

    @classmethod
    def between(cls, first: date | None, last: date | None) -> Selection:
        """Both are inclusive. A date is a whole day; a datetime with a zone counts in UTC."""

        def moment(given: date | None, clock: time) -> datetime | None:
            if not isinstance(given, datetime):
                return datetime.combine(given, clock) if given else None
            return (
                given.astimezone(UTC).replace(tzinfo=None)
                if given.tzinfo and 1 < given.year < 9999
                else given.replace(tzinfo=None)
            )

        selection = cls(moment(first, time.min), moment(last, time.max))
        if selection.start and selection.end and selection.start > selection.end:
            raise UsageError(f"The range ends ({last}) before it starts ({first}). Swap --from and --to.")
        return selection

    def __bool__(self) -> bool:
        return bool(self.start or self.end)

    def overlaps(self, start: datetime, end: datetime) -> bool:
        return (self.start is None or end > self.start) and (self.end is None or start <= self.end)


@dataclass(frozen=True)
class FileNote:
    """A landing file that was not loaded, and why."""

    path: str
    reason: str

    def __str__(self) -> str:
        return f"{self.path}{', ' if self.reason.startswith(('line ', 'record ')) else ': '}{self.reason}"


@dataclass(frozen=True)
class Job:
    """A landing file to read."""

    file: StoredFile
    name: str
    delivery: int = 1
    earlier: tuple[Entry, ...] = ()
    """The ledger's entries for the path."""
    replaces: Entry | None = None


@dataclass
class Survey:
    jobs: list[Job] = field(default_factory=list)
    held: list[FileNote] = field(default_factory=list)
    touched: list[Entry] = field(default_factory=list)
    """Entries whose file has the same bytes and another time."""


def source_of(contract: Contract) -> Source:
    if contract.source is None:
        raise UsageError(f"{contract.origin.file} has no `source`, so it has no landing files. Add `source.path`.")
    return contract.source


def select(contract: Contract, landing: Folder, selection: Selection) -> Listing:
    """The table's landing files within the selection. One whose path states no date is in every selection."""
    source = source_of(contract)
    listing = discover(landing, source)
    if not selection:
        return listing
    if source.window is None or contract.mode == "replace":
        raise UsageError(
            f"--from and --to need `source.window` in {contract.origin.file}, and a mode other than replace."
        )

    def is_selected(file: StoredFile) -> bool:
        try:
            return source.window is None or selection.overlaps(*window_of(file.path, source.window))
        except HeldError:
            return True

    return Listing(list(filter(is_selected, listing.ready)), [each for each in listing.waiting if is_selected(each[0])])


def unsettled(files: Sequence[StoredFile], ledger: Ledger | None) -> list[StoredFile]:
    """The files whose size or time the ledger does not have for their latest delivery, in order."""
    known: dict[str, tuple[int, int]] = {}
    if ledger is not None and files:
        entries = ledger.entries.select(["path", "size", "mtime_ns", "delivery"]).sort_by("delivery")
        paths, sizes, times = (entries[name].to_pylist() for name in ("path", "size", "mtime_ns"))
        known = dict(zip(paths, zip(sizes, times, strict=True), strict=True))
    return in_order([file for file in files if known.get(file.path) != (file.size, file.mtime_ns)])


def in_order(files: Sequence[StoredFile]) -> list[StoredFile]:
    return sorted(files, key=lambda file: path_order(file.path))


def entries_by_path(ledger: Ledger | None, paths: Sequence[str]) -> dict[str, tuple[Entry, ...]]:
    """Each path's deliveries, oldest first."""
    found: dict[str, tuple[Entry, ...]] = {}
    for entry in sorted(ledger.find("path", list(paths)) if ledger and paths else [], key=lambda each: each.delivery):
        found[entry.path] = (*found.get(entry.path, ()), entry)
    return found


def survey(
    contract: Contract,
    landing: Folder,
    files: Sequence[StoredFile],
    snapshot: Snapshot | None,
    reload_up_to: int | None = None,
) -> Survey:
    """What to do with each file. With `reload_up_to`, those that this table version or an earlier one recorded are
    read afresh.
    """
    ledger = snapshot.ledger if snapshot else None
    result, known = Survey(), entries_by_path(ledger, [file.path for file in files])
    window = source_of(contract).window
    for file in files:
        try:
            if "\ufffd" in file.path and landing.stat(file.path) is None:
                raise HeldError("the file's name is not UTF-8 text, so no table can record it. Rename the file.")
            if window:
                window_of(file.path, window)
            earlier = known.get(file.path)
            step: Job | Entry | None = Job(file, file.path)
            if earlier and snapshot:
                step = _revisit(contract, landing, file, earlier, snapshot, reload_up_to)
            if isinstance(step, Job) and "#" in step.name and ledger:
                _check_name_is_free(step, ledger)
        except HeldError as error:
            result.held.append(FileNote(file.path, str(error)))
        except FileNotFoundError:
            continue
        else:
            if isinstance(step, Job):
                result.jobs.append(step)
            elif step is not None:
                result.touched.append(step)
    return result


def next_delivery(file: StoredFile, earlier: tuple[Entry, ...]) -> Job:
    number = earlier[-1].delivery + 1 if earlier else 1
    return Job(file, f"{file.path}#{number}" if earlier else file.path, number, earlier)


def has_foreign_rows(snapshot: Snapshot) -> bool:
    return any(file.stats.get((SOURCE_FILE,), ColumnStats()).nulls != 0 for file in snapshot.files)


def starts_with(landing: Folder, file: StoredFile, entry: Entry) -> bool:
    """Whether the file has the entry's bytes, and perhaps more after them."""
    untouched = (file.size, file.mtime_ns) == (entry.size, entry.mtime_ns)
    return untouched or (file.size >= entry.size and hash_file(landing, file.path, entry.size) == entry.hash)


def dismiss_command(contract: Contract, path: str) -> str:
    """For a message: ready to paste into a shell."""
    return f"`lakewright dismiss {contract.name} {shlex.quote(path)}`"


def _revisit(
    contract: Contract,
    landing: Folder,
    file: StoredFile,
    earlier: tuple[Entry, ...],
    snapshot: Snapshot,
    reload_up_to: int | None,
) -> Job | Entry | None:
    latest = earlier[-1]
    loaded = next((entry for entry in reversed(earlier) if entry.state == "loaded"), None)
    target = loaded or latest
    swap = Job(file, target.name, target.delivery, earlier, loaded)
    reloading = reload_up_to is not None and latest.version <= reload_up_to
    if (reloading and latest.state != "dismissed") or (latest.state == "skipped" and contract.mode == "replace"):
        return swap
    extends = starts_with(landing, file, latest)
    if extends and file.size == latest.size:
        return None if file.mtime_ns == latest.mtime_ns else dataclasses.replace(latest, mtime_ns=file.mtime_ns)
    if loaded is None:
        is_new_delivery = contract.change_rule == "append" and not extends
        if latest.state == "dismissed" and not is_new_delivery and has_foreign_rows(snapshot):
            raise HeldError(
                "the file has changed since it was dismissed, and another tool may have loaded its earlier rows, which "
                "cannot be told from the others. Deliver what is new under another name, and dismiss this file again."
            )
        return swap
    # What an adopted delivery's bytes were is known only from the file that was dismissed in its place.
    if extends if loaded is latest or loaded.is_adopted else starts_with(landing, file, loaded):
        return swap
    if contract.change_rule == "replace" or reloading:
        return swap
    dismiss = dismiss_command(contract, file.path)
    if latest.is_adopted:
        raise HeldError(
            f"the table has adopted rows that name this file. If they are its rows, run {dismiss}; to swap "
            "them for a fresh read, set `on_change: replace`."
        )
    if contract.change_rule == "append":
        return next_delivery(file, earlier)
    raise HeldError(
        f"the file has other bytes than when it was {latest.state} on {latest.loaded_at:%Y-%m-%d %H:%M} UTC. "
        "If it is a correction, set `on_change: replace`; if it is a new delivery, set "
        f"`on_change: append`; to leave it unread, run {dismiss}."
    )


def _check_name_is_free(job: Job, ledger: Ledger) -> None:
    if any(entry.path != job.file.path for entry in ledger.find("name", [job.name])):
        raise HeldError(f"the name {job.name!r} stands for a delivery of another path. Rename the file.")
