"""Read loaded landing files again, to compare their values with the table's."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa

from lakewright.contract import SOURCE_LINE, Contract
from lakewright.engines.delivery import Delivery, Reading
from lakewright.engines.protocol import Result, Sink
from lakewright.layout.digest import digest
from lakewright.layout.model import Digest
from lakewright.operations.lineage import lineages
from lakewright.tables.ledger import Entry, Ledger


def comparable_columns(contract: Contract, ledger: Ledger, entries: Iterable[Entry]) -> Mapping[str, tuple[str, ...]]:
    """For each delivery, the columns that have been defined the same way since it was loaded."""
    found = lineages(ledger.facts, contract, datetime.now(UTC))
    line = (SOURCE_LINE,) if contract.mode == "merge" else ()
    return {
        entry.name: (*(name for name, lineage in found.items() if lineage.defined <= entry.loaded_at), *line)
        for entry in entries
    }


@dataclass(frozen=True)
class Reread:
    """A source that gives no rows; its outcome is the digest of those that the delivery would give."""

    delivery: Delivery
    columns: tuple[str, ...]
    lines: bytes | None
    """In a merge table: a bit for each line whose row was not superseded."""

    @property
    def size(self) -> int:
        return self.delivery.size

    def run(self, sink: Sink) -> tuple[Reading, Digest]:
        digesting = _DigestSink(sink, self)
        return self.delivery.run(digesting), sum(digesting.parts, Digest())


@dataclass(frozen=True)
class _DigestSink:
    inner: Sink
    source: Reread
    parts: list[Digest] = field(default_factory=list)

    def add(self, rows: pa.Table) -> None:
        if self.source.lines is not None:
            bits, lines = np.frombuffer(self.source.lines + b"\0", np.uint8), rows[SOURCE_LINE].to_numpy()
            rows = rows.filter(pa.array(bits.take(lines >> 3, mode="clip") & (128 >> (lines & 7)) != 0))
        self.parts.append(digest(rows.select(self.source.columns)))

    def reset(self) -> None:
        self.parts.clear()

    def run_all(self, tasks: Iterable[Callable[[], Result]]) -> Generator[Result, None, None]:
        return self.inner.run_all(tasks)
