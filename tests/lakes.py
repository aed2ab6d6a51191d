"""A table under test, loaded without landing files, and read back by its format's own library."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import pyarrow as pa

from lakewright.contract import load_contract, load_settings
from lakewright.layout.arrange import Arranger
from lakewright.tables import open_table
from lakewright.tables.ledger import Entry
from lakewright.tables.protocol import Change
from lakewright.tables.transact import commit_with_retry

COLUMNS = {"id": "bigint", "v": "string"}


def entry(name, rows=1, **fields):
    loaded_at = datetime(2026, 1, 1, tzinfo=UTC)
    return Entry(
        name=name, path=name, size=1, mtime_ns=1, hash="h", records=rows, rows=rows, loaded_at=loaded_at, **fields
    )


def write_files(layout, rows, source=None):
    with Arranger(layout, 64 << 20, 1) as arranger, ThreadPoolExecutor(1) as pool:
        arranger.add(pa.Table.from_pylist([{"_source_file": source, **row} for row in rows], layout.schema), 0)
        return arranger.write(pool)


class Lake:
    def __init__(self, root, format, **settings):
        self.root, self.format = Path(root), format
        self.path = self.root / "lake" / "t"
        (self.root / "assets").mkdir(parents=True, exist_ok=True)
        if settings:
            (self.root / "lakewright.yaml").write_text(json.dumps(settings))
        self.settings = load_settings(self.root)
        self.declare()

    def declare(self, columns=COLUMNS, **keys):
        path = self.root / "assets" / "t.yaml"
        path.write_text(json.dumps({"format": self.format, "source": {"path": "*.csv"}, "columns": columns, **keys}))
        self.contract = load_contract(path)
        self.table = self.open()
        return self.table

    def open(self):
        return open_table(self.contract, self.settings)

    def change(self, snapshot, name, rows, **fields):
        return Change("ingest", add=write_files(snapshot.layout, rows, name), record=[entry(name, len(rows), **fields)])

    def load(self, name, *rows, **fields):
        """Load a delivery once. A number stands for a row with that id."""
        table = self.open()
        snapshot = table.prepare()
        change = self.change(snapshot, name, [{"id": row} if isinstance(row, int) else row for row in rows], **fields)
        return commit_with_retry(table, snapshot, lambda fresh: None if fresh.ledger.find("name", [name]) else change)

    def correct(self, name, *ids, **fields):
        """Replace every row of the table with those of one delivery."""
        snapshot = self.table.prepare()
        change = self.change(snapshot, name, [{"id": id_} for id_ in ids], **fields)
        swap = Change("ingest", change.add, snapshot.files, change.record, forget=self.names())
        return self.table.commit(swap, snapshot)

    def names(self):
        return sorted(self.table.snapshot().ledger.entries["name"].to_pylist())

    def rows(self, *columns, version=None):
        found = [row for batch in self.table.scan(columns or None, version) for row in batch.to_pylist()]
        return sorted(found, key=lambda row: repr(next(iter(row.values()))))

    def ids(self, version=None):
        return sorted(row["id"] for row in self.rows("id", version=version))

    def foreign(self):
        """The table as another tool opens it."""
        if self.format == "delta":
            from deltalake import DeltaTable

            return DeltaTable(self.path)
        return self.catalog().load_table("default.t")

    def catalog(self):
        from pyiceberg.catalog.sql import SqlCatalog

        self.path.parent.mkdir(exist_ok=True)
        return SqlCatalog(
            "lake", uri=f"sqlite:///{self.path.parent}/catalog.db", warehouse=f"file://{self.path.parent}"
        )

    def foreign_write(self, rows, mode="append"):
        rows = pa.Table.from_pylist(rows, self.table.snapshot().layout.schema)
        if self.format == "delta":
            from deltalake import write_deltalake

            write_deltalake(self.path, rows, mode=mode)
        else:
            getattr(self.foreign(), mode)(rows)

    def foreign_restore(self, version):
        table = self.foreign()
        if self.format == "delta":
            table.restore(version)
        else:
            (target,) = (snapshot for snapshot in table.snapshots() if snapshot.sequence_number == version)
            table.manage_snapshots().rollback_to_snapshot(target.snapshot_id).commit()

    def where(self, condition):
        """The ids that the format's library finds with its file skipping on."""
        if self.format == "delta":
            found = pa.table(self.foreign().scan(["id"], condition).read_all())
        else:
            found = self.foreign().scan(condition).to_arrow()
        return sorted(found["id"].to_pylist())

    def stored(self):
        return {str(path.relative_to(self.path)) for path in self.path.rglob("*") if path.is_file()}

    def age(self, days=2):
        """Make every file look that old."""
        for path in self.stored():
            os.utime(self.path / path, (time.time() - days * 86400,) * 2)
