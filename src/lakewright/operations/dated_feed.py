"""What looks wrong in a feed with `source.window`: dates without a delivery, and files sent for two dates."""

from __future__ import annotations

import contextlib
import re
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta

import pyarrow.compute as pc

from lakewright.conform.constants import path_texts
from lakewright.contract import Contract, Window
from lakewright.contract.globs import glob_regex
from lakewright.errors import HeldError
from lakewright.landing.discovery import discover, path_order, window_of
from lakewright.operations.survey import FileNote, has_foreign_rows
from lakewright.storage import Folder
from lakewright.tables.protocol import Snapshot

_SPELLINGS = {"hour": 13, "day": 10, "month": 7}
"""How much of an ISO time names each unit."""


@dataclass(frozen=True)
class Gap:
    """Hours, days or months in a row that have no delivery. Both ends are inclusive."""

    first: str
    last: str
    count: int
    unit: str

    def __str__(self) -> str:
        return self.first if self.count == 1 else f"{self.first} to {self.last}"


def _dated(paths: Iterable[str], window: Window) -> dict[str, tuple[datetime, datetime]]:
    spans = {}
    for path in paths:
        with contextlib.suppress(HeldError):
            spans[path] = window_of(path, window)
    return spans


def _spelled(moment: datetime, window: Window) -> str:
    return moment.isoformat()[: _SPELLINGS[window.unit]]


def find_gaps(contract: Contract, snapshot: Snapshot | None, pending: Iterable[str]) -> tuple[Gap, ...]:
    """A ready, held or waiting file has arrived. A dismissed one fills its date only if another tool loaded rows."""
    if not (window := contract.source and contract.source.window) or contract.mode == "replace":
        return ()
    arrived = list(pending)
    dismissed: list[str] = []
    if snapshot:
        entries, adopted = snapshot.ledger.entries, has_foreign_rows(snapshot)
        for path, state in zip(entries["path"].to_pylist(), entries["state"].to_pylist(), strict=True):
            (dismissed if state == "dismissed" and not adopted else arrived).append(path)
    spans = set(_dated(arrived, window).values())
    if ends := [end for _, end in (*spans, *_dated(dismissed, window).values())]:
        # An empty span fills nothing, but shows how far the feed has come.
        spans.add((max(ends), max(ends)))
    due = datetime.combine(window.start.replace(day=1) if window.unit == "month" else window.start, time.min)
    gaps = []
    for start, end in sorted(spans):
        if start > due:
            months = (start.year - due.year) * 12 + start.month - due.month
            count = {"hour": (start - due) // timedelta(hours=1), "day": (start - due).days, "month": months}
            last = _spelled(start - timedelta(hours=1), window)
            gaps.append(Gap(_spelled(due, window), last, count[window.unit], window.unit))
        due = max(due, end)
    return tuple(gaps)


def find_unmatched(contract: Contract, landing: Folder, missing: tuple[Gap, ...]) -> tuple[str, ...]:
    source = contract.source
    if not (missing and source and source.window):
        return ()
    own = glob_regex(source.path.removeprefix("./"))
    any_extension = re.sub(r"\.(\w+|\{[\w,.]*\})$", ".*", source.path)
    others = [file.path for file in discover(landing, replace(source, path=any_extension, ready_marker=None)).ready]
    found = []
    for path, (start, _) in _dated([path for path in others if not own.fullmatch(path)], source.window).items():
        date = _spelled(start, source.window)
        gap = missing[bisect_right(missing, date, key=lambda gap: gap.first) - 1]
        if gap.first <= date <= gap.last:
            found.append(path)
    return tuple(sorted(found, key=path_order))


def find_repeated(contract: Contract, snapshot: Snapshot) -> tuple[FileNote, ...]:
    """A load takes the same figures for another date, but a sender's stale export looks just like them."""
    window = contract.source and contract.source.window
    if not window or contract.mode != "append" or contract.on_duplicate == "load":
        return ()
    counts = pc.value_counts(snapshot.ledger.entries["hash"])
    shared = counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist()
    firsts: dict[object, tuple[str, object]] = {}
    notes = []
    for entry in sorted(snapshot.ledger.find("hash", shared), key=lambda entry: path_order(entry.name)):
        with contextlib.suppress(HeldError):
            # Rows that take a value from their path differ, though their files do not.
            likeness = (entry.hash, *sorted(path_texts(contract, entry.path).items()))
            if entry.rows:
                span = window_of(entry.path, window)
                first, first_span = firsts.setdefault(likeness, (entry.name, span))
                if first_span != span:
                    notes.append(FileNote(entry.name, f"has the same bytes as {first}"))
    return tuple(notes)
