"""SQL over the project's tables, on DuckDB."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from lakewright.contract.names import suggest
from lakewright.errors import LakewrightError, UsageError
from lakewright.operations.scan import Scannable, live_files, scan_files
from lakewright.operations.sql import connect, sql_errors
from lakewright.tables.protocol import Table

_BATCH_ROWS = 65_536


def query(
    tables: Mapping[str, Callable[[], Table]], sql: str, version: int | None = None, memory_limit: int = 1 << 30
) -> pa.RecordBatchReader:
    """The result of one SELECT, as a stream. `tables` opens each table by name; only those in the SQL are opened.

    Each table is read at one version, and only in the files, row groups and columns that the query needs.
    """
    connection = connect(memory_limit)
    names = _tables_named(connection, sql, list(tables))
    if version is not None and len(names) != 1:
        raise UsageError(f"A version belongs to one table, and the query names {len(names)}. Name exactly one.")
    failures: list[LakewrightError] = []
    for name in names:
        connection.register(name, _scannable(tables[name](), version, failures))

    def batches() -> Iterator[Any]:
        """The schema, and then the rows."""
        try:
            with connection:
                reader: pa.RecordBatchReader = connection.sql(sql).to_arrow_reader(_BATCH_ROWS)
                yield reader.schema
                yield from reader
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            # An error of ours reaches this point only as text inside one of DuckDB's.
            raise (failures[0] if failures else UsageError(f"The query failed: {error}")) from None

    stream = batches()
    return pa.RecordBatchReader.from_batches(next(stream), stream)


def _scannable(table: Table, version: int | None, failures: list[LakewrightError]) -> Scannable:
    _, layout, files = live_files(table, version)

    def scan(columns: Sequence[str], condition: pc.Expression | None) -> Iterator[pa.RecordBatch]:
        try:
            yield from scan_files(layout, files, columns, condition)
        except LakewrightError as error:
            failures.append(error)
            raise

    return Scannable(layout.schema, scan)


def _tables_named(connection: duckdb.DuckDBPyConnection, sql: str, known: Sequence[str]) -> list[str]:
    with sql_errors("The query"):
        connection.extract_statements(sql)
        parsed = json.loads(connection.execute("SELECT json_serialize_sql(?)", [sql]).fetchall()[0][0])
    if parsed["error"] or len(parsed["statements"]) != 1:
        raise UsageError("`query` only reads. Give it exactly one SELECT statement.")
    nodes = list(_nodes(parsed))
    used = {node["table_name"].lower() for node in nodes if node.get("type") == "BASE_TABLE"}
    defined = {entry["key"].lower() for node in nodes for entry in node.get("cte_map", {}).get("map", ())}
    for name in sorted(used - defined - {name.lower() for name in known}):
        # Anything else, such as a file's path, is for DuckDB to find.
        if name.isidentifier():
            raise UsageError(f"The project has no table `{name}`. {suggest(name, known)}")
    return [name for name in known if name.lower() in used]


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)
