"""Which files in the landing folder are a table's deliveries, and which of those are ready."""

from __future__ import annotations

import os
import re
import time
from dataclasses import dataclass
from datetime import datetime, timedelta

from lakewright.contract import Source, Window
from lakewright.contract.globs import glob_regex
from lakewright.contract.patterns import window_regex
from lakewright.errors import HeldError
from lakewright.storage import Folder, StoredFile

_UNFINISHED = (".tmp", ".part", ".crdownload")
_DIGITS = re.compile("([0-9]+)")


@dataclass(frozen=True)
class Listing:
    ready: list[StoredFile]
    waiting: list[tuple[StoredFile, str]]
    """Files that are not complete yet, and what each waits for."""


def path_order(path: str) -> tuple[list[str | int], str]:
    """Runs of digits compare as numbers, so `9.csv` comes before `10.csv`."""
    return [int(part) if number % 2 else part for number, part in enumerate(_DIGITS.split(path))], path


def discover(landing: Folder, source: Source) -> Listing:
    """The files that match `source.path`, in no order."""
    glob = source.path.removeprefix("./")
    folder = re.split(r"[*?\[{]", glob)[0].rpartition("/")[0]
    pattern, found = glob_regex(glob), landing.list(folder)
    paths = {file.path for file in found} if source.ready_marker else set()
    markers = _marker_regex(source.ready_marker) if source.ready_marker else None
    listing = Listing([], [])
    for file in found:
        # A folder that the contract names outright may start with `_` or `.`.
        below = f"/{file.path[len(folder) :]}"
        if "/." in below or "/_" in below or not pattern.fullmatch(file.path) or _is_unfinished(below):
            continue
        if markers and markers.fullmatch(file.path.rpartition("/")[2]):
            continue
        if not file.path.isascii():
            file = file._replace(path=os.fsencode(file.path).decode(errors="replace"))
        if reason := _waits_for(file, source, paths):
            listing.waiting.append((file, reason))
        else:
            listing.ready.append(file)
    return listing


def _is_unfinished(path: str) -> bool:
    path = f"{path.lower()}/"
    return any(f"{suffix}/" in path for suffix in _UNFINISHED) or "/~$" in path


def _marker_regex(marker: str) -> re.Pattern[str]:
    return re.compile(".+".join(map(re.escape, re.split(r"\{name\}|\{stem\}", marker))), re.DOTALL)


def _waits_for(file: StoredFile, source: Source, paths: set[str]) -> str | None:
    if not file.size:
        return "has no bytes yet"
    if source.ready_marker:
        folder, slash, name = file.path.rpartition("/")
        marker = source.ready_marker.replace("{stem}", name.partition(".")[0]).replace("{name}", name)
        if f"{folder}{slash}{marker}" not in paths:
            return f"waits for its marker {marker}"
    if source.min_age and time.time() - file.mtime_ns / 1e9 < source.min_age.total_seconds():
        return f"changed less than {source.min_age} ago (`source.min_age`)"
    return None


def window_of(path: str, window: Window) -> tuple[datetime, datetime]:
    """The start and the exclusive end of the hour, day or month that a path states."""
    for found in window_regex(window.pattern).finditer(path):
        try:
            start = datetime(*(int(found.groupdict().get(part, usual)) for part, usual in _WINDOW_PARTS))  # type: ignore[arg-type]
            if window.unit == "month":
                return start, (start + timedelta(32)).replace(day=1)
            return start, start + timedelta(hours=1 if window.unit == "hour" else 24)
        except (ValueError, OverflowError):
            continue
    raise HeldError(
        f"the path states no date in the form {window.pattern!r}. Rename the file, or change `source.window.pattern`."
    )


_WINDOW_PARTS = (("year", 1), ("month", 1), ("day", 1), ("hour", 0))
