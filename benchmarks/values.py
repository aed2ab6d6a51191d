"""Speed counts only if the values are right: each workload in each format, against DuckDB's reading of its files."""

import duckdb
import inputs
import pyarrow as pa
from deltalake import DeltaTable
from harness import main
from load import EVENTS, LINEITEM, VISITS
from peers.ddl import duckdb_reader
from pyiceberg.catalog.sql import SqlCatalog

from lakewright import Project


def fingerprints(rows, columns):
    """The count, and sums of hashes for each column and for whole rows."""
    sums = ", ".join(f"sum(hash({names}))" for names in (*columns, ", ".join(columns)))
    return rows.aggregate(f"count(*), {sums}").fetchall()[0]


def check(workload):
    duckdb.sql("set timezone = 'UTC'")
    files = getattr(inputs, workload.name)() / f"*.{workload.suffix}"
    expected = fingerprints(duckdb.sql(f"from {duckdb_reader(str(files), workload.columns)}"), workload.columns)
    for format in ("delta", "iceberg"):
        root = workload.project("values", format=format)
        Project(root).ingest("t")
        if format == "delta":
            rows = pa.table(DeltaTable(root / "lake/t").scan().read_all())
        else:
            rows = SqlCatalog("lake", uri=f"sqlite:///{root}/lake/catalog.db").load_table("default.t").scan().to_arrow()
        if fingerprints(duckdb.from_arrow(rows), workload.columns) != expected:
            raise SystemExit(f"{workload.name} in {format} differs from its files")
        print(f"{workload.name} in {format}: {expected[0]:,} rows, equal in every column")


if __name__ == "__main__":
    main({workload.name: lambda workload=workload: check(workload) for workload in (LINEITEM, EVENTS, VISITS)})
