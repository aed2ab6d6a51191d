"""DuckDB reads with explicit types and sorts; delta-rs writes zstd level 3. No checks."""

import json
import sys

import duckdb
from ddl import duckdb_reader
from deltalake import WriterProperties, write_deltalake

output, files, columns, partition, sort = sys.argv[1:]
duckdb.sql("set timezone = 'UTC'")
rows = duckdb.sql(
    f"select *, {partition} as part from {duckdb_reader(files, json.loads(columns))} order by part, {sort}"
)
properties = WriterProperties(compression="ZSTD", compression_level=3)
write_deltalake(output, rows.to_arrow_reader(), partition_by=["part"], writer_properties=properties)
