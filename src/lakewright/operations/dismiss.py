"""Record files as dealt with, unread, or close their rejects."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from lakewright.contract import Contract
from lakewright.contract.globs import glob_regex
from lakewright.engines.side_files import REJECTS, mark_of
from lakewright.errors import UsageError
from lakewright.landing.discovery import discover, path_order
from lakewright.landing.stream import hash_file
from lakewright.operations.replay import with_open_rejects
from lakewright.operations.report import counted, some
from lakewright.operations.rewrite import discard
from lakewright.operations.survey import (
    FileNote,
    entries_by_path,
    has_foreign_rows,
    next_delivery,
    source_of,
    unsettled,
)
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import ERASED, Entry
from lakewright.tables.protocol import Change, Snapshot, Table
from lakewright.tables.transact import commit_with_retry

_MOST_REMEMBERED = 1000


@dataclass(frozen=True)
class DismissReport:
    table: str
    version: int | None
    files: tuple[str, ...]
    rejects: int = 0
    left: tuple[FileNote, ...] = ()
    """Files that were named but needed no dismissing, or whose earlier rows stay."""

    needs_attention = False

    def lines(self) -> list[str]:
        files = counted(len(self.files), "file")
        done = f"closed {counted(self.rejects, 'reject')} of {files}" if self.rejects else f"dismissed {files}"
        return [f"{self.table}: {done}", *(f"  {line}" for line in some(list(map(str, self.left)), 5))]


def dismiss(contract: Contract, table: Table, landing: Folder, patterns: Sequence[str]) -> DismissReport:
    """Files that are loaded as they are stay loaded. One that has changed since keeps its earlier rows."""
    listing = discover(landing, source_of(contract))
    found = {file.path: file for file in (*listing.ready, *(file for file, _ in listing.waiting))}
    files = [found[path] for path in _matching(found, patterns, landing, "landing file of this table")]
    hashes: dict[StoredFile, str] = {}
    entries: list[Entry] = []
    left: list[FileNote] = []

    def plan(snapshot: Snapshot) -> Change | None:
        entries.clear()
        if contract.mode == "replace" and has_foreign_rows(snapshot):
            raise UsageError(
                f"{contract.name} is in replace mode, so its next load drops the rows that another tool wrote. "
                f"Run `lakewright ingest {contract.name}` to put the landing files in their place."
            )
        known = entries_by_path(snapshot.ledger, [file.path for file in files])
        for file in unsettled(files, snapshot.ledger):
            hashes[file] = hashes.get(file) or hash_file(landing, file.path, file.size)
            earlier = known.get(file.path, ())
            if not earlier or earlier[-1].hash != hashes[file]:
                job = next_delivery(file, earlier)
                entries.append(
                    Entry(
                        name=job.name,
                        delivery=job.delivery,
                        state="dismissed",
                        hash=hashes[file],
                        loaded_at=datetime.now(UTC),
                        **file._asdict(),
                    )
                )
        left[:] = _left(known, {entry.path for entry in entries})
        return Change("dismiss", record=entries, summary={"files": len(entries)}) if entries else None

    version = commit_with_retry(table, table.prepare(), plan)
    return DismissReport(contract.name, version, tuple(entry.path for entry in entries), left=tuple(left))


def _left(known: Mapping[str, Sequence[Entry]], dismissed: set[str]) -> Iterator[FileNote]:
    for path in sorted(known, key=path_order):
        if rows := sum(entry.rows for entry in known[path]):
            yield FileNote(
                path, f"what was loaded from it stays ({counted(rows, 'row')}); a correction or `rollback` takes it out"
            )
        elif path not in dismissed:
            yield FileNote(path, f"was {known[path][-1].state} already")


def dismiss_rejects(contract: Contract, table: Table, landing: Folder, patterns: Sequence[str]) -> DismissReport:
    """Close the rejects of these deliveries, and erase their raw records for good."""
    closing: list[Entry] = []
    erasing: list[str] = []

    def plan(snapshot: Snapshot) -> Change:
        entries = with_open_rejects(snapshot.ledger)
        known = {name for entry in entries for name in (entry.name, entry.path)}
        wanted = _matching(known, patterns, landing, "file with open rejects")
        closing[:] = [entry for entry in entries if entry.name in wanted or entry.path in wanted]
        marks = tuple(f"{REJECTS}/{mark_of(entry.name)}" for entry in closing)
        erasing[:] = [file.path for file in snapshot.layout.folder.list(REJECTS) if file.path.startswith(marks)]
        facts = {ERASED: [*snapshot.ledger.facts.get(ERASED, ()), *erasing][-_MOST_REMEMBERED:]}
        summary = {"rejects": sum(entry.rejected for entry in closing)}
        return Change("dismiss", record=[entry.without_rejects() for entry in closing], facts=facts, summary=summary)

    snapshot = table.prepare()
    version = commit_with_retry(table, snapshot, plan)
    discard(snapshot.layout, erasing)
    names = tuple(entry.name for entry in closing)
    return DismissReport(contract.name, version, names, sum(entry.rejected for entry in closing))


def _matching(paths: Iterable[str], patterns: Sequence[str], landing: Folder, what: str) -> set[str]:
    """A pattern is a path under landing/, a folder, or a glob. As a shell completes it, it starts with landing/."""
    paths, matched = set(paths), set()
    for given in patterns:
        found: set[str] = set()
        for prefix in ("", f"{landing.url}/", f"{landing.url.rpartition('/')[2]}/"):
            pattern = given.removeprefix("./").removeprefix(prefix)
            found = found or paths & {pattern} or _under(paths, pattern)
        if not found:
            raise UsageError(f"{given!r} is no {what}. Give its path under landing/, as `lakewright status` shows it.")
        matched |= found
    return matched


def _under(paths: set[str], pattern: str) -> set[str]:
    try:
        glob, folder = glob_regex(pattern), f"{pattern.rstrip('/')}/"
    except ValueError as error:
        raise UsageError(f"{error}.") from None
    return {path for path in paths if path.startswith(folder) or glob.fullmatch(path)}
