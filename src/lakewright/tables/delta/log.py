"""What only Delta's log files can tell, and their clean-up."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Iterator
from typing import Any

import pyarrow.parquet as pq

from lakewright.storage import Folder, StoredFile
from lakewright.tables.adapter import Activity
from lakewright.tables.delta.files import literal_path

LOG = "_delta_log"
_LOG_FILE = re.compile(rf"{LOG}/([0-9]{{20}})\.(json|crc|checkpoint\.parquet)")
_DOMAIN = "domainMetadata"
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400, "week": 604800}


def commit_path(version: int) -> str:
    return f"{LOG}/{version:020}.json"


def activity(folder: Folder, versions: range) -> Activity:
    found: Activity = "kept"
    for version in versions:
        try:
            for action in _actions(folder, version):
                if action.get("commitInfo", {}).get("operation") == "RESTORE":
                    return "restored"
                if "remove" in action and action["remove"].get("dataChange", True):
                    found = "changed"
        except FileNotFoundError:
            found = "changed"
    return found


def removals(folder: Folder, last: int) -> Iterator[tuple[int, str]]:
    """Each data file that a commit up to `last` removed, with that commit's version."""
    for version, kind, _ in _log_files(folder):
        if kind == "json" and version <= last:
            for action in _actions(folder, version):
                if "remove" in action:
                    yield version, literal_path(folder, action["remove"]["path"])


def clustering_columns(folder: Folder, last: int) -> tuple[str, ...]:
    """As of version `last`, which delta-rs does not tell. None are found behind a checkpoint in several parts."""
    for version, kind, file in reversed(_log_files(folder)):
        if version > last or kind == "crc":
            continue
        if kind == "json":
            domains = [action.get(_DOMAIN) for action in _actions(folder, version)]
        else:
            with folder.open(file.path) as source:
                table = pq.ParquetFile(source).read([_DOMAIN])
            domains = table[_DOMAIN].drop_null().to_pylist() if table.num_columns else []
        for domain in filter(None, domains):
            if domain["domain"] == "delta.clustering":
                return tuple(map(".".join, json.loads(domain["configuration"])["clusteringColumns"]))
        if kind != "json":
            break
    return ()


def clean_up(folder: Folder, horizon: int, retention: str) -> None:
    """Delete the log files that no retained version needs, once the table's own log retention has passed too.

    delta-rs would go by that property alone, and so cut off versions that a longer `retention` keeps.
    """
    spans = re.findall(r"([0-9]+)\s*(second|minute|hour|day|week)", retention.lower())
    if not spans:
        return
    cutoff = time.time() - max(sum(int(count) * _SECONDS[unit] for count, unit in spans), _SECONDS["day"])
    files = _log_files(folder)
    young = min(
        (version for version, kind, file in files if kind == "json" and file.mtime_ns > cutoff * 1e9), default=horizon
    )
    checkpoints = [
        version for version, kind, _ in files if kind.startswith("checkpoint") and version <= min(horizon, young)
    ]
    for version, _, file in files:
        if version < max(checkpoints, default=0):
            folder.delete(file.path)


def _log_files(folder: Folder) -> list[tuple[int, str, StoredFile]]:
    return [
        (int(name[1]), name[2], file) for file in sorted(folder.list(LOG)) if (name := _LOG_FILE.fullmatch(file.path))
    ]


def _actions(folder: Folder, version: int) -> Iterator[dict[str, Any]]:
    """A commit's actions, without the additions, which are most of the bytes."""
    lines = folder.read(commit_path(version)).splitlines()
    return (json.loads(line) for line in lines if line.strip() and not line.startswith(b'{"add"'))
