"""dlt on its fastest path, Arrow batches into a Delta table. It does not sort, and has no partition transforms."""

import json
import os
import re
import sys
from pathlib import Path

os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"

import dlt
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

output, files, columns, partition, _ = sys.argv[1:]
NAMES = {"bigint": "int64", "int": "int32", "date": "date32"}
types = {
    name: pa.decimal128(*map(int, re.findall(r"\d+", ddl))) if "(" in ddl else pa.type_for_alias(NAMES.get(ddl, ddl))
    for name, ddl in json.loads(columns).items()
}


@dlt.resource(table_format="delta", columns={"part": {"partition": True, "data_type": "bigint"}})
def rows():
    for path in sorted(Path(files).parent.glob(Path(files).name)):
        table = pyarrow.csv.read_csv(path, convert_options=pyarrow.csv.ConvertOptions(column_types=types))
        yield table.append_column("part", pc.year(table[partition.rstrip(")").split("(")[1]]))


destination = dlt.destinations.filesystem(f"{output}/lake")
dlt.pipeline("bench", destination=destination, pipelines_dir=f"{output}/state").run(rows()).raise_on_failed_jobs()
