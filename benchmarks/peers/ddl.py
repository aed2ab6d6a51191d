"""A contract's columns as a call of DuckDB's readers."""

import re


def duckdb_reader(files, columns):
    def convert(ddl):
        ddl = re.sub(r"array<(\w+)>", r"\1[]", ddl).replace("timestamp", "timestamptz")
        return ddl.translate(str.maketrans("<>:", "() "))

    types = {name: convert(ddl) for name, ddl in columns.items()}
    if ".json" in files:
        return f"read_json('{files}', columns = {types}, format = 'newline_delimited')"
    return f"read_csv('{files}', columns = {types}, header = true, auto_detect = false)"
