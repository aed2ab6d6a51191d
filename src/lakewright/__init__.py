"""Landing files into sorted zstd Parquet in Delta and Iceberg tables, exactly once and checked."""

from lakewright.errors import (
    AuditError,
    ConflictError,
    ContractError,
    LakewrightError,
    StorageError,
    TableError,
    UsageError,
)
from lakewright.project import Project

__all__ = [
    "AuditError",
    "ConflictError",
    "ContractError",
    "LakewrightError",
    "Project",
    "StorageError",
    "TableError",
    "UsageError",
]
