"""Write rows that a user's own code made, through the same conform, audit and commit as a landing file."""

from __future__ import annotations

import dataclasses
import uuid
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from lakewright.conform.rows import Conformer
from lakewright.contract import Contract
from lakewright.engines.delivery import Frame
from lakewright.engines.protocol import Engine
from lakewright.errors import UsageError
from lakewright.operations.loads import Loaded, LoadReport
from lakewright.operations.merge import check_rule, find_setbacks
from lakewright.operations.publish import LAST_DELIVERY, Bookkeeping, publish, stage
from lakewright.operations.survey import FileNote
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Snapshot, Table
from lakewright.tables.transact import restarting

PREFIX = "python:"


def write(contract: Contract, table: Table, engine: Engine, frame: Any, name: str | None = None) -> LoadReport:
    """The rows are the delivery `python:NAME`. Writing a name again swaps its rows, so a retry doubles nothing.

    In replace mode they become the table's whole content. In a merge, names order like paths; the default name
    starts with the time, so a later write wins a tie.
    """
    conformer, rows = Conformer(contract), _as_arrow(frame)
    delivery = PREFIX + (name or f"{datetime.now(UTC):%Y%m%dT%H%M%S%f}-{uuid.uuid4().hex[:8]}")
    return LoadReport(contract.name, "write") + restarting(lambda: _attempt(conformer, table, engine, rows, delivery))


def _as_arrow(frame: Any) -> pa.Table:
    try:
        return pa.table(frame)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise UsageError(
            f"The rows are no table ({error}). Pass an Arrow table, or a Polars or pandas frame."
        ) from None


def _attempt(conformer: Conformer, table: Table, engine: Engine, rows: pa.Table, name: str) -> LoadReport:
    contract, snapshot, now = conformer.contract, table.prepare(), datetime.now(UTC)
    check_rule(contract, snapshot)

    def displaced(of: Snapshot) -> set[Entry]:
        return set(of.ledger.loaded() if contract.mode == "replace" else of.ledger.find("name", [name]))

    frame, earlier = Frame(conformer, snapshot.layout, name, name, now, rows), displaced(snapshot)
    with stage(contract, engine, snapshot.layout, {name: frame}) as staging:
        reading = staging.readings[name]
        held = {name: reading.held} if reading.held else staging.screen()
        if earlier and not held and contract.mode == "merge":
            parts = staging.files, staging.deletes
            held = find_setbacks(contract, snapshot, snapshot.layout, parts, [name], engine.memory_limit)
        if held:
            return LoadReport(contract.name, held=(FileNote(name, held[name]),), expectations=staging.expectations)
        counts: dict[str, Any] = {"rows": reading.rows, "rejected": reading.rejected}
        entry = Entry(name=name, path=name, size=0, mtime_ns=0, hash="", rejects=reading.rejects, loaded_at=now)
        books = Bookkeeping(
            "write",
            record=[dataclasses.replace(entry, records=rows.num_rows, undeclared=reading.undeclared, **counts)],
            still_right=lambda current: displaced(current) == earlier,
            leaving=[*(each.name for each in earlier), *([None] if contract.mode == "replace" else [])],
            forget=[each.name for each in earlier if each.name != name],
            facts={LAST_DELIVERY: now.isoformat()},
            summary={"files": 1, **counts},
        )
        published = publish(table, snapshot, staging, books)
    return LoadReport.of(staging, published, (Loaded.of(name, reading, bool(earlier)),))
