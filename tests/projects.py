"""A project with one table `t`, driven through the Python API and read back by the format's own library."""

import itertools
import json
import os
from pathlib import Path

import pyarrow as pa
import yaml

from lakewright import Project

MERGE = {
    "columns": {"id": "int", "v": "string", "seq": "int", "op": "string"},
    "mode": "merge",
    "key": ["id"],
    "sequence_by": "seq",
    "delete_when": {"column": "op", "values": ["D"]},
    "partition_by": ["v"],
}
_CLOCK = itertools.count(1_700_000_000)


class Trial:
    def __init__(self, root, format):
        self.root, self.format = Path(root), format
        self.folder = self.root / "lake" / "t"
        for name in ("assets", "landing"):
            (self.root / name).mkdir(parents=True, exist_ok=True)
        self.keys = {"format": format, "source": {"path": "**/*"}, "columns": {"id": "int"}}
        self.declare()

    def declare(self, **keys):
        """Replace top-level keys of the contract; None removes one."""
        self.keys = {key: value for key, value in (self.keys | keys).items() if value is not None}
        (self.root / "assets/t.yaml").write_text(yaml.safe_dump(self.keys, sort_keys=False))
        return self

    def land(self, files):
        """Write landing files, each with a time of its own; None removes one."""
        for name, data in files.items():
            path = self.root / "landing" / name
            if data is None:
                path.unlink()
                continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data.encode() if isinstance(data, str) else data)
            os.utime(path, (next(_CLOCK),) * 2)
        return self

    def load(self, files, **options):
        return self.land(files).ingest(**options)

    def __getattr__(self, operation):
        return lambda *arguments, **options: getattr(Project(self.root), operation)("t", *arguments, **options)

    def library(self):
        if self.format == "delta":
            from deltalake import DeltaTable

            return DeltaTable(self.folder) if any(self.folder.glob("_delta_log/*.json")) else None
        from pyiceberg.catalog.sql import SqlCatalog

        if not (database := self.root / "lake/catalog.db").exists():
            return None
        catalog = SqlCatalog("lake", uri=f"sqlite:///{database}")
        try:
            return catalog.load_table("default.t") if catalog.table_exists("default.t") else None
        finally:
            catalog.close()

    def arrow(self):
        if (table := self.library()) is None:
            return None
        return pa.table(table.scan().read_all()) if self.format == "delta" else table.scan().to_arrow()

    def rows(self, *columns):
        found = self.arrow()
        rows = [] if found is None else found.to_pylist(maps_as_pydicts="strict")
        for row in rows:
            row["_rescued"] = json.loads(row["_rescued"] or "null")
        return sorted(([row[name] for name in columns or self.keys["columns"]] for row in rows), key=repr)

    def ids(self):
        return sorted(id_ for [id_] in self.rows("id"))

    def snapshot(self):
        with Project(self.root).open("t") as (_, table):
            snapshot = table.snapshot()
            assert snapshot is None or snapshot.files is not None
            return snapshot

    def data_files(self):
        return {file.path for file in self.snapshot().files}

    def strays(self):
        """Parquet files, other than the table's own metadata, that the current version does not name."""
        snapshot = self.snapshot()
        stored = {str(path.relative_to(self.folder)) for path in self.folder.rglob("*.parquet")}
        named = {*self.data_files(), *snapshot.ledger.reject_files, *snapshot.ledger.tombstones}
        return {path for path in stored - named if not path.startswith(("_delta_log", "_lakewright/ledger"))}

    def sound(self):
        report = self.verify(deep=True)
        assert report.findings == ()
        return report
