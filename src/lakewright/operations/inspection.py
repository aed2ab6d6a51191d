"""What `inspect` reports."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from lakewright.contract.units import format_bytes
from lakewright.operations.report import counted, some

_BOUND_WIDTH = 26


@dataclass(frozen=True)
class PartitionInfo:
    name: str
    files: int
    rows: int
    bytes: int
    overlapping_files: int
    """Files whose range of the sort key another file of the partition shares."""


@dataclass(frozen=True)
class FileInfo:
    path: str
    partition: str
    rows: int
    bytes: int
    row_groups: int


@dataclass(frozen=True)
class ColumnInfo:
    """One Parquet column: a nested column has one for each of its leaves."""

    name: str
    type: str
    bytes: int
    uncompressed_bytes: int
    encodings: tuple[str, ...]
    lower: str | None
    upper: str | None
    nulls: int | None


@dataclass(frozen=True)
class Share:
    read: int
    skipped: int


@dataclass(frozen=True)
class Skipping:
    """For a scan of all columns, by partitions and bounds. Page indexes and bloom filters may skip more."""

    condition: str
    files: Share
    row_groups: Share
    rows: Share
    bytes: Share

    def lines(self) -> list[str]:
        counts = {"files": self.files, "row groups": self.row_groups, "rows": self.rows}
        rows = [[name, f"{share.read:,}", f"{share.skipped:,}"] for name, share in counts.items()]
        rows.append(["bytes", format_bytes(self.bytes.read), format_bytes(self.bytes.skipped)])
        part = self.bytes.read / max(1, self.bytes.read + self.bytes.skipped)
        return ["", f"where {self.condition}: reads {part:.1%} of the bytes", *_grid(["", ">read", ">skipped"], rows)]


@dataclass(frozen=True)
class InspectReport:
    table: str
    format: str
    version: int | None
    """None before the first load."""
    rows: int
    bytes: int
    sort_by: tuple[str, ...]
    zorder_by: tuple[str, ...]
    partitions: tuple[PartitionInfo, ...]
    files: tuple[FileInfo, ...]
    columns: tuple[ColumnInfo, ...]
    where: Skipping | None

    @property
    def needs_attention(self) -> bool:
        return False

    def lines(self) -> list[str]:
        if self.version is None:
            return [f"{self.table}: not loaded yet"]
        order = ", ".join(self.sort_by or self.zorder_by)
        summary = (
            f"{self.table}: {self.format} version {self.version}, {counted(self.rows, 'row')}, "
            f"{format_bytes(self.bytes)} in {counted(len(self.files), 'file')} "
            f"and {counted(sum(file.row_groups for file in self.files), 'row group')}"
            + (order and f", {'sorted' if self.sort_by else 'Z-ordered'} by {order}")
        )
        partitions = [
            [p.name or "all rows", f"{p.files:,}", f"{p.rows:,}", format_bytes(p.bytes), f"{p.overlapping_files:,}"]
            for p in self.partitions
        ]
        files = [[f.path, f"{f.rows:,}", format_bytes(f.bytes), f"{f.row_groups:,}"] for f in self.files]
        columns = [
            [
                *(c.name, c.type, format_bytes(c.bytes), "+".join(c.encodings)),
                *(_short(c.lower), _short(c.upper), "" if c.nulls is None else f"{c.nulls:,}"),
            ]
            for c in self.columns
        ]
        return [
            summary,
            *("", *some(_grid(["partition", ">files", ">rows", ">size", ">overlapping"], partitions))),
            *("", *some(_grid(["file", ">rows", ">size", ">row groups"], files), 11)),
            *("", *some(_grid(["column", "type", ">size", "encoding", "least", "greatest", ">nulls"], columns), 101)),
            *(self.where.lines() if self.where else ()),
        ]


def _short(bound: str | None) -> str:
    text = bound or ""
    return text if len(text) <= _BOUND_WIDTH else f"{text[: _BOUND_WIDTH - 3]}..."


def _grid(heads: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """A head that starts with `>` is of a column that lines up on the right."""
    cells = [[head.removeprefix(">") for head in heads], *rows]
    formats = [f"{'>' if head[:1] == '>' else '<'}{max(len(row[n]) for row in cells)}" for n, head in enumerate(heads)]
    return ["  " + "  ".join(map(format, row, formats)).rstrip() for row in cells]
