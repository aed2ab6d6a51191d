"""DuckDB reads with explicit types and sorts; delta-rs writes zstd level 3. No checks."""

import json
import re
import sys

import duckdb
from deltalake import WriterProperties, write_deltalake

output, files, columns, partition, sort = sys.argv[1:]


def duckdb_type(ddl):
    ddl = re.sub(r"array<(\w+)>", r"\1[]", ddl).replace("timestamp", "timestamptz")
    return ddl.translate(str.maketrans("<>:", "() "))


types = {name: duckdb_type(ddl) for name, ddl in json.loads(columns).items()}
reader = "read_json" if ".json" in files else "read_csv"
options = "format = 'newline_delimited'" if ".json" in files else "header = true, auto_detect = false"
duckdb.sql("set timezone = 'UTC'")
rows = duckdb.sql(
    f"select *, {partition} as part from {reader}('{files}', columns = {types}, {options}) order by part, {sort}"
)
properties = WriterProperties(compression="ZSTD", compression_level=3)
write_deltalake(output, rows.to_arrow_reader(), partition_by=["part"], writer_properties=properties)
