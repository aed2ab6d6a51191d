"""How a table's files are laid out, and what is known of each one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from lakewright.contract import PartitionField
from lakewright.storage import Folder

FieldPath = tuple[str, ...]
"""A column, then the struct fields down to a leaf."""


@dataclass(frozen=True)
class Layout:
    """All that is needed to write or read one table's data files. Pickles, so that tasks can carry it."""

    folder: Folder
    """The table's root."""
    schema: pa.Schema
    """Every column that a data file holds, with `PARQUET:field_id` on each field at any depth. Columns that are
    partitioned by identity are in the files too; the values of other transforms are not."""
    partition_by: tuple[PartitionField, ...] = ()
    sort_by: tuple[str, ...] = ()
    """Ascending, nulls last."""
    zorder_by: tuple[str, ...] = ()
    bloom_filters: tuple[str, ...] = ()
    target_file_size: int = 128 << 20
    compression_level: int | None = None
    data_prefix: str = ""
    """Where under `folder` the data files go: empty, or ending in `/`."""
    by_field_id: bool = False
    """Whether older files are matched to `schema` by field id, where they have ids, rather than by name."""
    digest_files: bool = False
    """Whether each new file gets a `DataFile.digest`, taken from the rows that the audit reads back."""


@dataclass(frozen=True)
class ColumnStats:
    """Bounds are Python values (Decimal, date, datetime in UTC or naive, str, bytes...), never narrower than the
    data, and leave NaN out. None is unknown, or no bound."""

    lower: Any = None
    upper: Any = None
    nulls: int | None = None
    nans: int | None = None


@dataclass(frozen=True)
class Digest:
    """Stands for a bag of rows, whatever their order. The digests of the parts add up to that of the whole."""

    rows: int = 0
    value: int = 0

    def __add__(self, other: Digest) -> Digest:
        return Digest(self.rows + other.rows, (self.value + other.value) % (1 << 64))


@dataclass(frozen=True)
class DataFile:
    path: str
    """Literal, relative to the table's root; absolute only for another writer's file outside it."""
    size: int
    rows: int
    partition: Mapping[str, Any] = field(default_factory=dict)
    """By `PartitionField.name`, as Iceberg defines them: years, months and hours are whole numbers counted from
    1970, a day is a date, and identity and truncate have the column's own Python type."""
    stats: Mapping[FieldPath, ColumnStats] = field(default_factory=dict, compare=False)
    """For the leaves that are not inside an array or a map."""
    digest: Digest | None = field(default=None, compare=False)
    """Only for a file just written under `Layout.digest_files`."""
