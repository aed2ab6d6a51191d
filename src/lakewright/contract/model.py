"""The contract. Each field here is a key of the YAML file, unless it is marked as derived."""

from __future__ import annotations

from dataclasses import dataclass, field
from datetime import date, timedelta
from fractions import Fraction
from typing import Any, Literal

from lakewright.contract.document import DERIVED, Origin, Verbatim
from lakewright.contract.partitions import PartitionField
from lakewright.contract.types import DataType, Primitive
from lakewright.contract.units import Allowance, Bytes

SOURCE_FILE = "_source_file"
SOURCE_LINE = "_source_line"
RESCUED = "_rescued"

FileFormat = Literal["csv", "json", "avro", "orc", "parquet"]


@dataclass(frozen=True)
class Window:
    """Where a landing path states its delivery date."""

    pattern: str
    start: date

    @property
    def unit(self) -> Literal["hour", "day", "month"]:
        return "hour" if "%H" in self.pattern else "day" if "%d" in self.pattern else "month"


@dataclass(frozen=True)
class Source:
    """Which landing files feed the table, and how they are written."""

    path: str
    format: FileFormat | None = None
    delimiter: str | None = None
    quote: str = '"'
    escape: str | None = None
    header: bool = True
    skip_rows: int = 0
    skip_footer: int = 0
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    null_values: tuple[str, ...] = ()
    records: str | None = None
    window: Window | None = None
    ready_marker: str | None = None
    min_age: timedelta | None = None
    latest: bool = False

    @property
    def escape_mark(self) -> str:
        """Empty where a quote inside quotes is doubled."""
        return self.escape if self.escape and self.escape != self.quote else ""


@dataclass(frozen=True)
class Column:
    """A column's type, and the rules by which text becomes its values."""

    type: DataType
    required: bool = False
    default: Verbatim | None = None
    aliases: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    trim: bool | str = False
    from_path: str | None = None
    load_time: bool = False
    timezone: str = "UTC"
    round: bool = False
    description: str | None = None


@dataclass(frozen=True)
class DeleteWhen:
    """The values of a column that mark a record as the deletion of its key."""

    column: str
    values: tuple[str, ...]


@dataclass(frozen=True)
class Expectation:
    """A Great Expectations expectation, in its own vocabulary."""

    type: str
    kwargs: dict[str, Any] = field(default_factory=dict)
    severity: Literal["critical", "warning", "info"] = "critical"


@dataclass(frozen=True, kw_only=True)
class Contract:
    """One table: where its rows come from, their types, and how they are stored."""

    format: Literal["delta", "iceberg"] = "delta"
    source: Source | None = None
    columns: dict[str, Column]
    partition_by: tuple[PartitionField, ...] = ()
    sort_by: tuple[str, ...] = ()
    zorder_by: tuple[str, ...] = ()
    cluster_by: tuple[str, ...] = ()
    bloom_filters: tuple[str, ...] = ()
    mode: Literal["append", "merge", "replace"] = "append"
    key: tuple[str, ...] = ()
    sequence_by: tuple[str, ...] = ()
    delete_when: DeleteWhen | None = None
    max_rejected: Allowance = Allowance(Fraction(1), percent=True)  # noqa: RUF009 - frozen
    on_unknown: Literal["rescue", "hold", "ignore"] = "rescue"
    on_change: Literal["hold", "replace", "append"] | None = None
    on_duplicate: Literal["hold", "skip", "load"] = "hold"
    target_file_size: Bytes = Bytes(128 << 20)  # noqa: RUF009 - an int
    compression_level: int | None = None
    retention: timedelta = timedelta(days=7)
    iceberg_metadata: bool = False
    expectations: tuple[Expectation, ...] = ()
    schedule: str | None = None
    freshness: timedelta | None = None
    description: str | None = None
    owners: tuple[str, ...] = ()

    name: str = field(default="", metadata=DERIVED)
    origin: Origin = field(default_factory=Origin, compare=False, repr=False, metadata=DERIVED)

    @property
    def change_rule(self) -> Literal["hold", "replace", "append"]:
        """`on_change`, with the default that the mode gives it."""
        return self.on_change or ("replace" if self.mode == "replace" else "hold")

    @property
    def stored_columns(self) -> dict[str, Column]:
        """The declared columns, then the ones that every row gets."""
        line = {SOURCE_LINE: Column(Primitive("bigint"))} if self.mode == "merge" else {}
        return self.columns | {SOURCE_FILE: Column(Primitive("string"))} | line | {RESCUED: Column(Primitive("string"))}
