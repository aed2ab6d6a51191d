"""Read open rejects again under today's contract, without their landing files."""

from __future__ import annotations

import dataclasses
import functools

import pyarrow.compute as pc

from lakewright.conform.rows import Conformer
from lakewright.contract import Contract
from lakewright.engines.delivery import Reading, StoredRejects
from lakewright.engines.protocol import Engine
from lakewright.operations.loads import Loaded, LoadReport
from lakewright.operations.merge import check_rule
from lakewright.operations.publish import Bookkeeping, Published, publish, stage
from lakewright.operations.survey import FileNote
from lakewright.operations.unfilled import Unfilled
from lakewright.tables.ledger import Entry, Ledger
from lakewright.tables.protocol import Table
from lakewright.tables.transact import restarting


def with_open_rejects(ledger: Ledger) -> list[Entry]:
    entries = ledger.entries
    return ledger.find("name", entries["name"].filter(pc.greater(entries["rejected"], 0)).to_pylist())


def replay(contract: Contract, table: Table, engine: Engine) -> LoadReport:
    """The records that now fit become rows of their delivery, once; the others stay open."""
    Conformer(contract)  # Refuses bad defaults and delete markers before the table is touched.
    return LoadReport(contract.name, "replay") + restarting(lambda: _attempt(contract, table, engine))


def _attempt(contract: Contract, table: Table, engine: Engine) -> LoadReport:
    snapshot = table.prepare()
    check_rule(contract, snapshot)
    layout, before = snapshot.layout, {entry.name: entry for entry in with_open_rejects(snapshot.ledger)}
    if not before:
        return LoadReport(contract.name)
    unfilled = Unfilled(contract, snapshot)
    noting = functools.cache(lambda columns: Conformer(contract, noted_nulls=columns))
    sources = {
        name: StoredRejects(noting(unfilled.columns(e)), layout, name, e.path, e.loaded_at, str(e.rejects), e.rejected)
        for name, e in before.items()
    }
    with stage(contract, engine, layout, sources) as staging:
        readings = dict(staging.readings)
        held = {name: reading.held for name, reading in readings.items() if reading.held}
        staging.forget(held | {name: "" for name, reading in readings.items() if not reading.rows})
        held |= staging.screen()
        mended = [_mended(before[name], reading) for name, reading in staging.readings.items()]
        names = list(staging.readings)
        books = Bookkeeping(
            "replay",
            record=mended,
            still_right=lambda current: set(current.ledger.find("name", names)) == {before[name] for name in names},
            summary={"files": len(names), "rows": sum(reading.rows for reading in staging.readings.values())},
        )
        published = publish(table, snapshot, staging, books) if mended else Published()
    loaded = tuple(Loaded.of(name, reading) for name, reading in readings.items() if name not in held)
    notes = tuple(FileNote(name, reason) for name, reason in held.items())
    return dataclasses.replace(LoadReport.of(staging, published, loaded), held=notes)


def _mended(entry: Entry, reading: Reading) -> Entry:
    rows, rejected = entry.rows + reading.rows, reading.rejected
    # A line that held several records was one reject.
    records = rows + rejected + entry.dismissed
    return dataclasses.replace(entry, records=records, rows=rows, rejected=rejected, rejects=reading.rejects)
