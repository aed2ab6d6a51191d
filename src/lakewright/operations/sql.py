"""The DuckDB in which queries, filters and merges run."""

import contextlib
import secrets
import tempfile
from collections.abc import Iterator
from pathlib import Path

import duckdb

from lakewright.errors import UsageError


def connect(memory_limit: int) -> duckdb.DuckDBPyConnection:
    """In UTC, with no extension to download and no file left in the project."""
    spill = Path(tempfile.gettempdir(), f"lakewright-{secrets.token_hex(8)}")
    connection = duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "memory_limit": f"{memory_limit}B",
            "temp_directory": str(spill),
        }
    )
    return connection.execute("SET TimeZone = 'UTC'; SET python_enable_replacements = false")


@contextlib.contextmanager
def sql_errors(what: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise UsageError(f"{what} failed: {error}") from error
