"""A table's rows in memory, for a user's own code."""

from __future__ import annotations

from collections.abc import Sequence

import pyarrow as pa

from lakewright.contract.names import suggest
from lakewright.errors import UsageError
from lakewright.layout.align import align
from lakewright.operations.query import query
from lakewright.operations.scan import live_files, scan_files
from lakewright.tables.protocol import Table


def read(
    name: str, table: Table, columns: Sequence[str] | None, where: str | None, version: int | None, memory_limit: int
) -> pa.Table:
    """Reads only the files, row groups and columns that it must."""
    version, layout, files = live_files(table, version)
    names = layout.schema.names if columns is None else list(columns)
    for column in names:
        if column not in layout.schema.names:
            raise UsageError(f"{name} has no column `{column}`. {suggest(column, layout.schema.names)}")
    schema = pa.schema(map(layout.schema.field, names))
    if where is None:
        return pa.Table.from_batches(scan_files(layout, files, names, None), schema)
    selected = ", ".join('"' + column.replace('"', '""') + '"' for column in names)
    rows = query({name: lambda: table}, f'select {selected} from "{name}" where ({where}\n)', version, memory_limit)
    return align(rows.read_all(), schema)
