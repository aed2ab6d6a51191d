"""The ledger: which deliveries a version of a table holds."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

import pyarrow as pa

FOLDER = "_lakewright"


@dataclass(frozen=True, kw_only=True)
class Entry:
    """One delivery."""

    name: str
    """Its rows' `_source_file`: the path, or `path#2` for a later delivery under that path. Unique."""
    path: str
    delivery: int = 1
    """Counts the deliveries under this path."""
    state: Literal["loaded", "skipped", "dismissed"] = "loaded"
    size: int
    mtime_ns: int
    hash: str
    """Of exactly the bytes that were parsed."""
    identity: str = ""
    """Equal for two deliveries if one is a duplicate of the other."""
    records: int = 0
    """records = rows + rejected + dismissed."""
    rows: int = 0
    """Rows accepted. In a merge table, later rows may have superseded them."""
    rejected: int = 0
    """Rejects that are still open."""
    dismissed: int = 0
    rejects: str | None = None
    """The file, relative to the table's root and under `_lakewright/rejects/`, that holds the open rejects."""
    loaded_at: datetime
    version: int = -1
    """The table version that recorded it; the commit fills in -1."""


class Ledger:
    """Immutable. Segments are read on first use."""

    id: int
    """0 for a table that has none yet."""
    facts: Mapping[str, Any]
    """JSON values that operations keep from commit to commit."""
    tombstones: tuple[str, ...]
    """Files under `_lakewright/tombstones/`, relative to the table's root, that remember a merge's deletes."""

    @property
    def entries(self) -> pa.Table:
        """One row per delivery, one column per field of `Entry`."""
        raise NotImplementedError

    def find(self, column: str, values: list[Any]) -> list[Entry]:
        """The entries whose `column` has one of the values."""
        raise NotImplementedError
