"""Polars reads CSV with explicit types and sorts in memory; delta-rs writes zstd level 3. No checks."""

import json
import re
import sys

import polars as pl
from deltalake import WriterProperties

output, files, columns, partition, sort = sys.argv[1:]
TYPES = {
    "bigint": pl.Int64,
    "int": pl.Int32,
    "double": pl.Float64,
    "boolean": pl.Boolean,
    "string": pl.String,
    "date": pl.Date,
    "timestamp": pl.Datetime("us", "UTC"),
}
schema = {
    name: TYPES.get(ddl) or pl.Decimal(*map(int, re.findall(r"\d+", ddl))) for name, ddl in json.loads(columns).items()
}
unit, column = partition.rstrip(")").split("(")
part = pl.col(column).dt.year() if unit == "year" else pl.col(column).dt.date()
rows = pl.scan_csv(files, schema=schema).with_columns(part=part).sort("part", sort).collect()
properties = WriterProperties(compression="ZSTD", compression_level=3)
rows.write_delta(output, delta_write_options={"partition_by": ["part"], "writer_properties": properties})
