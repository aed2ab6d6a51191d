"""Read loaded landing files again, to compare their values with the table's."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from lakewright.conform.rows import Conformer
from lakewright.contract import SOURCE_LINE, Contract
from lakewright.contract.units import parse_allowance
from lakewright.engines.delivery import Delivery, Reading
from lakewright.engines.digesting import Digested
from lakewright.landing.vectors import Mask
from lakewright.operations.file_checks import FileFacts
from lakewright.operations.lineage import lineages, loaded_in
from lakewright.storage import Folder, StoredFile
from lakewright.tables.ledger import Entry, Ledger
from lakewright.tables.protocol import Snapshot


def comparable_columns(contract: Contract, ledger: Ledger, entries: Iterable[Entry]) -> Mapping[str, tuple[str, ...]]:
    """For each delivery, the columns that have been defined the same way since it was loaded."""
    found = lineages(ledger, contract)
    line = (SOURCE_LINE,) if contract.mode == "merge" else ()
    return {
        entry.name: (*(name for name, lineage in found.items() if lineage.defined <= loaded_in(entry)), *line)
        for entry in entries
    }


@dataclass(frozen=True)
class Comparable:
    """Picks the part of a delivery's rows that the table should have."""

    columns: tuple[str, ...]
    lines: bytes | None
    """In a merge table: a bit for each line whose row was not superseded."""

    def __call__(self, rows: pa.Table) -> pa.Table:
        if self.lines is not None:
            bits, lines = np.frombuffer(self.lines + b"\0", np.uint8), rows[SOURCE_LINE].to_numpy()
            rows = rows.filter(pa.array(bits.take(lines >> 3, mode="clip") & (128 >> (lines & 7)) != 0))
        return rows.select(self.columns)


def still_landed(entries: Sequence[Entry], landing: Folder) -> dict[Entry, StoredFile]:
    latest = {entry.path: entry for entry in sorted(entries, key=lambda entry: entry.delivery) if entry.hash}
    return {entry: file for entry in latest.values() if (file := landing.stat(entry.path)) and file.size == entry.size}


def rereads(
    contract: Contract,
    snapshot: Snapshot,
    landing: Folder,
    present: Mapping[Entry, StoredFile],
    compared: Mapping[str, tuple[str, ...]],
    facts: Sequence[FileFacts],
) -> list[Digested[Reading]]:
    # Rules that hold a file say nothing about the values of one that was loaded.
    on_unknown = "rescue" if contract.on_unknown == "hold" else contract.on_unknown
    conformer = Conformer(dataclasses.replace(contract, max_rejected=parse_allowance("100%"), on_unknown=on_unknown))
    live: dict[str, Mask] = {}
    for name, lines in ((name, lines) for found in facts for name, parts in found.lines.items() for lines in parts):
        mask = live.get(name, np.zeros(0, bool))
        live[name] = mask = np.pad(mask, (0, lines.max() + 1 - len(mask))) if lines.max() >= len(mask) else mask
        mask[lines] = True
    return [
        Digested(
            Delivery(conformer, snapshot.layout, e.name, e.path, e.loaded_at, landing, file, keep_side_files=False),
            Comparable(
                compared[e.name],
                np.packbits(live.get(e.name, np.zeros(0, bool))).tobytes() if contract.mode == "merge" else None,
            ),
        )
        for e, file in present.items()
    ]
